//! How often the handler of a `try` ran, if no record from inside it tells.
//!
//! A raise that ends in `ret` has no record. But a call in a `try` that did not return went to its
//! handler.

use dynoscope_schemas::Basis;
use rustc_hash::FxHashMap;

use super::instruction::{InstructionCounts, increase};
use super::profile::FunctionProfile;
use crate::resolve::attachment::BranchRole;

/// Needs what the records at and after each instruction tell of it.
pub fn add_unrecorded_raises(profile: &FunctionProfile, instructions: &mut [InstructionCounts]) {
    // Among samples, calls and returns differ by chance.
    if profile.structure.tries.is_empty() || profile.is_sampled() {
        return;
    }
    let mut caught: FxHashMap<usize, i64> = profile
        .structure
        .handlers()
        .filter(|&handler| !instructions[handler].knows_executions)
        .map(|handler| (handler, 0))
        .collect();

    for throw in &profile.structure.throws {
        if let Some(sum) = caught.get_mut(&(throw.target as usize)) {
            let call = throw.source as usize;
            let lost = instructions[call].known_loss();
            increase(sum, lost.unwrap_or_else(|| profile.times_lost(call)));
        }
    }
    // The function's own raises pass through no call.
    for (record, attachment) in profile.records {
        if record.basis == Basis::Flow
            && attachment.role == BranchRole::Jump
            && let Some(target) = attachment.target_in(profile.function)
            && let Some(sum) = caught.get_mut(&target)
        {
            increase(sum, record.count);
        }
    }

    for (handler, count) in caught {
        let recorded = &mut instructions[handler].branches_in;
        *recorded = count.max(*recorded);
    }
}
