//! One thread, from one look to the next.
//!
//! A wait that a look finds is given the time since the look before, so on average each wait gets
//! its length. It never gets more than the thread is known to have slept, and the time between
//! the two looks around its start: that stands in for the threads that no look finds.

use super::proc::{self, Schedule, State, ThreadFiles};
use crate::sample::{Glimpse, Reader, Thread, WaitKind, WaitPlace};
use crate::trace::RegisterValues;

/// Time without a CPU, and time in the kernel, are reported in parts of at least this much.
const SMALLEST_PART: u64 = 20_000_000;

/// The calls in which a thread waits for work to come.
const WAITS_FOR_EVENTS: &[i64] = &[
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_rt_sigsuspend,
    libc::SYS_io_uring_enter,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_pause,
];

/// What is asked of a look, beyond whether the thread runs.
#[derive(Clone, Copy)]
pub struct Interests {
    pub waits: bool,
    pub kernel_time: bool,
}

pub struct WatchedThread {
    pub id: Thread,
    files: ThreadFiles,
    /// As the latest look found it.
    pub schedule: Schedule,
    looked_at: u64,
    /// How many looks found that it had run.
    changes: u64,
    wait: Option<Wait>,
    /// What it has slept, less what its waits were given.
    unassigned_sleep: i64,
    unreported_queueing: u64,
    /// Its CPU time, and the kernel's part, when that was last reported.
    ran_at_kernel_report: u64,
    reported_kernel_time: u64,
    /// Its CPU time that stops have accounted for.
    pub sampled: u64,
    /// Whether the latest look found that it had slept since the one before.
    pub has_slept: bool,
}

struct Wait {
    place: WaitPlace,
    start: u64,
    length: u64,
}

pub struct Sighting {
    pub is_running: bool,
    /// Since the look before: its CPU time, and how often it was given a CPU.
    pub ran: u64,
    pub turns: u64,
}

impl WatchedThread {
    /// It was not there `unseen_for` ago. The CPU time that it has had so far counts only if it
    /// `is_new`.
    pub fn open(id: Thread, now: u64, unseen_for: u64, is_new: bool) -> Option<Self> {
        let files = ThreadFiles::open(id)?;
        let mut schedule = Schedule::default();
        let mut system_time = 0;
        if !is_new {
            schedule = files.schedule()?;
            system_time = proc::system_time_of(id)?;
        }
        let so_far = files.schedule()?;
        let age = (so_far.ran - schedule.ran) + (so_far.queued - schedule.queued);
        Some(Self {
            id,
            files,
            schedule,
            looked_at: now.saturating_sub(age.max(unseen_for)),
            changes: 0,
            wait: None,
            unassigned_sleep: age.min(unseen_for) as i64,
            unreported_queueing: 0,
            ran_at_kernel_report: schedule.ran,
            reported_kernel_time: system_time,
            sampled: schedule.ran,
            has_slept: false,
        })
    }

    pub fn read_schedule(&self) -> Option<Schedule> {
        self.files.schedule()
    }

    /// `None` once the thread is gone.
    pub fn look(
        &mut self,
        now: u64,
        interests: Interests,
        reader: &mut dyn Reader,
    ) -> Option<Sighting> {
        let before = self.schedule;
        self.schedule = self.files.schedule()?;
        let interval = now.saturating_sub(self.looked_at);
        self.looked_at = now;
        let ran = self.schedule.ran.saturating_sub(before.ran);
        let queued = self.schedule.queued.saturating_sub(before.queued);
        self.unassigned_sleep += interval as i64 - (ran + queued) as i64;
        self.has_slept = self.changes > 0 && ran + queued < interval / 2;

        let mut is_running = false;
        if self.schedule != before || self.wait.is_none() {
            self.end_wait(reader);
            self.report_work(queued, interests, reader);
            is_running = self.find_wait(interests, reader);
        }
        if let Some(wait) = &mut self.wait {
            let part = interval.min(self.unassigned_sleep.max(0) as u64);
            self.unassigned_sleep -= part as i64;
            if wait.length == 0 {
                wait.start = now - part;
            }
            wait.length += part;
        }
        Some(Sighting {
            is_running,
            ran,
            turns: self.schedule.turns.saturating_sub(before.turns),
        })
    }

    /// Returns whether the thread is running, or ready to.
    fn find_wait(&mut self, interests: Interests, reader: &mut dyn Reader) -> bool {
        let place = match self.files.state() {
            State::Running => return true,
            _ if !interests.waits => None,
            State::Ended => None,
            State::Unknown => self.has_slept.then_some(WaitPlace::Unknown),
            State::Waiting {
                system_call,
                stack_pointer,
                program_counter,
            } => {
                let glimpse = Glimpse {
                    thread: self.id,
                    time: self.looked_at,
                    registers: RegisterValues::at(program_counter, stack_pointer),
                };
                let has_stayed = || {
                    let now = self.files.schedule();
                    now.is_some_and(|now| now.turns == self.schedule.turns)
                };
                reader.place_of_wait(&glimpse, kind_of(system_call), &has_stayed)
            }
        };
        self.wait = place.map(|place| Wait {
            place,
            start: self.looked_at,
            length: 0,
        });
        false
    }

    fn report_work(&mut self, queued: u64, interests: Interests, reader: &mut dyn Reader) {
        // A thread is mostly named soon after it starts.
        self.changes += 1;
        if self.changes.is_power_of_two()
            && let Some(name) = proc::name_of(self.id)
        {
            reader.on_name(self.id, self.looked_at, &name);
        }

        if interests.waits {
            self.unreported_queueing += queued;
            if self.unreported_queueing >= SMALLEST_PART {
                self.report_queueing(reader);
            }
        }
        if interests.kernel_time
            && self.schedule.ran >= self.ran_at_kernel_report + SMALLEST_PART
            && let Some(system_time) = proc::system_time_of(self.id)
        {
            self.ran_at_kernel_report = self.schedule.ran;
            if system_time > self.reported_kernel_time {
                let cost = system_time - self.reported_kernel_time;
                reader.on_kernel_time(self.id, self.looked_at, cost);
                self.reported_kernel_time = system_time;
            }
        }
    }

    fn report_queueing(&mut self, reader: &mut dyn Reader) {
        let length = std::mem::take(&mut self.unreported_queueing);
        if length > 0 {
            let start = self.looked_at.saturating_sub(length);
            reader.on_wait(self.id, WaitPlace::Queue, start, length);
        }
    }

    fn end_wait(&mut self, reader: &mut dyn Reader) {
        if let Some(wait) = self.wait.take().filter(|wait| wait.length > 0) {
            reader.on_wait(self.id, wait.place, wait.start, wait.length);
        }
    }

    pub fn finish(&mut self, reader: &mut dyn Reader) {
        self.end_wait(reader);
        self.report_queueing(reader);
    }
}

fn kind_of(system_call: i64) -> WaitKind {
    if system_call == libc::SYS_futex {
        WaitKind::Futex
    } else if WAITS_FOR_EVENTS.contains(&system_call) {
        WaitKind::ForEvents
    } else {
        WaitKind::Other
    }
}
