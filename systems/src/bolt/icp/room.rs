//! Whether a function's guards fit into its old place.
//!
//! Without relocations BOLT cannot move a function. It logs each promotion as a success, and then
//! leaves a function that has outgrown its place as it was. The sizes here are estimates, since
//! BOLT also picks shorter encodings.

use dynoscope_schemas::{FunctionId, Traits};
use rustc_hash::FxHashMap;

use super::BoltSites;
use crate::analysis::promotion::{Decision, Reason, Site, SiteKind};
use crate::bolt_model::graph::BoltGraph;

/// A compare with an address, a short branch, a direct call and a short jump back.
const CALL_GUARD_BYTES: u64 = 16;
/// A compare with an address, and a branch.
const ADDRESS_GUARD_BYTES: u64 = 13;
/// A compare with a small index, and a branch.
const INDEX_GUARD_BYTES: u64 = 10;

/// The nops in a function, which BOLT removes, and the padding after it.
pub(super) fn spare_bytes(graph: &BoltGraph) -> u64 {
    let nops = graph.code.iter().filter(|each| each.has(Traits::NOP));
    let nop_bytes: u64 = nops.map(|nop| nop.end() - nop.address()).sum();
    let next = graph.binary.functions().get(graph.part.id.index() + 1);
    let padding = next.map_or(0, |next| next.address.0.saturating_sub(graph.part.end().0));
    nop_bytes.saturating_add(padding)
}

impl BoltSites {
    /// Takes back every promotion in the functions that would outgrow their places.
    pub(super) fn keep_what_fits(&self, decisions: &mut [Decision]) {
        let mut growth: FxHashMap<FunctionId, u64> = FxHashMap::default();
        for (site, decision) in self.sites.iter().zip(&*decisions) {
            *growth.entry(site.function).or_default() +=
                decision.guards() as u64 * guard_bytes(site);
        }
        for each in &self.functions {
            if let Some(bytes) = growth.get_mut(&each.function) {
                *bytes = bytes.saturating_sub(each.spare_bytes);
            }
        }
        for (site, decision) in self.sites.iter().zip(decisions) {
            if growth[&site.function] > 0 {
                decision.keep_first(0, Reason::NoRoom);
            }
        }
    }
}

fn guard_bytes(site: &Site) -> u64 {
    if site.kind == SiteKind::Call {
        CALL_GUARD_BYTES
    } else if site.compares_index {
        INDEX_GUARD_BYTES
    } else {
        ADDRESS_GUARD_BYTES
    }
}
