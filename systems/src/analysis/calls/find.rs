//! Lists a function's call sites, with the targets that records name or else the one that the code
//! does.

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, BranchRecord, CountSteps, Endpoint, Evidence, Flow,
    Function, Instruction, Terminator,
};
use rayon::prelude::*;

use super::{Call, CallKind, Calls};
use crate::binary::Binary;
use crate::count::DecodedCode;
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::FunctionRecords;

#[derive(QueryData)]
pub struct Caller {
    entity: Entity,
    function: &'static Function,
    blocks: &'static Blocks,
    steps: &'static CountSteps,
    records: Option<&'static FunctionRecords>,
}

pub fn find_calls(functions: Query<Caller>, finder: CallFinder, mut commands: Commands) {
    let functions: Vec<_> = functions.iter().collect();
    let calls: Vec<(Entity, Calls)> = functions
        .par_iter()
        .map(|caller| (caller.entity, finder.calls_of(caller)))
        .collect();
    commands.insert_batch(calls);
}

#[derive(SystemParam)]
pub struct CallFinder<'w, 's> {
    binary: Res<'w, Binary>,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
    decoded: DecodedCode<'w, 's>,
    records: Query<'w, 's, (&'static BranchRecord, &'static Attachment)>,
}

/// A record of a call or tail call.
struct RecordedCall<'a> {
    /// The position of its instruction in the function.
    site: usize,
    record: &'a BranchRecord,
}

/// An instruction that calls, or that may jump to another function.
struct CallInstruction<'a> {
    instruction: &'a Instruction,
    executions: Option<i64>,
    kind: CallKind,
    block: u32,
    block_counts: &'a BlockCounts,
    terminator: Terminator,
}

impl CallFinder<'_, '_> {
    fn calls_of(&self, caller: &CallerItem) -> Calls {
        let recorded = self.recorded_calls(caller);
        let code = self.decoded.code_of(caller.function.id);
        let mut calls = Vec::new();
        let blocks = self.blocks.iter_many(caller.blocks.iter()).matched();
        for ((block, shape, block_counts), block_position) in blocks.zip(0..) {
            let last = block.instructions().end - 1;
            let mut exit = exit_kind(shape.terminator);
            // Only the `ret` of a retpoline has such records.
            if shape.terminator == Terminator::Return && !recorded_at(&recorded, last).is_empty() {
                exit = Some(CallKind::IndirectTail);
            }
            let candidates = match (shape.mix.calls, exit) {
                (0, None) => continue,
                (0, Some(_)) => last..last + 1,
                _ => block.instructions(),
            };
            for (position, instruction) in candidates.clone().zip(&code[candidates]) {
                let kind = match (call_kind(&self.binary, instruction), exit) {
                    (Some(kind), _) => kind,
                    (None, Some(kind)) if position == last => kind,
                    (None, _) => continue,
                };
                let site = CallInstruction {
                    instruction,
                    executions: (caller.steps).executions_at(
                        block_position as usize,
                        block_counts,
                        position,
                    ),
                    kind,
                    block: block_position,
                    block_counts,
                    terminator: shape.terminator,
                };
                site.add_targets(recorded_at(&recorded, position), &mut calls);
            }
        }
        Calls(calls.into())
    }

    /// Sorted by site, then by target.
    fn recorded_calls(&self, caller: &CallerItem) -> Vec<RecordedCall<'_>> {
        let Some(records) = caller.records else {
            return Vec::new();
        };
        let mut recorded = Vec::new();
        for (record, attachment) in self.records.iter_many(&records.leaving).matched() {
            if matches!(attachment.role(), BranchRole::Call | BranchRole::TailCall)
                && let Some(site) = attachment.source_in(caller.function.id)
            {
                recorded.push(RecordedCall { site, record });
            }
        }
        recorded.sort_by_key(|call| (call.site, call.record.to));
        recorded
    }
}

fn recorded_at<'a>(recorded: &'a [RecordedCall<'a>], site: usize) -> &'a [RecordedCall<'a>] {
    let start = recorded.partition_point(|call| call.site < site);
    let end = recorded.partition_point(|call| call.site <= site);
    &recorded[start..end]
}

impl CallInstruction<'_> {
    fn add_targets(&self, recorded: &[RecordedCall], calls: &mut Vec<Call>) {
        for same_target in recorded.chunk_by(|a, b| a.record.to == b.record.to) {
            calls.push(self.recorded_call(same_target));
        }
        // Such a jump is a tail call only when a record shows it leaving the function.
        let may_stay_inside = !self.instruction.flow().is_call()
            && matches!(
                self.terminator,
                Terminator::JumpTable | Terminator::UnresolvedJump | Terminator::StubJump
            );
        if recorded.is_empty() && !may_stay_inside {
            calls.push(self.inferred_call());
        }
    }

    fn recorded_call(&self, same_target: &[RecordedCall]) -> Call {
        let mut call = self.call_to(same_target[0].record.to);
        for RecordedCall { record, .. } in same_target {
            call.executions = call.executions.saturating_add(record.count);
            call.mispredicts = call.mispredicts.saturating_add(record.mispredicts);
        }
        if call.evidence != Evidence::Estimated {
            call.evidence = Evidence::Recorded;
        }
        call
    }

    fn inferred_call(&self) -> Call {
        let mut call = self.call_to(Endpoint::Outside);
        call.executions = if self.instruction.flow() == Flow::Conditional {
            self.block_counts.taken
        } else {
            self.executions.unwrap_or(0)
        };
        if call.evidence == Evidence::Recorded {
            call.evidence = Evidence::Inferred;
        }
        call
    }

    /// A call with no counts yet. A direct one goes where its instruction says, whatever
    /// `indirect_target` is.
    fn call_to(&self, indirect_target: Endpoint) -> Call {
        Call {
            address: self.instruction.address(),
            block: self.block,
            callee: self
                .instruction
                .target()
                .map_or(indirect_target, Endpoint::Here),
            kind: self.kind,
            executions: 0,
            mispredicts: 0,
            evidence: self.block_counts.evidence,
        }
    }
}

fn call_kind(binary: &Binary, instruction: &Instruction) -> Option<CallKind> {
    match (instruction.flow(), instruction.target()) {
        (Flow::Call, Some(callee)) if binary.is_plt(callee) => Some(CallKind::Plt),
        (Flow::Call, _) => Some(CallKind::Direct),
        (Flow::IndirectCall, _) => Some(CallKind::Indirect),
        _ => None,
    }
}

/// What the end of a block is, if it leaves the function.
fn exit_kind(terminator: Terminator) -> Option<CallKind> {
    match terminator {
        Terminator::TailCall | Terminator::ForwardTailCall | Terminator::BackwardTailCall => {
            Some(CallKind::Tail)
        }
        Terminator::IndirectTailCall | Terminator::JumpTable | Terminator::UnresolvedJump => {
            Some(CallKind::IndirectTail)
        }
        Terminator::StubJump | Terminator::VeneerJump => Some(CallKind::Stub),
        _ => None,
    }
}
