//! Checks each record against the instructions that it names.
//!
//! A record that the code could have produced gets its [`Attachment`] filled in. Any other gets a
//! [`RecordStatus`] that says why not, which is its bucket.

use std::ops::Range;

use bevy_ecs::batching::BatchingStrategy;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Address, BranchRecord, Endpoint, Flow, Function, Instruction, RecordKind, RecordStatus, Traits,
};

use crate::binary::{Binary, FunctionEntities};
use crate::cfg::PassedOver;
use crate::code::exceptions::ends_on_another_stack;
use crate::code::idioms::{is_call_to_next, is_retpoline_jump};
use crate::code::{Code, Structure};
use crate::resolve::attachment::{Attachment, BranchRole, InstructionRef};
use crate::resolve::records::Inputs;

/// By default each core gets one batch, and some stretches of records take far longer than others.
const RECORDS_PER_BATCH: usize = 4096;

pub fn attach_records(
    inputs: Res<Inputs>,
    locator: InstructionLocator,
    passed_over: Res<PassedOver>,
    mut records: Query<(&BranchRecord, &mut RecordStatus, &mut Attachment)>,
) {
    let attacher = RecordAttacher {
        inputs: &inputs,
        locator: &locator,
        passed_over: &passed_over,
        is_bolted: inputs.bound.profile.is_bolted(),
    };
    records
        .par_iter_mut()
        .batching_strategy(BatchingStrategy::fixed(RECORDS_PER_BATCH))
        .for_each(
            |(record, mut status, mut attachment)| match attacher.attach(record) {
                Ok(attached) => *attachment = attached,
                Err(rejected) => {
                    *status = rejected.bucket;
                    attachment.to = rejected.certain_target;
                }
            },
        );
}

/// Why a record does not attach, and what it tells all the same.
struct RejectedRecord {
    bucket: RecordStatus,
    /// A function was entered even if its caller is stale or unknown.
    certain_target: Option<InstructionRef>,
}

impl From<RecordStatus> for RejectedRecord {
    fn from(bucket: RecordStatus) -> Self {
        Self {
            bucket,
            certain_target: None,
        }
    }
}

struct RecordAttacher<'a, 'w, 's> {
    inputs: &'a Inputs,
    locator: &'a InstructionLocator<'w, 's>,
    passed_over: &'a PassedOver,
    /// The profile is of a binary that BOLT rewrote, and was translated back to this one.
    is_bolted: bool,
}

impl RecordAttacher<'_, '_, '_> {
    fn attach(&self, record: &BranchRecord) -> Result<Attachment, RejectedRecord> {
        let bound = &self.inputs.bound;
        if bound.is_kernel(record.from) || bound.is_kernel(record.to) {
            return Err(RecordStatus::Kernel.into());
        }
        match record.kind {
            RecordKind::Branch => {
                let target = self.locator.locate(record.to);
                self.attach_branch(record, target)
                    .map_err(|bucket| RejectedRecord {
                        bucket,
                        certain_target: certain_target(record, target),
                    })
            }
            RecordKind::Run => Ok(self.attach_run(record)?),
            _ => Ok(Attachment {
                from: Some(self.instruction_at(record.from)?),
                ..Attachment::default()
            }),
        }
    }

    /// In a function that is passed over, its first stands for any.
    fn instruction_at(&self, endpoint: Endpoint) -> Result<InstructionRef, RecordStatus> {
        let located = self
            .locator
            .locate(endpoint)
            .map(LocatedInstruction::reference);
        located.or_else(|bucket| {
            let part = endpoint
                .here()
                .and_then(|address| self.locator.binary.function_at(address));
            let function = part
                .map(|part| part.owner)
                .filter(|id| self.passed_over.0.contains(id));
            Ok(InstructionRef {
                function: function.ok_or(bucket)?,
                instruction: 0,
            })
        })
    }

    fn attach_branch(
        &self,
        record: &BranchRecord,
        target: LocatedOrBucket,
    ) -> Result<Attachment, RecordStatus> {
        let mut source = match self.locator.locate(record.from) {
            Err(RecordStatus::OtherBinary) => {
                return Ok(Attachment {
                    to: Some(target?.reference()),
                    ..Attachment::default()
                });
            }
            source => source?,
        };

        loop {
            if let Some(role) = branch_role(self.locator.binary.as_ref(), source, record.to, target)
            {
                let is_return_by_jump = role == BranchRole::TailCall
                    && source.instruction().target().is_none()
                    && target.is_ok_and(|target| resumes(&self.locator.binary, source, target));
                return Ok(Attachment {
                    role,
                    is_return_by_jump,
                    from: Some(source.reference()),
                    to: target.ok().map(LocatedInstruction::reference),
                });
            }
            if !self.may_mean_next_instruction(source) {
                return Err(RecordStatus::ImpossibleBranch);
            }
            source.position += 1;
        }
    }

    /// BOLT files the edges of a `jcc` and of the `jmp` after it under either instruction. For a
    /// binary that it rewrote, it files them under the start of the block.
    fn may_mean_next_instruction(&self, source: LocatedInstruction) -> bool {
        if !source.code.is_followed(source.position) {
            return false;
        }
        let flow = source.instruction().flow();
        if self.is_bolted {
            flow.continues()
        } else {
            flow == Flow::Conditional && source.code[source.position + 1].flow() == Flow::Jump
        }
    }

    fn attach_run(&self, record: &BranchRecord) -> Result<Attachment, RecordStatus> {
        let first = self.locator.locate(record.from)?;
        let last = match self.locator.locate(record.to) {
            Err(RecordStatus::OtherBinary) => return Err(RecordStatus::ImpossibleRun),
            last => last?,
        };
        if !is_possible_run(first, last) {
            return Err(RecordStatus::ImpossibleRun);
        }
        Ok(Attachment {
            from: Some(first.reference()),
            to: Some(last.reference()),
            ..Attachment::default()
        })
    }
}

