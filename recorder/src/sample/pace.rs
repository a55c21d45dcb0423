//! When to look at the threads next.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Source;

const INTERVAL_BESIDE_EVENTS: u64 = 2_000_000;
/// Looking may take one part in this many of a CPU.
const PARTS_BESIDE_EVENTS: u64 = 200;
const PARTS_WITH_STOPS: u64 = 4;
/// CPU time that may be taken ahead, as for opening the files that a first stack passes through.
const ALLOWANCE: u64 = 20_000_000;
/// The end of the program, or a request to stop, is noticed within this time.
const LONGEST_SLEEP: Duration = Duration::from_millis(4);

/// The clock of perf's records, from the start of sampling.
pub struct Clock {
    origin: u64,
}

/// A thousand threads are looked at less often than one.
pub struct Pace {
    interval: u64,
    parts: u64,
    next: u64,
    /// When the CPU time that has been taken is paid off.
    paid_off: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            origin: read(ClockId::Monotonic),
        }
    }

    pub fn now(&self) -> u64 {
        self.since_start(read(ClockId::Monotonic))
    }

    pub fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.origin)
    }
}

impl Pace {
    pub fn of(source: &Source) -> Self {
        let (interval, parts) = match (&source.layout, source.period) {
            (None, Some(period)) => (period, PARTS_WITH_STOPS),
            _ => (INTERVAL_BESIDE_EVENTS, PARTS_BESIDE_EVENTS),
        };
        Self {
            interval,
            parts,
            next: 0,
            paid_off: 0,
        }
    }

    pub fn is_due(&self, now: u64) -> bool {
        now >= self.next
    }

    pub fn spend(&mut self, clock: &Clock, look: impl FnOnce()) {
        let start = clock.now();
        let before = read(ClockId::ThreadCPUTime);
        look();
        let cost = read(ClockId::ThreadCPUTime) - before;

        self.paid_off = self.paid_off.max(start) + cost.min(ALLOWANCE) * self.parts;
        let overdrawn = self.paid_off.saturating_sub(start + ALLOWANCE * self.parts);
        // A fixed interval could fall in step with the program's own.
        let interval = self.interval.max(overdrawn);
        self.next = start + interval / 2 + fastrand::u64(0..=interval);
    }

    pub fn sleep(&self, now: u64, longest: Option<Duration>) -> Duration {
        let until_next = match self.next {
            0 => LONGEST_SLEEP,
            next => Duration::from_nanos(next.saturating_sub(now)),
        };
        until_next
            .min(longest.unwrap_or(LONGEST_SLEEP))
            .min(LONGEST_SLEEP)
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * super::NANOSECONDS_PER_SECOND + time.tv_nsec as u64
}
