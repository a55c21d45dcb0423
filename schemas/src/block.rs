//! Components of a block entity, and the edges between blocks.

use std::ops::{Add, Deref, Range, Sub};

use bevy_ecs::component::Component;

use crate::{Address, FunctionId, Instruction};

labels! {
    /// Where a count comes from.
    #[non_exhaustive]
    pub enum Evidence {
        /// An exact profile states it.
        Recorded = "recorded",
        /// It follows from an exact profile by conservation of flow.
        Inferred = "inferred",
        /// It comes from samples, or from a profile of another build.
        Estimated = "estimated",
        /// The profile does not tell.
        Unknown = "unknown",
    }
}

impl Evidence {
    /// A count with this evidence, or `None` if it means nothing.
    #[inline]
    pub fn if_known(self, count: i64) -> Option<i64> {
        (self != Self::Unknown).then_some(count)
    }
}

/// A basic block. Calls do not end one, unless they never return.
#[derive(Component, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block {
    /// Its first byte.
    pub address: Address,
    /// Its length in bytes.
    pub size: u32,
    /// The function that holds it; for a block of a cold part, the parent.
    pub function: FunctionId,
    first_instruction: u32,
    /// Two numbers in one, to keep blocks small: the low [`SIZE_BITS`] hold the last instruction's
    /// size, and the bits above them how many instructions come before it.
    extent: u32,
}

/// Enough for the longest instruction, which has 15 bytes.
const SIZE_BITS: u32 = 4;
const SIZE_MASK: u32 = (1 << SIZE_BITS) - 1;

impl Block {
    /// The block of the instructions at `range` in the function's `code`.
    #[doc(hidden)]
    pub fn new(function: FunctionId, code: &[Instruction], range: Range<usize>) -> Self {
        let address = code[range.start].address();
        let last = &code[range.end - 1];
        let before_last = range.len() as u32 - 1;
        Self {
            address,
            size: (last.end() - address) as u32,
            function,
            first_instruction: range.start as u32,
            extent: (before_last << SIZE_BITS) | u32::from(last.size()),
        }
    }

    /// The address of its last instruction.
    #[doc(hidden)]
    #[inline]
    pub fn last_address(&self) -> Address {
        let last_size = self.extent & SIZE_MASK;
        self.address + u64::from(self.size - last_size)
    }

    /// Its positions in its function's [`Instructions`](crate::Instructions). Never empty.
    #[inline]
    pub fn instructions(&self) -> Range<usize> {
        let before_last = self.extent >> SIZE_BITS;
        let end = self.first_instruction + before_last + 1;
        self.first_instruction as usize..end as usize
    }
}

labels! {
    /// How a block ends.
    ///
    /// It settles which branch counters the block's [`BlockCounts`] add to. A cold part counts as
    /// inside its parent, so a jump between the two is no tail call.
    pub enum Terminator {
        /// It runs on into the next block.
        FallThrough = "fall_through",
        /// A conditional branch to a higher address.
        ForwardBranch = "forward_branch",
        /// A conditional branch to its own or a lower address.
        BackwardBranch = "backward_branch",
        /// A conditional branch to another function at a higher address.
        ForwardTailCall = "forward_tail_call",
        /// A conditional branch to another function at a lower address.
        BackwardTailCall = "backward_tail_call",
        /// A direct jump inside the function.
        Jump = "jump",
        /// A direct jump to another function.
        TailCall = "tail_call",
        /// A jump through a table that was recovered: a switch or a computed goto.
        JumpTable = "jump_table",
        /// An indirect jump whose targets only the profile can tell.
        UnresolvedJump = "unresolved_jump",
        /// An indirect jump to another function.
        IndirectTailCall = "indirect_tail_call",
        /// A jump of a PLT stub.
        StubJump = "stub_jump",
        /// The jump of a veneer.
        VeneerJump = "veneer_jump",
        /// A return.
        Return = "return",
        /// A call that never returns, or an instruction that faults.
        DeadEnd = "dead_end",
    }
}

/// How many instructions of each counted kind a stretch of code holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstructionMix {
    /// All instructions.
    pub instructions: u32,
    /// Those that read data from memory, the stack included.
    pub loads: u32,
    /// Those that write data to memory, the stack included.
    pub stores: u32,
    /// Call instructions.
    pub calls: u32,
    /// Calls whose target is in a register or in memory.
    pub indirect_calls: u32,
    /// Calls whose fixed target is a PLT stub.
    pub plt_calls: u32,
}

impl InstructionMix {
    #[inline]
    fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        Self {
            instructions: combine(self.instructions, other.instructions),
            loads: combine(self.loads, other.loads),
            stores: combine(self.stores, other.stores),
            calls: combine(self.calls, other.calls),
            indirect_calls: combine(self.indirect_calls, other.indirect_calls),
            plt_calls: combine(self.plt_calls, other.plt_calls),
        }
    }
}

