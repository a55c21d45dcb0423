//! What a profile tells of who called whom: sampled stacks, callgrind's calls, and threads.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::location::Location;
use super::record::RecordCounts;
use crate::core::path_tree::PathTree;

#[derive(Default)]
pub struct RecordedPaths {
    /// Each node has the samples whose stacks end in it.
    pub stacks: StackTree,
    pub context_costs: Vec<ContextCost>,
    pub context_calls: Vec<ContextCall>,
    /// By process id and thread id.
    pub threads: BTreeMap<(u32, u32), RecordedThread>,
}

pub type StackTree = PathTree<StackFrame, RecordCounts>;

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
}

/// One of callgrind's functions. Its name may include its callers, and its level of recursion.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context {
    pub name_hash: u64,
    /// The function was entered again before it returned.
    pub is_recursive: bool,
}

/// What a stretch of neighbouring instructions cost in one context.
pub struct ContextCost {
    pub context: Context,
    pub start: Location,
    pub cost: i64,
}

pub struct ContextCall {
    pub caller: Context,
    pub site: Location,
    pub callee: Context,
    pub target: Location,
    pub count: i64,
    pub inclusive_cost: i64,
}

#[derive(Default)]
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
        self.stacks
            .absorb(other.stacks, change_frame, RecordCounts::add);

        for mut cost in other.context_costs {
            cost.start = change(cost.start);
            self.context_costs.push(cost);
        }
        for mut call in other.context_calls {
            call.site = change(call.site);
            call.target = change(call.target);
            self.context_calls.push(call);
        }
        for (ids, thread) in other.threads {
            let known = self.threads.entry(ids).or_default();
            known.name = thread.name.or(known.name.take());
            known.samples.add(thread.samples);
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
