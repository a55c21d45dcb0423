//! Builds the hot blocks that a function would have in its new order.
//!
//! A jump to the next block goes away, and a conditional branch to it is inverted. Where no
//! successor comes next, a jump is added, in a block of its own.

use dynoscope_schemas::{
    Architecture, BlockCounts, BlockShape, CountStep, Edge, EdgeKind, InstructionMix, Terminator,
};

use super::counted::{CountedBlock, CountedFunction};

/// The place of a block that is split off, after all the others.
const SPLIT_OFF: usize = usize::MAX;

#[derive(Default)]
pub struct RewrittenFunction {
    pub blocks: Vec<(BlockShape, BlockCounts)>,
    pub steps: Vec<CountStep>,
    /// In bytes.
    pub size: u64,
}

pub fn rewrite(
    function: &CountedFunction,
    order: &[u32],
    architecture: Architecture,
) -> RewrittenFunction {
    let mut places = vec![SPLIT_OFF; function.blocks.len()];
    for (place, block) in order.iter().enumerate() {
        places[*block as usize] = place;
    }
    let mut rewriter = FunctionRewriter {
        function,
        places,
        // x86's short jump might do, but that depends on all the others.
        jump_size: match architecture {
            Architecture::X86_64 => 5,
            _ => 4,
        },
        copy: RewrittenFunction::default(),
    };
    for block in order {
        rewriter.add_block(*block as usize);
    }
    rewriter.copy
}

struct FunctionRewriter<'a> {
    function: &'a CountedFunction<'a>,
    /// Where each block of the original goes.
    places: Vec<usize>,
    jump_size: u64,
    copy: RewrittenFunction,
}

impl FunctionRewriter<'_> {
    fn add_block(&mut self, position: usize) {
        let CountedBlock {
            block,
            shape,
            counts,
        } = self.function.blocks[position];
        let mut shape = *shape;
        let mut counts = *counts;
        let mut size = u64::from(block.size);
        let mut removed = InstructionMix::default();

        let leaving = self.function.edges.leaving(position);
        let edge_of = |kind| leaving.iter().find(|edge| edge.kind == kind);
        let mut fall_through = edge_of(EdgeKind::FallThrough);

        if edge_of(EdgeKind::Jump).is_some_and(|jump| self.leads_to_next(jump)) {
            removed = jump_mix();
            shape.mix = shape.mix - removed;
            shape.terminator = Terminator::FallThrough;
            size = block.last_address() - block.address;
        } else if let Some(mut taken) = edge_of(EdgeKind::Taken) {
            if let Some(other) = fall_through
                && self.is_better_inverted(taken, other)
            {
                fall_through = Some(taken);
                taken = other;
                counts.taken = taken.executions;
            }
            shape.terminator = self.direction_of(taken);
        }

        self.copy_steps(position, removed);
        self.copy.blocks.push((shape, counts));
        self.copy.size += size;
        if let Some(edge) = fall_through
            && !self.leads_to_next(edge)
        {
            self.add_jump(BlockCounts::whole(edge.executions, counts.evidence));
        }
    }

    fn leads_to_next(&self, edge: &Edge) -> bool {
        self.places[edge.to as usize] == self.places[edge.from as usize] + 1
    }

    /// If neither successor is next, the rarer one takes the added jump.
    fn is_better_inverted(&self, taken: &Edge, fall_through: &Edge) -> bool {
        if self.leads_to_next(fall_through) {
            return false;
        }
        self.leads_to_next(taken) || fall_through.executions > taken.executions
    }

    fn direction_of(&self, taken: &Edge) -> Terminator {
        if self.places[taken.to as usize] > self.places[taken.from as usize] {
            Terminator::ForwardBranch
        } else {
            Terminator::BackwardBranch
        }
    }

    /// Gives the steps of a block to the one that is added next.
    fn copy_steps(&mut self, position: usize, removed: InstructionMix) {
        for step in self.function.steps.of_block(position) {
            self.copy.steps.push(CountStep {
                block: self.copy.blocks.len() as u32,
                rest: step.rest - removed,
                ..*step
            });
        }
    }

    fn add_jump(&mut self, counts: BlockCounts) {
        let shape = BlockShape {
            mix: jump_mix(),
            terminator: Terminator::Jump,
        };
        self.copy.blocks.push((shape, counts));
        self.copy.size += self.jump_size;
    }
}

fn jump_mix() -> InstructionMix {
    InstructionMix {
        instructions: 1,
        ..InstructionMix::default()
    }
}
