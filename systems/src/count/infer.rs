//! Gives every function, block and edge its count, and finds out whether the profile is exact.
//!
//! # The model
//!
//! Flow is conserved: an instruction runs as often as control arrives at it, by a branch or from
//! the instruction before, and as often as control leaves it. A profile states some of these
//! numbers, and the rest follow. Each function is counted on its own, in parallel (`counter`).
//!
//! Three questions span functions, and are settled here, in this order. Plain samples have only the
//! one of how calls and entries agree (`samples`).
//!
//! 1. Is the profile exact? If its format does not say, it is counted as exact. If flow then fails
//!    to balance, it is counted again as sampled (`quality`).
//! 2. Which calls did not return? If the profile records no returns, callees tell their callers,
//!    and those are counted again until nothing changes (`unwinding`).
//! 3. Did a function without records really never run? Not if its caller may have run without
//!    leaving records (`silent`).
//!
//! # An example
//!
//! ```text
//!                        recorded      executions
//! f:     test rdi, rdi   entered 10    10
//!        jz   done       taken 3       10
//!        call g          taken 7        7
//! done:  ret                           10
//! ```
//!
//! The call ran 7 times, so `jz` fell through 7 times and ran 7 + 3, as did `test`. Nothing records
//! the `ret`, so it gets what arrives: 3 by the branch, and 7 from the call. But if `g` finished
//! only 5 of its 7 entries, because it threw twice, then step 2 lowers the `ret` to 3 + 5.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, Function, FunctionId, FunctionKind, FunctionState, Hits, ProfileKind,
};
use rustc_hash::FxHashSet;

use super::counter::{FunctionCounter, FunctionToCount, FunctionToCountData};
use super::function::{BalanceByBasis, CountsByFunction, untouched_function};
use super::quality::{self, Quality};
use super::unwinding::UnwindingLosses;
use super::{carried, silent};
use crate::binary::{Binary, FunctionEntities};
use crate::cfg::{OnlySums, PassedOver};
use crate::core::{Diagnostics, Result};
use crate::resolve::records::Inputs;

/// How many levels of callers an unfinished call is followed through.
const UNWINDING_DEPTH: usize = 64;

/// How many functions in a row can run on into each other.
const LONGEST_RUN_ON: usize = 256;

/// What [`infer_counts`] hands to [`store_counts`].
pub struct InferredCounts {
    kind: ProfileKind,
    balances: BalanceByBasis,
    counts: CountsByFunction,
    /// By function id, for every function of the binary.
    hits: Vec<Hits>,
    /// The functions that ran, but whose counts are unknown for lack of records from inside.
    silent: Vec<FunctionId>,
}

/// Counts each decoded function's edges in place, and gives it its `CountSteps`.
///
/// Returns the other counts, unless there is no profile or the run has failed.
pub fn infer_counts(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    counter: FunctionCounter,
    mut decoded: Query<FunctionToCountData>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) -> Option<InferredCounts> {
    let mut functions: Vec<_> = decoded.iter_mut().map(FunctionToCount::new).collect();

    let mut inferred = None;
    if inputs.has_profile() {
        match count_binary(&binary, &inputs, &counter, &mut functions) {
            Ok(counts) => inferred = Some(counts),
            Err(error) => diagnostics.fail(error),
        }
    }

    // Without a profile, no count changes inside a block, so each function has no steps.
    let steps: Vec<_> = functions
        .into_iter()
        .map(|function| (function.entity, function.steps))
        .collect();
    commands.insert_batch(steps);
    inferred
}

fn count_binary(
    binary: &Binary,
    inputs: &Inputs,
    counter: &FunctionCounter,
    functions: &mut [FunctionToCount],
) -> Result<InferredCounts> {
    let profile = &inputs.bound.profile;
    let declared_kind = profile.declared_kind();
    let mut counts = CountsByFunction::new(binary.functions().len());
    let assumed_kind = declared_kind.unwrap_or(ProfileKind::Exact);
    counts.extend(counter.count_all(functions, assumed_kind));

    let balances = counts.total_balances();
    let kind = quality::judge_kind(profile, &balances)?;
    if declared_kind.is_none() && kind != ProfileKind::Exact {
        counts.extend(counter.count_all(functions, kind));
    }

    count_code_that_runs_on(counter, functions, kind, &mut counts);
    // Samples of time cannot be compared so, since functions differ in their speed.
    if kind == ProfileKind::PlainSamples && profile.counts_executions() {
        counts.extend(counter.count_across_calls(functions, &counts));
    }

    let recorded_kinds = counter.recorded_kinds();
    if kind == ProfileKind::Exact && recorded_kinds.calls && !recorded_kinds.returns {
        deduct_unfinished_calls(counter, functions, &mut counts);
    }

    let mut hits = hits_by_function(binary, &counts, kind);
    if !profile.counts_executions() {
        for function_hits in &mut hits {
            function_hits.count = None;
        }
    }
    for caller in inputs.bound.functions_on_stacks(inputs.binary) {
        if hits[caller.index()].state == FunctionState::NotSeen {
            hits[caller.index()].state = FunctionState::Ran;
        }
    }
    let silent = silent::find_silent_functions(&hits);
    if kind == ProfileKind::Exact {
        silent::doubt_callees(binary, &silent, &mut hits);
        silent::doubt_unproven(binary, profile, &counts, &mut hits);
        if profile.is_carried() {
            carried::doubt_new_functions(profile, &mut hits);
        }
        silent::forget_doubted_counts(functions, &hits, &mut counts);
    }
    if profile.is_carried() {
        carried::mark_as_estimates(functions, &mut counts);
    }

    Ok(InferredCounts {
        kind,
        balances,
        counts,
        hits,
        silent,
    })
}

