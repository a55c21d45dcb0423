//! The hash of a profile's contents. It is part of every `run_id`, so its value must not change.

use std::hash::{Hash, Hasher};

use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::model::{Location, Record, Space, Spaces};

/// The hash is a sum that is linear in the counts, so it is the same however records are ordered or
/// split.
pub fn of_records(records: &[Record], spaces: &Spaces) -> u64 {
    let space_hashes: Vec<u64> = spaces.all().par_iter().map(hash_space).collect();
    records
        .par_iter()
        .map(|record| hash_record(record, &space_hashes))
        .reduce(|| 0, u64::wrapping_add)
}

fn hash_space(space: &Space) -> u64 {
    let mut hasher = Xxh3Default::new();
    space.hash(&mut hasher);
    hasher.finish()
}

#[inline]
fn hash_record(record: &Record, space_hashes: &[u64]) -> u64 {
    let hash_location =
        |location: Location| space_hashes[location.space as usize] ^ location.offset;
    let words = [
        hash_location(record.from),
        hash_location(record.to),
        record.kind as u64,
    ];

    // Multiplying by an odd factor loses no bit of the count.
    let count_factor = xxh3_64(words.map(u64::to_le_bytes).as_flattened()) | 1;
    let mispredict_factor = count_factor.rotate_left(32);

    let count_term = count_factor.wrapping_mul(record.count as u64);
    let mispredict_term = mispredict_factor.wrapping_mul(record.mispredicts as u64);
    count_term.wrapping_add(mispredict_term)
}
