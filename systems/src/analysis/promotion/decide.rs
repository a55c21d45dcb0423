//! BOLT's rules for choosing sites and targets. The true view and BOLT's view share them, and
//! differ in the sites that they feed in.
//!
//! A guard costs every transfer that reaches it a compare and a branch, and helps only those that
//! match. So it pays at a hot site, for a target that takes much of what gets that far.
//!
//! 1. A site must be *hot*: among the busiest, which together make up `--icp-top-callsites`
//!    percent of all indirect transfers.
//! 2. Its targets are tried by falling count, until one fails. Each must take enough of the site's
//!    *total*, and enough of what *remains* after the targets before it, and its guards must fit
//!    under the top-N limit. Equality passes. With `--icp-use-mp`, targets are instead taken until
//!    their mispredictions reach `--icp-mp-threshold`.
//! 3. The accepted targets must be mispredicted as often as `--icp-mp-threshold` asks.
//! 4. `--icp-inline` and `--icp-funcs` take promotions back.
//! 5. Where memory records show which entries of a jump table were read, step 2 is run again on
//!    those, and its choice replaces the earlier one.
//!
//! For example, a call's target needs 30% of the total and 50% of the remainder by default. Of a
//! site with 100 transfers:
//!
//! | Target | Count | Of the total | Of the remainder | Verdict |
//! |---|---|---|---|---|
//! | A | 50 | 50% | 50 of 100 | promoted |
//! | B | 30 | 30% | 30 of 50 | promoted |
//! | C | 20 | 20% | 20 of 20 | under the total threshold |
//!
//! With counts of 49, 30 and 21, A falls short of half the remainder, and nothing is promoted.

use std::cmp::Reverse;

use dynoscope_schemas::FunctionId;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::decision::{Decision, Reason};
use super::inspect::IndexAccesses;
use super::options::{Options, TargetLimits};
use super::select::{percent_of, select_by_frequency, select_by_mispredicts};
use super::site::{Site, SiteKind, Target, total_count, total_mispredicts};
use crate::binary::Binary;
use crate::bolt_model::graph::is_inlinable;
use crate::bolt_model::names;

/// A decision for each site. `as_bolt` lets memory records overrule the user's filters too.
pub fn decide(binary: &Binary, sites: &[Site], options: &Options, as_bolt: bool) -> Vec<Decision> {
    let rules = PromotionRules {
        hot_indices_overrule_filters: as_bolt,
        ..PromotionRules::new(binary, sites, options)
    };
    rules.decide_all(sites)
}

/// The least total among the hottest sites that make up `percent` of all transfers. With a
/// `percent` of 0, every site is hot.
pub fn hot_cut(sites: &[Site], percent: u32) -> i64 {
    if percent == 0 {
        return 0;
    }
    let mut totals: Vec<i64> = sites.iter().map(Site::total).collect();
    totals.sort_unstable_by_key(|total| Reverse(*total));

    // BOLT works out the budget in `f32`, and the rounding can move the cut.
    let transfers = totals.iter().copied().fold(0, i64::saturating_add);
    let mut budget = (transfers as f32 * (percent as f32 / 100.0)) as i64;

    let mut cut = i64::MAX;
    for total in totals {
        if budget <= 0 {
            break;
        }
        budget = budget.saturating_sub(total);
        cut = total;
    }
    cut
}

/// The options, with what follows from them for one binary's sites.
struct PromotionRules<'a> {
    binary: &'a Binary,
    options: &'a Options,
    hot_cut: i64,
    /// The functions that `--icp-funcs` names, or `None` without that flag.
    listed: Option<FxHashSet<FunctionId>>,
    /// Memory records can promote a jump table that is cold or not listed.
    hot_indices_overrule_filters: bool,
}

impl<'a> PromotionRules<'a> {
    fn new(binary: &'a Binary, sites: &[Site], options: &'a Options) -> Self {
        binary.symbols().index_names();
        Self {
            binary,
            options,
            hot_cut: hot_cut(sites, options.top_callsites),
            listed: listed_functions(binary, sites, &options.functions),
            hot_indices_overrule_filters: false,
        }
    }

    fn decide_all(&self, sites: &[Site]) -> Vec<Decision> {
        sites.par_iter().map(|site| self.decide(site)).collect()
    }

    fn decide(&self, site: &Site) -> Decision {
        let mut decision = self.undecided(site);
        match self.site_rejection(site) {
            Some(reason) => decision.reason = reason,
            None => self.choose_targets(site, &mut decision),
        }

        if self.options.only_inlinable && site.kind != SiteKind::JumpTable {
            let inlinable = self.leading_inlinable(decision.promoted_targets());
            decision.keep_first(inlinable, Reason::NotInlinable);
        }
        if !self.is_listed(site) {
            decision.keep_first(0, Reason::NotListed);
        }

        if self.options.eliminates_loads {
            if self.may_use_hot_indices(site) {
                choose_hot_indices(site, self.options.limits(site.kind), &mut decision);
            }
            decision.eliminates_load = can_guard_on_vtables(site, &decision);
        }
        decision
    }

    /// The site's targets in the order in which they are tried, with none promoted.
    fn undecided(&self, site: &Site) -> Decision {
        let mut targets = site.targets.clone();
        targets.sort_by_key(|target| {
            (
                target.address.is_none(),
                Reverse(target.count),
                target.indices.len(),
                Reverse(target.mispredicts),
            )
        });
        Decision {
            targets,
            promoted: 0,
            reason: Reason::NoTargets,
            eliminates_load: false,
            next_reason: Reason::NoTargets,
            uses_hot_indices: false,
            is_hot: self.is_hot(site),
            frequent: 0,
        }
    }

