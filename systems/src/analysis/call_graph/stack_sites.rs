//! Where in the code each node of the recorded stacks is.

use dynoscope_schemas::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphOrigin;
use super::call_sites::instruction_starts;
use super::functions::{FunctionIndex, PathFunction, Site};
use crate::profile::model::paths::{RecordedPaths, StackFrame, StackTree};

/// Functions at or next to the bottom of a whole stack. The C library keeps no frame pointers, so a
/// chain ends in the first of its functions.
const THREAD_STARTS: [&str; 15] = [
    "_start",
    "_dl_start",
    "_dl_start_user",
    "__libc_start_main",
    "__libc_start_call_main",
    "main",
    "start_thread",
    "clone",
    "__clone",
    "__clone3",
    "runtime.goexit",
    "runtime.goexit.abi0",
    "runtime.mstart.abi0",
    "runtime.mcall",
    "runtime.rt0_go.abi0",
];

/// A frame comes in many nodes, and is looked up once.
pub(super) struct StackSites {
    /// By node, the number of its frame.
    frames: Vec<u32>,
    /// These two are by frame.
    sites: Vec<Site>,
    call_starts: Vec<Option<Address>>,
}

impl StackSites {
    pub fn new(paths: &RecordedPaths, functions: &mut FunctionIndex) -> Self {
        let mut numbers = FxHashMap::default();
        let mut frames = Vec::with_capacity(paths.stacks.len());
        for node in paths.stacks.iter() {
            let next = numbers.len() as u32;
            frames.push(*numbers.entry(node.key.clone()).or_insert(next));
        }

        // The order of the nodes depends on how the cores shared the file, and the numbers of the
        // functions must not.
        let mut distinct = Vec::from_iter(numbers);
        distinct.sort_unstable();
        let mut sites = vec![Site::default(); distinct.len()];
        for (frame, number) in distinct {
            sites[number as usize] = site_of(frame, functions);
        }

        let mut found = Self {
            call_starts: sites.iter().map(|site| site.address).collect(),
            frames,
            sites,
        };
        // Exact paths name the starts of their calls already.
        if paths.origin != Some(GraphOrigin::Exact) {
            found.find_call_starts(&paths.stacks, &functions.all);
        }
        found
    }

    fn find_call_starts(&mut self, stacks: &StackTree, functions: &[PathFunction]) {
        let calls = stacks.iter().filter_map(|node| Some(self.of(node.parent?)));
        let starts = instruction_starts(calls.collect(), functions);
        for (site, start) in self.sites.iter().zip(&mut self.call_starts) {
            *start = starts.get(site).copied().or(site.address);
        }
    }

    pub fn of(&self, node: u32) -> Site {
        self.sites[self.frames[node as usize] as usize]
    }

    /// The address of the instruction by which a node called its children.
    pub fn call_start(&self, node: u32) -> Option<Address> {
        self.call_starts[self.frames[node as usize] as usize]
    }

    /// The nodes just below the root of cut stacks that begin whole stacks after all.
    pub fn whole_stacks(&self, stacks: &StackTree, functions: &[PathFunction]) -> FxHashSet<u32> {
        let is_outermost = |id: &u32| {
            let parent = stacks[*id as usize].parent;
            parent.is_some_and(|parent| stacks[parent as usize].key == StackFrame::CUT)
        };
        let mut whole = FxHashSet::default();
        for (id, node) in (0..).zip(stacks.iter()).filter(|(_, node)| node.depth <= 2) {
            if THREAD_STARTS.contains(&functions[self.of(id).function].name()) {
                let with_caller = [Some(id), node.parent].into_iter().flatten();
                whole.extend(with_caller.filter(is_outermost));
            }
        }
        whole
    }
}

fn site_of(frame: StackFrame, functions: &mut FunctionIndex) -> Site {
    let space = frame.location.space;
    match frame.label {
        Some(label) => functions.labelled(space, label),
        None if frame == StackFrame::CUT => {
            functions.labelled(space, PathFunction::CUT_STACK.into())
        }
        None => functions.site_at(frame.location),
    }
}
