//! What `/proc` tells of processes and threads, as `proc(5)` describes it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process;

use crate::sample::{NANOSECONDS_PER_SECOND, Thread};

/// By process, its threads.
pub type ProcessTree = BTreeMap<u32, Vec<u32>>;

/// A thread's totals in `schedstat`. While it runs, they lag by up to a tick.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Schedule {
    pub ran: u64,
    /// Nanoseconds for which it was ready, and had no CPU.
    pub queued: u64,
    /// How often it was given a CPU.
    pub turns: u64,
}

#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    pub user: u64,
    pub system: u64,
}

pub enum State {
    Running,
    Waiting {
        /// Negative if it is in none, as in a page fault.
        system_call: i64,
        stack_pointer: u64,
        program_counter: u64,
    },
    Ended,
    /// We may not look.
    Unknown,
}

pub struct ThreadFiles {
    schedule: File,
    state: Option<File>,
}

impl ThreadFiles {
    pub fn open(thread: Thread) -> Option<Self> {
        Some(Self {
            schedule: File::open(path_of(thread, "schedstat")).ok()?,
            state: File::open(path_of(thread, "syscall")).ok(),
        })
    }

    /// `None` once the thread is gone.
    pub fn schedule(&self) -> Option<Schedule> {
        let mut buffer = [0; 128];
        let mut numbers = read_line(&self.schedule, &mut buffer)?.split_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        Some(Schedule {
            ran: next()?,
            queued: next()?,
            turns: next()?,
        })
    }

    pub fn state(&self) -> State {
        let mut buffer = [0; 256];
        let line = self
            .state
            .as_ref()
            .and_then(|file| read_line(file, &mut buffer));
        match line {
            None => State::Unknown,
            Some(line) => parse_wait(line).unwrap_or(State::Running),
        }
    }
}

/// The number of the call, its arguments, and then the two registers.
fn parse_wait(line: &str) -> Option<State> {
    let mut fields = line.split_whitespace();
    let system_call = fields.next()?.parse().ok()?;
    let mut last = || u64::from_str_radix(fields.next_back()?.strip_prefix("0x")?, 16).ok();
    Some(match (last()?, last()?) {
        (0, _) => State::Ended,
        (program_counter, stack_pointer) => State::Waiting {
            system_call,
            stack_pointer,
            program_counter,
        },
    })
}

pub fn read_line<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a str> {
    let length = file.read_at(buffer, 0).ok()?;
    str::from_utf8(&buffer[..length]).ok()
}

/// These processes and their descendants. Our own is left out, unless it is one of the `roots`.
pub fn process_tree(roots: impl IntoIterator<Item = u32>) -> ProcessTree {
    let mut tree = ProcessTree::new();
    let mut pending = Vec::from_iter(roots);
    while let Some(pid) = pending.pop() {
        if tree.contains_key(&pid) {
            continue;
        }
        let Ok(entries) = fs::read_dir(format!("/proc/{pid}/task")) else {
            continue;
        };
        let tids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let tids: Vec<u32> = tids.collect();
        for &tid in &tids {
            let children = fs::read_to_string(path_of(Thread { pid, tid }, "children"));
            let children = children.unwrap_or_default();
            let children = children.split_whitespace().flat_map(str::parse::<u32>);
            pending.extend(children.filter(|child| *child != process::id()));
        }
        tree.insert(pid, tids);
    }
    tree
}

pub fn is_running(pid: u32) -> bool {
    Status::of_process(pid).is_some_and(|status| !status.has_ended)
}

pub fn name_of(thread: Thread) -> Option<String> {
    let name = fs::read(path_of(thread, "comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
}

/// It is a whole number of clock ticks, as are all times from `stat`.
pub fn system_time_of(thread: Thread) -> Option<u64> {
    Some(Status::read(&path_of(thread, "stat"))?.own.system)
}

/// A part of `stat`.
pub struct Status {
    pub own: CpuTime,
    /// That of the children that it has waited for.
    pub children: CpuTime,
    pub has_ended: bool,
}

impl Status {
    pub fn of_process(pid: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat"))
    }

    fn read(path: &str) -> Option<Self> {
        const STATE: usize = 3;
        const USER_TIME: usize = 14;
        const THREADS: usize = 20;

        let bytes = fs::read(path).ok()?;
        // The name before it may hold anything.
        let after_name = bytes.rsplit(|byte| *byte == b')').next()?;
        let fields: Vec<&str> = str::from_utf8(after_name)
            .ok()?
            .split_whitespace()
            .collect();
        let field = |number: usize| fields.get(number - STATE).copied();
        let tick = NANOSECONDS_PER_SECOND / rustix::param::clock_ticks_per_second();
        let times = |first: usize| {
            Some(CpuTime {
                user: field(first)?.parse::<u64>().ok()? * tick,
                system: field(first + 1)?.parse::<u64>().ok()? * tick,
            })
        };
        Some(Self {
            own: times(USER_TIME)?,
            children: times(USER_TIME + 2)?,
            has_ended: field(STATE)? == "Z" && field(THREADS)? == "1",
        })
    }
}

fn path_of(thread: Thread, name: &str) -> String {
    format!("/proc/{}/task/{}/{name}", thread.pid, thread.tid)
}
