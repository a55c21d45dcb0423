//! The outline of `tree` as the frames of a flame graph: with costs and waits at once, and with the
//! function and the source line of each.
//!
//! An outline goes by names, so one of its rows can hold the code of several functions, such as
//! the stubs `free@PLT` of two binaries. Each of those gets a frame of its own, beside the first.

use std::hash::Hash;

use dynoscope_systems::core::counts::add_to;
use rustc_hash::FxHashMap;

use super::CallPaths;
use super::outline::{Cursor, Outline, Outliner};

pub struct Flames<'a> {
    /// A parent comes before its children.
    pub frames: Vec<FlameFrame<'a>>,
    /// By node of the paths: the frame that has its self cost and wait.
    pub by_node: Vec<Option<u32>>,
}

#[derive(Clone, Copy)]
pub struct FlameFrame<'a> {
    pub parent: Option<u32>,
    /// `None` for the sum of one binary's small branches.
    pub name: Option<&'a str>,
    pub is_inlined: bool,
    /// The position in [`CallPaths::functions`] of the function that holds its code. For a sum, of
    /// one of them.
    pub host: usize,
    pub spent: Amounts,
    /// The line at which it spends the most itself.
    pub line: Option<usize>,
    /// The line of its parent through which the most is spent in it.
    pub calling_line: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub cost: i64,
    pub wait: i64,
}

/// The outline, before any of it is summed.
pub struct FlameOutline<'a> {
    paths: &'a CallPaths<'a>,
    names: Vec<&'a str>,
    outline: Outline,
    /// By node of the paths: its row of the outline, and what it spends itself.
    ends: Vec<(u32, Amounts)>,
    /// By row.
    entries: FxHashMap<u32, Entry>,
    lines: FxHashMap<u32, usize>,
}

/// How a row is entered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Entry {
    host: usize,
    calling_line: Option<usize>,
}

/// For each row, how much speaks for each of some choices.
struct Votes<Choice>(FxHashMap<(u32, Choice), i64>);

impl<'a> FlameOutline<'a> {
    /// `spent` has the self cost and wait of each node. `line_at` is given a site and a depth in its
    /// inline chain, which is 0 for the function itself.
    pub fn new(
        paths: &'a CallPaths<'a>,
        spent: &[Amounts],
        line_at: impl Fn(u32, usize) -> Option<usize>,
    ) -> Self {
        let outliner = Outliner::new(paths);
        let parents = paths.nodes.iter().map(|node| node.parent);
        let inclusive = sum_upwards(spent.to_vec(), parents);
        let mut outline = Outline::default();
        let mut entries = Votes(FxHashMap::default());
        let mut lines = Votes(FxHashMap::default());
        let mut ends = Vec::with_capacity(spent.len());
        let mut states: Vec<(Cursor, Option<usize>)> = Vec::with_capacity(spent.len());

        for (position, node) in paths.nodes.iter().enumerate() {
            let above = node.parent.map(|parent| states[parent as usize]);
            let (mut cursor, mut line) = above.unwrap_or_default();
            let mut row = outline.node_at(cursor);
            for (depth, frame) in outliner.frames_of(node).iter().enumerate() {
                cursor = outline.advance(cursor, *frame);
                let next = outline.node_at(cursor);
                if let Some(entered) = next.filter(|_| next != row) {
                    // Where recursion is folded, the caller may not be the row above.
                    let is_child = outline.tree[entered as usize].parent == row;
                    let entry = Entry {
                        host: paths.site_of(node).function,
                        calling_line: line.filter(|_| is_child),
                    };
                    let spent = is_child.then_some(inclusive[position]);
                    entries.add(entered, entry, spent.unwrap_or_default());
                }
                row = next;
                line = line_at(node.site, depth);
            }
            let row = row.expect("a node has at least its function's frame");
            if let Some(line) = line {
                lines.add(row, line, spent[position]);
            }
            ends.push((row, spent[position]));
            states.push((cursor, line));
        }
        Self {
            paths,
            names: outliner.names,
            outline,
            ends,
            entries: entries.winners(),
            lines: lines.winners(),
        }
    }

