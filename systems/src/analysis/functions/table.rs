//! The `functions` table.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use dynoscope_schemas::{Address, DynoStats, Function, FunctionKind, Hits, KnownCounters, table};

use super::{FunctionCost, FunctionKeys};
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::source::SourceOrigin;
use crate::binary::{Binary, FunctionEntities, demangle};
use crate::count::{FunctionFit, Quality};
use crate::resolve::records::Inputs;
use crate::tables::{BATCH_ROWS, Tables};

/// Names make these rows long, so smaller batches spread better over the cores.
const FUNCTIONS_PER_BATCH: usize = BATCH_ROWS / 8;

table! {
    /// A function, whether it ran or not. A cold part has a row of its own, with null counts.
    pub struct FunctionRow<'a> as "functions" {
        /// Its first byte.
        address: Address,
        /// Its length in bytes, without its cold parts.
        size: i64,
        /// Its symbol; `sub_<address>` if it has none.
        name: Cow<'a, str>,
        /// Its symbol, demangled.
        demangled: Cow<'a, str>,
        /// Its other symbols, separated by spaces.
        aliases: Option<String>,
        /// `function`, `cold_part`, `plt_stub` or `veneer`.
        kind: &'static str,
        /// For a cold part, the function that it belongs to.
        parent_address: Option<Address>,
        /// For a local symbol, the file that the symbol table lists it under.
        symbol_file: Option<Cow<'a, str>>,
        /// The source file of its first instruction.
        file: Option<&'a str>,
        /// The source line of its first instruction.
        line: Option<i64>,
        /// `ran`, `never_ran`, `not_seen` (no sample hit it), `unknown` or `stale`.
        state: &'static str,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
        /// Entries by call, by tail call or from outside; a loop back to the first instruction is
        /// none. Null for samples of anything but instructions.
        hit_count: Option<i64>,
        /// Plain samples in it and its cold parts, as observed.
        samples: Option<i64>,
        /// The share, 0 to 1, of its records' weight that fits its code.
        profile_fit: Option<f64>,
        /// A column per counter, cold parts included.
        counters: Option<KnownCounters<'a>>,
        /// What its own instructions cost, cold parts included, in `profiles.cost_unit`.
        self_cost: Option<i64>,
        /// Its self cost plus that of its callees, in any binary. Recursion counts once.
        inclusive_cost: Option<i64>,
        /// `recorded` from stacks or callgrind's calls, or `estimated` from call counts. It holds
        /// for `calls.inclusive_cost` too.
        inclusive_evidence: Option<&'static str>,
        /// Names the same function in other builds, and no other in this binary. Null if it has no
        /// symbol.
        key: Option<String>,
    }
}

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
            row.inclusive_evidence = row.inclusive_cost.map(|_| inclusive.evidence().label());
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
        kind: function.kind.label(),
        parent_address: is_cold_part.then(|| binary.function(function.owner).address),
        symbol_file: binary.symbol_file(function.id),
        file: facts.origin.map(|origin| origin.file()),
        line: facts.origin.and_then(|origin| origin.line()).map(i64::from),
        state: hits.state.label(),
        estimated: quality.is_estimated(),
        hit_count: hits.count,
        samples: cost.samples,
        profile_fit: facts.fit.and_then(FunctionFit::share),
        counters: cost.counters.map(|counters| quality.known(counters)),
        self_cost: cost.self_cost,
        inclusive_cost: None,
        inclusive_evidence: None,
        key: None,
    }
}
