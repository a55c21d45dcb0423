//! The call tree as a person reads it: by function name, with inlined frames, and with recursion
//! folded.
//!
//! If a path comes back to functions that are already on it, only the last of those is shown. So
//! `f g f g f h` reads `f g f h`, with the second `f` marked, and `f f f` reads `f`.

use std::cmp::Reverse;
use std::iter::{once, successors};

use dynoscope_systems::core::counts::{add_to, total};
use dynoscope_systems::core::path_tree::{OnPath, PathTree};
use rustc_hash::FxHashMap;

use super::{CallPaths, PathNode, start_up};
use crate::results::AnalyzedBinary;

/// A line of an outline, in depth-first order.
pub struct OutlineRow<'a> {
    pub depth: u32,
    pub entry: OutlineEntry<'a>,
    pub self_cost: i64,
    pub inclusive_cost: i64,
}

pub enum OutlineEntry<'a> {
    Function {
        name: &'a str,
        is_inlined: bool,
        is_recursive: bool,
    },
    /// The sum of this many small branches.
    Others(usize),
}

/// The tree's frames by name.
pub struct Outliner<'a> {
    tree: &'a CallPaths<'a>,
    pub names: Vec<&'a str>,
    /// Each list has a function, and then those inlined into it.
    frames: Vec<Vec<Frame>>,
    /// For each site, a position in `frames`.
    frames_by_site: Vec<Option<u32>>,
    /// For the nodes near a root, how many of their first frames are left out.
    start_up_frames: FxHashMap<u32, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Frame {
    pub name: usize,
    pub is_inlined: bool,
    is_recursive: bool,
}

#[derive(Default)]
pub(super) struct Costs {
    own: i64,
    inclusive: i64,
}

#[derive(Default)]
pub(super) struct Outline {
    pub tree: PathTree<Frame, Costs>,
    /// Whether a name is on the path to a node.
    has_name: FxHashMap<(u32, usize), bool>,
}

/// A place in an outline that is being built.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    node: Option<u32>,
    /// The latest frame, if it is a repeat and so not shown unless the path goes on or ends here.
    repeated: Option<Frame>,
}

impl<'a> Outliner<'a> {
    pub fn new(tree: &'a CallPaths<'a>) -> Self {
        let mut names = Vec::new();
        let mut numbers: FxHashMap<&str, usize> = FxHashMap::default();
        let mut frames: Vec<Vec<Frame>> = Vec::new();
        let mut positions: FxHashMap<(usize, Option<&str>), u32> = FxHashMap::default();
        let mut frames_by_site = vec![None; tree.sites.len()];
        // Names are numbered as the nodes meet them, which settles the order of equal costs.
        for node in &tree.nodes {
            let site = tree.site_of(node);
            let mut add_frames = || {
                let inlined = site.inlined.unwrap_or_default().split_terminator('\n');
                let chain = once(tree.function_of(node).name).chain(inlined);
                let of_site = chain.enumerate().map(|(depth, name)| Frame {
                    name: *numbers.entry(name).or_insert_with(|| {
                        names.push(name);
                        names.len() - 1
                    }),
                    is_inlined: depth > 0,
                    is_recursive: false,
                });
                frames.push(of_site.collect());
                frames.len() as u32 - 1
            };
            frames_by_site[node.site as usize].get_or_insert_with(|| {
                *positions
                    .entry((site.function, site.inlined))
                    .or_insert_with(&mut add_frames)
            });
        }
        Self {
            tree,
            names,
            frames,
            frames_by_site,
            start_up_frames: FxHashMap::default(),
        }
    }

