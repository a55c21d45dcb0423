//! What BOLT would decide at each site, and its counters afterwards.

use dynoscope_schemas::Counters;

use super::BoltSites;
use crate::analysis::dyno;
use crate::analysis::promotion::{self, Decision, Options, Reason, Site};
use crate::binary::Binary;
use crate::bolt::mix;
use crate::bolt::view::BoltView;

impl BoltSites {
    /// Each site with its decision, and the binary's counters after promotion.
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

    /// One decision for each site.
    pub(super) fn decide(&self, binary: &Binary, options: &Options) -> Vec<Decision> {
        let mut decisions = self.choose_targets(binary, options);
        for (decision, details) in decisions.iter_mut().zip(&self.details) {
            if details.lacks_index && !decision.uses_hot_indices {
                decision.keep_first(0, Reason::NoIndex);
            }
        }
        decisions
    }

    /// The decisions before BOLT tries to write their guards.
    pub(super) fn choose_targets(&self, binary: &Binary, options: &Options) -> Vec<Decision> {
        let as_bolt = true;
        promotion::decide(binary, &self.sites, options, as_bolt)
    }

    /// BOLT's counters with nothing changed but the promoted sites.
    pub(super) fn counters_after(
        &self,
        binary: &Binary,
        before: &Counters,
        decisions: &[Decision],
        options: &Options,
    ) -> Counters {
        let direct_call = |callee| mix::of_direct_call(binary, callee);
        let mut added = Counters::default();
        let mut removed = Counters::default();
        for (site, decision) in self.sites.iter().zip(decisions) {
            if !decision.is_promoted() {
                continue;
            }
            for block in
                promotion::replacement_blocks(binary, site, decision, options, &direct_call)
            {
                dyno::add_block(&mut added, &block.shape, &block.counts, &[]);
            }
            let (shape, counts) = site.replaced(decision);
            dyno::add_block(&mut removed, &shape, &counts, &[]);
        }

        let after = before.map(|counter, value| {
            value
                .saturating_add(added[counter])
                .saturating_sub(removed[counter])
        });
        dyno::with_totals(after)
    }
}
