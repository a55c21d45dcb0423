//! Calls that did not return, in a profile that records no returns.
//!
//! Where later records pin the count after a call, its losses are known. Before a bare `ret` nothing does, so the
//! callee has to tell: the entries that it never finished are lost to its callers.

use std::collections::BTreeMap;

use dynoscope_schemas::{Basis, Flow, FunctionId};

use super::cells::{Cell, Counter, increase};
use super::function::Counted;
use crate::resolve::attachment::{BranchRole, InstructionRef};

/// What one function tells of unwinding.
#[derive(Default)]
pub struct Unfinished {
    /// Entries that ended in neither a return nor a tail call.
    entries: i64,
    /// Each call that ran, with how often it did not return if that is known.
    calls: Vec<(u32, Option<i64>)>,
}

impl Counter<'_> {
    /// `cells` are those of the records without runs.
    pub fn unfinished(&self, cells: &[Cell]) -> Unfinished {
        let (mut exits, mut calls) = (0, Vec::new());
        for (index, (instruction, cell)) in self
            .code
            .iter()
            .zip(cells)
            .enumerate()
            .filter(|(_, (_, cell))| cell.executions > 0)
        {
            match instruction.flow() {
                Flow::Return => increase(&mut exits, cell.executions),
                Flow::IndirectJump if self.is_silent => increase(&mut exits, cell.executions),
                flow if flow.is_call() => calls.push((
                    index as u32,
                    cell.has_onward
                        .then(|| (cell.executions - cell.onward).max(0)),
                )),
                _ if !self.code.is_followed(index) => increase(&mut exits, cell.onward),
                _ => {}
            }
        }
        for (record, attachment) in self
            .records
            .iter()
            .filter(|(record, _)| record.basis == Basis::Flow)
        {
            // A loop back to the first instruction ends one pass, and is counted as the start of the next.
            let ends_pass = attachment.role == BranchRole::TailCall
                || (attachment.role == BranchRole::Jump
                    && attachment.target_in(self.function) == Some(0));
            increase(
                &mut exits,
                if ends_pass && attachment.source_in(self.function).is_some() {
                    record.count
                } else {
                    0
                },
            );
        }
        Unfinished {
            entries: (cells[0].executions - exits).max(0),
            calls,
        }
    }
}

/// A recorded way into a function.
pub struct Entry {
    pub role: BranchRole,
    pub from: Option<InstructionRef>,
    pub count: i64,
}

#[derive(Default, PartialEq)]
pub struct Losses {
    /// By caller: its calls that did not return, sorted.
    pub calls: BTreeMap<FunctionId, Vec<(u32, i64)>>,
    /// By function: its tail calls that never finished.
    tail_calls: BTreeMap<FunctionId, i64>,
}

impl Losses {
    /// Takes the losses one level further up the call graph.
    pub fn spread(
        &self,
        counted: &[Option<Box<Counted>>],
        entries_of: impl Fn(FunctionId) -> Vec<Entry>,
    ) -> Self {
        let mut next = Self::default();
        for (callee, id) in counted
            .iter()
            .zip((0..).map(FunctionId))
            .filter_map(|(it, id)| Some((it.as_ref()?, id)))
        {
            let mut unfinished = callee
                .unfinished
                .entries
                .saturating_add(self.tail_calls.get(&id).copied().unwrap_or(0));
            if unfinished == 0 {
                continue;
            }
            let mut open = entries_of(id);
            open.retain(|entry| {
                let known_loss = entry
                    .from
                    .filter(|_| entry.role == BranchRole::Call)
                    .and_then(|site| {
                        let calls = &counted[site.function.index()].as_ref()?.unfinished.calls;
                        calls[calls
                            .binary_search_by_key(&site.instruction, |(call, _)| *call)
                            .ok()?]
                        .1
                    });
                unfinished =
                    unfinished.saturating_sub(known_loss.map_or(0, |lost| lost.min(entry.count)));
                known_loss.is_none()
            });
            let total: i128 = open.iter().map(|entry| i128::from(entry.count)).sum();
            for (entry, site) in open.iter().filter_map(|entry| Some((entry, entry.from?))) {
                // Rounded down: one `exit` among many call sites is better left unplaced than misplaced.
                let share = (i128::from(unfinished).clamp(0, total) * i128::from(entry.count)
                    / total.max(1)) as i64;
                match entry.role {
                    _ if share == 0 => {}
                    BranchRole::Call => next
                        .calls
                        .entry(site.function)
                        .or_default()
                        .push((site.instruction, share)),
                    _ => increase(next.tail_calls.entry(site.function).or_default(), share),
                }
            }
        }
        for calls in next.calls.values_mut() {
            calls.sort_unstable();
            calls.dedup_by(|later, earlier| {
                (later.0 == earlier.0)
                    .then(|| earlier.1 = earlier.1.saturating_add(later.1))
                    .is_some()
            });
        }
        next
    }
}