    /// Branches are summed that have less than `least_share` of both the cost and the wait.
    pub fn flames(&self, least_share: f64) -> Flames<'a> {
        let (mut frames, nearest) = self.large_frames(least_share);
        let mut others: FxHashMap<(Option<u32>, Option<usize>, &str), u32> = FxHashMap::default();
        let mut by_node = Vec::with_capacity(self.ends.len());
        for (node, &(row, spent)) in self.paths.nodes.iter().zip(&self.ends) {
            if spent.weight() == 0 {
                by_node.push(None);
                continue;
            }
            let host = self.paths.site_of(node).function;
            let (frame, is_large) = nearest[row as usize];
            let number = match frame.filter(|_| is_large) {
                Some(own) if frames[own as usize].host == host => own,
                own => {
                    let binary_id = &*self.paths.functions[host].binary_id;
                    let key = (frame, own.map(|_| host), binary_id);
                    *others.entry(key).or_insert_with(|| {
                        frames.push(match own {
                            Some(own) => frames[own as usize].twin(host),
                            None => FlameFrame::sum_under(frame, host),
                        });
                        frames.len() as u32 - 1
                    })
                }
            };
            frames[number as usize].spent.add(spent);
            by_node.push(Some(number));
        }
        Flames { frames, by_node }
    }

    /// Also gives, for each row, the nearest frame at or above it, and whether that is its own.
    fn large_frames(&self, least_share: f64) -> (Vec<FlameFrame<'a>>, Vec<(Option<u32>, bool)>) {
        let rows = &self.outline.tree;
        let mut whole = Amounts::default();
        let mut spent = vec![Amounts::default(); rows.len()];
        for (row, amounts) in &self.ends {
            spent[*row as usize].add(*amounts);
            whole.add(*amounts);
        }
        let inclusive = sum_upwards(spent, rows.iter().map(|row| row.parent));
        let is_large =
            |part: i64, whole: i64| part > 0 && part as f64 >= least_share * whole as f64;

        let mut frames = Vec::new();
        let mut nearest: Vec<(Option<u32>, bool)> = Vec::with_capacity(rows.len());
        for ((id, row), below) in (0..).zip(rows.iter()).zip(inclusive) {
            let parent = row.parent.and_then(|parent| nearest[parent as usize].0);
            if !is_large(below.cost, whole.cost) && !is_large(below.wait, whole.wait) {
                nearest.push((parent, false));
                continue;
            }
            let entry = self.entries[&id];
            nearest.push((Some(frames.len() as u32), true));
            frames.push(FlameFrame {
                parent,
                name: Some(self.names[row.key.name]),
                is_inlined: row.key.is_inlined,
                host: entry.host,
                spent: Amounts::default(),
                line: self.lines.get(&id).copied(),
                calling_line: entry.calling_line,
            });
        }
        (frames, nearest)
    }
}

/// Adds each item's amounts to those of its ancestors, which come before it.
fn sum_upwards(
    mut amounts: Vec<Amounts>,
    parents: impl DoubleEndedIterator<Item = Option<u32>> + ExactSizeIterator,
) -> Vec<Amounts> {
    for (position, parent) in parents.enumerate().rev() {
        if let Some(parent) = parent {
            let child = amounts[position];
            amounts[parent as usize].add(child);
        }
    }
    amounts
}

impl FlameFrame<'_> {
    fn twin(self, host: usize) -> Self {
        Self {
            host,
            spent: Amounts::default(),
            ..self
        }
    }

    fn sum_under(parent: Option<u32>, host: usize) -> Self {
        Self {
            parent,
            name: None,
            is_inlined: false,
            host,
            spent: Amounts::default(),
            line: None,
            calling_line: None,
        }
    }
}

impl Amounts {
    fn add(&mut self, other: Self) {
        add_to(&mut self.cost, other.cost);
        add_to(&mut self.wait, other.wait);
    }

    /// Only to choose among lines and hosts: cost and wait are never shown as one sum.
    fn weight(self) -> i64 {
        self.cost.saturating_add(self.wait)
    }
}

impl<Choice: Copy + Ord + Hash> Votes<Choice> {
    fn add(&mut self, row: u32, choice: Choice, amounts: Amounts) {
        add_to(self.0.entry((row, choice)).or_default(), amounts.weight());
    }

    fn winners(self) -> FxHashMap<u32, Choice> {
        let mut best: FxHashMap<u32, (i64, Choice)> = FxHashMap::default();
        for ((row, choice), weight) in self.0 {
            let leader = best.entry(row).or_insert((weight, choice));
            *leader = (weight, choice).max(*leader);
        }
        let winners = best.into_iter();
        winners.map(|(row, (_, choice))| (row, choice)).collect()
    }
}
