//! A counted function as it is in the binary, gathered from its entities.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Block, BlockCounts, BlockShape, Blocks, CountSteps, Edges, FunctionId};

use crate::binary::FunctionEntities;
use crate::code::Code;
use crate::count::DecodedCode;

pub struct OriginalFunction<'a> {
    pub code: Cow<'a, Code>,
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
    entities: Res<'w, FunctionEntities>,
    functions: Query<'w, 's, (&'static Blocks, &'static Edges, &'static CountSteps)>,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
    decoded: DecodedCode<'w, 's>,
}

impl OriginalFunctions<'_, '_> {
    /// `None` if the function was not decoded.
    pub fn gather(&self, id: FunctionId) -> Option<OriginalFunction<'_>> {
        let entity = self.entities.get(id);
        let (blocks, edges, steps) = self.functions.get(entity).ok()?;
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
            code: self.decoded.code_of(id),
            blocks,
            edges,
            steps,
        })
    }
}
