//! The `functions` table.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_schemas::tables::Subset;
use dynoscope_schemas::{Counter, FunctionState};
use dynoscope_schemas::{DynoStats, Function, FunctionId, FunctionKind, Hits};

use super::{FunctionCost, FunctionKeys};
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::source::SourceOrigin;
use crate::binary::{Binary, FunctionEntities, demangle};
use crate::cfg::PassedOver;
use crate::code::Code;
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

/// What only some columns need.
#[derive(SystemParam)]
pub struct OptionalInputs<'w> {
    inclusive: Option<Res<'w, InclusiveCosts>>,
    keys: Option<Res<'w, FunctionKeys>>,
}

pub fn write_functions(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    quality: Res<Quality>,
    optional: OptionalInputs,
    entities: Res<FunctionEntities>,
    functions: Query<FunctionFacts>,
    passed_over: Res<PassedOver>,
    tables: Res<Tables>,
) {
    let wanted = tables.wanted::<FunctionRow>();
    let is_idle =
        |hits: &Hits| matches!(hits.state, FunctionState::NeverRan | FunctionState::NotSeen);
    let is_sparse = !passed_over.0.is_empty();
    // A listing names what its code refers to.
    let named_by_code = match tables.focus() {
        Some(focus) if wanted.subset == Subset::AroundFocus => with_targets(&binary, focus),
        _ if is_sparse && wanted.subset != Subset::ACTIVE_FUNCTIONS => {
            let seen = functions.iter().filter(|facts| !is_idle(facts.hits));
            let decoded = seen
                .map(|facts| facts.function.owner)
                .filter(|id| !passed_over.0.contains(id));
            with_targets(&binary, &decoded.collect())
        }
        _ => BTreeSet::new(),
    };
    let is_wanted = |facts: &FunctionFactsItem| {
        (wanted.subset == Subset::All && !is_sparse)
            || !is_idle(facts.hits)
            || named_by_code.contains(&facts.function.owner)
    };
    let wants_demangled = wanted.has("demangled");
    let wants_counters = wanted.has(Counter::Instructions.label());

    let batches: Vec<&[Function]> = binary.functions().chunks(FUNCTIONS_PER_BATCH).collect();
    tables.write_batches(&batches, |batch, rows| {
        rows.reserve(batch.len());
        let in_batch = batch.iter().map(|function| entities.get(function.id));
        for facts in functions.iter_many(in_batch).matched().filter(is_wanted) {
            let id = facts.function.id;
            let cost =
                FunctionCost::of(facts.function, facts.hits, facts.stats, facts.fit, &quality);
            let mut row = function_row(&binary, &quality, facts, cost);
            if wants_demangled {
                row.demangled = demangle(&row.name).map_or_else(|| row.name.clone(), Into::into);
            }
            if wants_counters {
                row.counters = cost.counters.map(|counters| quality.known(counters).into());
            }
            if let Some(inclusive) = &optional.inclusive {
                row.inclusive_cost = inclusive.of_function(inputs.binary, id, row.self_cost);
                row.inclusive_evidence = row.inclusive_cost.map(|_| inclusive.evidence());
            }
            row.key = optional.keys.as_ref().and_then(|keys| keys.get(id));
            rows.push(&row);
        }
    });
}

/// Some functions, and those that they call or jump to directly.
fn with_targets(binary: &Binary, functions: &BTreeSet<FunctionId>) -> BTreeSet<FunctionId> {
    let mut all = functions.clone();
    for function in functions {
        let code = Code::decode(binary, *function);
        let targets = code.iter().filter_map(|instruction| instruction.target());
        all.extend(targets.filter_map(|target| Some(binary.function_at(target)?.owner)));
    }
    all
}

/// The columns that cost little.
fn function_row<'a>(
    binary: &'a Binary,
    quality: &Quality,
    facts: FunctionFactsItem<'a, '_>,
    cost: FunctionCost,
) -> FunctionRow<'a> {
    let FunctionFactsItem { function, hits, .. } = facts;
    let is_cold_part = function.kind == FunctionKind::ColdPart;
    let aliases = binary.aliases(function.id).collect::<Vec<_>>().join(" ");

    FunctionRow {
        address: function.address,
        size: function.size.into(),
        name: binary.name(function.id),
        demangled: Cow::default(),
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
        counters: None,
        self_cost: cost.self_cost,
        inclusive_cost: None,
        inclusive_evidence: None,
        key: None,
    }
}
