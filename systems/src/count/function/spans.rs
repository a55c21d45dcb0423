//! The code of a function that ran, in as few pieces as its counts allow.

use std::ops::Range;

use dynoscope_schemas::FunctionId;

use super::instruction::InstructionCounts;
use super::profile::FunctionProfile;

/// Neighbouring instructions of one part that ran equally often.
#[derive(Clone, Copy)]
pub struct Span {
    /// The function or cold part.
    pub part: FunctionId,
    first: u32,
    pub instructions: u32,
    pub executions: i64,
}

impl Span {
    pub fn new(part: FunctionId, positions: Range<usize>, executions: i64) -> Self {
        Self {
            part,
            first: positions.start as u32,
            instructions: positions.len() as u32,
            executions,
        }
    }

    #[inline]
    pub fn positions(&self) -> Range<usize> {
        self.first as usize..(self.first + self.instructions) as usize
    }
}

pub fn that_ran(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> Vec<Span> {
    let mut spans = Vec::new();
    let parts = profile.binary.parts(profile.function);
    for (part, positions) in parts.zip(profile.code.parts()) {
        let mut start = positions.start;
        for equal in instructions[positions].chunk_by(|one, next| one.executions == next.executions)
        {
            let end = start + equal.len();
            if equal[0].executions > 0 {
                spans.push(Span::new(part.id, start..end, equal[0].executions));
            }
            start = end;
        }
    }
    spans
}
