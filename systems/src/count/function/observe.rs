//! Tallies a function's records on the instructions that they name.

use dynoscope_schemas::{Basis, BranchRecord, RecordKind};

use super::instruction::{InstructionCounts, increase};
use super::profile::FunctionProfile;
use crate::resolve::attachment::{Attachment, BranchRole};

/// Adds the records of one basis to `instructions`.
pub fn tally_records(
    profile: &FunctionProfile,
    basis: Basis,
    instructions: &mut [InstructionCounts],
) {
    for &(record, attachment) in profile.records {
        if record.basis != basis {
            continue;
        }
        let source = attachment.source_in(profile.function);
        let falls_through = attachment.role == BranchRole::FallThrough;
        match (record.kind, source) {
            (RecordKind::Instruction, Some(position)) => {
                increase(&mut instructions[position].executions, record.count);
            }
            (RecordKind::Run, _) => tally_run(profile, record, attachment, instructions),
            (RecordKind::Branch, Some(source)) if falls_through && basis == Basis::Flow => {
                let counts = &mut instructions[source];
                increase(&mut counts.fall_throughs_or_run_ends, record.count);
            }
            // Runs and instruction counts already cover the fall-throughs.
            (RecordKind::Branch, Some(_)) if falls_through => {}
            (RecordKind::Branch, _) => tally_branch(profile, record, attachment, instructions),
            _ => {}
        }
    }
}

fn tally_run(
    profile: &FunctionProfile,
    record: &BranchRecord,
    attachment: &Attachment,
    instructions: &mut [InstructionCounts],
) {
    let first = attachment.source_in(profile.function);
    let last = attachment.target_in(profile.function);

    if let Some(first) = first {
        increase(&mut instructions[first].run_starts, record.count);
    } else if last.is_some() {
        // The run comes in from the function before, so it also enters this one.
        increase(&mut instructions[0].run_starts, record.count);
        increase(&mut instructions[0].branches_in, record.count);
    }

    if let Some(last) = last {
        let counts = &mut instructions[last];
        increase(&mut counts.fall_throughs_or_run_ends, record.count);
    }
}

fn tally_branch(
    profile: &FunctionProfile,
    record: &BranchRecord,
    attachment: &Attachment,
    instructions: &mut [InstructionCounts],
) {
    if let Some(source) = attachment.source_in(profile.function) {
        let counts = &mut instructions[source];
        increase(&mut counts.branches_out, record.count);
        if let Some(callee) = record.to.here() {
            counts.calls_inside_binary |= !profile.binary.is_plt(callee);
        }
    }

    if let Some(target) = attachment.target_in(profile.function) {
        if is_return_from_call(profile, attachment.role, target) {
            increase(&mut instructions[target - 1].returns, record.count);
        } else {
            increase(&mut instructions[target].branches_in, record.count);
        }
    }
}

/// Whether a branch returns from the call just before its target. One from outside has no role.
fn is_return_from_call(profile: &FunctionProfile, role: BranchRole, target: usize) -> bool {
    let Some(call) = target.checked_sub(1) else {
        return false;
    };
    matches!(role, BranchRole::Return | BranchRole::None)
        && profile.code[call].flow().is_call()
        && profile.code.is_followed(call)
        && !profile.never_returns(call)
}
