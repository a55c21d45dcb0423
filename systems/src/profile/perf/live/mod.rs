//! Reads what our own sampler sees, while the program runs.
//!
//! Each stack is unwound at once, and only its addresses are kept. Naming waits until the end
//! ([`finish`]), when runtimes have written their maps and there is time to read symbols.

mod ahead;
mod finish;
mod idle;
mod memory;
mod processes;
mod unnamed;

use std::sync::Arc;
use std::time::SystemTime;

use dynoscope_recorder::sample::{Glimpse, Reader, Source, Thread, WaitKind, WaitPlace};
use dynoscope_schemas::{Architecture, RuntimeAddress};

use self::ahead::BinariesAhead;
use self::memory::ProcessMemory;
use self::processes::Processes;
use super::event::Event;
use super::losses::Losses;
use super::maps::{KERNEL_START, WindowCache, is_kernel};
use super::stacks::{Labels, Moment, StackReader};
use super::threads::ThreadNames;
use super::totals::SampleTotals;
use super::wire::{PerfRecord, kind};
use crate::binary::{Registers, StackMemory};
use crate::profile::ReadOptions;
use crate::profile::model::paths::{IDLE, QUEUE, RecordedPaths, StackFrame};
use crate::profile::model::timeline::{Entry, Spot, ThreadId};
use crate::profile::model::{Location, saturate};

/// From this many nodes of stacks on, all recursion is folded.
const MANY_NODES: usize = 100_000;
/// From this many on, a new stack keeps only its innermost frames.
const MOST_NODES: usize = 500_000;
const FRAMES_OF_CUT_STACK: usize = 3;

/// The kernel's functions are named once it has this many samples, and one part in this many of all.
const NOTABLE_KERNEL_SAMPLES: u64 = 100;
const NOTABLE_KERNEL_PARTS: u64 = 5;

const ARCHITECTURE: Architecture = if cfg!(target_arch = "x86_64") {
    Architecture::X86_64
} else {
    Architecture::Aarch64
};

pub struct LiveReader {
    event_name: String,
    /// `None` without perf events.
    event: Option<Event>,
    period: Option<i64>,
    covers_cpu_time: bool,
    is_blind_to_kernel: bool,
    keeps_stacks: bool,
    processes: Processes,
    binaries: BinariesAhead,
    windows: WindowCache,
    stack: StackReader,
    totals: SampleTotals,
    /// Waits and their stacks, until names tell which of them are idle.
    undecided: RecordedPaths,
    names: ThreadNames,
    losses: Losses,
    /// What has been put in the kernel's row.
    kernel_time: i64,
    kernel_samples: u64,
    /// Whether some of the time was sampled in bursts.
    is_thinned: bool,
    has_too_many_paths: bool,
}

impl LiveReader {
    /// `started` is when the program starts, unless it is running already.
    pub fn new(
        source: &Source,
        keeps_stacks: bool,
        started: Option<SystemTime>,
        options: &ReadOptions,
    ) -> Self {
        let mut labels = Labels::new(options.sysroot.as_deref(), None);
        labels.started = started;

        let event = source
            .layout
            .map(|layout| Event::with_layout(source.event.clone(), layout));
        let processes = Processes::new(Arc::new(labels), options, event.is_some());
        let mut totals = SampleTotals::default();
        totals.paths.timeline.has_waits = keeps_stacks;
        Self {
            event_name: source.event.clone(),
            period: source.period.map(saturate),
            covers_cpu_time: source.covers_cpu_time,
            is_blind_to_kernel: source.is_blind_to_kernel(),
            keeps_stacks,
            binaries: BinariesAhead::new(options.sysroot.clone()),
            windows: WindowCache::default(),
            stack: StackReader::new(processes.files.clone()),
            event,
            processes,
            totals,
            undecided: RecordedPaths::default(),
            names: ThreadNames::default(),
            losses: Losses::default(),
            kernel_time: 0,
            kernel_samples: 0,
            is_thinned: false,
            has_too_many_paths: false,
        }
    }

