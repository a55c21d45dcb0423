//! The instructions from which control can reach each instruction of a function.

use fixedbitset::FixedBitSet;

use super::instructions::Code;

/// A transfer of control between two positions of one function that is no fall-through.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstructionEdge {
    pub source: u32,
    pub target: u32,
}

impl InstructionEdge {
    #[inline]
    pub fn new(source: usize, target: usize) -> Self {
        Self {
            source: source as u32,
            target: target as u32,
        }
    }
}

/// A function's control flow, reversed. It knows the fall-throughs and the edges added so far.
#[derive(Clone)]
pub struct Predecessors<'a> {
    code: &'a Code,
    /// The edges, sorted by target and then by source.
    edges: Vec<InstructionEdge>,
    /// The positions that an edge leads to. The others, which are most, need no search.
    targets: FixedBitSet,
}

impl<'a> Predecessors<'a> {
    pub fn new(code: &'a Code, edges: &[InstructionEdge]) -> Self {
        let mut predecessors = Self {
            code,
            edges: Vec::new(),
            targets: FixedBitSet::with_capacity(code.len()),
        };
        predecessors.add(edges);
        predecessors
    }

    pub fn add(&mut self, edges: &[InstructionEdge]) {
        self.edges.extend_from_slice(edges);
        // The stable sort merges the new edges into the sorted ones.
        self.edges.sort_by_key(|edge| (edge.target, edge.source));
        self.edges.dedup();
        self.targets
            .extend(edges.iter().map(|edge| edge.target as usize));
    }

    /// Whether an edge leads to this position.
    pub fn is_target(&self, position: usize) -> bool {
        self.targets.contains(position)
    }

    /// The instruction that falls through to this position, if any, and then the sources of the
    /// edges that lead to it.
    #[inline]
    pub fn of(&self, position: usize) -> impl Iterator<Item = usize> {
        let fall_through = position.checked_sub(1).filter(|&previous| {
            self.code[previous].flow().continues() && self.code.is_followed(previous)
        });

        let target = position as u32;
        let first = if self.is_target(position) {
            self.edges.partition_point(|edge| edge.target < target)
        } else {
            self.edges.len()
        };
        let sources = self.edges[first..]
            .iter()
            .take_while(move |edge| edge.target == target)
            .map(|edge| edge.source as usize);
        fall_through.into_iter().chain(sources)
    }
}
