//! How the time of a whole recording divides.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::proc::{CpuTime, Status};

/// The kernel adds up a running thread's time only at each tick, so a shorter time tells nothing.
const SHORTEST_WINDOW: u64 = 20_000_000;

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub elapsed: u64,
    pub user: u64,
    pub system: u64,
    /// While none of the program's threads was on a CPU.
    pub waiting: u64,
}

#[derive(Default)]
pub struct Totals {
    start: u64,
    at_start: CpuTime,
    /// A process that we did not start takes its times with it when it ends.
    highest: CpuTime,
    /// The CPU time of the threads that were looked at.
    seen: u64,
    window_start: u64,
    seen_in_window: u64,
    waiting: u64,
}

impl Totals {
    /// The times of `processes` so far do not count.
    pub fn new(start: u64, processes: impl Iterator<Item = u32>) -> Self {
        let at_start = cpu_time(processes);
        Self {
            start,
            at_start,
            highest: at_start,
            window_start: start,
            ..Self::default()
        }
    }

    /// Returns whether a window has ended.
    pub fn add_look(&mut self, now: u64, ran: u64) -> bool {
        self.seen += ran;
        self.seen_in_window += ran;
        let window = now - self.window_start;
        if window < SHORTEST_WINDOW {
            return false;
        }
        self.waiting += window.saturating_sub(self.seen_in_window);
        // What lagged in the window before comes in this one.
        let lagged = self.seen_in_window.saturating_sub(window);
        self.waiting -= lagged.min(SHORTEST_WINDOW / 4).min(self.waiting);
        self.window_start = now;
        self.seen_in_window = 0;
        true
    }

    pub fn update(&mut self, processes: impl Iterator<Item = u32>) {
        let now = cpu_time(processes);
        self.highest.user = self.highest.user.max(now.user);
        self.highest.system = self.highest.system.max(now.system);
    }

    /// With one thread, all that is not CPU time is waiting.
    pub fn finish(&self, end: u64, had_one_thread: bool) -> Times {
        let elapsed = end.saturating_sub(self.start);
        let user = self.highest.user - self.at_start.user;
        let system = self.highest.system - self.at_start.system;
        let at_least = elapsed.saturating_sub(user + system);

        let last_window = end.saturating_sub(self.window_start);
        let in_windows = self.waiting + last_window.saturating_sub(self.seen_in_window);
        // Threads that came and went between two looks ran when nothing seemed to.
        let unseen = (user + system).saturating_sub(self.seen);
        Times {
            elapsed,
            user,
            system,
            waiting: if had_one_thread {
                at_least
            } else {
                in_windows.saturating_sub(unseen).max(at_least)
            },
        }
    }
}

/// That of these processes, and of all that they or we have waited for.
fn cpu_time(processes: impl Iterator<Item = u32>) -> CpuTime {
    let mut sum = CpuTime::default();
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_CHILDREN) {
        sum.user = usage.user_time().num_nanoseconds() as u64;
        sum.system = usage.system_time().num_nanoseconds() as u64;
    }
    for status in processes.filter_map(Status::of_process) {
        sum.user += status.own.user + status.children.user;
        sum.system += status.own.system + status.children.system;
    }
    sum
}
