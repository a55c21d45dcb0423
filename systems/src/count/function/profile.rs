//! The input to counting one function: its code and blocks, and the records that touch it.

use std::ops::Range;

use dynoscope_schemas::{
    Basis, Block, BlockShape, BranchRecord, Flow, FunctionId, ProfileKind, RecordKind,
};

use crate::binary::Binary;
use crate::code::idioms::is_call_to_next;
use crate::code::{Code, Structure};
use crate::count::recorded_kinds::RecordedKinds;
use crate::resolve::attachment::{Attachment, BranchRole};

pub type AttachedRecord<'a> = (&'a BranchRecord, &'a Attachment);

pub struct FunctionProfile<'a> {
    pub binary: &'a Binary,
    pub function: FunctionId,
    pub code: &'a Code,
    pub structure: &'a Structure,
    /// There are none if the run wants only sums.
    pub blocks: &'a [ShapedBlock<'a>],
    /// The records that start or end in the function.
    pub records: &'a [AttachedRecord<'a>],
    pub bases: BasisSet,
    /// The kind that the whole profile is taken to be of.
    pub kind: ProfileKind,
    pub recorded_kinds: RecordedKinds,
    /// Too many of its records do not fit its code.
    pub is_stale: bool,
    /// No record starts in this function, so the absence of one proves nothing.
    pub is_silent: bool,
    /// The calls that did not return, as their callees tell, sorted by position.
    pub lost_calls: &'a [LostCalls],
    /// How often the function before ran on into this one, with no record to show it.
    pub run_ins: i64,
}

impl FunctionProfile<'_> {
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.kind != ProfileKind::Exact
    }

    /// Where control goes from an instruction, as far as counting is concerned.
    #[inline]
    pub fn flow_at(&self, position: usize) -> Flow {
        let instruction = &self.code[position];
        if is_call_to_next(instruction) && self.code.is_followed(position) {
            Flow::Next
        } else {
            instruction.flow()
        }
    }

    /// The recorded entries: by call, by tail call, from outside, or by running in from before.
    pub fn recorded_hits(&self) -> i64 {
        self.records
            .iter()
            .filter(|(record, attachment)| self.is_entry(record, attachment))
            .map(|(record, _)| record.count)
            .fold(0, i64::saturating_add)
    }

    fn is_entry(&self, record: &BranchRecord, attachment: &Attachment) -> bool {
        match (record.kind, attachment.target_in(self.function)) {
            (RecordKind::Branch, Some(0)) => attachment.role != BranchRole::Jump,
            (RecordKind::Run, Some(_)) => attachment.source_in(self.function).is_none(),
            _ => false,
        }
    }

    /// The index of the block that holds the instruction at a position.
    #[inline]
    pub fn block_containing(&self, position: usize) -> usize {
        self.blocks
            .partition_point(|block| block.instructions().end <= position)
    }

    /// Whether a record that starts at `source` is of an indirect jump that left the function.
    #[inline]
    pub fn is_indirect_tail_call(&self, source: usize, attachment: &Attachment) -> bool {
        attachment.role == BranchRole::TailCall && self.code[source].flow() == Flow::IndirectJump
    }

    /// Whether the call at a position goes to a function that cannot return.
    pub fn never_returns(&self, call: usize) -> bool {
        self.structure.is_dead_end(call)
    }

    /// How often the call at a position did not return, as its callees tell.
    pub fn times_lost(&self, call: usize) -> i64 {
        LostCalls::count_at(self.lost_calls, call as u32).unwrap_or(0)
    }
}

/// Whether no record of control flow starts in a function.
pub fn is_silent(function: FunctionId, records: &[AttachedRecord]) -> bool {
    !records.iter().any(|(record, attachment)| {
        record.kind != RecordKind::Memory && attachment.source_in(function).is_some()
    })
}

pub struct ShapedBlock<'a> {
    pub block: &'a Block,
    pub shape: &'a BlockShape,
}

impl ShapedBlock<'_> {
    #[inline]
    pub fn instructions(&self) -> Range<usize> {
        self.block.instructions()
    }

    #[inline]
    pub fn last_position(&self) -> usize {
        self.instructions().end - 1
    }
}

/// How often one call instruction did not return.
#[derive(PartialEq)]
pub struct LostCalls {
    pub position: u32,
    pub count: i64,
}

impl LostCalls {
    /// The count at a position, in a list that is sorted by position.
    pub fn count_at(calls: &[Self], position: u32) -> Option<i64> {
        let index = calls
            .binary_search_by_key(&position, |lost| lost.position)
            .ok()?;
        Some(calls[index].count)
    }
}

/// The bases that a function's records of control flow have.
#[derive(Clone, Copy)]
pub struct BasisSet {
    bits: u32,
}

impl BasisSet {
    pub fn of(records: &[AttachedRecord]) -> Self {
        let mut bits = 0;
        for (record, _) in records {
            if record.kind != RecordKind::Memory {
                bits |= Self::bit(record.basis);
            }
        }
        Self { bits }
    }

    pub fn with(self, basis: Basis) -> Self {
        Self {
            bits: self.bits | Self::bit(basis),
        }
    }

    pub fn contains(self, basis: Basis) -> bool {
        self.bits & Self::bit(basis) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Basis> {
        let all = Basis::ALL.iter().copied();
        all.filter(move |basis| self.contains(*basis))
    }

    fn bit(basis: Basis) -> u32 {
        1 << basis as u32
    }
}
