//! Where in the code a record counts. It is spawned empty with its record, and `count` fills it in.

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;

/// What a branch record is, judging by the instruction at its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BranchRole {
    /// Not a branch, or its source is not here or does not fit.
    #[default]
    None,
    /// A taken jump that stays in its function.
    Jump,
    /// BOLT's record of running on into the next block.
    FallThrough,
    Call,
    /// A jump to another function.
    TailCall,
    Return,
}

/// An instruction: its function, and its position in that function's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InstructionRef {
    pub function: FunctionId,
    pub instruction: u32,
}

impl InstructionRef {
    #[inline]
    pub fn index_in(spot: Option<Self>, function: FunctionId) -> Option<usize> {
        spot.filter(|spot| spot.function == function)
            .map(|spot| spot.instruction as usize)
    }
}

/// The instructions that a record counts for.
#[derive(Component, Clone, Copy, Default)]
pub struct Attachment {
    pub(crate) role: BranchRole,
    pub(crate) from: Option<InstructionRef>,
    pub(crate) to: Option<InstructionRef>,
}

impl Attachment {
    pub(crate) fn is_fall_through(&self) -> bool {
        self.role == BranchRole::FallThrough
    }
}
