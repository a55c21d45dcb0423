//! Lists of functions from a finished world: those that ran, those that did not, and the hottest.

use std::cmp::Reverse;

use bevy_ecs::world::World;
use dynoscope_schemas::{Counter, DynoStats, Function, FunctionKind, FunctionState, Hits};
use rayon::prelude::*;

use super::FunctionCost;
use super::search::NameFilter;
use crate::binary::Binary;
use crate::count::{FunctionFit, Quality};

/// A function, how often it was entered, and how much ran in it.
#[derive(Clone, Copy)]
pub struct FunctionActivity {
    pub function: Function,
    pub hits: Hits,
    /// `None` if it was not decoded, or its counts are unknown.
    pub instructions: Option<i64>,
    pub samples: Option<i64>,
    pub self_cost: Option<i64>,
}

/// How many functions ran, and how many there are. Cold parts and stubs are not counted.
#[derive(Clone, Copy, Default)]
pub struct FunctionTally {
    pub run: usize,
    pub total: usize,
}

impl FunctionTally {
    pub fn of(world: &mut World) -> Self {
        let mut tally = Self::default();
        for (function, hits) in world.query::<(&Function, &Hits)>().iter(world) {
            if function.kind == FunctionKind::Function {
                tally.total += 1;
                tally.run += usize::from(hits.has_run());
            }
        }
        tally
    }
}

/// The functions and stubs that ran, the most entered first or, where that is unknown,
/// the most costly.
pub fn executed(world: &mut World, filter: &NameFilter) -> Vec<FunctionActivity> {
    let candidates = counts_where(world, |counts| {
        counts.function.kind != FunctionKind::ColdPart && counts.hits.has_run()
    });
    filter_and_rank(candidates, filter, world.resource())
}

/// The functions that did not run, or that no sample hit.
pub fn unexecuted(world: &mut World, filter: &NameFilter) -> Vec<FunctionActivity> {
    let candidates = counts_where(world, |counts| {
        let is_absent = matches!(
            counts.hits.state,
            FunctionState::NeverRan | FunctionState::NotSeen
        );
        counts.function.kind == FunctionKind::Function && is_absent
    });
    filter_and_rank(candidates, filter, world.resource())
}

/// The `top` functions that cost the most.
pub fn hottest(world: &mut World, top: usize) -> Vec<FunctionActivity> {
    let mut functions = counts_where(world, |counts| counts.self_cost > Some(0));
    functions.sort_unstable_by_key(|counts| (Reverse(counts.self_cost), counts.function.id));
    functions.truncate(top);
    functions
}

/// The functions and cold parts that pass a test, in no order.
pub fn counts_where(
    world: &mut World,
    keep: impl Fn(&FunctionActivity) -> bool,
) -> Vec<FunctionActivity> {
    let mut query = world.query::<(&Function, &Hits, Option<&DynoStats>, Option<&FunctionFit>)>();
    let quality = world.resource::<Quality>();

    let mut functions = Vec::new();
    for (function, hits, stats, fit) in query.iter(world) {
        let cost = FunctionCost::of(function, hits, stats, fit, quality);
        let counters = stats.and_then(DynoStats::get);
        let activity = FunctionActivity {
            function: *function,
            hits: *hits,
            instructions: counters.map(|counters| counters[Counter::Instructions]),
            samples: cost.samples,
            self_cost: cost.self_cost,
        };
        if keep(&activity) {
            functions.push(activity);
        }
    }
    functions
}

/// Filters in parallel, since a filter may have to demangle every name.
fn filter_and_rank(
    candidates: Vec<FunctionActivity>,
    filter: &NameFilter,
    binary: &Binary,
) -> Vec<FunctionActivity> {
    let mut functions: Vec<FunctionActivity> = candidates
        .into_par_iter()
        .filter(|counts| filter.matches(binary, &counts.function))
        .collect();
    functions.sort_by_key(|counts| {
        let cost = counts.self_cost.filter(|_| counts.hits.count.is_none());
        (Reverse((counts.hits.count, cost)), counts.function.id)
    });
    functions
}
