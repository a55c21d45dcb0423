//! Indirect call promotion: which sites and targets are worth a guard, and what the guards save.
//!
//! A *site* is an indirect call, an indirect tail call or a jump table. Promoting it puts a
//! *guard*, a compare and a branch, before it for each favourite target, which is then reached
//! directly. The original instruction stays as the *fallback* for all other targets.
//!
//! 1. `find` collects the sites with their targets, and `inspect` reads the code around them.
//! 2. `decide` applies BOLT's rules, and `plan` keeps the verdicts.
//! 3. `guards` works out the blocks that replace a site, and `rewrite` puts them into a copy of
//!    its function.
//! 4. `promoted` spawns the copies, so that dyno stats can count them.

mod decide;
mod decision;
mod find;
mod guards;
pub(crate) mod inspect;
mod options;
mod original;
mod plan;
mod promoted;
mod rewrite;
mod select;
mod site;
mod tables;
mod target_lines;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{IcpDynoStatRow, IcpSiteRow, IcpTargetRow};

pub(crate) use self::decide::{decide, hot_cut};
pub use self::decision::{Decision, Reason};
pub use self::guards::PromotedBlock;
pub(crate) use self::guards::replacement_blocks;
pub use self::options::{Options, Scope};
pub use self::plan::{Plan, PlannedSite};
pub use self::promoted::Promoted;
pub use self::site::{Site, SiteKind, Target};
pub use self::tables::{site_row, target_rows};
use crate::analysis::dyno::{self};
use crate::analysis::source::{SourceLines, SourceOrigin};
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    let systems = (
        plan::plan_sites,
        promoted::spawn_promoted_functions,
        dyno::count_functions::<Promoted>,
        promoted::add_up,
    );
    engine
        .provides::<Plan>()
        .insert_resource(Options::DEFAULT)
        .insert_resource(Plan::default())
        .add_pass(Stage::Analyze, PromotionSystems, systems.chain())
        .add_table::<IcpSiteRow>(tables::write_sites)
        .reads_only_for::<SourceLines>(&["file", "line"])
        .add_table::<IcpTargetRow>(tables::write_targets)
        .reads_only_for::<SourceLines>(&["file", "line"])
        .reads_only_for::<SourceOrigin>(&["file", "line"])
        .add_table::<IcpDynoStatRow>(tables::write_dyno_stats);
}

/// Fills in the [`Plan`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PromotionSystems;
