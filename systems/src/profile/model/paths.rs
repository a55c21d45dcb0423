//! What a profile tells beside its records: stacks, callgrind's calls and cache misses, and threads.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use dynoscope_schemas::GraphOrigin;
use smallvec::SmallVec;

use super::location::Location;
use super::record::RecordCounts;
use super::timeline::Timeline;
pub use super::timeline::{NO_THREAD, ThreadId};
use crate::core::counts::add_to;
use crate::core::path_tree::PathTree;

/// The labels of the roots that stand for unknown callers.
pub const CUT_STACK: &str = "[incomplete stack]";
pub const NO_STACK: &str = "[no stack]";
/// The root of the waits of threads that wait for work.
pub const IDLE: &str = "[idle threads]";
/// The root for the time in which a thread was ready, and every CPU was taken.
pub const QUEUE: &str = "[waiting for a CPU]";

#[derive(Clone, Default)]
pub struct RecordedPaths {
    /// What `stacks` first came from, if they were read from an output folder.
    pub origin: Option<GraphOrigin>,
    /// Each node has the cost of the samples whose stacks end in it.
    pub stacks: StackTree,
    pub timeline: Timeline,
    pub context_costs: Vec<ContextCost>,
    pub context_calls: Vec<ContextCall>,
    pub threads: BTreeMap<ThreadId, RecordedThread>,
    /// An instruction can come several times.
    pub misses: Vec<(Location, Misses)>,
}

/// In a simulated cache.
#[derive(Clone, Copy, Default)]
pub struct Misses {
    pub first_level: i64,
    pub last_level: i64,
}

impl Misses {
    pub fn add(&mut self, other: Self) {
        add_to(&mut self.first_level, other.first_level);
        add_to(&mut self.last_level, other.last_level);
    }
}

pub type StackTree = PathTree<StackFrame, ThreadCosts>;

/// A cost for each of some threads, in the order of their ids.
#[derive(Clone, Default)]
pub struct ThreadCosts(SmallVec<[(ThreadId, i64); 1]>);

impl ThreadCosts {
    pub fn add(&mut self, thread: ThreadId, cost: i64) {
        match self.0.binary_search_by_key(&thread, |(known, _)| *known) {
            Ok(position) => add_to(&mut self.0[position].1, cost),
            Err(position) => self.0.insert(position, (thread, cost)),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
        // A stable sort merges the two sorted runs in one pass.
        self.0.sort_by_key(|(thread, _)| *thread);
        self.0.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            if is_same {
                add_to(&mut earlier.1, later.1);
            }
            is_same
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, i64)> {
        self.0.iter().copied()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackFrame {
    /// The sampled instruction, or a byte of a call.
    pub location: Location,
    /// The name of code that no file holds.
    pub label: Option<Arc<str>>,
}

impl StackFrame {
    /// The root of the stacks that are not known to reach their thread's first function.
    pub const CUT: Self = Self {
        location: Location::OUTSIDE,
        label: None,
    };

    pub fn root(label: &str) -> Self {
        Self {
            location: Location::OUTSIDE,
            label: Some(label.into()),
        }
    }
}

/// One of callgrind's functions. Its name may include its callers, and its level of recursion.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context {
    pub name_hash: u64,
    /// The function was entered again before it returned.
    pub is_recursive: bool,
}

/// What a stretch of neighbouring instructions cost in one context.
#[derive(Clone)]
pub struct ContextCost {
    pub context: Context,
    pub start: Location,
    pub cost: i64,
}

#[derive(Clone)]
pub struct ContextCall {
    pub caller: Context,
    pub site: Location,
    pub callee: Context,
    pub target: Location,
    pub count: i64,
    pub inclusive_cost: i64,
}

#[derive(Clone, Default)]
pub struct RecordedThread {
    pub name: Option<String>,
    pub samples: RecordCounts,
}

impl RecordedPaths {
    pub fn has_callers(&self) -> bool {
        !self.stacks.is_empty() || !self.context_calls.is_empty()
    }

    /// Takes in other paths, with their locations changed.
    pub fn absorb(&mut self, other: Self, change: impl Fn(Location) -> Location) {
        let change_frame = |frame: StackFrame| StackFrame {
            location: change(frame.location),
            ..frame
        };
        self.absorb_frames(other, &change, change_frame);
    }

    /// As [`Self::absorb`], with another change for the frames of stacks.
    pub fn absorb_frames(
        &mut self,
        other: Self,
        change: impl Fn(Location) -> Location,
        change_frame: impl Fn(StackFrame) -> StackFrame,
    ) {
        self.origin = self.origin.max(other.origin);
        let stack_ids = self
            .stacks
            .absorb(other.stacks, change_frame, ThreadCosts::absorb);
        self.timeline.absorb(other.timeline, &stack_ids, &change);

        for mut cost in other.context_costs {
            cost.start = change(cost.start);
            self.context_costs.push(cost);
        }
        for mut call in other.context_calls {
            call.site = change(call.site);
            call.target = change(call.target);
            self.context_calls.push(call);
        }
        let misses = other.misses.into_iter();
        self.misses
            .extend(misses.map(|(location, misses)| (change(location), misses)));
        for (ids, thread) in other.threads {
            let known = self.threads.entry(ids).or_default();
            known.name = thread.name.or(known.name.take());
            known.samples.add(thread.samples);
        }
    }

    pub fn add(&mut self, other: Self) {
        if !self.has_callers()
            && self.context_costs.is_empty()
            && self.threads.is_empty()
            && self.timeline.is_empty()
            && self.misses.is_empty()
        {
            *self = other;
        } else {
            self.absorb(other, |location| location);
        }
    }

    pub fn relocate(&mut self, change: impl Fn(Location) -> Location) {
        let old = mem::take(self);
        self.absorb(old, change);
    }

    /// The location of every frame of the stacks.
    pub fn stack_locations(&self) -> impl Iterator<Item = Location> {
        self.stacks.iter().map(|node| node.key.location)
    }
}
