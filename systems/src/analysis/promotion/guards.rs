//! The blocks that replace a promoted site, with the site's count split as the profile dictates.
//!
//! ```text
//! a call                             a jump table
//!
//! guard:       cmp A; jne next       guard:    cmp index, 0; je A
//! direct call: call A                guard:    cmp index, 3; je B
//! guard:       cmp B; jne next       fallback: jmp *table(index)
//! direct call: call B; jmp merge
//! fallback:    call *r; jmp merge
//! ```
//!
//! The merge block, the code after a call, is laid out right after the first direct call. A tail
//! call is like a call, with no merge block.

use bevy_ecs::component::Component;
use dynoscope_schemas::{Address, BlockCounts, BlockShape, Evidence, InstructionMix, Terminator};

use super::decision::Decision;
use super::options::Options;
use super::site::{Site, SiteKind, Target};
use crate::binary::Binary;

/// The role of a block in a [`Promoted`](super::Promoted) function.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromotedBlock {
    /// Code of the original.
    Kept,
    /// A compare and a branch that catch one target, or one index of a jump table.
    Guard,
    /// The call or tail call to the target that the guard before it caught.
    DirectCall,
    /// The original indirect transfer, for the targets that no guard catches.
    Fallback,
    /// The code after a promoted call.
    Merge,
}

pub struct ReplacementBlock {
    pub role: PromotedBlock,
    pub shape: BlockShape,
    pub counts: BlockCounts,
    /// Where a jump table's guard branches to.
    pub target: Option<Address>,
}

/// A guard for each promoted target or index, each followed by its direct call unless the site is
/// a jump table; then the fallback.
///
/// `direct_call` says what a call to a callee counts as.
pub fn replacement_blocks(
    binary: &Binary,
    site: &Site,
    decision: &Decision,
    options: &Options,
    direct_call: &dyn Fn(Address) -> InstructionMix,
) -> Vec<ReplacementBlock> {
    let (replaced_shape, replaced_counts) = site.replaced(decision);
    let mut chain = GuardChain {
        site,
        total: site.total(),
        guard_mix: guard_mix(binary, site, decision, options),
        calls_through_register: options.old_code_sequence,
        uncaught: replaced_counts,
        blocks: Vec::new(),
    };

    for target in decision.promoted_targets() {
        let Some(address) = target.address else {
            continue;
        };
        for _ in 0..target.guards() {
            let caught = chain.add_guard(target, address);
            if site.kind != SiteKind::JumpTable {
                chain.add_direct_call(direct_call(address), caught);
            }
        }
    }
    chain.finish_with_fallback(replaced_shape)
}

impl Site {
    /// What promotion moves from the site's block to the fallback: the site, and perhaps the load
    /// of a method.
    pub(crate) fn replaced(&self, decision: &Decision) -> (BlockShape, BlockCounts) {
        let mut mix = self.mix;
        if decision.eliminates_load
            && let Some(call) = &self.method
            && call.has_separate_load
        {
            mix.instructions += 1;
            mix.loads += 1;
        }
        let terminator = match self.kind {
            SiteKind::Call => Terminator::FallThrough,
            SiteKind::TailCall => Terminator::IndirectTailCall,
            SiteKind::JumpTable if self.is_unresolved => Terminator::UnresolvedJump,
            SiteKind::JumpTable => Terminator::JumpTable,
        };

        let mut counts = BlockCounts::whole(self.executions, Evidence::Inferred);
        counts.mispredicts = self.mispredicts();
        (BlockShape { mix, terminator }, counts)
    }
}

/// What each guard of the site counts as.
fn guard_mix(
    binary: &Binary,
    site: &Site,
    decision: &Decision,
    options: &Options,
) -> InstructionMix {
    let is_table = site.kind == SiteKind::JumpTable;
    let compares_address = !is_table || !site.compares_index;

    // A compare and a branch.
    let mut instructions = 2;
    if binary.is_x86() && options.old_code_sequence && !is_table {
        // The callee's address is first moved into a scratch register.
        instructions += 1;
    }
    if !binary.is_x86() && compares_address {
        // AArch64 takes two instructions to build an address.
        instructions += 2;
    }

    // The compare has the site's operand, and so loads if the site does.
    let is_load = compares_address && site.mix.loads > 0 && !decision.eliminates_load;
    InstructionMix {
        instructions,
        loads: u32::from(is_load),
        ..InstructionMix::default()
    }
}

