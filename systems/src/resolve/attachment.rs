//! Where in the code a record counts.
//!
//! A record is spawned with an [`Attachment`] that `count` fills in, since adding a component to
//! millions of entities later costs more than spawning them.

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;

/// What a branch record is, judging by the instruction at its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BranchRole {
    /// The record is no branch, or its source lies elsewhere or does not fit the code.
    #[default]
    None,
    /// A taken jump that stays in its function.
    Jump,
    /// BOLT's record of running on into the next block.
    FallThrough,
    /// A direct or indirect call.
    Call,
    /// A jump to another function.
    TailCall,
    /// A return.
    Return,
}

/// An instruction: its function, and its position in that function's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct InstructionRef {
    pub function: FunctionId,
    pub instruction: u32,
}

impl InstructionRef {
    #[inline]
    fn position_in(self, function: FunctionId) -> Option<usize> {
        (self.function == function).then_some(self.instruction as usize)
    }
}

/// The instructions that a record counts for.
#[derive(Component, Clone, Copy, Default)]
pub struct Attachment {
    pub(crate) role: BranchRole,
    /// It is an indirect jump to just after a call in another function, or to a handler there, as
    /// in `longjmp`, a raise or a switch of fibers.
    pub(crate) is_return_by_jump: bool,
    pub(crate) from: Option<InstructionRef>,
    pub(crate) to: Option<InstructionRef>,
}

impl Attachment {
    /// What kind of branch the record is.
    pub fn role(&self) -> BranchRole {
        self.role
    }

    /// The position of the record's source among the instructions of `function`, if it lies there.
    #[inline]
    pub fn source_in(&self, function: FunctionId) -> Option<usize> {
        self.from?.position_in(function)
    }

    /// The position of the record's target among the instructions of `function`, if it lies there.
    #[inline]
    pub fn target_in(&self, function: FunctionId) -> Option<usize> {
        self.to?.position_in(function)
    }
}
