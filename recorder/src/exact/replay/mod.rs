//! Reads the threads' logs while the program runs, and adds up what they say.

mod cached_steps;
mod event;
mod frames;
mod indirect;
mod lane;
mod reader;
mod runs;
mod tally;
mod tree;
mod usual;
mod walk;

use std::io;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

pub use self::event::{Ending, Event, LONGEST_RUN, REPEAT_WORDS};
pub use self::frames::Position;
use self::lane::Lane;
pub use self::lane::Log;
pub use self::runs::{Run, RunBook};

use self::tree::Tree;
use super::shared::slot::Slot;
use super::{Counts, Options};

const MOST_LANES: usize = 32;

/// Gives each log to one of its lanes, each of which has a thread of its own.
pub struct Replayer {
    options: Options,
    tree: Arc<Mutex<Tree>>,
    lanes: Vec<(Arc<Lane>, JoinHandle<()>)>,
    most_lanes: usize,
    logs_opened: usize,
    counts: Counts,
    /// How many instructions `counts` had when they were last added up.
    summed: usize,
}

impl Replayer {
    pub fn new(options: Options) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            options,
            tree: Arc::default(),
            lanes: Vec::new(),
            most_lanes: cores.min(MOST_LANES),
            logs_opened: 0,
            counts: Counts::default(),
            summed: 0,
        }
    }

    pub fn open_log(
        &mut self,
        slot: Arc<Slot>,
        runs: &RunBook,
        position: Position,
    ) -> io::Result<Log> {
        let idlest = self
            .lanes
            .iter()
            .map(|(lane, _)| lane)
            .min_by_key(|lane| lane.open_logs());
        let lane = match idlest {
            Some(lane) if lane.open_logs() == 0 || self.lanes.len() == self.most_lanes => {
                lane.clone()
            }
            _ => self.add_lane()?,
        };
        self.logs_opened += 1;
        Ok(Log::open(lane, self.logs_opened, slot, runs, position))
    }

    fn add_lane(&mut self) -> io::Result<Arc<Lane>> {
        let lane = Arc::new(Lane::new(self.tree.clone(), self.options.follows_calls()));
        let served = lane.clone();
        let worker = thread::Builder::new().spawn(move || served.serve())?;
        self.lanes.push((lane.clone(), worker));
        Ok(lane)
    }

    /// Takes in the counts of runs that no thread will log again.
    pub fn close_book(&mut self, runs: &RunBook) {
        for tally in self
            .lanes
            .iter()
            .filter_map(|(lane, _)| lane.take_tally(runs))
        {
            tally.add_to(&mut self.counts, runs);
        }
        if self.counts.instructions.len() > 2 * self.summed {
            self.counts.sum();
            self.summed = self.counts.instructions.len();
        }
    }

    /// Every book must have been closed.
    pub fn finish(&mut self) -> Counts {
        let mut counts = std::mem::take(&mut self.counts);
        if counts.instructions.len() > self.summed {
            counts.sum();
        }
        if self.options.is_scoped {
            counts.forget_targets_outside_scope();
        }
        if self.options.keeps_paths {
            let costs: Vec<_> = self
                .lanes
                .iter()
                .map(|(lane, _)| lane.take_costs())
                .collect();
            lock(&self.tree).add_to(&mut counts, &costs);
        }
        counts
    }
}

impl Drop for Replayer {
    fn drop(&mut self) {
        for (lane, worker) in self.lanes.drain(..) {
            lane.close();
            worker.thread().unpark();
            worker.join().ok();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
