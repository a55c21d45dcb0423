//! A counted function as it is in the binary, gathered from its entities.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, CountSteps, Edges, FunctionId, Instruction,
    Instructions,
};

use crate::binary::{Binary, FunctionEntities};
use crate::code::Code;

pub struct OriginalFunction<'a> {
    pub code: Code,
    pub blocks: Vec<OriginalBlock<'a>>,
    pub edges: &'a Edges,
    pub steps: &'a CountSteps,
}

#[derive(Clone, Copy)]
pub struct OriginalBlock<'a> {
    pub block: &'a Block,
    pub shape: &'a BlockShape,
    pub counts: &'a BlockCounts,
}

impl OriginalFunction<'_> {
    /// How often the instruction at `position` in the function ran. It lies in the given block.
    pub fn executions_at(&self, block: usize, position: usize) -> Option<i64> {
        let counts = self.blocks[block].counts;
        self.steps.executions_at(block, counts, position)
    }
}

#[derive(SystemParam)]
pub struct OriginalFunctions<'w, 's> {
    binary: Res<'w, Binary>,
    entities: Res<'w, FunctionEntities>,
    functions: Query<
        'w,
        's,
        (
            &'static Instructions,
            &'static Blocks,
            &'static Edges,
            &'static CountSteps,
        ),
    >,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
    instructions: Query<'w, 's, &'static Instruction>,
}

impl OriginalFunctions<'_, '_> {
    /// The function with a copy of its instructions, or `None` if it was not decoded.
    pub fn gather(&self, id: FunctionId) -> Option<OriginalFunction<'_>> {
        let entity = self.entities.get(id);
        let (instructions, blocks, edges, steps) = self.functions.get(entity).ok()?;

        let instructions = self.instructions.iter_many(instructions.iter()).matched();
        let code = Code::from_instructions(&self.binary, id, instructions.copied().collect());

        let blocks = blocks
            .iter()
            .filter_map(|entity| self.blocks.get(entity).ok())
            .map(|(block, shape, counts)| OriginalBlock {
                block,
                shape,
                counts,
            })
            .collect();
        Some(OriginalFunction {
            code,
            blocks,
            edges,
            steps,
        })
    }
}