/// Finds the instruction at one end of a record.
#[derive(SystemParam)]
pub struct InstructionLocator<'w, 's> {
    binary: Res<'w, Binary>,
    entities: Res<'w, FunctionEntities>,
    code: Query<'w, 's, (&'static Code, &'static Structure)>,
}

impl InstructionLocator<'_, '_> {
    fn locate(&self, endpoint: Endpoint) -> LocatedOrBucket<'_> {
        let address = match endpoint {
            Endpoint::Here(address) => address,
            Endpoint::Unresolved { .. } => return Err(RecordStatus::UnknownFunction),
            _ => return Err(RecordStatus::OtherBinary),
        };
        let Some(part) = self.binary.function_at(address) else {
            return Err(RecordStatus::OutsideCode);
        };
        let Ok((code, structure)) = self.code.get(self.entities.get(part.owner)) else {
            return Err(RecordStatus::OutsideCode);
        };
        let Some(position) = code.position_of(address) else {
            return Err(RecordStatus::NotAnInstruction);
        };
        Ok(LocatedInstruction {
            part,
            code,
            structure,
            position,
        })
    }
}

#[derive(Clone, Copy)]
struct LocatedInstruction<'a> {
    /// The function or cold part that holds the record's address.
    part: &'a Function,
    /// The code of the whole function, cold parts included.
    code: &'a Code,
    structure: &'a Structure,
    position: usize,
}

type LocatedOrBucket<'a> = Result<LocatedInstruction<'a>, RecordStatus>;

impl<'a> LocatedInstruction<'a> {
    fn instruction(self) -> &'a Instruction {
        &self.code[self.position]
    }

    fn reference(self) -> InstructionRef {
        InstructionRef {
            function: self.part.owner,
            instruction: self.position as u32,
        }
    }

    fn follows_call(self) -> bool {
        self.position > 0 && self.code[self.position - 1].flow().is_call()
    }

    /// Whether this indirect jump has a table with an entry for the function's start.
    fn has_case_at_start(self) -> bool {
        let tables = self.structure.tables_of(self.position);
        tables.iter().any(|table| table.targets.contains(&Some(0)))
    }

    /// Whether nothing but nops lies between this instruction and an address.
    fn falls_to(self, address: Address) -> bool {
        let nops = self.code[self.position + 1..]
            .iter()
            .take_while(|next| next.has(Traits::NOP) && next.address() < address);
        nops.last().unwrap_or(self.instruction()).end() == address
    }
}

