//! Finds symbols by name. It is built by counting, in two passes, since a binary can have millions.

/// The symbols in buckets by the hash of their names, each bucket in address order.
pub struct NameIndex {
    /// Where each bucket starts; their number is a power of two.
    buckets: Vec<u32>,
    /// A hash and an index into the symbols.
    entries: Vec<(u32, u32)>,
}

impl NameIndex {
    pub fn new(hashes: &[u32]) -> Self {
        let mask = (hashes.len() / 2).next_power_of_two() - 1;
        let (mut buckets, mut entries) = (vec![0; mask + 2], vec![(0, 0); hashes.len()]);
        hashes
            .iter()
            .for_each(|hash| buckets[*hash as usize & mask] += 1);
        (1..buckets.len()).for_each(|bucket| buckets[bucket] += buckets[bucket - 1]);
        for (at, &hash) in hashes.iter().enumerate().rev() {
            buckets[hash as usize & mask] -= 1;
            entries[buckets[hash as usize & mask] as usize] = (hash, at as u32);
        }
        Self { buckets, entries }
    }

    pub fn with_hash(&self, hash: u32) -> impl Iterator<Item = usize> + Clone {
        let bucket = hash as usize & (self.buckets.len() - 2);
        let entries =
            self.entries[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize].iter();
        entries
            .filter(move |entry| entry.0 == hash)
            .map(|entry| entry.1 as usize)
    }
}
