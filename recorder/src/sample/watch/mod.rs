//! Finds a program's threads, and looks at what each is doing, without waking or stopping any.

mod proc;
mod thread;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

pub use self::proc::{is_running, process_tree};
use self::thread::Interests;
pub use self::thread::WatchedThread;
pub use self::totals::Times;
use self::totals::Totals;
use super::pace::Clock;
use super::{Reader, Source, Thread};

/// The sums over all threads so far.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub ran: u64,
    /// How often one was given a CPU.
    pub turns: u64,
}

pub struct Watch {
    pub activity: Activity,
    interests: Interests,
    is_root_ours: bool,
    processes: BTreeSet<u32>,
    /// By thread id.
    threads: BTreeMap<u32, WatchedThread>,
    threads_seen: usize,
    looked_at: u64,
    /// `/proc/loadavg`, which ends with the latest id that a thread was given.
    load: Option<File>,
    latest_id: Option<u32>,
    /// A thread gets its id a moment before it is listed.
    searches_due: u8,
    /// `None` during the delay.
    totals: Option<Totals>,
    /// It is taken before the program starts, for a recording without a delay.
    totals_from_start: Totals,
}

impl Watch {
    pub fn new(source: &Source, keeps_stacks: bool) -> Self {
        Self {
            activity: Activity::default(),
            interests: Interests {
                waits: keeps_stacks,
                kernel_time: source.is_blind_to_kernel(),
            },
            is_root_ours: false,
            processes: BTreeSet::new(),
            threads: BTreeMap::new(),
            threads_seen: 0,
            looked_at: 0,
            load: File::open("/proc/loadavg").ok(),
            latest_id: None,
            searches_due: 0,
            totals: None,
            totals_from_start: Totals::new(0, std::iter::empty()),
        }
    }

    pub fn follow(&mut self, root: u32, is_ours: bool) {
        self.is_root_ours = is_ours;
        self.processes.insert(root);
    }

    /// What has happened so far counts only if the program `is_new`.
    pub fn begin(&mut self, now: u64, is_new: bool) {
        self.looked_at = now;
        self.search(now, is_new);
        self.totals = Some(if is_new {
            std::mem::take(&mut self.totals_from_start)
        } else {
            Totals::new(now, self.processes.iter().copied())
        });
    }

    pub fn processes(&self) -> Vec<u32> {
        process_tree(self.processes.iter().copied())
            .into_keys()
            .collect()
    }

    pub fn thread(&mut self, tid: u32) -> Option<&mut WatchedThread> {
        self.threads.get_mut(&tid)
    }

    /// `on_running` gets the id of each thread that is running or ready to, while that still holds.
    pub fn look(
        &mut self,
        reader: &mut dyn Reader,
        clock: &Clock,
        mut on_running: impl FnMut(u32),
    ) {
        let now = clock.now();
        if self.may_have_new_threads() {
            self.search(now, true);
        }
        self.looked_at = now;

        let mut ran = 0;
        self.threads.retain(|tid, thread| {
            let Some(sighting) = thread.look(clock.now(), self.interests, reader) else {
                thread.finish(reader);
                return false;
            };
            ran += sighting.ran;
            self.activity.turns += sighting.turns;
            if sighting.is_running {
                on_running(*tid);
            }
            true
        });
        if let Some(totals) = &mut self.totals
            && totals.add_look(clock.now(), ran)
            && !self.is_root_ours
        {
            totals.update(self.processes.iter().copied());
        }
        self.activity.ran += ran;
    }

    pub fn finish(&mut self, reader: &mut dyn Reader, end: u64) -> Times {
        for thread in self.threads.values_mut() {
            thread.finish(reader);
        }
        let processes = self.processes();
        let Some(totals) = &mut self.totals else {
            return Times::default();
        };
        totals.update(processes.into_iter());
        totals.finish(end, self.threads_seen <= 1)
    }

    fn may_have_new_threads(&mut self) -> bool {
        let mut buffer = [0; 128];
        let line = self
            .load
            .as_ref()
            .and_then(|file| proc::read_line(file, &mut buffer));
        let latest_id = line.and_then(|line| line.split_whitespace().last()?.parse().ok());
        if latest_id.is_none() || latest_id != self.latest_id {
            self.latest_id = latest_id;
            self.searches_due = 3;
        }
        self.searches_due = self.searches_due.saturating_sub(1);
        self.searches_due > 0
    }

    /// A process whose parent has ended is still followed, once it has been seen.
    fn search(&mut self, now: u64, are_new: bool) {
        let tree = process_tree(self.processes.iter().copied());
        self.processes = tree.keys().copied().collect();
        for (pid, tids) in tree {
            for tid in tids {
                if !self.threads.contains_key(&tid)
                    && let Some(thread) =
                        WatchedThread::open(Thread { pid, tid }, now, now - self.looked_at, are_new)
                {
                    self.threads.insert(tid, thread);
                    self.threads_seen += 1;
                }
            }
        }
    }
}
