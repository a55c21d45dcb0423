//! One function's code with all that is known of it, for a person to read.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, BranchRecord, Edge, Edges, FunctionId, Instruction,
    RecordKind, RecordStatus,
};

use super::calls::{self, Call, Calls};
use super::loops::Loops;
use super::source::{self, SourceLines};
use crate::binary::{Binary, FunctionEntities};
use crate::core::{Error, Result};
use crate::count::DecodedCode;
use crate::resolve::Spending;
use crate::resolve::records::FunctionRecords;

pub struct Listing {
    pub blocks: Vec<ListedBlock>,
    /// The calls that it makes.
    pub calls: Vec<ListedCall>,
    /// The calls to it that ran, the most frequent first.
    pub callers: Vec<ListedCall>,
    pub lines: Option<SourceLines>,
    /// The plain samples at each address that has any.
    pub samples: BTreeMap<Address, Spending>,
}

pub struct ListedBlock {
    pub address: Address,
    pub counts: BlockCounts,
    pub loop_depth: u32,
    pub instructions: Vec<ListedInstruction>,
    pub edges: Vec<Edge>,
}

#[derive(Clone)]
pub struct ListedInstruction {
    pub instruction: Instruction,
    pub text: String,
    pub executions: Option<i64>,
}

pub struct ListedCall {
    pub address: Address,
    /// `None` outside the binary.
    pub callee: Option<Address>,
    pub executions: i64,
    pub mispredicts: i64,
}

impl Listing {
    /// The function must have been decoded, with its calls and loops.
    pub fn of(world: &mut World, id: FunctionId) -> Result<Self> {
        let address = world.resource::<Binary>().function(id).address;
        let callers = world.run_system_cached_with(calls::calls_to, address);
        let lines = world.run_system_cached_with(source::lines_of, vec![id]);

        let code = world.run_system_cached_with(list_instructions, id);
        let entity = world.entity(world.resource::<FunctionEntities>().get(id));
        Ok(Self {
            blocks: gather_blocks(world, id, &code.map_err(Error::new)?),
            calls: listed(entity.components::<&Calls>()),
            callers: listed(&callers.map_err(Error::new)?),
            lines: lines.map_err(Error::new)?.remove(&id),
            samples: gather_samples(world, entity.get()),
        })
    }
}

fn listed(calls: &[Call]) -> Vec<ListedCall> {
    let list = |call: &Call| ListedCall {
        address: call.address,
        callee: call.callee.here(),
        executions: call.executions,
        mispredicts: call.mispredicts,
    };
    calls.iter().map(list).collect()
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

fn list_instructions(
    In(id): In<FunctionId>,
    binary: Res<Binary>,
    decoded: DecodedCode,
) -> Vec<ListedInstruction> {
    let counted = decoded.counted(id);
    let listed = counted
        .iter()
        .map(|(instruction, executions)| ListedInstruction {
            instruction: *instruction,
            text: binary.disassemble(instruction),
            executions: executions.get(),
        });
    listed.collect()
}

fn gather_blocks(world: &World, id: FunctionId, code: &[ListedInstruction]) -> Vec<ListedBlock> {
    let function = world.entity(world.resource::<FunctionEntities>().get(id));
    let (members, edges, loops) = function.components::<(&Blocks, &Edges, &Loops)>();

    let mut blocks = Vec::new();
    for (position, member) in members.iter().enumerate() {
        let (block, counts) = world.entity(member).components::<(&Block, &BlockCounts)>();
        blocks.push(ListedBlock {
            address: block.address,
            counts: *counts,
            loop_depth: loops.depth_of(position),
            instructions: code[block.instructions()].to_vec(),
            edges: edges.leaving(position).to_vec(),
        });
    }
    blocks
}