/// Follows hand-written code from function to function, one in each round.
fn count_code_that_runs_on(
    counter: &FunctionCounter,
    functions: &mut [FunctionToCount],
    kind: ProfileKind,
    counts: &mut CountsByFunction,
) {
    for _ in 0..LONGEST_RUN_ON {
        let recounted = counter.count_run_into(functions, counts, kind);
        if recounted.is_empty() {
            break;
        }
        counts.extend(recounted);
    }
}

/// Takes the calls that did not return up the call graph, one level in each round.
fn deduct_unfinished_calls(
    counter: &FunctionCounter,
    functions: &mut [FunctionToCount],
    counts: &mut CountsByFunction,
) {
    let mut losses = UnwindingLosses::default();
    for _ in 0..UNWINDING_DEPTH {
        let next = losses.spread(counts, |callee| counter.entries_of(callee));
        if next == losses {
            break;
        }
        counts.extend(counter.count_changed(functions, &losses, &next));
        losses = next;
    }
}

fn hits_by_function(binary: &Binary, counts: &CountsByFunction, kind: ProfileKind) -> Vec<Hits> {
    let (untouched_hits, _) = untouched_function(kind);
    let mut hits = vec![untouched_hits; binary.functions().len()];
    for (id, function_counts) in counts.iter() {
        hits[id.index()] = function_counts.hits;
    }
    hits
}

/// Writes the counts of functions and blocks to their entities, and fills in [`Quality`].
pub fn store_counts(
    In(inferred): In<Option<InferredCounts>>,
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    mut functions: Query<(&Function, &mut Hits)>,
    mut blocks: Query<(&Block, &mut BlockCounts)>,
    mut quality: ResMut<Quality>,
    passed_over: Res<PassedOver>,
    only_sums: Option<Res<OnlySums>>,
    entities: Res<FunctionEntities>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let Some(inferred) = inferred else {
        return;
    };

    blocks.par_iter_mut().for_each(|(block, mut counts)| {
        if let Some(function_counts) = inferred.counts.get(block.function) {
            *counts = function_counts.of_block(block);
        }
    });

    if only_sums.is_some() {
        let stats =
            (inferred.counts.iter()).map(|(id, counts)| (entities.get(id), counts.dyno_stats()));
        commands.insert_batch(Vec::from_iter(stats));
    }

    let running_cold_parts = running_cold_parts(&binary, &inputs, &inferred.counts);
    for (function, mut hits) in &mut functions {
        *hits = inferred.hits[function.owner.index()];
        if passed_over.0.contains(&function.owner) {
            hits.state = FunctionState::Ran;
        }
        if function.kind == FunctionKind::ColdPart {
            hits.count = None;
            if hits.state == FunctionState::Ran && !running_cold_parts.contains(&function.id) {
                hits.state = untouched_function(inferred.kind).0.state;
            }
        }
    }

    let is_stale = |hits: &&Hits| hits.state == FunctionState::Stale;
    let stale_functions = inferred.hits.iter().filter(is_stale).count();
    *quality = Quality {
        kind: Some(inferred.kind),
        flow_imbalance: quality::flow_imbalance(&inferred.balances),
        sample_density: quality::sample_density(&inferred.counts, inferred.kind),
        unknown_functions: inferred.silent.len() + stale_functions,
        is_carried: inputs.bound.profile.is_carried(),
        is_rough: !inputs.bound.profile.counts_executions(),
        has_mispredicts: inputs.bound.profile.has_mispredicts,
    };
    if inferred.counts.has_unrecorded_retpoline() {
        silent::report_unrecorded_retpolines(&binary, &diagnostics);
    }
    silent::report(
        &binary,
        inferred.silent,
        &inferred.hits,
        &quality,
        &diagnostics,
    );
}

/// The cold parts in which code ran, or through which a sampled stack passes.
fn running_cold_parts(
    binary: &Binary,
    inputs: &Inputs,
    counts: &CountsByFunction,
) -> FxHashSet<FunctionId> {
    let ran = counts.spans().map(|span| binary.function(span.part));
    let on_stacks = (inputs.bound.addresses_on_stacks(inputs.binary))
        .filter_map(|address| binary.function_at(address));
    ran.chain(on_stacks)
        .filter(|part| part.kind == FunctionKind::ColdPart)
        .map(|part| part.id)
        .collect()
}
