//! How far one thread's ring has been read, and what a lane does with its words.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::frames::Position;
use super::runs::RunTable;
use super::tally::Tally;
use super::tree::Tree;
use super::walk::Walk;
use crate::exact::shared::slot::{CHUNKS, Slot};

pub struct Reader {
    slot: Arc<Slot>,
    chunk: usize,
    /// The program's address of the first word that has not been read.
    unread: u64,
    pub table: Arc<RunTable>,
    pub position: Position,
    /// The program has written over its log.
    pub is_damaged: bool,
}

/// What a lane has added up.
pub struct Sums {
    pub tree: Arc<Mutex<Tree>>,
    pub follows_calls: bool,
    /// By the address of their table.
    pub tallies: FxHashMap<usize, Tally>,
    /// By node.
    pub costs: Vec<u64>,
}

impl Reader {
    pub fn new(slot: Arc<Slot>, table: Arc<RunTable>, position: Position) -> Self {
        Self {
            chunk: 0,
            unread: slot.chunk_start(0),
            slot,
            table,
            position,
            is_damaged: false,
        }
    }

    /// Returns whether there was a full chunk.
    pub fn read_chunk(&mut self, sums: &mut Sums) -> bool {
        let Some(end) = self.slot.published_end(self.chunk) else {
            return false;
        };
        self.read_to(end, sums);
        self.slot.free(self.chunk);
        self.chunk = (self.chunk + 1) % CHUNKS;
        self.unread = self.slot.chunk_start(self.chunk);
        true
    }

    /// Reads all, while the thread is stopped. `end` is `None` if it has just published a chunk.
    /// Returns the address at which it is to go on logging.
    pub fn read_all(&mut self, end: Option<u64>, sums: &mut Sums) -> u64 {
        while self.read_chunk(sums) {}
        match end {
            Some(end) => self.read_to(end, sums),
            None => self.slot.set_current_chunk(self.chunk),
        }
        self.unread
    }

    fn read_to(&mut self, end: u64, sums: &mut Sums) {
        let slot = self.slot.clone();
        match slot.words(self.unread, end) {
            Some(words) => self.read(words, sums),
            None => self.is_damaged = true,
        }
        self.unread = end;
    }

    pub fn read(&mut self, words: &[AtomicU32], sums: &mut Sums) {
        let tally = sums.tallies.entry(Arc::as_ptr(&self.table).addr());
        let tally = tally.or_insert_with(|| Tally::new(self.table.clone()));
        tally.catch_up();
        let outcome = if sums.follows_calls {
            let mut walk = Walk {
                position: &mut self.position,
                transfers: &mut tally.transfers,
                tree: &sums.tree,
                costs: &mut sums.costs,
            };
            walk.follow(words, &mut tally.executions)
        } else {
            tally.count(words, &mut self.position)
        };
        self.is_damaged |= outcome.is_none();
    }
}
