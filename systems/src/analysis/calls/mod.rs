//! Each call site with each of its targets.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Address, Block, BlockCounts, BlockShape, Blocks, BranchRecord, Endpoint, Evidence, Executions,
    Flow, FunctionId, Instruction, Instructions, Terminator,
};

use crate::binary::{Binary, FunctionEntities};
use crate::resolve::attachment::{Attachment, BranchRole, InstructionRef};
use crate::resolve::records::FunctionRecords;

pub struct Call {
    pub address: Address,
    pub callee: Endpoint,
    /// As in the `calls` table.
    pub kind: &'static str,
    pub executions: i64,
    pub mispredicts: i64,
    pub evidence: Evidence,
}

/// Lists calls when asked, since each is read once. Needs [`instructions::plugin`](crate::count::instructions::plugin).
#[derive(SystemParam)]
pub struct Calls<'w, 's> {
    binary: Res<'w, Binary>,
    entities: Res<'w, FunctionEntities>,
    functions: Query<
        'w,
        's,
        (
            &'static Blocks,
            &'static Instructions,
            Option<&'static FunctionRecords>,
        ),
    >,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
    instructions: Query<'w, 's, (&'static Instruction, &'static Executions)>,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
}

impl Calls<'_, '_> {
    /// A function's calls and tail calls, in the order of its instructions.
    pub fn of(&self, function: FunctionId) -> Vec<Call> {
        let Ok((members, code, own)) = self.functions.get(self.entities.get(function)) else {
            return Vec::new();
        };
        let leaving = own
            .iter()
            .flat_map(|own| &own.leaving)
            .filter_map(|entity| self.records.get(*entity).ok());
        let transfers = leaving.filter(|(_, attachment)| {
            matches!(attachment.role, BranchRole::Call | BranchRole::TailCall)
        });
        let mut recorded: Vec<_> = transfers
            .filter_map(|(record, it)| Some((InstructionRef::index_in(it.from, function)?, record)))
            .collect();
        recorded.sort_by_key(|(site, record)| (*site, record.to));
        let mut calls = Vec::with_capacity(members.len());
        for (block, shape, counts) in members
            .iter()
            .filter_map(|entity| self.blocks.get(entity).ok())
        {
            let (range, exit) = (block.instructions(), exit_kind(shape.terminator));
            let sites = match (shape.mix.calls, exit) {
                (0, None) => continue,
                (0, Some(_)) => range.end - 1..range.end,
                _ => range.clone(),
            };
            for (at, (instruction, executions)) in
                sites.filter_map(|at| Some((at, self.instructions.get(code.get(at)?).ok()?)))
            {
                let Some(kind) =
                    call_kind(&self.binary, instruction).or(exit.filter(|_| at + 1 == range.end))
                else {
                    continue;
                };
                let own = &recorded[recorded.partition_point(|(site, _)| *site < at)
                    ..recorded.partition_point(|(site, _)| *site <= at)];
                let site = Site {
                    instruction,
                    kind,
                    counts,
                };
                calls.extend(
                    own.chunk_by(|a, b| a.1.to == b.1.to)
                        .map(|equals| site.recorded(equals)),
                );
                let may_stay = matches!(
                    shape.terminator,
                    Terminator::JumpTable | Terminator::UnresolvedJump | Terminator::StubJump
                );
                if own.is_empty() && (instruction.flow().is_call() || !may_stay) {
                    calls.push(site.inferred(*executions));
                }
            }
        }
        calls
    }
}

struct Site<'a> {
    instruction: &'a Instruction,
    kind: &'static str,
    /// Of its block.
    counts: &'a BlockCounts,
}

impl Site<'_> {
    /// `equals` are its records with one target.
    fn recorded(&self, equals: &[(usize, &BranchRecord)]) -> Call {
        let sum = |field: fn(&BranchRecord) -> i64| {
            equals
                .iter()
                .map(|(_, it)| field(it))
                .fold(0, i64::saturating_add)
        };
        let is_estimated = self.counts.evidence == Evidence::Estimated;
        Call {
            address: self.instruction.address(),
            callee: self
                .instruction
                .target()
                .map_or(equals[0].1.to, Endpoint::Here),
            kind: self.kind,
            executions: sum(|it| it.count),
            mispredicts: sum(|it| it.mispredicts),
            evidence: if is_estimated {
                Evidence::Estimated
            } else {
                Evidence::Recorded
            },
        }
    }

    fn inferred(&self, executions: Executions) -> Call {
        let is_conditional = self.instruction.flow() == Flow::Conditional;
        Call {
            address: self.instruction.address(),
            callee: self
                .instruction
                .target()
                .map_or(Endpoint::Outside, Endpoint::Here),
            kind: self.kind,
            executions: if is_conditional {
                self.counts.taken
            } else {
                executions.get().unwrap_or(0)
            },
            mispredicts: 0,
            evidence: if self.counts.evidence == Evidence::Recorded {
                Evidence::Inferred
            } else {
                self.counts.evidence
            },
        }
    }
}

fn call_kind(binary: &Binary, instruction: &Instruction) -> Option<&'static str> {
    match instruction.flow() {
        Flow::Call
            if instruction
                .target()
                .is_some_and(|callee| binary.is_plt(callee)) =>
        {
            Some("plt")
        }
        Flow::Call => Some("direct"),
        Flow::IndirectCall => Some("indirect"),
        _ => None,
    }
}

fn exit_kind(terminator: Terminator) -> Option<&'static str> {
    use Terminator::*;
    match terminator {
        TailCall | ForwardTailCall | BackwardTailCall => Some("tail"),
        IndirectTailCall | JumpTable | UnresolvedJump => Some("indirect_tail"),
        StubJump | VeneerJump => Some("stub"),
        _ => None,
    }
}
