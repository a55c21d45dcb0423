//! Gives a system any decoded function's instructions and their counts, wherever they are held.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Block, BlockCounts, Blocks, CountSteps, Executions, FunctionId, Instruction, Instructions,
};

use crate::binary::{Binary, FunctionEntities};
use crate::code::Code;

/// It reads the instruction entities if they were spawned, but is no reason to spawn them.
#[derive(SystemParam)]
pub struct DecodedCode<'w, 's> {
    binary: Res<'w, Binary>,
    entities: Res<'w, FunctionEntities>,
    kept: Query<'w, 's, &'static Code>,
    spawned: Query<'w, 's, &'static Instructions>,
    instructions: Query<'w, 's, &'static Instruction>,
    functions: Query<'w, 's, (&'static Blocks, &'static CountSteps)>,
    blocks: Query<'w, 's, (&'static Block, &'static BlockCounts)>,
}

impl DecodedCode<'_, '_> {
    pub fn is_decoded(&self, id: FunctionId) -> bool {
        self.functions.contains(self.entities.get(id))
    }

    /// How many instructions a function has, without reading them. 0 if it was not decoded.
    pub fn length_of(&self, id: FunctionId) -> usize {
        let last_block = || {
            let (members, _) = self.functions.get(self.entities.get(id)).ok()?;
            self.blocks
                .get(members.get(members.len().checked_sub(1)?)?)
                .ok()
        };
        last_block().map_or(0, |(block, _)| block.instructions().end)
    }

    pub fn code_of(&self, id: FunctionId) -> Cow<'_, Code> {
        let entity = self.entities.get(id);
        if let Ok(code) = self.kept.get(entity) {
            return Cow::Borrowed(code);
        }
        let Ok(members) = self.spawned.get(entity) else {
            return Cow::Owned(Code::decode(&self.binary, id));
        };
        let instructions = self.instructions.iter_many(members.iter()).matched();
        let instructions = instructions.copied().collect();
        Cow::Owned(Code::from_instructions(&self.binary, id, instructions))
    }

    /// It has no instructions if the function was not decoded.
    pub fn counted(&self, id: FunctionId) -> CountedCode<'_> {
        let Ok((members, steps)) = self.functions.get(self.entities.get(id)) else {
            return CountedCode::default();
        };
        let blocks = self.blocks.iter_many(members.iter()).matched();
        CountedCode {
            code: self.code_of(id),
            counts: CountChanges::new(blocks, steps),
        }
    }
}

#[derive(Default)]
pub struct CountedCode<'a> {
    pub code: Cow<'a, Code>,
    pub(super) counts: CountChanges,
}

impl CountedCode<'_> {
    /// In the order of the function's blocks.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&Instruction, Executions)> {
        let mut changes = self.counts.0.iter().peekable();
        let mut executions = Executions::new(None);
        self.code
            .iter()
            .enumerate()
            .map(move |(position, instruction)| {
                if let Some(change) = changes.next_if(|change| change.position == position) {
                    executions = change.executions;
                }
                (instruction, executions)
            })
    }
}

/// The places in a function where the count differs from that of the instruction before.
#[derive(Default)]
pub(super) struct CountChanges(Vec<CountChange>);

struct CountChange {
    position: usize,
    executions: Executions,
}

impl CountChanges {
    pub fn new<'a>(
        blocks: impl Iterator<Item = (&'a Block, &'a BlockCounts)>,
        steps: &CountSteps,
    ) -> Self {
        let mut changes = Self::default();
        for (index, (block, counts)) in blocks.enumerate() {
            changes.push(block.instructions().start, counts.known_executions());
            for step in steps.of_block(index) {
                changes.push(step.instruction as usize, Some(step.executions));
            }
        }
        changes
    }

    #[inline]
    fn push(&mut self, position: usize, count: Option<i64>) {
        let executions = Executions::new(count);
        if self
            .0
            .last()
            .is_none_or(|last| last.executions != executions)
        {
            self.0.push(CountChange {
                position,
                executions,
            });
        }
    }
}
