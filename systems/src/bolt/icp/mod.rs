//! Indirect call promotion as BOLT sees it.

mod advice;
mod report;
mod sites;

pub use advice::Advice;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Counters, FunctionId, InstructionMix};

use super::view::{self, BoltView};
use crate::analysis::dyno;
use crate::analysis::promotion::{self, Decision, Options, Site};
use crate::binary::Binary;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .require(view::plugin)
        .insert_resource(BoltSites::default())
        .add_pass(
            Stage::Infer,
            view::BoltSystems,
            sites::find_sites.before(crate::count::instructions::InstructionSystems),
        );
}

/// The sites that BOLT sees.
#[derive(Resource, Default)]
pub struct BoltSites {
    sites: Vec<Site>,
    /// For each site, what only BOLT's report needs.
    details: Vec<Details>,
    /// Each simple function with a profile, and the block counts of its calls.
    calls: Vec<(FunctionId, i64)>,
}

struct Details {
    /// Where in its block, and the block's offset.
    position: usize,
    block_offset: u64,
    has_memory_lines: bool,
}

impl BoltSites {
    fn decide(&self, binary: &Binary, options: &Options) -> Vec<Decision> {
        promotion::decide(binary, &self.sites, options, true)
    }

    /// BOLT's counters with nothing changed but the promoted sites.
    fn counters_after(
        &self,
        binary: &Binary,
        before: &Counters,
        decisions: &[Decision],
        options: &Options,
    ) -> Counters {
        let (mut added, mut removed) = (Counters::default(), Counters::default());
        for (site, decision) in self
            .sites
            .iter()
            .zip(decisions)
            .filter(|(_, decision)| decision.is_promoted())
        {
            let direct_call = |callee: Address| {
                let through_plt = u32::from(super::mix::is_plt_stub(binary, callee));
                let calls = 1 + through_plt;
                InstructionMix {
                    instructions: calls,
                    loads: through_plt,
                    stores: 0,
                    calls,
                    indirect_calls: through_plt,
                    plt_calls: through_plt,
                }
            };
            for piece in promotion::pieces(binary, site, decision, options, &direct_call) {
                dyno::add_block(&mut added, &piece.shape, &piece.counts, &[]);
            }
            let (shape, counts) = site.replaced(decision);
            dyno::add_block(&mut removed, &shape, &counts, &[]);
        }
        dyno::with_totals(before.map(|counter, value| {
            value
                .saturating_add(added[counter])
                .saturating_sub(removed[counter])
        }))
    }

    /// The counters before and after, for `--json`.
    pub fn outcome(
        &self,
        binary: &Binary,
        view: &BoltView,
        options: &Options,
    ) -> (Vec<(&Site, Decision)>, Counters) {
        let decisions = self.decide(binary, options);
        let after = self.counters_after(binary, &view.totals, &decisions, options);
        (self.sites.iter().zip(decisions).collect(), after)
    }
}
