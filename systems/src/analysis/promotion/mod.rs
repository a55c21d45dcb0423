//! Indirect call promotion: which sites and targets are worth a guard, and what the guards would buy.

mod decide;
mod guards;
pub(crate) mod inspect;
mod options;
mod rewrite;
mod sites;
mod tables;

use bevy_ecs::prelude::*;
pub use decide::{Decision, Reason};
pub(crate) use decide::{decide, hot_cut};
use dynoscope_schemas::{
    Address, BlockCounts, BlockShape, Counters, Evidence, FunctionId, Instruction, InstructionMix,
    Terminator,
};
pub(crate) use guards::pieces;
pub use options::{Options, Scope};
pub use rewrite::{Promoted, PromotedBlock};

use self::tables::{IcpDynoStatRow, IcpSiteRow, IcpTargetRow};
use crate::analysis::dyno::{self, DynoSystems};
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    let systems = (
        sites::plan,
        rewrite::build_twins.pipe(rewrite::spawn_twins),
        dyno::count_functions::<Promoted>.after(DynoSystems),
        rewrite::add_up,
    );
    engine
        .provides::<Plan>()
        .insert_resource(Options::DEFAULT)
        .insert_resource(Plan::default())
        .add_pass(Stage::Analyze, PromotionSystems, systems.chain())
        .add_table::<IcpSiteRow>(tables::write_sites)
        .add_table::<IcpTargetRow>(tables::write_targets)
        .add_table::<IcpDynoStatRow>(tables::write_dyno_stats);
}

/// Fills in the [`Plan`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PromotionSystems;

/// Every site that ran, with its verdict, the greatest saving first.
#[derive(Resource, Default)]
pub struct Plan {
    pub sites: Vec<PlannedSite>,
    /// The binary's counters with the promoted sites rewritten.
    pub after: Counters,
}

pub struct PlannedSite {
    pub site: Site,
    pub decision: Decision,
    pub bolt_obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    Call,
    TailCall,
    JumpTable,
}

impl SiteKind {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::TailCall => "tail_call",
            Self::JumpTable => "jump_table",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    /// `None` outside the binary, where no guard can point.
    pub address: Option<Address>,
    pub count: i64,
    pub mispredicts: i64,
    /// The table's indices that lead there, where each needs a guard of its own.
    pub indices: Vec<u32>,
}

pub struct Site {
    pub address: Address,
    pub function: FunctionId,
    pub kind: SiteKind,
    /// How often the instruction ran, which for samples differs from the sum of its targets.
    pub executions: i64,
    pub targets: Vec<Target>,
    /// What the instruction counts as.
    pub(crate) mix: InstructionMix,
    pub(crate) compares_index: bool,
    pub(crate) are_flags_live: bool,
    /// The table was not recovered.
    pub(crate) is_unresolved: bool,
    /// Each index of the table that memory records saw, with its count.
    pub(crate) hot_indices: Vec<(u32, i64)>,
    pub(crate) method: Option<inspect::Method>,
}

impl Site {
    pub(crate) fn new(
        instruction: &Instruction,
        function: FunctionId,
        kind: SiteKind,
        executions: i64,
        mix: InstructionMix,
    ) -> Self {
        let (targets, compares_index, are_flags_live, is_unresolved, hot_indices, method) =
            Default::default();
        let address = instruction.address();
        Self {
            address,
            function,
            kind,
            executions,
            targets,
            mix,
            compares_index,
            are_flags_live,
            is_unresolved,
            hot_indices,
            method,
        }
    }

    /// Transfers to all targets.
    pub fn total(&self) -> i64 {
        self.targets
            .iter()
            .fold(0, |sum, target| sum.saturating_add(target.count))
    }

    pub fn mispredicts(&self) -> i64 {
        self.targets
            .iter()
            .fold(0, |sum, target| sum.saturating_add(target.mispredicts))
    }

    /// What promotion takes out of the site's block and moves to the fallback: the site, and perhaps a method's load.
    pub(crate) fn replaced(&self, decision: &Decision) -> (BlockShape, BlockCounts) {
        let moved = u32::from(
            decision.eliminates_load
                && self
                    .method
                    .as_ref()
                    .is_some_and(|method| method.has_own_load),
        );
        let terminator = match self.kind {
            SiteKind::Call => Terminator::FallThrough,
            SiteKind::TailCall => Terminator::IndirectTailCall,
            SiteKind::JumpTable if self.is_unresolved => Terminator::UnresolvedJump,
            SiteKind::JumpTable => Terminator::JumpTable,
        };
        let mut counts = BlockCounts::whole(self.executions, Evidence::Inferred);
        counts.mispredicts = self.mispredicts();
        (
            BlockShape {
                mix: self.mix
                    + InstructionMix {
                        instructions: moved,
                        loads: moved,
                        ..InstructionMix::default()
                    },
                terminator,
            },
            counts,
        )
    }
}
