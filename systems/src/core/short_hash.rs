//! Half a hash, for tables whose slots hold an index and must be small.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// With it in the slot, a table grows without reading its keys, and rarely compares a wrong one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShortHash(u32);

impl ShortHash {
    #[inline]
    pub fn of(key: &impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(key) as u32)
    }

    /// In both halves, since hashbrown reads both the top and the bottom bits.
    #[inline]
    pub fn widened(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}