/// Whether an indirect jump to another function goes on with a call of it that began earlier.
fn resumes(binary: &Binary, jump: LocatedInstruction, target: LocatedInstruction) -> bool {
    target.follows_call()
        || (target.position > 0 && ends_on_another_stack(binary, &jump.code[..jump.position]))
}

/// The target of a branch that does not attach, if it can be believed without its source.
fn certain_target(record: &BranchRecord, target: LocatedOrBucket) -> Option<InstructionRef> {
    let target = target.ok()?;
    let is_entry = target.position == 0;
    let has_unknown_source = matches!(record.from, Endpoint::Unresolved { .. });
    (is_entry || has_unknown_source).then(|| target.reference())
}

/// How `source` can pass control to the endpoint `to`, where `target` is. `None` if it cannot.
fn branch_role(
    binary: &Binary,
    source: LocatedInstruction,
    to: Endpoint,
    target: LocatedOrBucket,
) -> Option<BranchRole> {
    let stays_in_function = target.is_ok_and(|target| target.part.owner == source.part.owner);
    let jump_role = if stays_in_function {
        BranchRole::Jump
    } else {
        BranchRole::TailCall
    };
    let is_direct_target = is_direct_target(source, to);
    let can_land = !matches!(target, Err(RecordStatus::NotAnInstruction));

    match source.instruction().flow() {
        Flow::Call
            if is_direct_target && is_call_to_next(source.instruction()) && stays_in_function =>
        {
            Some(BranchRole::FallThrough)
        }
        Flow::Call if is_direct_target => Some(BranchRole::Call),
        Flow::Jump | Flow::Conditional if is_direct_target => Some(jump_role),
        Flow::Return if is_retpoline_jump(binary, source.code, source.position) => {
            can_land.then_some(BranchRole::TailCall)
        }
        Flow::Return => can_land.then_some(BranchRole::Return),
        // A handler of a tail-call interpreter can dispatch to itself.
        Flow::IndirectJump
            if target.is_ok_and(|target| target.position == 0) && !source.has_case_at_start() =>
        {
            Some(BranchRole::TailCall)
        }
        Flow::IndirectJump => can_land.then_some(jump_role),
        flow if flow.continues() && to.here().is_some_and(|address| source.falls_to(address)) => {
            Some(BranchRole::FallThrough)
        }
        Flow::IndirectCall => can_land.then_some(BranchRole::Call),
        Flow::Jump | Flow::Conditional if jumps_to_nops_before(source, to) => Some(jump_role),
        _ => None,
    }
}

fn is_direct_target(source: LocatedInstruction, to: Endpoint) -> bool {
    let Some(encoded_target) = source.instruction().target() else {
        return false;
    };
    match to {
        Endpoint::Here(address) => encoded_target == address,
        // The callee was renamed, or BOLT has no symbol for it.
        _ => !source.part.contains(encoded_target),
    }
}

/// BOLT removes the nops at a jump's target before it instruments, so its record skips them.
fn jumps_to_nops_before(jump: LocatedInstruction, to: Endpoint) -> bool {
    if let Some(encoded_target) = jump.instruction().target()
        && let Some(position) = jump.code.position_of(encoded_target)
        && let Some(address) = to.here()
    {
        let landing = LocatedInstruction { position, ..jump };
        landing.instruction().has(Traits::NOP) && landing.falls_to(address)
    } else {
        false
    }
}

/// Whether control can pass from `first` to `last` without taking a branch.
fn is_possible_run(first: LocatedInstruction, last: LocatedInstruction) -> bool {
    if first.part.owner == last.part.owner {
        return first.position <= last.position
            && runs_through(first.code, first.position..last.position);
    }

    // Hand-written code may run off the end of one function into the next.
    let is_next_function = last.part.id.index() == first.part.id.index() + 1;
    let final_position = first.code.len() - 1;
    let can_run_off_end = matches!(
        first.code[final_position].flow(),
        Flow::Next | Flow::Conditional | Flow::SystemCall
    );
    is_next_function
        && can_run_off_end
        && runs_through(first.code, first.position..final_position)
        && runs_through(last.code, 0..last.position)
}

fn runs_through(code: &Code, mut positions: Range<usize>) -> bool {
    positions.all(|position| code[position].flow().continues() && code.is_followed(position))
}