    /// The rule that rejects the site before any target is tried.
    fn site_rejection(&self, site: &Site) -> Option<Reason> {
        let threshold = self.options.execution_threshold;
        if site.is_shared_thunk {
            Some(Reason::SharedThunk)
        } else if site.are_flags_live {
            Some(Reason::FlagsLive)
        } else if site.executions < threshold {
            Some(Reason::ExecutionThreshold { threshold })
        } else if site.total() == 0 {
            Some(Reason::NoTargets)
        } else if !self.is_hot(site) {
            Some(Reason::Cold {
                cut: self.hot_cut,
                percent: self.options.top_callsites,
            })
        } else {
            None
        }
    }

    /// Steps 2 and 3. Mispredictions play no part where guards compare a table's index.
    fn choose_targets(&self, site: &Site, decision: &mut Decision) {
        let total = site.total();
        let threshold = f64::from(self.options.mispredict_threshold);
        let by_mispredicts = self.options.uses_mispredicts && !site.compares_index;
        let mut limits = self.options.limits(site.kind);
        limits.top_n = limits.top_n.min(decision.targets.len());

        let selection = if by_mispredicts {
            select_by_mispredicts(&decision.targets, total, limits.top_n, threshold)
        } else {
            select_by_frequency(&decision.targets, total, limits)
        };
        let accepted = &decision.targets[..selection.accepted];
        decision.frequent = total_count(accepted);
        decision.next_reason = selection.next_reason;

        let percent = percent_of(total_mispredicts(accepted), total);
        let is_too_predictable = percent < threshold || (by_mispredicts && percent == 0.0);
        if is_too_predictable && !site.compares_index {
            decision.reason = Reason::MispredictThreshold { percent };
            return;
        }

        decision.reason = selection.site_reason();
        decision.promoted = if by_mispredicts {
            // BOLT stops adding guards once it has as many as it accepted targets.
            targets_to_reach(accepted.len(), accepted)
        } else {
            accepted.len()
        };
    }

    /// How many targets come before the first that BOLT could not inline.
    fn leading_inlinable(&self, targets: &[Target]) -> usize {
        targets
            .iter()
            .map_while(|target| target.address)
            .take_while(|callee| is_inlinable(self.binary, *callee))
            .count()
    }

    fn may_use_hot_indices(&self, site: &Site) -> bool {
        let passes_filters = self.is_listed(site)
            && self.is_hot(site)
            && site.executions >= self.options.execution_threshold;
        !site.are_flags_live && (passes_filters || self.hot_indices_overrule_filters)
    }

    fn is_hot(&self, site: &Site) -> bool {
        site.total() >= self.hot_cut
    }

    fn is_listed(&self, site: &Site) -> bool {
        match &self.listed {
            Some(functions) => functions.contains(&site.function),
            None => true,
        }
    }
}

/// The functions that hold a site and go by one of the `wanted` names. `None` if no name is given.
fn listed_functions(
    binary: &Binary,
    sites: &[Site],
    wanted: &[String],
) -> Option<FxHashSet<FunctionId>> {
    if wanted.is_empty() {
        return None;
    }
    let functions: FxHashSet<FunctionId> = sites.iter().map(|site| site.function).collect();
    let listed = functions.into_par_iter().filter(|id| {
        let function = binary.function(*id);
        wanted
            .iter()
            .any(|name| names::has_name(binary, function, name))
    });
    Some(listed.collect())
}

/// How many of the first targets it takes to reach this number of guards.
fn targets_to_reach(wanted_guards: usize, targets: &[Target]) -> usize {
    let mut guards = 0;
    for (rank, target) in targets.iter().enumerate() {
        guards += target.guards();
        if guards >= wanted_guards {
            return rank + 1;
        }
    }
    targets.len()
}

/// Step 5. Memory records tell which of a target's indices is hot, so one guard does for it.
fn choose_hot_indices(site: &Site, limits: TargetLimits, decision: &mut Decision) {
    let mut accessed: Vec<Target> = decision
        .targets
        .iter()
        .filter_map(|target| as_accessed(target, &site.hot_indices))
        .collect();
    if accessed.is_empty() {
        return;
    }
    accessed.sort_by_key(|target| Reverse((target.count, target.indices[0])));
    let selection = select_by_frequency(&accessed, total_count(&accessed), limits);

    // The winners move to the front, and keep the counts of their branch records.
    let targets = &mut decision.targets;
    for (rank, winner) in accessed.into_iter().take(selection.accepted).enumerate() {
        let old_rank = targets
            .iter()
            .position(|target| target.address == winner.address);
        if let Some(old_rank) = old_rank {
            targets[rank..=old_rank].rotate_right(1);
            targets[rank].indices = winner.indices;
        }
    }

    decision.promoted = selection.accepted;
    decision.reason = selection.site_reason();
    decision.next_reason = selection.next_reason;
    decision.uses_hot_indices = selection.accepted > 0;
}

/// The target with the reads of all its entries as its count, and only its hottest index.
fn as_accessed(target: &Target, accesses: &[IndexAccesses]) -> Option<Target> {
    let reads = accesses
        .iter()
        .filter(|read| target.indices.contains(&read.index));
    let hottest = reads.clone().max_by_key(|read| read.count)?;
    Some(Target {
        count: reads.map(|read| read.count).fold(0, i64::saturating_add),
        indices: vec![hottest.index],
        ..target.clone()
    })
}

/// Whether the site is promoted, and memory records showed a vtable for each promoted target.
fn can_guard_on_vtables(site: &Site, decision: &Decision) -> bool {
    let Some(call) = &site.method else {
        return false;
    };
    let mut callees = decision
        .promoted_targets()
        .iter()
        .map(|target| target.address);
    decision.is_promoted()
        && callees.all(|callee| callee.is_some_and(|callee| call.has_vtable_for(callee)))
}
