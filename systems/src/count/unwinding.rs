//! Calls that did not return, in a profile that records no returns.
//!
//! Where later records pin the count after a call, its losses are known. Before a bare `ret` nothing does, so the
//! callee has to tell: the entries that it never finished are lost to its callers.

use std::collections::BTreeMap;

use dynoscope_schemas::FunctionId;

use super::Role;
use super::attach::Spot;
use super::function::Counted;

/// A recorded way into a function.
pub struct Entry {
    pub role: Role,
    pub from: Option<Spot>,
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
    pub fn spread(&self, counted: &[Option<Counted>], entries_of: impl Fn(FunctionId) -> Vec<Entry>) -> Self {
        let mut next = Self::default();
        for (callee, id) in counted.iter().zip((0..).map(FunctionId)).filter_map(|(it, id)| Some((it.as_ref()?, id))) {
            let mut unfinished = callee.unfinished.saturating_add(self.tail_calls.get(&id).copied().unwrap_or(0));
            if unfinished == 0 {
                continue;
            }
            let mut open = entries_of(id);
            open.retain(|entry| {
                let known_loss = entry.from.filter(|_| entry.role == Role::Call).and_then(|site| {
                    let calls = &counted[site.function.index()].as_ref()?.calls;
                    calls[calls.binary_search_by_key(&site.instruction, |(call, _)| *call).ok()?].1
                });
                unfinished = unfinished.saturating_sub(known_loss.map_or(0, |lost| lost.min(entry.count)));
                known_loss.is_none()
            });
            let total: i128 = open.iter().map(|entry| i128::from(entry.count)).sum();
            for (entry, site) in open.iter().filter_map(|entry| Some((entry, entry.from?))) {
                // Rounded down: one `exit` among many call sites is better left unplaced than misplaced.
                let share = (i128::from(unfinished).clamp(0, total) * i128::from(entry.count) / total.max(1)) as i64;
                match entry.role {
                    _ if share == 0 => {}
                    Role::Call => next.calls.entry(site.function).or_default().push((site.instruction, share)),
                    _ => super::cells::increase(next.tail_calls.entry(site.function).or_default(), share),
                }
            }
        }
        for calls in next.calls.values_mut() {
            calls.sort_unstable();
            calls.dedup_by(|later, earlier| (later.0 == earlier.0).then(|| earlier.1 = earlier.1.saturating_add(later.1)).is_some());
        }
        next
    }
}