    /// Makes roots of `main` and of each thread's first function.
    pub fn leave_out_start_up(&mut self, binaries: &[AnalyzedBinary]) {
        let is_entry: Vec<bool> = (self.names.iter().copied().map(start_up::is_entry)).collect();
        let mut left_out = FxHashMap::default();
        for (position, node) in (0..).zip(&self.tree.nodes) {
            let frames = self.frames_of(node);
            let entry = frames.iter().rposition(|frame| is_entry[frame.name]);
            if entry.is_some() {
                let above = |position: &u32| self.tree.nodes[*position as usize].parent;
                for caller in successors(node.parent, above) {
                    let caller_frames = self.frames_of(&self.tree.nodes[caller as usize]);
                    left_out.insert(caller, caller_frames.len());
                }
            }

            let is_all_left_out = |parent: u32| {
                let parent_frames = self.frames_of(&self.tree.nodes[parent as usize]);
                left_out.get(&parent) == Some(&parent_frames.len())
            };
            if node.parent.is_none_or(is_all_left_out) {
                let binary = self.tree.function_of(node).binary;
                let binary = binary.map_or("", |binary| binaries[binary].file_name());
                let names = Vec::from_iter(frames.iter().map(|frame| self.names[frame.name]));
                let known = entry.unwrap_or_else(|| start_up::inlined_frames(&names));
                let more = names[known..]
                    .iter()
                    .take_while(|name| start_up::may_start_up(name, binary));
                left_out.insert(position, known + more.count());
            }
        }
        self.start_up_frames = left_out;
        self.names.push(start_up::LABEL);
    }

    /// From the roots, or from each outermost call of the function with this position in `names`.
    pub fn top_down(&self, start: Option<usize>, min_share: f64) -> Vec<OutlineRow<'a>> {
        let mut outline = Outline::default();
        let mut cursors: Vec<Cursor> = Vec::with_capacity(self.tree.nodes.len());
        for (position, node) in (0..).zip(&self.tree.nodes) {
            let mut cursor = node
                .parent
                .map_or_else(Cursor::default, |parent| cursors[parent as usize]);
            let frames = match start {
                None => self.shown_frames(position),
                Some(_) => self.frames_of(node),
            };
            for frame in frames {
                if cursor.node.is_some() {
                    cursor = outline.advance(cursor, *frame);
                } else if start.is_none_or(|name| name == frame.name) {
                    cursor = outline.advance(cursor, frame.as_root());
                }
            }
            if frames.is_empty() {
                let in_start_up = outline.advance(cursor, self.start_up_frame());
                outline.end_path(in_start_up, node.self_cost);
            } else {
                outline.end_path(cursor, node.self_cost);
            }
            cursors.push(cursor);
        }
        self.rows(outline, min_share)
    }

    /// Up from a function with its inclusive cost or, with none, from all code with its self cost.
    pub fn callers(&self, start: Option<usize>, min_share: f64) -> Vec<OutlineRow<'a>> {
        let mut outline = Outline::default();
        let mut on_path = OnPath::default();
        for (id, node) in (0..).zip(&self.tree.nodes) {
            on_path.visit(node.depth);
            let frames = self.frames_of(node);
            let (position, cost) = match start {
                None => (frames.len() - 1, node.self_cost),
                Some(name) => match frames.iter().position(|frame| frame.name == name) {
                    Some(position) if on_path.enter(node.depth, name) => {
                        (position, node.inclusive_cost)
                    }
                    _ => continue,
                },
            };
            if cost == 0 {
                continue;
            }

            let ancestors = successors(node.parent, |id| self.tree.nodes[*id as usize].parent)
                .flat_map(|caller| self.shown_frames(caller).iter().rev());
            let first_shown = (frames.len() - self.shown_frames(id).len()).min(position);
            let mut cursor = outline.advance(Cursor::default(), frames[position].as_root());
            for frame in frames[first_shown..position].iter().rev().chain(ancestors) {
                cursor = outline.advance(cursor, *frame);
            }
            outline.end_path(cursor, cost);
        }
        self.rows(outline, min_share)
    }

    /// For each node, whether the function with this position in `names` is on its path.
    pub fn nodes_under(&self, name: usize) -> Vec<bool> {
        let mut is_under: Vec<bool> = Vec::with_capacity(self.tree.nodes.len());
        for node in &self.tree.nodes {
            let is_below = node.parent.is_some_and(|parent| is_under[parent as usize]);
            is_under.push(is_below || self.frames_of(node).iter().any(|frame| frame.name == name));
        }
        is_under
    }

    fn shown_frames(&self, node: u32) -> &[Frame] {
        let left_out = self.start_up_frames.get(&node).copied().unwrap_or(0);
        &self.frames_of(&self.tree.nodes[node as usize])[left_out..]
    }

    fn start_up_frame(&self) -> Frame {
        Frame {
            name: self.names.len() - 1,
            is_inlined: false,
            is_recursive: false,
        }
    }

    pub(super) fn frames_of(&self, node: &PathNode) -> &[Frame] {
        let position = self.frames_by_site[node.site as usize];
        position.map_or(&[], |position| &self.frames[position as usize])
    }

    /// Siblings that each cost less than `min_share` of the outline are summed.
    fn rows(&self, outline: Outline, min_share: f64) -> Vec<OutlineRow<'a>> {
        let mut tree = outline.tree;
        tree.sum_upwards(|parent, child| add_to(&mut parent.inclusive, child.inclusive));
        let whole = total(tree.iter().map(|node| node.value.own));
        let smallest = (whole as f64 * min_share).ceil() as i64;
        let order = tree.depth_first(|left, right| {
            let by_cost = Reverse(left.value.inclusive).cmp(&Reverse(right.value.inclusive));
            by_cost.then(left.key.cmp(&right.key))
        });

        let mut rows: Vec<OutlineRow> = Vec::new();
        for node in order.into_iter().map(|id| &tree[id as usize]) {
            let is_shown = |costs: &Costs| costs.inclusive >= smallest.max(1);
            let is_parent_shown = node
                .parent
                .is_none_or(|parent| is_shown(&tree[parent as usize].value));
            if is_shown(&node.value) {
                rows.push(OutlineRow {
                    depth: node.depth,
                    entry: OutlineEntry::Function {
                        name: self.names[node.key.name],
                        is_inlined: node.key.is_inlined,
                        is_recursive: node.key.is_recursive,
                    },
                    self_cost: node.value.own,
                    inclusive_cost: node.value.inclusive,
                });
            } else if is_parent_shown && node.value.inclusive > 0 {
                add_small_branch(&mut rows, node.depth, node.value.inclusive);
            }
        }
        rows
    }
}

