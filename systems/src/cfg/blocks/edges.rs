//! Joins a function's blocks with edges.

use std::iter::Peekable;
use std::ops::Range;
use std::slice;

use dynoscope_schemas::{Edge, EdgeKind, Edges, Flow};

use super::body::FunctionBody;
use crate::code::InstructionEdge;

/// The edges between the blocks with these positions, in the order of their source.
pub fn connect(body: &FunctionBody, ranges: &[Range<usize>]) -> Edges {
    let mut builder = EdgeBuilder::new(body, ranges);
    for (block, range) in (0..).zip(ranges) {
        let last = range.end - 1;
        builder.add_direct_jump(block, last);
        builder.add_fall_through(block, range);
        builder.add_indirect_edges(block, last);
    }

    let mut edges = builder.edges;
    edges.shrink_to_fit();
    Edges(edges)
}

/// Takes the blocks in order, so it passes once through each list of jumps. In its methods, `last`
/// is the position of the block's last instruction.
struct EdgeBuilder<'a> {
    body: &'a FunctionBody<'a>,
    /// For each position that starts a block, the number of that block.
    block_starting_at: Vec<u32>,
    direct_jumps: Peekable<slice::Iter<'a, InstructionEdge>>,
    observed_jumps: Peekable<slice::Iter<'a, InstructionEdge>>,
    throws: Peekable<slice::Iter<'a, InstructionEdge>>,
    /// The positions that the current block reaches indirectly. The buffer is reused.
    indirect_targets: Vec<(u32, EdgeKind)>,
    edges: Vec<Edge>,
}

impl<'a> EdgeBuilder<'a> {
    fn new(body: &'a FunctionBody<'a>, ranges: &[Range<usize>]) -> Self {
        let mut block_starting_at = vec![0; body.code.len()];
        for (block, range) in (0..).zip(ranges) {
            block_starting_at[range.start] = block;
        }

        Self {
            body,
            block_starting_at,
            direct_jumps: body.direct_jumps.iter().peekable(),
            observed_jumps: body.observed_jumps.iter().peekable(),
            throws: body.structure.throws.iter().peekable(),
            indirect_targets: Vec::new(),
            edges: Vec::with_capacity(ranges.len() + body.direct_jumps.len()),
        }
    }

    fn add_direct_jump(&mut self, block: u32, last: usize) {
        let is_in_block = |jump: &&InstructionEdge| jump.source as usize <= last;
        let Some(jump) = self.direct_jumps.next_if(is_in_block) else {
            return;
        };

        let kind = if self.body.code[last].flow() == Flow::Jump {
            EdgeKind::Jump
        } else {
            EdgeKind::Taken
        };
        let successor = self.block_starting_at[jump.target as usize];
        self.edges.push(Edge::new(block, successor, kind));
    }

    fn add_fall_through(&mut self, block: u32, range: &Range<usize>) {
        // Alignment that nothing reaches would look like a second way into the loop after it.
        let is_alignment = self.body.is_unreachable(range) && self.body.is_all_padding(range);
        if self.body.falls_through(range.end - 1) && !is_alignment {
            self.edges
                .push(Edge::new(block, block + 1, EdgeKind::FallThrough));
        }
    }

    /// Adds the edges of the block's indirect jump, and those from its calls to landing pads.
    fn add_indirect_edges(&mut self, block: u32, last: usize) {
        if self.body.code[last].flow() == Flow::IndirectJump {
            self.collect_jump_targets(last);
        }
        let is_in_block = |throw: &&InstructionEdge| throw.source as usize <= last;
        while let Some(throw) = self.throws.next_if(is_in_block) {
            self.indirect_targets
                .push((throw.target, EdgeKind::Exception));
        }

        // A target keeps at most one edge from the jump and one from exceptions. A table's edge
        // sorts before an observed one, and so is the one that stays.
        self.indirect_targets.sort_unstable();
        self.indirect_targets
            .dedup_by_key(|(target, kind)| (*target, *kind == EdgeKind::Exception));
        for (target, kind) in self.indirect_targets.drain(..) {
            let successor = self.block_starting_at[target as usize];
            self.edges.push(Edge::new(block, successor, kind));
        }
    }

    fn collect_jump_targets(&mut self, last: usize) {
        for table in self.body.structure.tables_of(last) {
            for &target in table.targets.iter().flatten() {
                self.indirect_targets.push((target, EdgeKind::JumpTable));
            }
        }

        let is_in_block = |jump: &&InstructionEdge| jump.source as usize <= last;
        while let Some(jump) = self.observed_jumps.next_if(is_in_block) {
            self.indirect_targets
                .push((jump.target, EdgeKind::Observed));
        }
    }
}
