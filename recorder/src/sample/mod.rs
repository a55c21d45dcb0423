//! Samples where a program's time goes, on the CPU and off it.
//!
//! Time on the CPU comes from perf events ([`events`]) or, where those are refused, from stopping
//! each running thread for a moment ([`stops`]). Either way [`watch`] looks at every thread a few
//! hundred times a second, through `/proc`, and so finds the waits without waking anything.
//!
//! All that is seen goes at once to a [`Reader`], while the stacks are still there to unwind.

mod error;
mod events;
mod pace;
mod reader;
mod stops;
mod watch;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{io, thread};

use rustix::process::{Signal, set_parent_process_death_signal};

pub use self::error::Error;
use self::events::Rings;
pub use self::events::{EventLayout, event_name};
pub use self::pace::nanoseconds;
use self::pace::{Clock, Pace};
pub use self::reader::{Glimpse, Reader, Thread, WaitKind, WaitPlace};
use self::stops::Stops;
pub use self::watch::Times;
use self::watch::Watch;
pub use self::watch::{is_running, process_tree};
use crate::trace::{RaisedFileLimit, Task};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// A stop takes the program some tens of microseconds.
const STOPS_PER_SECOND: u32 = 1_000;

#[derive(Clone, Default)]
pub struct Options {
    /// As perf names it. By default, branch stacks where the CPU has them, and otherwise time.
    pub event: Option<String>,
    /// Without branch stacks, instructions are wanted rather than time.
    pub prefers_instructions: bool,
    pub frequency: Option<u32>,
    pub keeps_stacks: bool,
    pub uses_ptrace: bool,
    pub delay: Duration,
    /// It counts from the end of the delay.
    pub duration: Option<Duration>,
}

pub enum Target {
    Command(Box<Command>),
    Process(u32),
}

/// What the samples are of.
pub struct Source {
    /// As perf names it.
    pub event: String,
    /// `None` if the kernel varies it to keep to a frequency.
    pub period: Option<u64>,
    /// `None` if threads are stopped with ptrace.
    pub layout: Option<EventLayout>,
    /// Costs are CPU time, and are to add up to all of it.
    pub covers_cpu_time: bool,
    /// Whether samples have addresses in the kernel.
    pub samples_kernel: bool,
}

impl Source {
    /// Whether the kernel's time is known only by thread.
    pub fn is_blind_to_kernel(&self) -> bool {
        self.covers_cpu_time && self.layout.is_some() && !self.samples_kernel
    }
}

/// Ready to start, so that nothing but the program can fail now.
pub struct Sampler {
    pub source: Source,
    target: Target,
    options: Options,
    rings: Option<Rings>,
    _file_limit: RaisedFileLimit,
}

pub struct Outcome {
    pub ending: Ending,
    pub times: Times,
    pub has_timed_out: bool,
    /// Those of the program that were seen last, also if their parents have ended.
    pub processes: Vec<u32>,
}

pub enum Ending {
    Ended(ExitStatus),
    /// The command is killed if the thread that sampled it ends.
    StillRunning(Child),
    Detached,
}

impl Sampler {
    /// A command must then be run from the same thread, which passes the events on to it.
    pub fn new(mut target: Target, options: Options) -> Result<Self, Error> {
        let file_limit = RaisedFileLimit::new();
        let pid = match &mut target {
            Target::Command(command) => {
                tie_to_sampler(command, &file_limit);
                None
            }
            Target::Process(pid) => Some(*pid),
        };

        let mut rings = None;
        if !options.uses_ptrace {
            rings = Rings::open(&options, pid)?;
        }
        let source = match &rings {
            Some(rings) => rings.source(),
            None => {
                stops::check_permission(pid)?;
                let frequency = options.frequency.unwrap_or(STOPS_PER_SECOND);
                Source {
                    event: events::CLOCK.to_owned(),
                    period: Some((NANOSECONDS_PER_SECOND / u64::from(frequency)).max(1)),
                    layout: None,
                    covers_cpu_time: true,
                    samples_kernel: false,
                }
            }
        };
        Ok(Self {
            source,
            target,
            options,
            rings,
            _file_limit: file_limit,
        })
    }

    /// Samples until the program ends, the duration is over, or `should_stop` says so.
    pub fn run(
        mut self,
        reader: &mut dyn Reader,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let clock = Clock::start();
        let mut watch = Watch::new(&self.source, self.options.keeps_stacks);
        let (root, child) = self.start(reader)?;
        watch.follow(root, child.is_some());

        let first = nanoseconds(self.options.delay);
        let duration = self.options.duration.map_or(u64::MAX, nanoseconds);
        let window = first..first.saturating_add(duration);
        let mut pace = Pace::of(&self.source);
        let mut stops = Stops::new(child.as_ref().map(|child| Task::new(child.id())));
        let mut has_begun = false;
        let end = loop {
            stops.collect(&mut watch, reader, &clock);
            let now = clock.now();
            let has_ended = stops.status.is_some() || (child.is_none() && !is_running(root));
            if let Some(rings) = &mut self.rings {
                rings.drain(reader, &clock, &window);
                rings.adapt(now, watch.activity);
            }
            if now >= window.start && !has_begun {
                has_begun = true;
                watch.begin(now, child.is_some() && window.start == 0);
            }
            if has_ended || now >= window.end || should_stop() {
                break now;
            }

            if has_begun && pace.is_due(now) {
                pace.spend(&clock, || {
                    if self.rings.is_some() {
                        watch.look(reader, &clock, |_| {});
                    } else {
                        stops.sample_running(&mut watch, reader, &clock);
                    }
                });
            }
            let longest = self.rings.as_ref().map(Rings::longest_sleep);
            thread::sleep(pace.sleep(clock.now(), longest.or(stops.longest_sleep())));
        };

        stops.let_go(&mut watch, reader, &clock);
        Ok(Outcome {
            times: watch.finish(reader, end),
            processes: watch.processes(),
            has_timed_out: stops.status.is_none() && end >= window.end,
            ending: match (stops.status, child) {
                (Some(status), _) => Ending::Ended(ExitStatus::from_raw(status)),
                (None, Some(child)) => Ending::StillRunning(child),
                (None, None) => Ending::Detached,
            },
        })
    }

    /// Returns the id of the program's first process.
    fn start(&mut self, reader: &mut dyn Reader) -> Result<(u32, Option<Child>), Error> {
        match &mut self.target {
            Target::Command(command) => {
                let child = command.spawn().map_err(Error::NotStarted)?;
                Ok((child.id(), Some(child)))
            }
            Target::Process(pid) => {
                for process in process_tree([*pid]).keys() {
                    reader.read_mappings(*process);
                }
                Ok((*pid, None))
            }
        }
    }
}

/// The command gets the limit on files that we were given, and does not outlive us.
#[expect(unsafe_code, reason = "it must happen between fork and exec")]
fn tie_to_sampler(command: &mut Command, file_limit: &RaisedFileLimit) {
    let restore_limit = file_limit.restorer();
    let tie = move || -> io::Result<()> {
        restore_limit();
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure only makes system calls that are safe after a fork.
    unsafe { command.pre_exec(tie) };
}
