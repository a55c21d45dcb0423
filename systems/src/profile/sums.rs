//! A hash map for adding up keys that come in much the same order again and again.
//!
//! A program repeats its paths, and so do its profiles. Each entry remembers which came after it last time, and lies
//! next to the one that came after it first. That spares most of the cache misses of a large table.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub struct Sums<K> {
    entries: Vec<Entry<K>>,
    /// Half a hash and an index into `entries`.
    positions: HashTable<(u32, u32)>,
    latest: usize,
}

struct Entry<K> {
    key: K,
    count: i64,
    mispredicts: i64,
    successor: u32,
}

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            positions: HashTable::new(),
            latest: 0,
        }
    }
}

impl<K: Copy + Eq + Hash> Sums<K> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn add(&mut self, key: K, count: i64, mispredicts: i64) {
        let guess = self
            .entries
            .get(self.latest)
            .map_or(0, |latest| latest.successor as usize);
        self.latest = if self
            .entries
            .get(guess)
            .is_some_and(|entry| entry.key == key)
        {
            guess
        } else {
            self.find(key)
        };
        let entry = &mut self.entries[self.latest];
        entry.count = entry.count.saturating_add(count);
        entry.mispredicts = entry.mispredicts.saturating_add(mispredicts);
    }

    /// Each key with its count and mispredictions, in the order in which they first came.
    pub fn into_sums(self) -> impl Iterator<Item = (K, i64, i64)> {
        self.entries
            .into_iter()
            .map(|entry| (entry.key, entry.count, entry.mispredicts))
    }

    fn find(&mut self, key: K) -> usize {
        let (hash, entries) = (FxBuildHasher.hash_one(key) as u32, &mut self.entries);
        // The table reads a hash at both ends.
        let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_equal = |known: &(u32, u32)| known.0 == hash && entries[known.1 as usize].key == key;
        let slot = self
            .positions
            .entry(widen(hash), is_equal, |known| widen(known.0));
        let position = slot.or_insert((hash, entries.len() as u32)).get().1;
        if position as usize == entries.len() {
            entries.push(Entry {
                key,
                count: 0,
                mispredicts: 0,
                successor: position,
            });
        }
        entries[self.latest].successor = position;
        position as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_plain_map_whether_or_not_the_order_repeats() {
        let (mut sums, mut plain) = (Sums::default(), BTreeMap::<i64, (i64, i64)>::new());
        for step in 0..20_000_i64 {
            let key = if step % 1000 < 700 {
                step % 50
            } else {
                step * step % 997
            };
            sums.add(key, step, 1);
            let total = plain.entry(key).or_default();
            *total = (total.0 + step, total.1 + 1);
        }
        assert_eq!(sums.len(), plain.len());
        assert_eq!(
            BTreeMap::from_iter(
                sums.into_sums()
                    .map(|(key, count, times)| (key, (count, times)))
            ),
            plain
        );
    }
}
