//! Some threads' logs, the thread of ours that reads them, and the tracer's handle on one.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::frames::Position;
use super::lock;
use super::reader::{Reader, Sums};
use super::runs::RunBook;
use super::tally::Tally;
use super::tree::Tree;
use crate::exact::Refusal;
use crate::exact::shared::slot::Slot;

/// A lane with nothing to read sleeps for the first, and then each time a little longer. A thread
/// whose ring fills up meanwhile waits.
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

pub struct Lane {
    state: Mutex<LaneState>,
    /// The tracer is waiting for the lock, which is not fair by itself.
    is_wanted: AtomicBool,
    is_closed: AtomicBool,
    open_logs: AtomicUsize,
}

struct LaneState {
    readers: BTreeMap<usize, Reader>,
    sums: Sums,
}

/// Dropping it closes the log, with whatever is unread.
pub struct Log {
    lane: Arc<Lane>,
    id: usize,
}

impl Lane {
    pub fn new(tree: Arc<Mutex<Tree>>, follows_calls: bool) -> Self {
        let sums = Sums {
            tree,
            follows_calls,
            tallies: Default::default(),
            costs: Vec::new(),
        };
        Self {
            state: Mutex::new(LaneState {
                readers: BTreeMap::new(),
                sums,
            }),
            is_wanted: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            open_logs: AtomicUsize::new(0),
        }
    }

    pub fn serve(&self) {
        let mut sleep = SHORTEST_SLEEP;
        while !self.is_closed.load(Ordering::Relaxed) {
            if self.read_round() {
                sleep = SHORTEST_SLEEP;
            } else {
                thread::park_timeout(sleep);
                sleep = (sleep + sleep / 4).min(LONGEST_SLEEP);
            }
        }
    }

    /// A chunk of each log. Returns whether there was any.
    fn read_round(&self) -> bool {
        if self.is_wanted.load(Ordering::Relaxed) {
            return false;
        }
        let LaneState { readers, sums } = &mut *lock(&self.state);
        let mut has_read = false;
        for reader in readers.values_mut() {
            has_read |= reader.read_chunk(sums);
        }
        has_read
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn open_logs(&self) -> usize {
        self.open_logs.load(Ordering::Relaxed)
    }

    pub fn take_tally(&self, runs: &RunBook) -> Option<Tally> {
        let key = Arc::as_ptr(&runs.table).addr();
        self.claim().sums.tallies.remove(&key)
    }

    pub fn take_costs(&self) -> Vec<u64> {
        mem::take(&mut self.claim().sums.costs)
    }

    fn claim(&self) -> MutexGuard<'_, LaneState> {
        self.is_wanted.store(true, Ordering::Relaxed);
        let state = lock(&self.state);
        self.is_wanted.store(false, Ordering::Relaxed);
        state
    }
}

impl Log {
    pub(super) fn open(
        lane: Arc<Lane>,
        id: usize,
        slot: Arc<Slot>,
        runs: &RunBook,
        position: Position,
    ) -> Self {
        let reader = Reader::new(slot, runs.table.clone(), position);
        lane.claim().readers.insert(id, reader);
        lane.open_logs.fetch_add(1, Ordering::Relaxed);
        Self { lane, id }
    }

    /// Reads up to `end`, and then `more`. See [`Reader::read_all`].
    pub fn read_all(&self, end: Option<u64>, more: &[u32]) -> Result<u64, Refusal> {
        let more: Vec<AtomicU32> = more.iter().copied().map(AtomicU32::new).collect();
        self.with_reader(|reader, sums| {
            let next = reader.read_all(end, sums);
            reader.read(&more, sums);
            if reader.is_damaged {
                Err(Refusal::AddressesTaken)
            } else {
                Ok(next)
            }
        })
    }

    /// All of the log must have been read.
    pub fn with_position<T>(&self, action: impl FnOnce(&mut Position) -> T) -> T {
        self.with_reader(|reader, _| action(&mut reader.position))
    }

    /// Its further words are of these runs. All of the log must have been read.
    pub fn turn_to(&self, runs: &RunBook) {
        self.with_reader(|reader, _| reader.table = runs.table.clone());
    }

    fn with_reader<T>(&self, action: impl FnOnce(&mut Reader, &mut Sums) -> T) -> T {
        let LaneState { readers, sums } = &mut *self.lane.claim();
        action(
            readers.get_mut(&self.id).expect("only a drop removes it"),
            sums,
        )
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.lane.claim().readers.remove(&self.id);
        self.lane.open_logs.fetch_sub(1, Ordering::Relaxed);
    }
}