    fn unwind(&mut self, glimpse: &Glimpse, is_in_kernel: bool) {
        let Glimpse { thread, time, .. } = *glimpse;
        let memory = ProcessMemory::of(thread.tid);
        let keeps_stacks = self.keeps_stacks;
        let read = |address| keeps_stacks.then(|| memory.word(address))?;
        let moment = Moment {
            registers: Registers {
                architecture: ARCHITECTURE,
                values: glimpse.registers.0,
            },
            memory: StackMemory {
                start: 0,
                bytes: &[],
                beyond: Some(&read),
            },
            chain: &[],
            later: None,
        };
        self.processes.refresh(thread, time, false);
        for is_first_try in [true, false] {
            let mut translator = self
                .windows
                .translator(&self.processes.maps, thread.pid, time);
            self.stack
                .read_moment(&moment, is_in_kernel, &mut translator);
            let is_placed = translator
                .locate_user_code(self.stack.innermost())
                .is_some();
            // It may have led to code that was mapped a moment ago.
            let is_in_doubt = !is_placed || (keeps_stacks && !self.stack.is_whole);
            if !(is_first_try && is_in_doubt && self.processes.refresh(thread, time, true)) {
                break;
            }
        }
    }

    /// The frames of the stack that has been read last, the outermost first.
    fn frames(&mut self, pid: u32, time: u64, root: Option<StackFrame>) -> Vec<StackFrame> {
        let mut frames = Vec::with_capacity(self.stack.addresses.len() + 1);
        frames.extend(root.or((!self.stack.is_whole).then_some(StackFrame::CUT)));
        let mut translator = self.windows.translator(&self.processes.maps, pid, time);
        let mut generated = Vec::new();
        for address in &self.stack.addresses {
            let mut location = translator.locate(*address);
            if self.processes.files.is_generated(location) {
                location.offset = address.0;
                generated.push(frames.len());
            }
            frames.push(StackFrame {
                location,
                label: None,
            });
        }
        for position in generated {
            frames[position].location.space = self.processes.space_of_generated(pid);
        }
        frames
    }

    fn node_of(&mut self, mut frames: Vec<StackFrame>) -> u32 {
        let stacks = &mut self.totals.paths.stacks;
        if stacks.len() > MANY_NODES {
            self.stack.folds_above = 0;
        }
        if stacks.len() > MOST_NODES && frames.len() > FRAMES_OF_CUT_STACK + 1 {
            if let Some(known) = stacks.known_path(frames.iter().cloned()) {
                return known;
            }
            self.has_too_many_paths = true;
            frames.drain(1..frames.len() - FRAMES_OF_CUT_STACK);
            if frames[0].label.is_none() {
                frames[0] = StackFrame::CUT;
            }
        }
        let known = stacks.len();
        let leaf = stacks.path(frames).expect("a stack has a frame");
        for space in stacks[known..].iter().map(|node| node.key.location.space) {
            if let Some(input) = self.processes.files.held(space) {
                self.binaries.ask_for(space, input);
            }
        }
        leaf
    }

    /// Where the sample is whose stack has been read last, or else that has only this location.
    fn spot_of(&mut self, location: Location, pid: u32, time: u64) -> Spot {
        if !self.keeps_stacks {
            return self.totals.paths.timeline.spot_at(location);
        }
        let frames = self.frames(pid, time, None);
        Spot::Stack(self.node_of(frames))
    }

    /// For a cost that belongs to no code of the program.
    fn add_to_row(&mut self, space: u32, thread: ThreadId, time: u64, cost: i64) {
        let location = Location { space, offset: 0 };
        let spot = if self.keeps_stacks {
            Spot::Stack(self.node_of(vec![StackFrame {
                location,
                label: None,
            }]))
        } else {
            self.totals.paths.timeline.spot_at(location)
        };
        self.totals.add_cost(location, thread, cost);
        self.totals.place(spot, thread, Some(time), cost);
    }
}

impl Reader for LiveReader {
    fn on_record(&mut self, kind: u32, misc: u16, body: &[u8], time: u64) {
        let record = PerfRecord {
            kind,
            misc,
            body,
            range: 0..0,
        };
        if matches!(kind, kind::COMM | kind::FORK) {
            self.names.add(&record, time);
        }
        if matches!(kind, kind::COMM | kind::FORK | kind::MMAP2) {
            self.processes.add(&record, time);
        }
        self.losses.add(kind, misc, body);
    }

