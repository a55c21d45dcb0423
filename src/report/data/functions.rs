//! Every function that is listed, with its names and costs.

use std::ops::Not;

use dynoscope_schemas::{Address, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::{PageName, page_names};
use super::run::Run;
use crate::report::payload::Hex;
use crate::results::FunctionExt;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageFunction {
    binary: usize,
    /// The address and size of the function, and then of each cold part.
    parts: Vec<(Hex, i64)>,
    #[serde(flatten)]
    name: PageName,
    /// Its symbol and its aliases.
    symbols: Vec<String>,
    hits: Option<i64>,
    samples: Option<i64>,
    self_cost: Option<i64>,
    inclusive_cost: Option<i64>,
    #[serde(skip_serializing_if = "Not::not")]
    is_stub: bool,
}

pub fn list(run: &Run) -> Vec<PageFunction> {
    let numbers = (0..run.function_count()).into_par_iter();
    let names: Vec<_> = numbers
        .map(|number| run.function(number).row.plain_name())
        .collect();
    let mut cold_parts = cold_parts(run);

    let mut functions = Vec::with_capacity(names.len());
    for (listed, name) in run.functions().zip(page_names(&names)) {
        let row = listed.row;
        let mut parts = vec![(Hex(row.address), row.size)];
        parts.extend(
            cold_parts
                .remove(&(listed.binary, row.address))
                .unwrap_or_default(),
        );
        let aliases = row.aliases.iter().flat_map(|aliases| aliases.split(' '));

        functions.push(PageFunction {
            binary: listed.binary,
            parts,
            name,
            symbols: [&*row.name]
                .into_iter()
                .chain(aliases)
                .map(String::from)
                .collect(),
            hits: row.hit_count,
            samples: row.samples,
            self_cost: row.self_cost,
            inclusive_cost: row.inclusive_cost,
            is_stub: row.kind == FunctionKind::PltStub,
        });
    }
    functions
}

fn cold_parts(run: &Run) -> FxHashMap<(usize, Address), Vec<(Hex, i64)>> {
    let mut by_parent: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (index, functions) in run.binaries.iter().enumerate() {
        for part in &functions.rows {
            if let Some(parent) = part.parent_address {
                by_parent
                    .entry((index, parent))
                    .or_default()
                    .push((Hex(part.address), part.size));
            }
        }
    }
    by_parent
}
