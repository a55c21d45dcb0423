//! Dyno stats: each block's instruction mix times its count.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    BlockCounts, BlockShape, Blocks, CountStep, CountSteps, Counter, Counters, DynoStats, Evidence,
    Function, InstructionMix, Terminator,
};
use rayon::prelude::*;

use crate::core::{Diagnostics, Engine, Stage};
use crate::count;

pub fn plugin(engine: &mut Engine) {
    engine
        .require(count::plugin)
        .accompany::<Blocks, DynoStats>()
        .insert_resource(Totals::default());
    engine.add_systems(
        Stage::Analyze,
        (count_functions::<Function>, add_up).chain(),
    );
}

/// The counters of the whole binary: the sum over the functions whose counts are known.
#[derive(Resource, Default)]
pub struct Totals(#[doc(hidden)] pub Counters);

impl std::ops::Deref for Totals {
    type Target = Counters;

    fn deref(&self) -> &Counters {
        &self.0
    }
}

/// Runs over the binary's functions, and again over their promoted twins.
pub(crate) fn count_functions<Marker: Component>(
    mut functions: Query<(&Blocks, &CountSteps, &mut DynoStats), (With<Marker>, Allow<Disabled>)>,
    blocks: Query<(&BlockShape, &BlockCounts), Allow<Disabled>>,
) {
    functions
        .iter_mut()
        .collect::<Vec<_>>()
        .into_par_iter()
        .for_each(|(members, steps, mut stats)| {
            let mut counters = Counters::default();
            for (index, (shape, counts)) in members
                .iter()
                .filter_map(|entity| blocks.get(entity).ok())
                .enumerate()
            {
                let steps = steps.of_block(index);
                if counts.evidence == Evidence::Unknown {
                    return;
                } else if counts.executions > 0 || counts.mispredicts > 0 || !steps.is_empty() {
                    add_block(&mut counters, shape, counts, steps);
                }
            }
            *stats = DynoStats::known(with_totals(counters));
        });
}

fn add_up(
    functions: Query<&DynoStats, With<Function>>,
    mut totals: ResMut<Totals>,
    diagnostics: Res<Diagnostics>,
) {
    totals.0 = functions.iter().filter_map(DynoStats::get).sum();
    if totals.iter().any(|(_, value)| value == i64::MAX) {
        diagnostics.add(crate::core::counts::saturated());
    }
}

/// How many of one kind of instruction a block executed.
#[inline]
pub(crate) fn executed(
    shape: &BlockShape,
    counts: &BlockCounts,
    steps: &[CountStep],
    kind: impl Fn(InstructionMix) -> u32,
) -> i64 {
    let (mut total, mut previous) = (
        i128::from(kind(shape.mix)) * i128::from(counts.executions),
        counts.executions,
    );
    for step in steps {
        total += i128::from(kind(step.rest)) * (i128::from(step.executions) - i128::from(previous));
        previous = step.executions;
    }
    total.try_into().unwrap_or(i64::MAX)
}

/// Adds all but the counters that [`with_totals`] derives.
pub(crate) fn add_block(
    counters: &mut Counters,
    shape: &BlockShape,
    counts: &BlockCounts,
    steps: &[CountStep],
) {
    counters.add(
        Counter::Instructions,
        executed(shape, counts, steps, |mix| mix.instructions),
    );
    counters.add(
        Counter::Loads,
        executed(shape, counts, steps, |mix| mix.loads),
    );
    counters.add(
        Counter::Stores,
        executed(shape, counts, steps, |mix| mix.stores),
    );
    counters.add(
        Counter::Calls,
        executed(shape, counts, steps, |mix| mix.calls),
    );
    counters.add(
        Counter::IndirectCalls,
        executed(shape, counts, steps, |mix| mix.indirect_calls),
    );
    counters.add(
        Counter::PltCalls,
        executed(shape, counts, steps, |mix| mix.plt_calls),
    );
    counters.add(Counter::Mispredicts, counts.mispredicts);
    let (all, taken) = (counts.completions, counts.taken);
    let mut add = |amounts: &[(Counter, i64)]| {
        amounts
            .iter()
            .for_each(|(counter, amount)| counters.add(*counter, *amount))
    };
    let forward = [
        (Counter::ForwardBranches, all),
        (Counter::ForwardBranchesTaken, taken),
        (Counter::TailCalls, taken),
    ];
    let backward = [
        (Counter::BackwardBranches, all),
        (Counter::BackwardBranchesTaken, taken),
        (Counter::TailCalls, taken),
    ];
    let indirect = |inside| {
        [
            (inside, (all - taken).max(0)),
            (Counter::TailCalls, taken),
            (Counter::IndirectTailCalls, taken),
        ]
    };
    match shape.terminator {
        Terminator::ForwardBranch => add(&forward[..2]),
        Terminator::BackwardBranch => add(&backward[..2]),
        Terminator::ForwardTailCall => add(&forward),
        Terminator::BackwardTailCall => add(&backward),
        Terminator::Jump => add(&[(Counter::UnconditionalBranches, all)]),
        Terminator::TailCall => add(&[(Counter::TailCalls, all)]),
        Terminator::IndirectTailCall => {
            add(&[(Counter::TailCalls, all), (Counter::IndirectTailCalls, all)])
        }
        Terminator::JumpTable => add(&indirect(Counter::JumpTableBranches)),
        Terminator::UnresolvedJump => add(&indirect(Counter::UnknownIndirectBranches)),
        Terminator::VeneerJump => add(&[(Counter::VeneerCalls, all)]),
        Terminator::Return => add(&[(Counter::Returns, all)]),
        Terminator::FallThrough | Terminator::StubJump | Terminator::DeadEnd => {}
    }
}

/// Sets the counters that are sums of others.
pub(crate) fn with_totals(counters: Counters) -> Counters {
    let conditional =
        counters[Counter::ForwardBranches].saturating_add(counters[Counter::BackwardBranches]);
    let taken = counters[Counter::ForwardBranchesTaken]
        .saturating_add(counters[Counter::BackwardBranchesTaken]);
    counters.map(|counter, value| match counter {
        Counter::ConditionalBranches => conditional,
        Counter::ConditionalBranchesTaken => taken,
        Counter::ConditionalBranchesNotTaken => conditional.saturating_sub(taken),
        Counter::Branches => conditional.saturating_add(counters[Counter::UnconditionalBranches]),
        Counter::BranchesTaken => taken.saturating_add(counters[Counter::UnconditionalBranches]),
        _ => value,
    })
}
