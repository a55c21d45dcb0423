//! Checks each record against the instructions that it names.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, BranchRecord, Endpoint, Flow, Function, RecordKind, RecordStatus, Traits,
};

use crate::binary::{Binary, FunctionEntities};
use crate::code::Code;
use crate::resolve::attachment::{Attachment, BranchRole, InstructionRef};
use crate::resolve::records::Inputs;

pub fn attach(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    entities: Res<FunctionEntities>,
    code: Query<&Code>,
    mut records: Query<(&BranchRecord, &mut RecordStatus, &mut Attachment)>,
) {
    let is_bolted = inputs.bound.profile.is_bolted();
    let locate = |end: Endpoint| {
        let missing = if matches!(end, Endpoint::Unresolved { .. }) {
            RecordStatus::UnknownFunction
        } else {
            RecordStatus::OtherBinary
        };
        let address = end.here().ok_or(missing)?;
        let part = binary
            .function_at(address)
            .ok_or(RecordStatus::OutsideCode)?;
        let code = code
            .get(entities.get(part.owner))
            .map_err(|_| RecordStatus::OutsideCode)?;
        Ok(Found {
            part,
            code,
            index: code
                .index_of(address)
                .ok_or(RecordStatus::NotAnInstruction)?,
        })
    };
    records
        .par_iter_mut()
        .for_each(|(record, mut status, mut attachment)| {
            let from = locate(record.from);
            let outcome = match record.kind {
                _ if inputs.bound.is_kernel(record.from) || inputs.bound.is_kernel(record.to) => {
                    Err(RecordStatus::Kernel)
                }
                RecordKind::Branch => {
                    let to = locate(record.to);
                    let outcome = branch(record, from, to, is_bolted);
                    // A function was entered even if its caller is stale or unknown.
                    let is_certain = |to: &Found| {
                        to.index == 0 || matches!(record.from, Endpoint::Unresolved { .. })
                    };
                    attachment.to = to.ok().filter(is_certain).map(Found::spot);
                    outcome
                }
                RecordKind::Run => from.and_then(|first| {
                    run(
                        first,
                        locate(record.to).map_err(|status| match status {
                            RecordStatus::OtherBinary => RecordStatus::ImpossibleRun,
                            _ => status,
                        })?,
                    )
                }),
                _ => from.map(|at| Attachment {
                    from: Some(at.spot()),
                    ..Attachment::default()
                }),
            };
            match outcome {
                Ok(attached) => *attachment = attached,
                Err(bucket) => *status = bucket,
            }
        });
}

#[derive(Clone, Copy)]
struct Found<'a> {
    part: &'a Function,
    code: &'a Code,
    index: usize,
}

type Lookup<'a> = Result<Found<'a>, RecordStatus>;

impl Found<'_> {
    fn spot(self) -> InstructionRef {
        InstructionRef {
            function: self.part.owner,
            instruction: self.index as u32,
        }
    }
}

fn branch(
    record: &BranchRecord,
    from: Lookup,
    to: Lookup,
    is_bolted: bool,
) -> Result<Attachment, RecordStatus> {
    let target = to.ok().map(Found::spot);
    let mut from = match from {
        Err(RecordStatus::OtherBinary) => {
            return to.map(|_| Attachment {
                to: target,
                ..Attachment::default()
            });
        }
        from => from?,
    };
    loop {
        let instruction = &from.code[from.index];
        if let Some(role) = role(from, record.to, to) {
            return Ok(Attachment {
                role,
                from: Some(from.spot()),
                to: target,
            });
        }
        // BOLT files the edges of a `jcc` and the `jmp` after it under either, and after rewriting under the block's start.
        let next_is_jump = from
            .code
            .get(from.index + 1)
            .is_some_and(|next| next.flow() == Flow::Jump);
        let may_be_later = if is_bolted {
            instruction.flow().continues()
        } else {
            instruction.flow() == Flow::Conditional && next_is_jump
        };
        if !may_be_later || !from.code.is_followed(from.index) {
            return Err(RecordStatus::ImpossibleBranch);
        }
        from.index += 1;
    }
}

fn role(from: Found, end: Endpoint, to: Lookup) -> Option<BranchRole> {
    let instruction = &from.code[from.index];
    let stays = to.is_ok_and(|to| to.part.owner == from.part.owner);
    let jump = if stays {
        BranchRole::Jump
    } else {
        BranchRole::TailCall
    };
    let reaches_target = match end {
        Endpoint::Here(address) => instruction.target() == Some(address),
        // A renamed callee, or one that BOLT has no symbol for.
        _ => instruction
            .target()
            .is_some_and(|target| !from.part.contains(target)),
    };
    let lands = !matches!(to, Err(RecordStatus::NotAnInstruction));
    match instruction.flow() {
        Flow::Call if reaches_target => Some(BranchRole::Call),
        Flow::Jump | Flow::Conditional if reaches_target => Some(jump),
        Flow::Return => lands.then_some(BranchRole::Return),
        Flow::IndirectJump => lands.then_some(jump),
        flow if flow.continues() && end.here().is_some_and(|address| falls_to(from, address)) => {
            Some(BranchRole::FallThrough)
        }
        Flow::IndirectCall => lands.then_some(BranchRole::Call),
        // BOLT removes the nops at a jump's target before it instruments.
        Flow::Jump | Flow::Conditional => {
            let target = Found {
                index: from.code.index_of(instruction.target()?)?,
                ..from
            };
            (from.code[target.index].has(Traits::NOP) && falls_to(target, end.here()?))
                .then_some(jump)
        }
        _ => None,
    }
}

/// Whether nothing but nops lies between an instruction and an address.
fn falls_to(from: Found, address: Address) -> bool {
    let nops = from.code[from.index + 1..]
        .iter()
        .take_while(|it| it.has(Traits::NOP) && it.address() < address);
    nops.last().unwrap_or(&from.code[from.index]).end() == address
}

/// Hand-written code may run off one function's end into the next.
fn run(first: Found, last: Found) -> Result<Attachment, RecordStatus> {
    let runs_through = |code: &Code, range: std::ops::Range<usize>| {
        range
            .into_iter()
            .all(|at| code[at].flow().continues() && code.is_followed(at))
    };
    let is_possible = if first.part.owner == last.part.owner {
        first.index <= last.index && runs_through(first.code, first.index..last.index)
    } else {
        let end = first.code.len() - 1;
        last.part.id.0 == first.part.id.0 + 1
            && runs_through(first.code, first.index..end)
            && matches!(
                first.code[end].flow(),
                Flow::Next | Flow::Conditional | Flow::SystemCall
            )
            && runs_through(last.code, 0..last.index)
    };
    let attachment = Attachment {
        role: BranchRole::None,
        from: Some(first.spot()),
        to: Some(last.spot()),
    };
    if is_possible {
        Ok(attachment)
    } else {
        Err(RecordStatus::ImpossibleRun)
    }
}
