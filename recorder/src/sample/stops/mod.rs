//! Samples without perf events, by stopping each running thread for a moment.
//!
//! A thread is traced only for that moment. So the program's signals, forks and execs do not pass
//! through us, it can use ptrace itself, and it runs on if we are killed.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

#[cfg(target_arch = "aarch64")]
use self::aarch64::{Mending, is_in_system_call};
#[cfg(target_arch = "x86_64")]
use self::x86_64::{Mending, is_in_system_call};
use super::pace::Clock;
use super::watch::Watch;
use super::{Error, Glimpse, Reader};
use crate::trace::{self, Memory, RegisterValues, Resume, SpawnError, Stop, Task};

/// A thread that is on a CPU stops within this time.
const EAGER_TIME: Duration = Duration::from_micros(150);
const SLEEP_WHILE_HOLDING: Duration = Duration::from_micros(100);
/// At the end, a call that we are completing gets this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// With this much CPU time since its last sample, a thread is sampled in any user code.
const LONGEST_UNSAMPLED: u64 = 50_000_000;

const CROWDING_LOOKS: f64 = 8.0;
const NOTABLE_CROWDING: f64 = 0.1;

/// It also notes how the command ends, since one `wait` tells of both.
pub struct Stops {
    command: Option<Task>,
    /// The command's wait status.
    pub status: Option<i32>,
    held: FxHashMap<Task, Mending>,
    cpus: usize,
    /// The share of recent looks that found more threads ready than there are CPUs.
    crowding: f64,
}

pub fn check_permission(pid: Option<u32>) -> Result<(), Error> {
    if let Some(pid) = pid {
        // This file takes the same permission as tracing does.
        Memory::of(Task::new(pid)).map_err(Error::NotAllowed)?;
    }
    // The child is traced before its exec fails.
    match trace::spawn(Command::new("/"), &[]) {
        Err(SpawnError::NotAllowed(error)) => Err(Error::NotAllowed(error)),
        _ => Ok(()),
    }
}

impl Stops {
    pub fn new(command: Option<Task>) -> Self {
        Self {
            command,
            status: None,
            held: FxHashMap::default(),
            cpus: thread::available_parallelism().map_or(1, usize::from),
            crowding: 0.0,
        }
    }

    pub fn sample_running(&mut self, watch: &mut Watch, reader: &mut dyn Reader, clock: &Clock) {
        let mut running = 0;
        watch.look(reader, clock, |tid| {
            running += 1;
            let task = Task::new(tid);
            // It may have ended, or have another tracer.
            if !self.held.contains_key(&task) && task.seize_briefly().is_ok() {
                task.interrupt().ok();
                self.held.insert(task, Mending::default());
            }
        });
        self.crowding +=
            (f64::from(u8::from(running > self.cpus)) - self.crowding) / CROWDING_LOOKS;

        let start = Instant::now();
        while !self.held.is_empty() && start.elapsed() < EAGER_TIME {
            thread::yield_now();
            self.collect(watch, reader, clock);
        }
    }

    pub fn longest_sleep(&self) -> Option<Duration> {
        (!self.held.is_empty()).then_some(SLEEP_WHILE_HOLDING)
    }

    /// Samples the threads that have stopped, and lets them go.
    pub fn collect(&mut self, watch: &mut Watch, reader: &mut dyn Reader, clock: &Clock) {
        while let Ok(Some((task, stop))) = Task::poll_any() {
            let held = self.held.remove(&task);
            if let Stop::Ended(status) = stop {
                if Some(task) == self.command {
                    self.status = Some(status);
                }
                continue;
            }
            // After an exec, a thread has the id of its process.
            let mut mending = held.unwrap_or_default();
            if mending.goes_on(task, stop) {
                self.held.insert(task, mending);
                continue;
            }

            sample(task, self.crowding > NOTABLE_CROWDING, watch, reader, clock);
            let signal = match stop {
                Stop::Signal(signal) => signal,
                _ => 0,
            };
            // A thread that was killed meanwhile reports its end next.
            task.resume(Resume::Untraced, signal).ok();
        }
        // One that called exec is never heard of under its old id.
        self.held.retain(|task, _| task.file("").exists());
    }

    /// A thread that does not stop, as in a hung disk read, is let go when our own thread ends.
    pub fn let_go(&mut self, watch: &mut Watch, reader: &mut dyn Reader, clock: &Clock) {
        for is_out_of_time in [false, true] {
            if is_out_of_time {
                for (task, mending) in &mut self.held {
                    mending.give_up();
                    task.interrupt().ok();
                }
            }
            let start = Instant::now();
            while !self.held.is_empty() && start.elapsed() < PATIENCE {
                thread::sleep(SLEEP_WHILE_HOLDING);
                self.collect(watch, reader, clock);
            }
        }
    }
}

/// The sample stands for the thread's CPU time since its last one.
fn sample(
    task: Task,
    is_crowded: bool,
    watch: &mut Watch,
    reader: &mut dyn Reader,
    clock: &Clock,
) -> Option<()> {
    let registers = task.registers().ok()?;
    let thread = watch.thread(task.id())?;
    let schedule = thread.read_schedule()?;
    let cost = schedule.ran.saturating_sub(thread.sampled);

    // A thread that was woken and had no CPU yet stands in the call that it slept in, which is not
    // where its time went. One that lost its CPU in user code is a fair sample only of user code.
    let is_in_system_call = is_in_system_call(task, &registers);
    let was_on_cpu = schedule.turns == thread.schedule.turns;
    let was_queued = !was_on_cpu && thread.has_slept && is_crowded;
    if cost == 0 || (was_queued && (is_in_system_call || cost < LONGEST_UNSAMPLED)) {
        return None;
    }

    thread.sampled = schedule.ran;
    let glimpse = Glimpse {
        thread: thread.id,
        time: clock.now(),
        registers: RegisterValues::of(&registers),
    };
    reader.on_stop(&glimpse, is_in_system_call, cost);
    Some(())
}