/// Small siblings come last and in a row, so their sum is the last row or a new one.
fn add_small_branch(rows: &mut Vec<OutlineRow>, depth: u32, cost: i64) {
    if let Some(last) = rows.last_mut()
        && last.depth == depth
        && let OutlineEntry::Others(count) = &mut last.entry
    {
        *count += 1;
        add_to(&mut last.inclusive_cost, cost);
        return;
    }
    rows.push(OutlineRow {
        depth,
        entry: OutlineEntry::Others(1),
        self_cost: 0,
        inclusive_cost: cost,
    });
}

impl Frame {
    /// The inlined and the called copies of a function share one root.
    fn as_root(self) -> Self {
        Self {
            is_inlined: false,
            ..self
        }
    }
}

impl Outline {
    pub fn advance(&mut self, cursor: Cursor, frame: Frame) -> Cursor {
        if let Some(node) = cursor.node
            && self.is_on_path(node, frame.name)
        {
            let is_latest = self.tree[node as usize].key.name == frame.name;
            let repeated = Frame {
                is_recursive: true,
                ..frame
            };
            return Cursor {
                node: cursor.node,
                repeated: (!is_latest).then_some(repeated),
            };
        }
        let parent = self.node_at(cursor);
        Cursor {
            node: Some(self.tree.child(parent, frame)),
            repeated: None,
        }
    }

    fn end_path(&mut self, cursor: Cursor, cost: i64) {
        if let Some(node) = self.node_at(cursor) {
            let costs = self.tree.value_mut(node);
            add_to(&mut costs.own, cost);
            add_to(&mut costs.inclusive, cost);
        }
    }

    pub fn node_at(&mut self, cursor: Cursor) -> Option<u32> {
        match cursor.repeated {
            Some(frame) => Some(self.tree.child(cursor.node, frame)),
            None => cursor.node,
        }
    }

    fn is_on_path(&mut self, node: u32, name: usize) -> bool {
        *self.has_name.entry((node, name)).or_insert_with(|| {
            let mut path = successors(Some(node), |id| self.tree[*id as usize].parent);
            path.any(|id| self.tree[id as usize].key.name == name)
        })
    }
}