/// Adds field by field.
impl Add for InstructionMix {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, u32::wrapping_add)
    }
}

/// Subtracts field by field, and stops at 0.
impl Sub for InstructionMix {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, u32::saturating_sub)
    }
}

/// What a block's code consists of, whether or not it ran. Every [`Block`] entity has one.
///
/// It is all that dyno stats need to know of the code; [`BlockCounts`] tells how often it ran.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockShape {
    /// How many instructions of each kind it holds, the last one included.
    pub mix: InstructionMix,
    /// How it ends.
    pub terminator: Terminator,
}

/// How often a block ran. With [`Evidence::Unknown`] the numbers mean nothing.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockCounts {
    /// Executions of its first instruction.
    pub executions: i64,
    /// Executions of its last instruction: fewer, if a call in between did not return.
    pub completions: i64,
    /// How often its conditional branch was taken, or its indirect jump left the function.
    pub taken: i64,
    /// Mispredictions of its branches and calls.
    pub mispredicts: i64,
    /// Where these come from.
    pub evidence: Evidence,
}

impl BlockCounts {
    /// A block that ran to its end each time.
    #[doc(hidden)]
    pub const fn whole(executions: i64, evidence: Evidence) -> Self {
        Self {
            executions,
            completions: executions,
            taken: 0,
            mispredicts: 0,
            evidence,
        }
    }

    /// [`Self::executions`], or `None` if unknown.
    #[inline]
    pub fn known_executions(&self) -> Option<i64> {
        self.evidence.if_known(self.executions)
    }
}

/// A place inside a block where the count changes, as after a call that sometimes throws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountStep {
    /// The block's position in its function.
    pub block: u32,
    /// The position in the function of the first instruction with the new count.
    pub instruction: u32,
    /// The new count.
    pub executions: i64,
    /// The instructions from there to the block's end.
    pub rest: InstructionMix,
}

/// A function's steps, in instruction order.
#[derive(Component, Clone, Debug, Default)]
#[component(storage = "SparseSet")]
pub struct CountSteps(pub Vec<CountStep>);

impl CountSteps {
    /// The steps inside one block.
    pub fn of_block(&self, block: usize) -> &[CountStep] {
        let start = self.0.partition_point(|step| (step.block as usize) < block);
        let length = self.0[start..].partition_point(|step| step.block as usize == block);
        &self.0[start..start + length]
    }

    /// The count of the instruction at position `instruction` in the function, or `None` if it is
    /// unknown. `block` and `counts` are those of the block that holds it.
    pub fn executions_at(
        &self,
        block: usize,
        counts: &BlockCounts,
        instruction: usize,
    ) -> Option<i64> {
        let first_executions = counts.known_executions()?;
        let steps = self.of_block(block);
        let passed = steps.partition_point(|step| step.instruction as usize <= instruction);
        match steps[..passed].last() {
            Some(step) => Some(step.executions),
            None => Some(first_executions),
        }
    }
}

labels! {
    /// How control passes along an edge.
    #[non_exhaustive]
    pub enum EdgeKind {
        /// A conditional branch is taken.
        Taken = "taken",
        /// A conditional branch is not taken, or a block runs on into the next.
        FallThrough = "fall_through",
        /// A direct jump.
        Jump = "jump",
        /// An entry of a jump table.
        JumpTable = "jump_table",
        /// An indirect jump, to a target that only the profile shows.
        Observed = "observed",
        /// A call in the block throws, and unwinding resumes at a landing pad.
        Exception = "exception",
    }
}

/// An edge of a function's control-flow graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The source's position in the function's [`Blocks`](crate::Blocks).
    pub from: u32,
    /// The target's position there.
    pub to: u32,
    /// How control passes.
    pub kind: EdgeKind,
    /// Where the counts come from. With [`Evidence::Unknown`] they mean nothing.
    pub evidence: Evidence,
    /// How often control passed.
    pub executions: i64,
    /// How often that was mispredicted.
    pub mispredicts: i64,
}

impl Edge {
    /// An edge whose counts are unknown.
    #[doc(hidden)]
    pub const fn new(from: u32, to: u32, kind: EdgeKind) -> Self {
        Self {
            from,
            to,
            kind,
            evidence: Evidence::Unknown,
            executions: 0,
            mispredicts: 0,
        }
    }
}

/// A decoded function's edges, ordered by source.
#[derive(Component, Clone, Debug, Default)]
pub struct Edges(#[doc(hidden)] pub Vec<Edge>);

impl Edges {
    /// The edges that leave the block at this position.
    pub fn leaving(&self, block: usize) -> &[Edge] {
        let start = self.0.partition_point(|edge| (edge.from as usize) < block);
        let length = self.0[start..]
            .iter()
            .take_while(|edge| edge.from as usize == block)
            .count();
        &self.0[start..start + length]
    }
}

impl Deref for Edges {
    type Target = [Edge];

    fn deref(&self) -> &[Edge] {
        &self.0
    }
}
