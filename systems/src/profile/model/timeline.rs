//! When each sample was taken, and each wait.
//!
//! Memory must not follow the length of a run. So past a few million entries, time is cut into
//! slices, and the entries of one thread and place in one slice become one. No sum changes.

use rayon::prelude::*;

use super::location::Location;
use crate::core::counts::add_to;
use crate::core::path_tree::PathTree;

/// Past the first number, slices are widened until the entries are no more than the second.
const MOST_ENTRIES: usize = 3_000_000;
const ENTRIES_AFTER_MERGING: usize = 2_000_000;
/// Slices are 2 to these powers of nanoseconds wide: from a millisecond to nearly a day.
const NARROWEST_SLICE: u32 = 20;
const WIDEST_SLICE: u32 = 46;

/// A process id and a thread id.
pub type ThreadId = (u32, u32);

/// The thread of a cost whose thread is not known.
pub const NO_THREAD: ThreadId = (0, 0);

/// The time of a cost that is known only for the run as a whole.
pub const NO_TIME: u64 = u64::MAX;

#[derive(Clone, Default)]
pub struct Timeline {
    entries: Vec<Entry>,
    /// The places of samples without stacks, as roots.
    pub places: PathTree<Location, ()>,
    /// Whether waits were looked for.
    pub has_waits: bool,
    /// `None` while nothing has been merged.
    slice: Option<u32>,
    /// Entries that merge no further must not be sorted again for each new one.
    unmergeable: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Nanoseconds from the start of the recording. A wait starts then.
    pub time: u64,
    pub thread: ThreadId,
    pub spot: Spot,
    pub samples: u32,
    /// The cost, or the length of the wait.
    pub amount: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    /// A node of the stacks.
    Stack(u32),
    Wait(u32),
    /// A node of [`Timeline::places`].
    Alone(u32),
}

impl Timeline {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && !self.has_waits
    }

    #[inline]
    pub fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
        if self.entries.len() > MOST_ENTRIES.max(2 * self.unmergeable) {
            self.merge();
        }
    }

    pub fn spot_at(&mut self, location: Location) -> Spot {
        Spot::Alone(self.places.child(None, location))
    }

    /// `stack_ids` has the new id of each node of the other's stacks.
    pub fn absorb(
        &mut self,
        other: Self,
        stack_ids: &[u32],
        change: impl Fn(Location) -> Location,
    ) {
        let place_ids = self.places.absorb(other.places, change, |(), ()| {});
        self.has_waits |= other.has_waits;
        self.slice = self.slice.max(other.slice);
        let mut entries = other.entries;
        for entry in &mut entries {
            entry.spot = match entry.spot {
                Spot::Stack(id) => Spot::Stack(stack_ids[id as usize]),
                Spot::Wait(id) => Spot::Wait(stack_ids[id as usize]),
                Spot::Alone(id) => Spot::Alone(place_ids[id as usize]),
            };
        }
        if self.entries.is_empty() {
            self.entries = entries;
        } else {
            self.entries.append(&mut entries);
        }
        // However the cores shared a file, the slices end up equally wide.
        if self.slice.is_some() || self.entries.len() > MOST_ENTRIES {
            self.merge();
        }
    }

    fn merge(&mut self) {
        for slice in self.slice.unwrap_or(NARROWEST_SLICE)..=WIDEST_SLICE {
            self.slice = Some(slice);
            merge_slices(&mut self.entries, slice);
            if self.entries.len() <= ENTRIES_AFTER_MERGING {
                return;
            }
        }
        self.unmergeable = self.entries.len();
    }
}

/// What is merged keeps its earliest time.
fn merge_slices(entries: &mut Vec<Entry>, slice: u32) {
    let key = |entry: &Entry| (entry.time >> slice, entry.thread, entry.spot);
    entries.par_sort_unstable_by_key(key);
    entries.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier);
        if is_same {
            earlier.time = earlier.time.min(later.time);
            earlier.samples = earlier.samples.saturating_add(later.samples);
            add_to(&mut earlier.amount, later.amount);
        }
        is_same
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_thread_and_place_in_one_slice_merge() {
        let entry = |time, tid, spot| Entry {
            time,
            thread: (1, tid),
            spot,
            samples: 1,
            amount: 10,
        };
        let here = Spot::Stack(0);
        let mut entries = vec![
            entry(7, 1, here),
            entry(5, 1, here),
            entry(8, 1, here),
            entry(6, 2, here),
            entry(6, 1, Spot::Wait(0)),
        ];

        merge_slices(&mut entries, 3);

        let merged: Vec<_> = entries
            .iter()
            .map(|entry| (entry.time, entry.samples, entry.amount))
            .collect();
        assert_eq!(merged, [(5, 2, 20), (6, 1, 10), (6, 1, 10), (8, 1, 10)]);
    }
}