    fn on_sample(&mut self, body: &[u8], time: u64, weight: u64) {
        let Some((event, sample)) = self
            .event
            .as_ref()
            .and_then(|event| Some((event, event.parse_sample(body)?)))
        else {
            return;
        };
        let Some(sampled) = sample.ip else {
            return;
        };
        let cost = self
            .period
            .unwrap_or(saturate(sample.period))
            .saturating_mul(saturate(weight));
        self.is_thinned |= weight > 1;
        let mut translator = self
            .windows
            .translator(&self.processes.maps, sample.pid, time);
        self.totals.add_sample(&sample, cost, &mut translator);
        if self.keeps_stacks {
            self.kernel_samples += u64::from(is_kernel(sampled));
            if self.kernel_samples
                >= NOTABLE_KERNEL_SAMPLES.max(self.totals.samples / NOTABLE_KERNEL_PARTS)
            {
                self.processes.labels.name_running_kernel();
            }
            let memory = ProcessMemory::of(sample.tid);
            let later = |address| memory.word(address);
            let chain = sample.user_chain(|_| None);
            self.stack.read_sample(
                event,
                &sample,
                sampled,
                chain,
                Some(&later),
                &mut translator,
            );
        }

        // The cost of a branch stack is known only once the code has been decoded.
        let is_plain = !event.has_all_branches();
        if self.keeps_stacks || is_plain {
            let location = translator.locate(sampled);
            let spot = self.spot_of(location, sample.pid, time);
            self.totals.place(
                spot,
                (sample.pid, sample.tid),
                is_plain.then_some(time),
                cost,
            );
        }
    }

    fn read_mappings(&mut self, pid: u32) {
        self.processes.list(Thread { pid, tid: pid }, 0);
    }

    fn on_stop(&mut self, glimpse: &Glimpse, is_in_system_call: bool, cost: u64) {
        let Glimpse { thread, time, .. } = *glimpse;
        self.unwind(glimpse, is_in_system_call);
        if is_in_system_call {
            self.stack.addresses.push(RuntimeAddress(KERNEL_START));
        }
        let mut translator = self
            .windows
            .translator(&self.processes.maps, thread.pid, time);
        let location = translator.locate(self.stack.innermost());
        let spot = self.spot_of(location, thread.pid, time);
        let cost = saturate(cost);
        self.totals.count_period(cost);
        self.totals.add_cost(location, id_of(thread), cost);
        self.totals.place(spot, id_of(thread), Some(time), cost);
    }

    fn place_of_wait(
        &mut self,
        glimpse: &Glimpse,
        kind: WaitKind,
        has_stayed: &dyn Fn() -> bool,
    ) -> Option<WaitPlace> {
        let Glimpse { thread, time, .. } = *glimpse;
        self.unwind(glimpse, true);
        if !has_stayed() {
            return None;
        }
        // A process's first thread is never idle: what it waits for is what the user waits for.
        let may_be_idle = thread.tid != thread.pid && kind != WaitKind::Other;
        let is_idle = may_be_idle && kind == WaitKind::ForEvents;
        let frames = self.frames(thread.pid, time, is_idle.then(|| StackFrame::root(IDLE)));
        Some(if may_be_idle && !is_idle {
            WaitPlace::Undecided(self.undecided.stacks.path(frames)?)
        } else {
            WaitPlace::Stack(self.node_of(frames))
        })
    }

    fn on_wait(&mut self, thread: Thread, place: WaitPlace, start: u64, length: u64) {
        let node = match place {
            WaitPlace::Stack(node) | WaitPlace::Undecided(node) => node,
            WaitPlace::Unknown => self.node_of(vec![StackFrame::CUT]),
            WaitPlace::Queue => self.node_of(vec![StackFrame::root(QUEUE)]),
        };
        let paths = match place {
            WaitPlace::Undecided(_) => &mut self.undecided,
            _ => &mut self.totals.paths,
        };
        paths.timeline.add(Entry {
            time: start,
            thread: id_of(thread),
            spot: Spot::Wait(node),
            samples: 0,
            amount: saturate(length),
        });
        self.totals.threads.entry(id_of(thread)).or_default();
    }

    fn on_kernel_time(&mut self, thread: Thread, time: u64, cost: u64) {
        self.kernel_time += saturate(cost);
        self.add_to_row(
            self.processes.maps.kernel_space,
            id_of(thread),
            time,
            saturate(cost),
        );
    }

    fn on_name(&mut self, thread: Thread, time: u64, name: &str) {
        self.names.give(thread.tid, time, name);
    }
}

fn id_of(thread: Thread) -> ThreadId {
    (thread.pid, thread.tid)
}
