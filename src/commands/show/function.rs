//! Gathers from the world all that is shown of one function.

use std::borrow::Cow;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, Counter, DynoStats, Edge, Edges, Executions, Function,
    FunctionId, Hits, Instruction, Instructions,
};
use dynoscope_systems::analysis::calls::{self, Call, Calls};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::loops::Loops;
use dynoscope_systems::analysis::source::{self, SourceFrame, SourceLines};
use dynoscope_systems::binary::{Binary, FunctionEntities};

use crate::render::quality::ProfileQuality;

pub struct ShownFunction<'a> {
    pub binary: &'a Binary,
    pub quality: ProfileQuality,
    pub function: &'a Function,
    pub hits: &'a Hits,
    /// Instructions executed in this function, and in the whole binary.
    pub executed: Option<i64>,
    pub executed_in_binary: i64,
    pub blocks: Vec<ShownBlock<'a>>,
    /// The calls that it makes, and the calls to it that ran, the most frequent first.
    pub calls: &'a Calls,
    pub callers: Vec<Call>,
    lines: Option<SourceLines>,
}

pub struct ShownBlock<'a> {
    pub address: Address,
    pub counts: &'a BlockCounts,
    pub loop_depth: u32,
    pub instructions: Vec<ShownInstruction<'a>>,
    pub edges: &'a [Edge],
}

#[derive(Clone, Copy)]
pub struct ShownInstruction<'a> {
    pub instruction: &'a Instruction,
    pub executions: Option<i64>,
}

impl<'a> ShownFunction<'a> {
    pub fn gather(world: &'a mut World, id: FunctionId) -> Result<Self> {
        let address = world.resource::<Binary>().function(id).address;
        let callers = world.run_system_cached_with(calls::calls_to, address)?;
        let mut lines = world.run_system_cached_with(source::lines_of, vec![id])?;

        let world = &*world;
        let entity = world.entity(world.resource::<FunctionEntities>().get(id));
        let (function, hits, stats, calls) =
            entity.components::<(&Function, &Hits, &DynoStats, &Calls)>();
        Ok(Self {
            binary: world.resource(),
            quality: ProfileQuality::of(world),
            function,
            hits,
            executed: stats.get().map(|counters| counters[Counter::Instructions]),
            executed_in_binary: world.resource::<Totals>()[Counter::Instructions],
            blocks: gather_blocks(world, id),
            calls,
            callers,
            lines: lines.remove(&id),
        })
    }

    pub fn demangled(&self) -> Cow<'a, str> {
        self.binary.demangled(self.function.id)
    }

    /// The innermost source line of an instruction.
    pub fn frame_at(&self, address: Address) -> Option<&SourceFrame> {
        let frame = self.lines.as_ref()?.at(address)?.frames.first()?;
        frame.line().is_some().then_some(frame)
    }

    /// The count that stands for full heat: that of the hottest block, but at least 1.
    pub fn full_heat(&self) -> i64 {
        let counts = self.blocks.iter().map(|block| block.counts.executions);
        counts.fold(1, i64::max)
    }

    pub fn target_of(&self, edge: &Edge) -> Address {
        self.blocks[edge.to as usize].address
    }
}

fn gather_blocks(world: &World, id: FunctionId) -> Vec<ShownBlock<'_>> {
    let function = world.entity(world.resource::<FunctionEntities>().get(id));
    let (members, instructions, edges, loops) =
        function.components::<(&Blocks, &Instructions, &Edges, &Loops)>();

    let mut code = Vec::new();
    for member in instructions.iter() {
        let entity = world.entity(member);
        let (instruction, executions) = entity.components::<(&Instruction, &Executions)>();
        code.push(ShownInstruction {
            instruction,
            executions: executions.get(),
        });
    }

    let mut blocks = Vec::new();
    for (position, member) in members.iter().enumerate() {
        let (block, counts) = world.entity(member).components::<(&Block, &BlockCounts)>();
        blocks.push(ShownBlock {
            address: block.address,
            counts,
            loop_depth: loops.depth_of(position),
            instructions: code[block.instructions()].to_vec(),
            edges: edges.leaving(position),
        });
    }
    blocks
}
