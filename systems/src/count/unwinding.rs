//! Calls that did not return, in a profile that records no returns.
//!
//! Where later records pin the count after a call, its losses are known. Before a bare `ret`
//! nothing does, so the callee has to tell: the entries that it never finished are lost to its
//! callers.

use std::collections::BTreeMap;

use dynoscope_schemas::FunctionId;

use super::function::{CountsByFunction, LostCalls, increase};
use crate::core::counts::total;
use crate::resolve::attachment::{BranchRole, InstructionRef};

/// A recorded way into a function.
pub struct RecordedEntry {
    pub role: BranchRole,
    /// `None` if it lies outside the binary, or does not fit the code.
    pub source: Option<InstructionRef>,
    pub count: i64,
}

impl RecordedEntry {
    fn is_call_from(&self, caller: FunctionId) -> bool {
        self.role == BranchRole::Call && self.source.is_some_and(|call| call.function == caller)
    }
}

/// What callees have told their callers so far.
#[derive(Default, PartialEq)]
pub struct UnwindingLosses {
    /// By caller: its calls that did not return, sorted by position.
    calls: BTreeMap<FunctionId, Vec<LostCalls>>,
    /// By caller: how many of its tail calls never finished.
    tail_calls: BTreeMap<FunctionId, i64>,
}

impl UnwindingLosses {
    /// Takes the losses one level further up the call graph.
    pub fn spread(
        &self,
        counts: &CountsByFunction,
        entries_of: impl Fn(FunctionId) -> Vec<RecordedEntry>,
    ) -> Self {
        let mut next = Self::default();
        for (callee, callee_counts) in counts.iter() {
            let lost_tail_calls = self.tail_calls.get(&callee).copied().unwrap_or(0);
            let unfinished = callee_counts.unfinished.entries;
            let unfinished = unfinished.saturating_add(lost_tail_calls);
            if unfinished == 0 {
                continue;
            }

            let mut entries = entries_of(callee);
            let all_entries = total_of(&entries);
            let known = remove_known_losses(&mut entries, counts);
            let (recursive, others): (Vec<_>, Vec<_>) = entries
                .into_iter()
                .partition(|entry| entry.is_call_from(callee));

            // A recursion counts as the one entry that it began with.
            let lost_recursions = unfinished.saturating_sub(self.charged_to(&recursive));
            let recursions = all_entries - total_of(&recursive);
            next.share_out(lost_recursions.saturating_sub(known), &others);
            next.share_out(
                lost_on_the_way(&recursive, lost_recursions, recursions),
                &recursive,
            );
        }
        next.merge_equal_calls();
        next
    }

    /// The calls in a function that did not return, sorted by position.
    pub fn calls_in(&self, caller: FunctionId) -> &[LostCalls] {
        self.calls.get(&caller).map_or(&[], Vec::as_slice)
    }

    /// What the calls behind these entries have been charged with so far.
    fn charged_to(&self, entries: &[RecordedEntry]) -> i64 {
        total(entries.iter().filter_map(|entry| {
            let call = entry.source?;
            let lost = LostCalls::count_at(self.calls_in(call.function), call.instruction)?;
            Some(lost.min(entry.count))
        }))
    }

    /// Charges a callee's unfinished entries to its callers, in proportion to their calls.
    fn share_out(&mut self, unfinished: i64, entries: &[RecordedEntry]) {
        let total: i128 = entries.iter().map(|entry| i128::from(entry.count)).sum();
        for entry in entries {
            let Some(source) = entry.source else {
                continue;
            };
            // Rounded down: one `exit` among many call sites is better unplaced than misplaced.
            let to_share = i128::from(unfinished).clamp(0, total);
            let share = (to_share * i128::from(entry.count) / total.max(1)) as i64;
            if share == 0 {
                continue;
            }

            if entry.role == BranchRole::Call {
                let calls = self.calls.entry(source.function).or_default();
                calls.push(LostCalls {
                    position: source.instruction,
                    count: share,
                });
            } else {
                increase(self.tail_calls.entry(source.function).or_default(), share);
            }
        }
    }

    /// An indirect call can be charged by several callees.
    fn merge_equal_calls(&mut self) {
        for calls in self.calls.values_mut() {
            calls.sort_unstable_by_key(|call| call.position);
            calls.dedup_by(|later, earlier| {
                let is_same_call = later.position == earlier.position;
                if is_same_call {
                    increase(&mut earlier.count, later.count);
                }
                is_same_call
            });
        }
    }
}

fn total_of(entries: &[RecordedEntry]) -> i64 {
    total(entries.iter().map(|entry| entry.count))
}

/// How many of a function's `calls` to itself were lost with `lost` of its `recursions`, if those
/// went as deep as the others. One alone may be an `exit`, and says too little for that.
fn lost_on_the_way(calls: &[RecordedEntry], lost: i64, recursions: i64) -> i64 {
    if lost >= recursions {
        total_of(calls)
    } else if lost > 1 {
        (i128::from(total_of(calls)) * i128::from(lost) / i128::from(recursions)) as i64
    } else {
        0
    }
}

/// Removes the entries whose callers know their own losses, and returns the sum of those.
fn remove_known_losses(entries: &mut Vec<RecordedEntry>, counts: &CountsByFunction) -> i64 {
    let mut known = 0;
    entries.retain(|entry| match known_loss(entry, counts) {
        Some(lost) => {
            increase(&mut known, lost.min(entry.count));
            false
        }
        None => true,
    });
    known
}

/// How often the call behind an entry did not return, if the caller's own records tell.
fn known_loss(entry: &RecordedEntry, counts: &CountsByFunction) -> Option<i64> {
    if entry.role != BranchRole::Call {
        return None;
    }
    let call = entry.source?;
    let caller = counts.get(call.function)?;
    caller.unfinished.known_loss(call.instruction)
}
