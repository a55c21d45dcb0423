//! Calls that did not return, in a profile that records no returns.
//!
//! Where later records pin the count after a call, its losses are known. Before a bare `ret`
//! nothing does, so the callee has to tell: the entries that it never finished are lost to its
//! callers.

use std::collections::BTreeMap;

use dynoscope_schemas::FunctionId;

use super::function::{CountsByFunction, LostCalls, increase};
use crate::resolve::attachment::{BranchRole, InstructionRef};

/// A recorded way into a function.
pub struct RecordedEntry {
    pub role: BranchRole,
    /// `None` if it lies outside the binary, or does not fit the code.
    pub source: Option<InstructionRef>,
    pub count: i64,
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
            let unexplained = remove_known_losses(&mut entries, unfinished, counts);
            next.share_out(unexplained, &entries);
        }
        next.merge_equal_calls();
        next
    }

    /// The calls in a function that did not return, sorted by position.
    pub fn calls_in(&self, caller: FunctionId) -> &[LostCalls] {
        self.calls.get(&caller).map_or(&[], Vec::as_slice)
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

/// Removes the entries whose callers know their own losses. Returns how many of the `unfinished`
/// entries those losses do not explain.
fn remove_known_losses(
    entries: &mut Vec<RecordedEntry>,
    unfinished: i64,
    counts: &CountsByFunction,
) -> i64 {
    let mut unexplained = unfinished;
    entries.retain(|entry| match known_loss(entry, counts) {
        Some(lost) => {
            unexplained = unexplained.saturating_sub(lost.min(entry.count));
            false
        }
        None => true,
    });
    unexplained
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
