//! What one block adds to the counters: its instruction mix times its count, and its last branch.

use dynoscope_schemas::{
    BlockCounts, BlockShape, CountStep, Counter, Counters, InstructionMix, Terminator,
};

/// How many instructions of one kind a block executed. `kind` picks their number from a mix.
#[inline]
pub fn executed(
    shape: &BlockShape,
    counts: &BlockCounts,
    steps: &[CountStep],
    kind: impl Fn(InstructionMix) -> u32,
) -> i64 {
    let mut total = i128::from(kind(shape.mix)) * i128::from(counts.executions);
    let mut previous = counts.executions;
    // Each step corrects the rest of the block by the change in count.
    for step in steps {
        let change = i128::from(step.executions) - i128::from(previous);
        total += i128::from(kind(step.rest)) * change;
        previous = step.executions;
    }
    total.try_into().unwrap_or(i64::MAX)
}

/// Adds all but the counters that [`with_totals`] derives.
pub fn add_block(
    counters: &mut Counters,
    shape: &BlockShape,
    counts: &BlockCounts,
    steps: &[CountStep],
) {
    let mut add = |counter, kind: fn(InstructionMix) -> u32| {
        counters.add(counter, executed(shape, counts, steps, kind));
    };
    add(Counter::Instructions, |mix| mix.instructions);
    add(Counter::Loads, |mix| mix.loads);
    add(Counter::Stores, |mix| mix.stores);
    add(Counter::Calls, |mix| mix.calls);
    add(Counter::IndirectCalls, |mix| mix.indirect_calls);
    add(Counter::PltCalls, |mix| mix.plt_calls);

    counters.add(Counter::Mispredicts, counts.mispredicts);
    add_terminator(counters, shape.terminator, counts);
}

fn add_terminator(counters: &mut Counters, terminator: Terminator, counts: &BlockCounts) {
    let BlockCounts {
        completions, taken, ..
    } = *counts;
    match terminator {
        Terminator::ForwardBranch | Terminator::ForwardTailCall => {
            counters.add(Counter::ForwardBranches, completions);
            counters.add(Counter::ForwardBranchesTaken, taken);
        }
        Terminator::BackwardBranch | Terminator::BackwardTailCall => {
            counters.add(Counter::BackwardBranches, completions);
            counters.add(Counter::BackwardBranchesTaken, taken);
        }
        Terminator::Jump => counters.add(Counter::UnconditionalBranches, completions),
        Terminator::TailCall => counters.add(Counter::TailCalls, completions),
        Terminator::IndirectTailCall => add_indirect_tail_calls(counters, completions),
        Terminator::JumpTable => add_indirect_jump(counters, Counter::JumpTableBranches, counts),
        Terminator::UnresolvedJump => {
            add_indirect_jump(counters, Counter::UnknownIndirectBranches, counts);
        }
        Terminator::VeneerJump => counters.add(Counter::VeneerCalls, completions),
        Terminator::Return => counters.add(Counter::Returns, completions),
        Terminator::FallThrough | Terminator::StubJump | Terminator::DeadEnd => {}
    }
    if matches!(
        terminator,
        Terminator::ForwardTailCall | Terminator::BackwardTailCall
    ) {
        counters.add(Counter::TailCalls, taken);
    }
}

/// Its `taken` counts the times that it left the function. That may include the oldest branch of a
/// sampled stack, which ends no run and so is no execution.
fn add_indirect_jump(counters: &mut Counters, of_staying: Counter, counts: &BlockCounts) {
    let left = counts.taken.min(counts.completions);
    counters.add(of_staying, counts.completions - left);
    add_indirect_tail_calls(counters, left);
}

fn add_indirect_tail_calls(counters: &mut Counters, count: i64) {
    counters.add(Counter::TailCalls, count);
    counters.add(Counter::IndirectTailCalls, count);
}

/// Sets the counters that are sums of others.
pub fn with_totals(counters: Counters) -> Counters {
    let conditional =
        counters[Counter::ForwardBranches].saturating_add(counters[Counter::BackwardBranches]);
    let taken = counters[Counter::ForwardBranchesTaken]
        .saturating_add(counters[Counter::BackwardBranchesTaken]);
    let unconditional = counters[Counter::UnconditionalBranches];
    counters.map(|counter, value| match counter {
        Counter::ConditionalBranches => conditional,
        Counter::ConditionalBranchesTaken => taken,
        Counter::ConditionalBranchesNotTaken => conditional.saturating_sub(taken),
        Counter::Branches => conditional.saturating_add(unconditional),
        Counter::BranchesTaken => taken.saturating_add(unconditional),
        _ => value,
    })
}

/// Totals, after a function with the counters `before` is replaced by a copy with `after`.
pub fn with_replacement(totals: &Counters, before: &Counters, after: &Counters) -> Counters {
    totals
        .map(|counter, total| total.saturating_add(after[counter].saturating_sub(before[counter])))
}
