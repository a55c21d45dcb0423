//! Works out how often each instruction ran, and how often the next one followed, from the tallied
//! records of one basis.

use dynoscope_schemas::{Basis, Flow};

use super::catches::add_unrecorded_raises;
use super::instruction::InstructionCounts;
use super::profile::FunctionProfile;

pub fn propagate(profile: &FunctionProfile, basis: Basis, instructions: &mut [InstructionCounts]) {
    if profile.is_silent {
        propagate_forwards(profile, instructions);
        return;
    }
    match basis {
        Basis::Flow => {
            propagate_backwards(profile, instructions);
            add_unrecorded_raises(profile, instructions);
            propagate_forwards(profile, instructions);
        }
        Basis::Instructions => derive_onward_counts(profile, instructions),
        _ => sum_runs(profile, basis, instructions),
    }
}

/// What the records at and after an instruction tell of it.
struct BackwardCounts {
    executions: Option<i64>,
    onward: Option<i64>,
}

/// A call or jump that ran has a record, so each anchors the straight code before it. Going this
/// way needs no assumption about entries or returns, which `.fdata` records only in part.
fn propagate_backwards(profile: &FunctionProfile, instructions: &mut [InstructionCounts]) {
    for handler in profile.structure.handlers() {
        instructions[handler].is_handler = true;
    }
    for part in profile.code.parts() {
        let records_fall_throughs = instructions[part.clone()]
            .iter()
            .any(InstructionCounts::has_fall_through_record);

        // How much flow the instruction after this one needs to get from it.
        let mut demand = None;
        for position in part.rev() {
            if !profile.code.is_followed(position) {
                demand = None;
            }
            let counts = &mut instructions[position];
            let BackwardCounts { executions, onward } =
                step_backwards(profile, position, counts, demand, records_fall_throughs);

            counts.knows_executions = executions.is_some();
            counts.executions = executions.unwrap_or(0);
            counts.knows_onward = onward.is_some();
            counts.onward = onward.unwrap_or(0);
            demand = executions
                .filter(|_| !counts.is_handler)
                .map(|executions| (executions - counts.branches_in).max(0));
        }
    }
}

#[inline]
fn step_backwards(
    profile: &FunctionProfile,
    position: usize,
    counts: &InstructionCounts,
    demand: Option<i64>,
    records_fall_throughs: bool,
) -> BackwardCounts {
    let recorded_kinds = profile.recorded_kinds;
    let taken = counts.branches_out;
    match profile.flow_at(position) {
        Flow::Call | Flow::IndirectCall if profile.never_returns(position) => {
            BackwardCounts::without_onward(recorded_kinds.calls.then_some(taken))
        }
        Flow::Call | Flow::IndirectCall if recorded_kinds.calls => BackwardCounts {
            executions: Some(taken),
            onward: demand,
        },
        Flow::IndirectJump if taken == 0 && recorded_kinds.lacks_some_jumps => {
            BackwardCounts::without_onward(None)
        }
        Flow::Jump | Flow::IndirectJump => BackwardCounts::without_onward(Some(taken)),
        Flow::Return => BackwardCounts::without_onward(recorded_kinds.returns.then_some(taken)),
        Flow::Trap => BackwardCounts::without_onward(None),
        // A system call may not come back, as with `exit`.
        Flow::SystemCall => BackwardCounts {
            executions: None,
            onward: demand,
        },
        _ => {
            let onward = if counts.has_fall_through_record() {
                Some(recorded_fall_throughs(profile, counts, demand))
            } else if records_fall_throughs && would_sample_fall_through(profile, position) {
                Some(0)
            } else {
                demand
            };
            let executions = onward.map(|onward| onward.saturating_add(taken));
            BackwardCounts { executions, onward }
        }
    }
}

impl BackwardCounts {
    /// For an instruction that the next one never follows.
    fn without_onward(executions: Option<i64>) -> Self {
        Self {
            executions,
            onward: Some(0),
        }
    }
}

/// A sampled count is taken as it is. An exact one must also supply the instructions that follow.
fn recorded_fall_throughs(
    profile: &FunctionProfile,
    counts: &InstructionCounts,
    demand: Option<i64>,
) -> i64 {
    let recorded = counts.fall_throughs_or_run_ends;
    if profile.is_sampled() {
        recorded
    } else {
        recorded.max(demand.unwrap_or(0))
    }
}

