//! Every function that is listed, with its names and costs.

use dynoscope_schemas::{FunctionId, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::shorten_all;
use super::run::Run;
use crate::commands::report::payload::Hex;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageFunction {
    binary: usize,
    /// The address and size of the function, and then of each cold part.
    parts: Vec<(Hex, u32)>,
    name: String,
    short: String,
    /// Its symbol and its aliases.
    symbols: Vec<String>,
    hits: Option<i64>,
    samples: Option<i64>,
    self_cost: Option<i64>,
    inclusive_cost: Option<i64>,
}

pub fn list(run: &Run) -> Vec<PageFunction> {
    let binaries: Vec<_> = (0..run.binaries.len())
        .map(|index| run.binary(index))
        .collect();
    let functions = run.functions.par_iter();
    let names: Vec<_> = functions
        .map(|listed| binaries[listed.binary].demangled(listed.id()))
        .collect();
    let short_names = shorten_all(&names);
    let mut cold_parts = cold_parts(run);

    let mut functions = Vec::with_capacity(names.len());
    for ((listed, name), short) in run.functions.iter().zip(names).zip(short_names) {
        let binary = binaries[listed.binary];
        let activity = &listed.activity;
        let mut parts = vec![(Hex(activity.function.address), activity.function.size)];
        parts.extend(
            cold_parts
                .remove(&(listed.binary, listed.id()))
                .unwrap_or_default(),
        );
        let symbols = [binary.name(listed.id())]
            .into_iter()
            .chain(binary.aliases(listed.id()));
        functions.push(PageFunction {
            binary: listed.binary,
            parts,
            name: name.into_owned(),
            short,
            symbols: symbols.map(String::from).collect(),
            hits: activity.hits.count,
            samples: activity.samples,
            self_cost: activity.self_cost,
            inclusive_cost: listed.inclusive_cost,
        });
    }
    functions
}

fn cold_parts(run: &Run) -> FxHashMap<(usize, FunctionId), Vec<(Hex, u32)>> {
    let mut by_parent: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for index in 0..run.binaries.len() {
        for part in run.binary(index).functions() {
            if part.kind == FunctionKind::ColdPart {
                by_parent
                    .entry((index, part.owner))
                    .or_default()
                    .push((Hex(part.address), part.size));
            }
        }
    }
    by_parent
}
