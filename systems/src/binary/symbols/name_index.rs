//! Finds symbols by the hash of their names.

/// A hash table of symbol indices. It is built by a counting sort, in two passes, since a binary
/// can have millions of symbols.
pub struct NameIndex {
    /// Where each bucket starts in `entries`. One more element ends the last bucket.
    bucket_offsets: Vec<u32>,
    /// Within a bucket, the entries are in the order of the symbols.
    entries: Vec<HashedSymbol>,
    /// The number of buckets is a power of two, and this is one less.
    bucket_mask: usize,
}

#[derive(Clone, Copy, Default)]
struct HashedSymbol {
    hash: u32,
    symbol_index: u32,
}

impl NameIndex {
    /// `hashes` holds the hash of each symbol's name.
    pub fn new(hashes: &[u32]) -> Self {
        let bucket_count = (hashes.len() / 2).next_power_of_two();
        let bucket_mask = bucket_count - 1;

        // Each offset starts at the end of its bucket.
        let mut bucket_offsets = vec![0; bucket_count + 1];
        for &hash in hashes {
            bucket_offsets[hash as usize & bucket_mask] += 1;
        }
        for bucket in 1..bucket_offsets.len() {
            bucket_offsets[bucket] += bucket_offsets[bucket - 1];
        }

        // Filling the buckets backwards moves each offset to the start of its bucket.
        let mut entries = vec![HashedSymbol::default(); hashes.len()];
        for (symbol_index, &hash) in hashes.iter().enumerate().rev() {
            let offset = &mut bucket_offsets[hash as usize & bucket_mask];
            *offset -= 1;
            entries[*offset as usize] = HashedSymbol {
                hash,
                symbol_index: symbol_index as u32,
            };
        }

        Self {
            bucket_offsets,
            entries,
            bucket_mask,
        }
    }

    /// The indices of the symbols whose names have this hash, in ascending order.
    pub fn with_hash(&self, hash: u32) -> impl Iterator<Item = usize> + Clone {
        let bucket = hash as usize & self.bucket_mask;
        let start = self.bucket_offsets[bucket] as usize;
        let end = self.bucket_offsets[bucket + 1] as usize;
        self.entries[start..end]
            .iter()
            .filter(move |entry| entry.hash == hash)
            .map(|entry| entry.symbol_index as usize)
    }
}
