//! Each call site with each of its targets.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Block, BlockCounts, Blocks, BranchRecord, Endpoint, Evidence, Executions, Flow};
use dynoscope_schemas::{Function, Instruction, Instructions, Shape, Terminator};
use rayon::prelude::*;

use super::attach::Spot;
use super::{Attachment, Role};
use crate::binary::Binary;
use crate::cfg::instructions;
use crate::profile::records::Records;
use crate::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine.require(instructions::plugin).accompany::<Blocks, Calls>().add_systems(Stage::Analyze, list_calls);
}

/// A function's calls and tail calls, in the order of its instructions.
#[derive(Component, Default)]
pub struct Calls(pub Vec<Call>);

pub struct Call {
    pub address: Address,
    pub callee: Endpoint,
    pub kind: CallKind,
    pub executions: i64,
    pub mispredicts: i64,
    pub evidence: Evidence,
}

#[derive(Clone, Copy)]
pub enum CallKind {
    Direct,
    Indirect,
    Plt,
    Tail,
    IndirectTail,
    Stub,
}

impl CallKind {
    pub const fn label(self) -> &'static str {
        ["direct", "indirect", "plt", "tail", "indirect_tail", "stub"][self as usize]
    }
}

fn list_calls(
    binary: Res<Binary>,
    mut functions: Query<(&Function, &Blocks, &Instructions, Option<&Records>, &mut Calls)>,
    blocks: Query<(&Block, &Shape, &BlockCounts)>,
    instructions: Query<(&Instruction, &Executions)>,
    records: Query<(&BranchRecord, &Attachment)>,
) {
    functions.iter_mut().collect::<Vec<_>>().into_par_iter().for_each(|(function, members, code, own, mut calls)| {
        let leaving = own.iter().flat_map(|own| &own.leaving).filter_map(|entity| records.get(*entity).ok());
        let transfers = leaving.filter(|(_, attachment)| matches!(attachment.role, Role::Call | Role::TailCall));
        let mut recorded: Vec<_> =
            transfers.filter_map(|(record, it)| Some((Spot::index_in(it.from, function.id)?, record))).collect();
        recorded.sort_by_key(|(site, record)| (*site, record.to));
        for (block, shape, counts) in members.iter().filter_map(|entity| blocks.get(entity).ok()) {
            let range = block.instructions();
            for at in if shape.mix.calls > 0 { range.start } else { range.end - 1 }..range.end {
                let Some((instruction, executions)) = code.get(at).and_then(|it| instructions.get(it).ok()) else {
                    continue;
                };
                let Some(kind) = kind_of(&binary, instruction, (at + 1 == range.end).then_some(shape.terminator))
                else {
                    continue;
                };
                let call = |callee, executions, mispredicts, evidence| Call {
                    address: instruction.address(),
                    callee,
                    kind,
                    executions,
                    mispredicts,
                    evidence,
                };
                let own = &recorded[recorded.partition_point(|(site, _)| *site < at)
                    ..recorded.partition_point(|(site, _)| *site <= at)];
                let evidence =
                    if counts.evidence == Evidence::Estimated { Evidence::Estimated } else { Evidence::Recorded };
                for equals in own.chunk_by(|a, b| a.1.to == b.1.to) {
                    let sum = |field: fn(&BranchRecord) -> i64| {
                        equals.iter().fold(0_i64, |sum, (_, it)| sum.saturating_add(field(it)))
                    };
                    let callee = instruction.target().map_or(equals[0].1.to, Endpoint::Here);
                    calls.0.push(call(callee, sum(|it| it.count), sum(|it| it.mispredicts), evidence));
                }
                let may_stay = matches!(
                    shape.terminator,
                    Terminator::JumpTable | Terminator::UnresolvedJump | Terminator::StubJump
                );
                if own.is_empty() && (instruction.flow().is_call() || !may_stay) {
                    let executions = if instruction.flow() == Flow::Conditional {
                        counts.taken
                    } else {
                        executions.get().unwrap_or(0)
                    };
                    let evidence =
                        if counts.evidence == Evidence::Recorded { Evidence::Inferred } else { counts.evidence };
                    calls.0.push(call(
                        instruction.target().map_or(Endpoint::Outside, Endpoint::Here),
                        executions,
                        0,
                        evidence,
                    ));
                }
            }
        }
        calls.0.shrink_to_fit();
    });
}

fn kind_of(binary: &Binary, instruction: &Instruction, terminator: Option<Terminator>) -> Option<CallKind> {
    use Terminator::*;
    Some(match (instruction.flow(), terminator) {
        (Flow::Call, _) if instruction.target().is_some_and(|callee| binary.is_plt(callee)) => CallKind::Plt,
        (Flow::Call, _) => CallKind::Direct,
        (Flow::IndirectCall, _) => CallKind::Indirect,
        (_, Some(TailCall | ForwardTailCall | BackwardTailCall)) => CallKind::Tail,
        (_, Some(IndirectTailCall | JumpTable | UnresolvedJump)) => CallKind::IndirectTail,
        (_, Some(StubJump | VeneerJump)) => CallKind::Stub,
        _ => return None,
    })
}
