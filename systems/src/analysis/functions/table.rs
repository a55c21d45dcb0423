//! The `functions` table.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_schemas::{Address, DynoStats, Function, FunctionKind, Hits, KnownCounters};

use super::{FunctionCost, FunctionKeys};
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::source::SourceOrigin;
use crate::binary::{Binary, FunctionEntities, demangle};
use crate::count::{FunctionFit, Quality};
use crate::resolve::records::Inputs;
use crate::tables::{BATCH_ROWS, Tables};

/// Names make these rows long, so smaller batches spread better over the cores.
const FUNCTIONS_PER_BATCH: usize = BATCH_ROWS / 8;

#[derive(QueryData)]
pub struct FunctionFacts {
    function: &'static Function,
    hits: &'static Hits,
    stats: Option<&'static DynoStats>,
    fit: Option<&'static FunctionFit>,
    origin: Option<&'static SourceOrigin>,
}

pub fn write_functions(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    quality: Res<Quality>,
    inclusive: Res<InclusiveCosts>,
    keys: Res<FunctionKeys>,
    entities: Res<FunctionEntities>,
    functions: Query<FunctionFacts>,
    tables: Res<Tables>,
) {
    let batches: Vec<&[Function]> = binary.functions().chunks(FUNCTIONS_PER_BATCH).collect();
    tables.write_batches(&batches, |batch, rows| {
        rows.reserve(batch.len());
        let in_batch = batch.iter().map(|function| entities.get(function.id));
        for facts in functions.iter_many(in_batch).matched() {
            let id = facts.function.id;
            let mut row = function_row(&binary, &quality, facts);
            row.inclusive_cost = inclusive.of_function(inputs.binary, id, row.self_cost);
            row.inclusive_evidence = row.inclusive_cost.map(|_| inclusive.evidence());
            row.key = keys.get(id);
            rows.push(&row);
        }
    });
}

fn function_row<'a>(
    binary: &'a Binary,
    quality: &Quality,
    facts: FunctionFactsItem<'a, '_>,
) -> FunctionRow<'a> {
    let FunctionFactsItem { function, hits, .. } = facts;
    let is_cold_part = function.kind == FunctionKind::ColdPart;
    let name = binary.name(function.id);
    let aliases = binary.aliases(function.id).collect::<Vec<_>>().join(" ");
    let cost = FunctionCost::of(function, hits, facts.stats, facts.fit, quality);

    FunctionRow {
        address: function.address,
        size: function.size.into(),
        demangled: demangle(&name).map_or_else(|| name.clone(), Into::into),
        name,
        aliases: (!aliases.is_empty()).then_some(aliases),
        kind: function.kind,
        parent_address: is_cold_part.then(|| binary.function(function.owner).address),
        symbol_file: binary.symbol_file(function.id),
        file: facts.origin.map(|origin| origin.file()),
        line: facts.origin.and_then(|origin| origin.line()).map(i64::from),
        state: hits.state,
        estimated: quality.is_estimated(),
        hit_count: hits.count,
        samples: cost.samples,
        profile_fit: facts.fit.and_then(FunctionFit::share),
        counters: cost.counters.map(|counters| quality.known(counters).into()),
        self_cost: cost.self_cost,
        inclusive_cost: None,
        inclusive_evidence: None,
        key: None,
    }
}
