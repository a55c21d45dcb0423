//! What one function's counts tell of unwinding: the entries that it never finished, and the calls
//! that it knows did not return.

use dynoscope_schemas::{Basis, Flow};

use super::instruction::{InstructionCounts, increase};
use super::profile::{FunctionProfile, LostCalls};
use crate::code::exceptions::ends_in_raise;
use crate::code::idioms::is_retpoline_jump;
use crate::resolve::attachment::{Attachment, BranchRole};

#[derive(Default)]
pub struct Unfinished {
    /// The entries that ended in neither a return nor a tail call.
    pub entries: i64,
    /// How often control ran off the function's end, with no record to show it.
    pub run_offs: i64,
    /// Whether a retpoline ran with no record of where it led, as in any `.fdata`.
    pub has_unrecorded_retpoline: bool,
    /// The calls that ran and whose returns the function's own records tell, sorted by position.
    calls: Vec<LostCalls>,
}

impl Unfinished {
    /// `instructions` are the counts of the basis [`Basis::Flow`] alone.
    pub(super) fn measure(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> Self {
        let mut exits = 0;
        let mut has_unrecorded_retpoline = false;
        let mut calls = Vec::new();
        for (position, counts) in instructions.iter().enumerate() {
            if counts.executions <= 0 {
                continue;
            }
            match profile.flow_at(position) {
                Flow::Return if is_retpoline_jump(profile.binary, profile.code, position) => {
                    // Its records, if it has any, count it below.
                    let is_unrecorded = counts.branches_out == 0;
                    has_unrecorded_retpoline |= is_unrecorded;
                    if is_unrecorded {
                        increase(&mut exits, counts.executions);
                    }
                }
                Flow::Return if ends_in_raise(profile.binary, &profile.code[..=position]) => {}
                Flow::Return => increase(&mut exits, counts.executions),
                // A stub's jump has no record.
                Flow::IndirectJump if profile.is_silent => increase(&mut exits, counts.executions),
                flow if flow.is_call() => calls.extend(known_loss_at(position, counts)),
                _ if !profile.code.is_followed(position) => increase(&mut exits, counts.onward),
                _ => {}
            }
        }

        // Such a jump returns for some other call than the one that led to it, wherever it goes.
        let switches: Vec<_> = profile
            .records
            .iter()
            .filter(|(_, attachment)| attachment.is_return_by_jump)
            .map(|(_, attachment)| attachment.from)
            .collect();
        for (record, attachment) in profile.records {
            if record.basis == Basis::Flow
                && is_exit_by_jump(profile, attachment)
                && !switches.contains(&attachment.from)
            {
                increase(&mut exits, record.count);
            }
        }

        let entries = (instructions[0].executions - exits).max(0);
        Self {
            entries,
            run_offs: unrecorded_run_offs(profile, instructions),
            has_unrecorded_retpoline,
            calls,
        }
    }

    /// How often the call at a position did not return, if the function's own records tell.
    pub fn known_loss(&self, call: u32) -> Option<i64> {
        LostCalls::count_at(&self.calls, call)
    }
}

fn known_loss_at(call: usize, counts: &InstructionCounts) -> Option<LostCalls> {
    Some(LostCalls {
        position: call as u32,
        count: counts.known_loss()?,
    })
}

fn unrecorded_run_offs(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> i64 {
    let own_code = profile.code.parts().next().unwrap_or_default();
    match instructions[own_code].last() {
        Some(last) if !last.has_fall_through_record() => last.onward,
        _ => 0,
    }
}

/// Whether a record is a tail call, or a loop back to the first instruction. Such a loop counts as
/// an exit because that instruction's executions count it as an entry.
fn is_exit_by_jump(profile: &FunctionProfile, attachment: &Attachment) -> bool {
    if attachment.source_in(profile.function).is_none() {
        return false;
    }
    match attachment.role {
        BranchRole::TailCall => true,
        BranchRole::Jump => attachment.target_in(profile.function) == Some(0),
        _ => false,
    }
}