/// A site's replacement while it is being built.
struct GuardChain<'a> {
    site: &'a Site,
    /// The site's transfers to all targets.
    total: i64,
    guard_mix: InstructionMix,
    /// In BOLT's old code sequence, even a promoted call goes through a register.
    calls_through_register: bool,
    /// The executions and mispredictions that get past the guards so far.
    uncaught: BlockCounts,
    blocks: Vec<ReplacementBlock>,
}

impl GuardChain<'_> {
    /// Adds one of the guards of the target at `address`, and returns how often it matches.
    fn add_guard(&mut self, target: &Target, address: Address) -> i64 {
        let caught = self.share_of_one_guard(target.count, target);
        let caught = caught.min(self.uncaught.executions);
        let mispredicts = self.share_of_one_guard(target.mispredicts, target);

        let mut counts = BlockCounts::whole(self.uncaught.executions, Evidence::Inferred);
        counts.mispredicts = mispredicts.min(self.uncaught.mispredicts);
        self.uncaught.executions -= caught;
        self.uncaught.mispredicts -= counts.mispredicts;

        // A table's guard branches to its target on a match. A call's guard falls through to it.
        let is_table = self.site.kind == SiteKind::JumpTable;
        counts.taken = if is_table {
            caught
        } else {
            self.uncaught.executions
        };
        let terminator = if is_table && address <= self.site.address {
            Terminator::BackwardBranch
        } else {
            Terminator::ForwardBranch
        };

        self.blocks.push(ReplacementBlock {
            role: PromotedBlock::Guard,
            shape: BlockShape {
                mix: self.guard_mix,
                terminator,
            },
            counts,
            target: is_table.then_some(address),
        });
        caught
    }

    /// Scales a count of the target's records to the site's executions, and splits it evenly among
    /// the target's guards. What rounding loses goes to the fallback.
    fn share_of_one_guard(&self, count: i64, target: &Target) -> i64 {
        let scaled = i128::from(self.site.executions) * i128::from(count);
        let divisor = target.guards() as i128 * i128::from(self.total.max(1));
        (scaled / divisor).min(i64::MAX.into()) as i64
    }

    fn add_direct_call(&mut self, mut mix: InstructionMix, executions: i64) {
        if self.calls_through_register && mix.calls > 0 {
            mix.indirect_calls += 1;
        }

        let follows_first_guard = self.blocks.len() == 1;
        let terminator = match self.site.kind {
            SiteKind::TailCall if self.calls_through_register => Terminator::IndirectTailCall,
            SiteKind::TailCall => Terminator::TailCall,
            _ => Terminator::FallThrough,
        };
        let mut shape = BlockShape { mix, terminator };
        if self.site.kind == SiteKind::Call && !follows_first_guard {
            add_jump_to_merge(&mut shape);
        }

        self.blocks.push(ReplacementBlock {
            role: PromotedBlock::DirectCall,
            shape,
            counts: BlockCounts::whole(executions, Evidence::Inferred),
            target: None,
        });
    }

    fn finish_with_fallback(mut self, mut shape: BlockShape) -> Vec<ReplacementBlock> {
        if self.site.kind == SiteKind::Call {
            add_jump_to_merge(&mut shape);
        }
        let mut counts = self.uncaught;
        counts.completions = counts.executions;

        self.blocks.push(ReplacementBlock {
            role: PromotedBlock::Fallback,
            shape,
            counts,
            target: None,
        });
        self.blocks
    }
}

fn add_jump_to_merge(shape: &mut BlockShape) {
    shape.mix.instructions += 1;
    shape.terminator = Terminator::Jump;
}