/// Whether a sampled profile with fall-throughs would record this instruction's, had it seen any.
/// perf2bolt records none from a `jcc` to the `jmp` after it.
fn would_sample_fall_through(profile: &FunctionProfile, position: usize) -> bool {
    let next = profile.code.get(position + 1);
    profile.is_sampled()
        && profile.code[position].flow() == Flow::Conditional
        && next.is_some_and(|next| next.flow() != Flow::Jump)
}

/// Fills in what is still unknown: what arrives at an instruction, less what branches away, falls
/// through.
fn propagate_forwards(profile: &FunctionProfile, instructions: &mut [InstructionCounts]) {
    let mut falling_in = 0;
    for (position, counts) in instructions.iter_mut().enumerate() {
        if !counts.knows_executions {
            let arrivals = counts.branches_in.saturating_add(falling_in);
            counts.executions = arrivals.max(counts.branches_out);
        }

        if !counts.knows_onward {
            let flow = profile.flow_at(position);
            if flow.is_call() {
                count_returns(profile, position, counts);
            } else if flow.continues() {
                counts.onward = counts.executions - counts.branches_out;
            }
        }

        falling_in = if profile.code.is_followed(position) {
            counts.onward
        } else {
            0
        };
    }
}

/// Unless all of a call's returns are recorded, it returned as often as its callees do not deny.
fn count_returns(profile: &FunctionProfile, call: usize, counts: &mut InstructionCounts) {
    let returns_only_from_outside = counts.returns > 0 && !counts.calls_inside_binary;
    if profile.recorded_kinds.returns || returns_only_from_outside || profile.never_returns(call) {
        counts.onward = counts.returns;
        counts.knows_onward = true;
    } else {
        counts.onward = (counts.executions - profile.times_lost(call)).max(counts.returns);
    }
}

/// An instruction's count is the sum of the runs that cover it.
fn sum_runs(profile: &FunctionProfile, basis: Basis, instructions: &mut [InstructionCounts]) {
    let mut open_runs = 0_i128;
    for position in 0..instructions.len() {
        let resumed = runs_resumed_after(profile, basis, instructions, position);
        let counts = &mut instructions[position];

        open_runs += i128::from(counts.run_starts);
        counts.executions = clamp_to_count(open_runs);

        open_runs = if profile.code[position].flow().continues() {
            (open_runs - i128::from(counts.fall_throughs_or_run_ends)).max(0)
        } else {
            0
        };
        counts.onward = clamp_to_count(open_runs).saturating_add(resumed);
        counts.knows_onward = true;

        if !profile.code.is_followed(position) {
            open_runs = 0;
        }
    }
}

/// How many of the runs that start at the next instruction do so because a call here returned.
#[inline]
fn runs_resumed_after(
    profile: &FunctionProfile,
    basis: Basis,
    instructions: &[InstructionCounts],
    position: usize,
) -> i64 {
    let Some(next) = instructions.get(position + 1) else {
        return 0;
    };
    let after_recorded_return = next.run_starts.min(instructions[position].returns);

    // Runs made from a profile without returns resume after a call with no branch to show it.
    let may_lack_returns = basis == Basis::Runs
        && profile.code[position].flow().is_call()
        && !profile.never_returns(position);
    let after_no_branch = if may_lack_returns {
        next.run_starts - next.branches_in
    } else {
        0
    };
    after_recorded_return.max(after_no_branch)
}

fn clamp_to_count(sum: i128) -> i64 {
    sum.clamp(0, i64::MAX.into()) as i64
}

/// The profile states each instruction's executions, so only `onward` is left to work out.
fn derive_onward_counts(profile: &FunctionProfile, instructions: &mut [InstructionCounts]) {
    for position in 0..instructions.len() {
        let next = instructions.get(position + 1);
        let demand = next.map_or(0, |next| next.executions - next.branches_in);

        let counts = &mut instructions[position];
        counts.knows_onward = true;
        counts.onward = match profile.flow_at(position) {
            flow if flow.is_call() && profile.never_returns(position) => 0,
            flow if flow.is_call() => demand.max(0),
            // With no record of its jumps, the next instruction still bounds its fall-throughs.
            Flow::Conditional if counts.branches_out == 0 => counts.executions.min(demand).max(0),
            flow if flow.continues() => (counts.executions - counts.branches_out).max(0),
            _ => 0,
        };
    }
}
