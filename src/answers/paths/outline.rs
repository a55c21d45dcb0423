//! The call tree as a person reads it: by function name, with inlined frames, and with recursion
//! folded.
//!
//! A run of functions that are already on the path shows as its last alone. So `f g f g f h` reads
//! `f g f h`, with the second `f` marked, and `f f f` reads `f`.

use std::cmp::Reverse;
use std::iter::{once, successors};

use dynoscope_systems::core::counts::{add_to, total};
use dynoscope_systems::core::path_tree::{OnPath, PathTree};
use rustc_hash::FxHashMap;

use super::{CallPaths, PathNode};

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
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Frame {
    name: usize,
    is_inlined: bool,
    is_recursive: bool,
}

#[derive(Default)]
struct Costs {
    own: i64,
    inclusive: i64,
}

#[derive(Default)]
struct Outline {
    tree: PathTree<Frame, Costs>,
    /// Whether a name is on the path to a node.
    has_name: FxHashMap<(u32, usize), bool>,
}

/// A place in an outline that is being built.
#[derive(Clone, Copy, Default)]
struct Cursor {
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
        }
    }

    /// From the roots, or from each outermost call of the function with this position in `names`.
    pub fn top_down(&self, start: Option<usize>, min_share: f64) -> Vec<OutlineRow<'a>> {
        let costs = self.tree.nodes.iter().map(|node| node.self_cost);
        self.top_down_with(costs, start, min_share)
    }

    /// `costs` has a self cost for each node.
    pub fn top_down_with(
        &self,
        costs: impl Iterator<Item = i64>,
        start: Option<usize>,
        min_share: f64,
    ) -> Vec<OutlineRow<'a>> {
        let mut outline = Outline::default();
        let mut cursors: Vec<Cursor> = Vec::with_capacity(self.tree.nodes.len());
        for (node, cost) in self.tree.nodes.iter().zip(costs) {
            let mut cursor = node
                .parent
                .map_or_else(Cursor::default, |parent| cursors[parent as usize]);
            for frame in self.frames_of(node) {
                if cursor.node.is_some() || start.is_none() {
                    cursor = outline.advance(cursor, *frame);
                } else if start == Some(frame.name) {
                    cursor = outline.advance(cursor, frame.as_root());
                }
            }
            outline.end_path(cursor, cost);
            cursors.push(cursor);
        }
        self.rows(outline, min_share)
    }

    /// Up from a function with its inclusive cost or, with none, from all code with its self cost.
    pub fn callers(&self, start: Option<usize>, min_share: f64) -> Vec<OutlineRow<'a>> {
        let mut outline = Outline::default();
        let mut on_path = OnPath::default();
        for node in &self.tree.nodes {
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

            let ancestors = successors(self.tree.parent_of(node), |node| self.tree.parent_of(node))
                .flat_map(|caller| self.frames_of(caller).iter().rev());
            let mut cursor = outline.advance(Cursor::default(), frames[position].as_root());
            for frame in frames[..position].iter().rev().chain(ancestors) {
                cursor = outline.advance(cursor, *frame);
            }
            outline.end_path(cursor, cost);
        }
        self.rows(outline, min_share)
    }

    fn frames_of(&self, node: &PathNode) -> &[Frame] {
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
    fn advance(&mut self, cursor: Cursor, frame: Frame) -> Cursor {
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

    fn node_at(&mut self, cursor: Cursor) -> Option<u32> {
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
