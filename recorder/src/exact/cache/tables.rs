//! A table in which indirect transfers look their targets up, by the low 16 bits.

use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::exact::shared::SharedMemory;
use crate::exact::translate::{Entry, EntryKind, distance};

const BUCKETS: usize = 1 << 16;

pub struct Table {
    offset: u32,
    /// The code that ends every chain.
    miss: u32,
    chains: FxHashMap<u16, SmallVec<[Candidate; 1]>>,
    /// Buckets, each with the first position that has changed.
    unpublished: Vec<(u16, usize)>,
}

struct Candidate {
    address: u64,
    offset: u32,
    chain: u32,
}

impl Table {
    pub fn new(area: &SharedMemory, kind: EntryKind, miss: u32) -> Self {
        let table = Self {
            offset: kind.table().expect("an indirect kind"),
            miss,
            chains: FxHashMap::default(),
            unpublished: Vec::new(),
        };
        for bucket in table.buckets(area) {
            bucket.store(area.address + u64::from(miss), Ordering::Relaxed);
        }
        table
    }

    pub fn find(&self, address: u64) -> Option<u32> {
        let mut chain = self.chains.get(&(address as u16))?.iter();
        Some(chain.find(|candidate| candidate.address == address)?.offset)
    }

    /// Returns false if there is one already.
    pub fn add(&mut self, entry: Entry) -> bool {
        let bucket = entry.address as u16;
        let chain = self.chains.entry(bucket).or_default();
        if chain
            .iter()
            .any(|candidate| candidate.address == entry.address)
        {
            return false;
        }
        self.unpublished.push((bucket, chain.len()));
        chain.push(Candidate {
            address: entry.address,
            offset: entry.offset,
            chain: entry.chain,
        });
        true
    }

    /// A return to any but the first of a chain is mispredicted.
    pub fn move_to_front(&mut self, address: u64) {
        let bucket = address as u16;
        let chain = self.chains.entry(bucket).or_default();
        if let Some(position @ 1..) = chain
            .iter()
            .position(|candidate| candidate.address == address)
        {
            chain[..=position].rotate_right(1);
            self.unpublished.push((bucket, 0));
        }
    }

    pub fn remove(&mut self, address: u64) {
        let bucket = address as u16;
        let chain = self.chains.entry(bucket).or_default();
        chain.retain(|candidate| candidate.address != address);
        self.unpublished.push((bucket, 0));
    }

    /// Chains are joined from their ends, so that a thread never meets an unfinished one.
    pub fn publish(&mut self, area: &SharedMemory) {
        let buckets = self.buckets(area);
        for (bucket, first_changed) in self.unpublished.drain(..) {
            let mut next = self.miss;
            for candidate in self.chains[&bucket][first_changed.saturating_sub(1)..]
                .iter()
                .rev()
            {
                area.patch(candidate.chain, distance(candidate.chain, next));
                next = candidate.offset;
            }
            if first_changed == 0 {
                buckets[usize::from(bucket)]
                    .store(area.address + u64::from(next), Ordering::Release);
            }
        }
    }

    fn buckets<'a>(&self, area: &'a SharedMemory) -> &'a [AtomicU64] {
        &area.quads()[self.offset as usize / 8..][..BUCKETS]
    }
}
