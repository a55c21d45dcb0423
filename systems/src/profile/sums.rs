//! A hash map for adding up keys that come in much the same order again and again.
//!
//! A program repeats its paths, and so do its profiles. Each entry remembers which entry came after
//! it last time, and lies next to the one that came after it first. That spares most of the cache
//! misses of a large table.

use std::hash::Hash;

use hashbrown::HashTable;

use super::model::RecordCounts;
use crate::core::short_hash::ShortHash;

pub struct Sums<K> {
    /// In the order in which their keys first came.
    entries: Vec<SumEntry<K>>,
    slots: HashTable<SumSlot>,
    /// The index of the entry that was added to last.
    latest: usize,
}

struct SumEntry<K> {
    key: K,
    counts: RecordCounts,
    /// The index of the entry that came after this one last time.
    successor: u32,
}

/// An index into the entries.
struct SumSlot {
    hash: ShortHash,
    index: u32,
}

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            slots: HashTable::new(),
            latest: 0,
        }
    }
}

impl<K: Copy + Eq + Hash> Sums<K> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn add(&mut self, key: K, counts: RecordCounts) {
        let guess = match self.entries.get(self.latest) {
            Some(latest) => latest.successor as usize,
            None => 0,
        };
        self.latest = match self.entries.get(guess) {
            Some(entry) if entry.key == key => guess,
            _ => self.find_or_insert(key),
        };
        self.entries[self.latest].counts.add(counts);
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.entries.iter().map(|entry| entry.key)
    }

    /// Each key with its counts, in the order in which the keys first came.
    pub fn into_totals(self) -> impl Iterator<Item = (K, RecordCounts)> {
        self.entries
            .into_iter()
            .map(|entry| (entry.key, entry.counts))
    }

    /// Returns the index of the key's entry, and makes that the successor of the latest entry.
    #[inline]
    fn find_or_insert(&mut self, key: K) -> usize {
        let hash = ShortHash::of(&key);
        let new_index = self.entries.len() as u32;
        let slot = self.slots.entry(
            hash.widened(),
            |slot| slot.hash == hash && self.entries[slot.index as usize].key == key,
            |slot| slot.hash.widened(),
        );
        let new_slot = SumSlot {
            hash,
            index: new_index,
        };
        let index = slot.or_insert(new_slot).get().index;

        if index == new_index {
            self.entries.push(SumEntry {
                key,
                counts: RecordCounts::default(),
                successor: index,
            });
        }
        self.entries[self.latest].successor = index;
        index as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_plain_map_whether_or_not_the_order_repeats() {
        let mut sums = Sums::default();
        let mut expected = BTreeMap::<i64, RecordCounts>::new();
        for step in 0..20_000_i64 {
            let is_repeating = step % 1000 < 700;
            let key = if is_repeating {
                step % 50
            } else {
                step * step % 997
            };
            sums.add(key, RecordCounts::of_branches(step, 1));

            let total = expected.entry(key).or_default();
            total.count += step;
            total.mispredicts += 1;
        }

        assert_eq!(sums.len(), expected.len());
        assert_eq!(BTreeMap::from_iter(sums.into_totals()), expected);
    }
}
