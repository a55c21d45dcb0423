//! Indirect call promotion (ICP) as BOLT would do it.
//!
//! Promotion puts a test for a hot target, and a direct call or jump to it, before an indirect one.
//! The rules that choose targets are those of [`promotion`](crate::analysis::promotion). Here they
//! are fed BOLT's sites and counts, to reproduce BOLT's log and to tell which of its options would
//! apply our own plan.

mod advice;
mod departures;
mod find;
mod outcome;
mod report;
mod room;
mod site_log;
mod summary;

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;

pub use self::advice::Advice;
use super::view::{self, BoltSystems};
use crate::analysis::promotion::Site;
use crate::core::{Engine, Stage};
use crate::count::instructions::InstructionSystems;

pub fn plugin(engine: &mut Engine) {
    engine
        .require(view::plugin)
        .provides::<BoltSites>()
        .add_pass(
            Stage::Infer,
            BoltSystems,
            find::find_sites.before(InstructionSystems),
        );
}

/// The indirect calls, indirect tail calls and jump tables that BOLT considers.
#[derive(Resource, Default)]
pub struct BoltSites {
    /// By function in address order, and within one in the order that BOLT visits them.
    sites: Vec<Site>,
    /// One for each of `sites`.
    details: Vec<SiteDetails>,
    /// Each simple function with a profile, in address order.
    functions: Vec<FunctionCalls>,
}

/// What only BOLT's log needs to know of a site.
struct SiteDetails {
    /// The offset of its block in its function.
    block_offset: u64,
    /// How many instructions of its block come before it. BOLT has removed the nops by then.
    position: usize,
    /// Whether its function has any memory records.
    has_memory_records: bool,
    /// Guards would compare a table's index, which BOLT knows only if the jump itself reads the table.
    lacks_index: bool,
}

struct FunctionCalls {
    function: FunctionId,
    /// How many calls and tail calls it made, direct ones included.
    calls: i64,
    /// How much it can grow where it is.
    spare_bytes: u64,
}
