//! Gathers from the world all that is shown of one function.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeBounds;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, BranchRecord, Counter, DynoStats, Edge, Edges, Executions,
    Function, FunctionId, Hits, Instruction, Instructions, RecordKind, RecordStatus,
};
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::calls::{self, Call, Calls};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions::FunctionCost;
use dynoscope_systems::analysis::loops::Loops;
use dynoscope_systems::analysis::source::{self, SourceFrame, SourceLines};
use dynoscope_systems::binary::{Binary, FunctionEntities};
use dynoscope_systems::resolve::Spending;
use dynoscope_systems::resolve::records::FunctionRecords;

use crate::render::quality::ProfileQuality;
use crate::render::{cost_text, number_or_unknown};

pub struct ShownFunction<'a> {
    pub binary: &'a Binary,
    pub quality: ProfileQuality,
    pub function: &'a Function,
    pub hits: &'a Hits,
    /// Instructions executed in this function, and in the whole binary.
    pub executed: Option<i64>,
    pub executed_in_binary: i64,
    pub self_cost: Option<i64>,
    pub inclusive: &'a InclusiveCosts,
    pub blocks: Vec<ShownBlock<'a>>,
    /// The calls that it makes, and the calls to it that ran, the most frequent first.
    pub calls: &'a Calls,
    pub callers: Vec<Call>,
    lines: Option<SourceLines>,
    /// The plain samples at each address that has any.
    samples: BTreeMap<Address, Spending>,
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
            self_cost: FunctionCost::of(
                function,
                hits,
                Some(stats),
                entity.get(),
                world.resource(),
            )
            .self_cost,
            inclusive: world.resource(),
            blocks: gather_blocks(world, id),
            calls,
            callers,
            lines: lines.remove(&id),
            samples: gather_samples(world, entity.get()),
        })
    }

    pub fn inclusive_cost(&self) -> Option<i64> {
        self.inclusive
            .of_function(0, self.function.id, self.self_cost)
    }

    /// The plain samples on a range of addresses.
    pub fn samples_in(&self, addresses: impl RangeBounds<Address>) -> Spending {
        let mut total = Spending::default();
        for (_, spending) in self.samples.range(addresses) {
            total.add(*spending);
        }
        total
    }

    /// What is shown beside an instruction: its cost if the profile tells no counts.
    pub fn weight_of(&self, shown: &ShownInstruction) -> Option<i64> {
        if self.quality.counts_executions {
            return shown.executions;
        }
        let address = shown.instruction.address();
        Some(self.samples_in(address..=address).cost)
    }

    /// As [`Self::weight_of`], for a whole block.
    pub fn weight_of_block(&self, block: &ShownBlock) -> Option<i64> {
        if self.quality.counts_executions {
            return block.counts.known_executions();
        }
        let costs = block
            .instructions
            .iter()
            .filter_map(|shown| self.weight_of(shown));
        Some(costs.fold(0, i64::saturating_add))
    }

    pub fn weight_text(&self, weight: Option<i64>) -> String {
        match (self.quality.instead_of_counts(), weight) {
            (Some(_), Some(0)) => String::new(),
            (Some(columns), Some(cost)) => cost_text(cost, &columns.unit),
            _ => number_or_unknown(weight),
        }
    }

    pub fn demangled(&self) -> Cow<'a, str> {
        self.binary.demangled(self.function.id)
    }

    /// The innermost source line of an instruction.
    pub fn frame_at(&self, address: Address) -> Option<&SourceFrame> {
        let frame = self.lines.as_ref()?.at(address)?.frames.first()?;
        frame.line().is_some().then_some(frame)
    }

    /// The weight that stands for full heat: that of the hottest block, but at least 1.
    pub fn full_heat(&self) -> i64 {
        let weights = self
            .blocks
            .iter()
            .filter_map(|block| self.weight_of_block(block));
        weights.fold(1, i64::max)
    }

    pub fn target_of(&self, edge: &Edge) -> Address {
        self.blocks[edge.to as usize].address
    }
}

fn gather_samples(world: &World, records: Option<&FunctionRecords>) -> BTreeMap<Address, Spending> {
    let mut samples: BTreeMap<Address, Spending> = BTreeMap::new();
    for &entity in records.into_iter().flat_map(|records| &records.leaving) {
        let (record, status) = world
            .entity(entity)
            .components::<(&BranchRecord, &RecordStatus)>();
        if record.kind == RecordKind::Sample
            && *status == RecordStatus::Attached
            && let Some(address) = record.from.here()
        {
            samples.entry(address).or_default().add(Spending {
                observations: record.count,
                cost: record.cost,
            });
        }
    }
    samples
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
