//! The call paths of the whole recording.
//!
//! A jump into another function counts as a call of it, so a function pays for its tail calls.
//!
//! Recursion is folded. A function that is on the path already gets a node, marked as a repeat,
//! unless it has one among the repeats that the path ends in. So `f g f g f g` is `f g f g`, and
//! every function's inclusive cost stays exact.

use rustc_hash::FxHashMap;

use crate::exact::code::Function;
use crate::exact::{CallPath, Counts, MOST_PATHS, Place, Role};

/// Where a thread is while it is outside the scope.
pub const OUTSIDE: u32 = 0;
/// The parent of a thread's first function.
pub const ROOT: u32 = 1;
/// The parent of a function whose callers are not known.
pub const CUT: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Call,
    Jump,
    IndirectJump,
    /// An indirect jump with the frame still on the stack, as between an interpreter's handlers.
    HandOver,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    site: Place,
    function: Function,
    /// An indirect jump from it replaces it. Handlers that jump to each other would otherwise make
    /// a path of every order.
    is_passing: bool,
}

pub struct Tree {
    /// With whether each is a repeat.
    nodes: Vec<(Node, bool)>,
    children: FxHashMap<(u32, Place, Place, bool), u32>,
    has_overflowed: bool,
}

impl Default for Tree {
    fn default() -> Self {
        let special = Node {
            parent: ROOT,
            site: Place::NOWHERE,
            function: Function::UNKNOWN,
            is_passing: false,
        };
        Self {
            nodes: vec![(special, false); CUT as usize + 1],
            children: FxHashMap::default(),
            has_overflowed: false,
        }
    }
}

impl Tree {
    /// The node that control reaches from another.
    pub fn step(&mut self, from: u32, site: Place, function: Function, step: Step) -> u32 {
        let (current, _) = self.nodes[from as usize];
        let mut node = Node {
            parent: from,
            site,
            function,
            is_passing: step == Step::HandOver
                || (step == Step::IndirectJump && current.function.role != Role::Stub),
        };
        if from == OUTSIDE && !function.is_wanted {
            return OUTSIDE;
        }

        if from <= CUT {
            node.parent = from.max(ROOT);
            node.site = Place::NOWHERE;
            node.is_passing = false;
        } else if step != Step::Call && current.function.entry == function.entry {
            return from;
        } else if current.gives_way(step) {
            node.parent = current.parent;
            node.site = current.site;
        }
        self.find_or_add(node)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a thread that was at a node can have come back to it in this function.
    pub fn can_resume(&self, node: u32, function: Function) -> bool {
        let known = self.nodes[node as usize].0.function;
        node <= CUT
            || known.entry == function.entry
            || (known.role, function.role) == (Role::Unnamed, Role::Unnamed)
    }

    pub fn role_of(&self, node: u32) -> Role {
        self.nodes[node as usize].0.function.role
    }

    fn find_or_add(&mut self, node: Node) -> u32 {
        if let Some(known) = self.children.get(&node.key()) {
            return *known;
        }
        let is_same_function =
            |id: &u32| self.nodes[*id as usize].0.function.entry == node.function.entry;
        let repeat = self
            .path_up(node.parent)
            .take_while(|id| self.nodes[*id as usize].1)
            .find(is_same_function);
        if let Some(repeat) = repeat {
            return repeat;
        }
        if self.nodes.len() >= MOST_PATHS {
            return self.without_last_callers(node);
        }
        let is_repeat = self.path_up(node.parent).any(|id| is_same_function(&id));
        self.add(node, is_repeat)
    }

    /// For a tree that is full. The function hangs from the last call that has a node, by way of
    /// one for unknown callers. When as many nodes again are used up, it has no callers at all.
    fn without_last_callers(&mut self, node: Node) -> u32 {
        let grandparent = self.nodes[node.parent as usize].0.parent;
        let gap = Node {
            function: Function::UNKNOWN,
            is_passing: false,
            ..node
        };
        let mut below_gap = Node {
            site: Place::NOWHERE,
            is_passing: false,
            ..node
        };
        let has_room = self.nodes.len() < 2 * MOST_PATHS;
        let is_gap = |id: u32| id >= CUT && self.nodes[id as usize].0.function == Function::UNKNOWN;
        below_gap.parent = match self.children.get(&gap.key()) {
            _ if is_gap(node.parent) => node.parent,
            _ if is_gap(grandparent) => grandparent,
            Some(known) => *known,
            None if has_room && node.parent != ROOT => self.add(gap, false),
            None => CUT,
        };
        self.has_overflowed = true;

        if !has_room && !self.children.contains_key(&below_gap.key()) {
            below_gap.parent = CUT;
        }
        match self.children.get(&below_gap.key()) {
            Some(known) => *known,
            None => self.add(below_gap, false),
        }
    }

    fn add(&mut self, node: Node, is_repeat: bool) -> u32 {
        let id = self.nodes.len() as u32;
        self.nodes.push((node, is_repeat));
        self.children.insert(node.key(), id);
        id
    }

    fn path_up(&self, node: u32) -> impl Iterator<Item = u32> {
        let parent_of = |id: &u32| Some(self.nodes[*id as usize].0.parent);
        std::iter::successors(Some(node), parent_of).take_while(|id| *id > CUT)
    }

    /// `costs` has each lane's, by node.
    pub fn add_to(&self, counts: &mut Counts, costs: &[Vec<u64>]) {
        let paths = self.nodes.iter().enumerate().skip(CUT as usize);
        counts.paths.extend(paths.map(|(id, (node, _))| CallPath {
            caller: node.parent.checked_sub(CUT),
            site: node.site,
            function: node.function.entry,
            cost: costs.iter().filter_map(|of_lane| of_lane.get(id)).sum(),
        }));
        counts.has_too_many_paths = self.has_overflowed;
    }
}

impl Node {
    fn key(&self) -> (u32, Place, Place, bool) {
        (self.parent, self.site, self.function.entry, self.is_passing)
    }

    /// Whether the function that it steps to takes its place on the path.
    fn gives_way(&self, step: Step) -> bool {
        match step {
            Step::Call => false,
            _ if matches!(self.function.role, Role::Stub | Role::Unnamed) => true,
            Step::Jump => false,
            Step::IndirectJump => self.is_passing,
            Step::HandOver => true,
        }
    }
}
