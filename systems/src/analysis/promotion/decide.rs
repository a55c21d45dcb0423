//! The rules that choose sites and targets. Both views share them, and differ in the sites that they feed in.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::{Options, Site, SiteKind, Target};
use crate::binary::Binary;
use crate::bolt_model::names;

/// The rule that settled a site or a target, with its numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Promoted,
    FlagsLive,
    ExecutionThreshold {
        threshold: i64,
    },
    NoTargets,
    /// The least total among the sites that make the cut.
    Cold {
        cut: i64,
        percent: u32,
    },
    TotalThreshold {
        percent: f64,
        threshold: u32,
    },
    RemainingThreshold {
        percent: f64,
        threshold: u32,
    },
    TopN {
        guards: usize,
        limit: usize,
    },
    MispredictThreshold {
        percent: f64,
    },
    /// Mispredict mode had already covered its threshold.
    EnoughMispredicts,
    OutsideBinary,
    NotInlinable,
    NotListed,
}

impl Reason {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Promoted => "promoted",
            Self::FlagsLive => "flags_live",
            Self::ExecutionThreshold { .. } => "execution_threshold",
            Self::NoTargets => "no_targets",
            Self::Cold { .. } => "top_callsites",
            Self::TotalThreshold { .. } => "total_threshold",
            Self::RemainingThreshold { .. } => "remaining_threshold",
            Self::TopN { .. } => "top_n",
            Self::MispredictThreshold { .. } | Self::EnoughMispredicts => "mispredict_threshold",
            Self::OutsideBinary => "outside_binary",
            Self::NotInlinable => "not_inlinable",
            Self::NotListed => "not_listed",
        }
    }
}

pub struct Decision {
    /// The site's targets, those to promote first.
    pub targets: Vec<Target>,
    pub promoted: usize,
    pub reason: Reason,
    /// Why the next target was left out.
    pub next_reason: Reason,
    pub eliminates_load: bool,
    pub(crate) uses_hot_indices: bool,
    pub(crate) is_hot: bool,
    /// Transfers that passed the share tests, even if a later rule rejected the site.
    pub(crate) frequent: i64,
}

impl Decision {
    pub fn is_promoted(&self) -> bool {
        self.promoted > 0
    }

    /// Transfers to the promoted targets.
    pub fn saved(&self) -> i64 {
        self.targets[..self.promoted]
            .iter()
            .fold(0, |sum, target| sum.saturating_add(target.count))
    }

    pub fn guards(&self) -> usize {
        self.targets[..self.promoted].iter().map(guards_for).sum()
    }

    pub fn reason_of(&self, rank: usize) -> Reason {
        match self.targets[rank].address {
            _ if rank < self.promoted => Reason::Promoted,
            None => Reason::OutsideBinary,
            Some(_) if self.is_promoted() => self.next_reason,
            Some(_) => self.reason,
        }
    }

    /// The verdict in words.
    pub fn explain(&self, site: &Site, options: &Options) -> String {
        let family = if site.kind == SiteKind::JumpTable {
            "jt"
        } else {
            "calls"
        };
        match self.reason {
            Reason::Promoted => {
                let share = 100.0 * self.saved() as f64 / site.total() as f64;
                format!(
                    "{} of {} targets take {share:.1}%",
                    self.promoted,
                    self.targets.len()
                )
            }
            Reason::FlagsLive => {
                "a target reads the flags, which a guard would overwrite".to_owned()
            }
            Reason::ExecutionThreshold { threshold } => {
                format!(
                    "ran {} times, under --execution-count-threshold={threshold}",
                    site.executions
                )
            }
            Reason::NoTargets => "the profile shows no target".to_owned(),
            Reason::Cold { cut, percent } => {
                format!(
                    "ran {} times; --icp-top-callsites={percent} stops at {cut}",
                    site.total()
                )
            }
            Reason::TotalThreshold { percent, threshold } => {
                format!(
                    "the top target takes {percent:.1}%, under --icp-{family}-total-percent-threshold={threshold}"
                )
            }
            Reason::RemainingThreshold { percent, threshold } => {
                format!(
                    "the top target takes {percent:.1}%, under --icp-{family}-remaining-percent-threshold={threshold}"
                )
            }
            Reason::TopN { guards, limit } => {
                format!("the top target needs {guards} guards, over the top-N limit of {limit}")
            }
            Reason::MispredictThreshold { percent } if options.mispredict_threshold > 0 => {
                format!(
                    "the top targets mispredict {percent:.1}%, under --icp-mp-threshold={}",
                    options.mispredict_threshold
                )
            }
            Reason::MispredictThreshold { .. } | Reason::EnoughMispredicts => {
                "--icp-use-mp promotes nothing with --icp-mp-threshold=0".to_owned()
            }
            Reason::OutsideBinary => format!("all {} transfers leave the binary", site.total()),
            Reason::NotInlinable => {
                "the top target cannot be inlined, which --icp-inline asks for".to_owned()
            }
            Reason::NotListed => "its function is not in --icp-funcs".to_owned(),
        }
    }
}

fn guards_for(target: &Target) -> usize {
    target.indices.len().max(1)
}

/// The least total that `--icp-top-callsites` selects. The budget is worked out in `f32`, as BOLT's is.
pub fn hot_cut(sites: &[Site], percent: u32) -> i64 {
    let mut totals: Vec<i64> = sites
        .iter()
        .map(Site::total)
        .filter(|_| percent > 0)
        .collect();
    totals.sort_unstable_by_key(|total| Reverse(*total));
    let mut budget = (totals.iter().copied().fold(0, i64::saturating_add) as f32
        * (percent as f32 / 100.0)) as i64;
    let selected = totals.into_iter().take_while(|total| {
        let has_budget = budget > 0;
        budget = budget.saturating_sub(*total);
        has_budget
    });
    selected
        .last()
        .unwrap_or(if percent == 0 { 0 } else { i64::MAX })
}

/// `as_bolt` lets memory records overrule the user's filters too, as they do in BOLT.
pub fn decide(binary: &Binary, sites: &[Site], options: &Options, as_bolt: bool) -> Vec<Decision> {
    binary.symbols().index_names();
    let cut = hot_cut(sites, options.top_callsites);
    let holders: FxHashSet<_> = sites
        .iter()
        .map(|site| site.function)
        .filter(|_| !options.functions.is_empty())
        .collect();
    let is_named = |id: &_| {
        options
            .functions
            .iter()
            .any(|name| names::is_called(binary, binary.function(*id), name))
    };
    let listed: FxHashSet<_> = holders.into_par_iter().filter(is_named).collect();
    let decide_site = |site: &Site| {
        let mut decision = decide_shares(site, options, cut);
        let is_listed = options.functions.is_empty() || listed.contains(&site.function);
        if options.only_inlinable && site.kind != SiteKind::JumpTable {
            let is_inlinable = |target: &&Target| {
                target
                    .address
                    .is_some_and(|callee| crate::bolt_model::graph::is_inlinable(binary, callee))
            };
            let kept = decision.targets[..decision.promoted]
                .iter()
                .take_while(is_inlinable)
                .count();
            decision.cut_to(kept, Reason::NotInlinable);
        }
        if !is_listed {
            decision.cut_to(0, Reason::NotListed);
        }
        let passes_filters =
            is_listed && decision.is_hot && site.executions >= options.execution_threshold;
        if options.eliminates_loads && !site.are_flags_live && (as_bolt || passes_filters) {
            choose_hot_indices(site, options, &mut decision);
        }
        let has_vtable = |target: &Target| {
            site.method
                .as_ref()
                .is_some_and(|method| method.has_vtable_for(target))
        };
        decision.eliminates_load = options.eliminates_loads
            && decision.is_promoted()
            && decision.targets[..decision.promoted].iter().all(has_vtable);
        decision
    };
    sites.par_iter().map(decide_site).collect()
}

impl Decision {
    fn cut_to(&mut self, kept: usize, reason: Reason) {
        if kept < self.promoted {
            (self.promoted, self.next_reason) = (kept, reason);
            self.reason = if kept == 0 { reason } else { self.reason };
        }
    }
}

fn decide_shares(site: &Site, options: &Options, cut: i64) -> Decision {
    let (total, mut targets) = (site.total(), site.targets.clone());
    targets.sort_by_key(|it| {
        (
            it.address.is_none(),
            Reverse(it.count),
            it.indices.len(),
            Reverse(it.mispredicts),
        )
    });
    let is_hot = total >= cut;
    let early_rejection = match () {
        () if site.are_flags_live => Some(Reason::FlagsLive),
        () if site.executions < options.execution_threshold => Some(Reason::ExecutionThreshold {
            threshold: options.execution_threshold,
        }),
        () if total == 0 => Some(Reason::NoTargets),
        () if !is_hot => Some(Reason::Cold {
            cut,
            percent: options.top_callsites,
        }),
        () => None,
    };
    let (top_n, ..) = options.limits(site.kind);
    let limit = top_n.min(targets.len());
    let by_mispredicts = options.uses_mispredicts && !site.compares_index;
    let (accepted, next_reason) = match early_rejection {
        Some(reason) => (0, reason),
        None if by_mispredicts => accept_by_mispredicts(&targets, total, limit, options),
        None => accept_by_frequency(&targets, total, limit, site.kind, options),
    };
    let sum = |field: fn(&Target) -> i64| {
        targets[..accepted]
            .iter()
            .map(field)
            .fold(0, i64::saturating_add)
    };
    let (frequent, percent) = (
        sum(|it| it.count),
        100.0 * sum(|it| it.mispredicts) as f64 / total as f64,
    );
    let too_predictable =
        percent < options.mispredict_threshold.into() || (by_mispredicts && percent == 0.0);
    let (promoted, reason) = match early_rejection {
        None if too_predictable && !site.compares_index => {
            (0, Reason::MispredictThreshold { percent })
        }
        _ if accepted == 0 => (0, next_reason),
        // BOLT stops adding guards once it has as many as it accepted targets.
        _ if by_mispredicts => (
            (1..=accepted)
                .find(|n| targets[..*n].iter().map(guards_for).sum::<usize>() >= accepted)
                .unwrap_or(accepted),
            Reason::Promoted,
        ),
        _ => (accepted, Reason::Promoted),
    };
    Decision {
        targets,
        promoted,
        reason,
        next_reason,
        eliminates_load: false,
        uses_hot_indices: false,
        is_hot,
        frequent,
    }
}

/// How many targets pass, and why the next does not.
fn accept_by_frequency(
    targets: &[Target],
    total: i64,
    limit: usize,
    kind: SiteKind,
    options: &Options,
) -> (usize, Reason) {
    let (_, total_threshold, remaining_threshold) = options.limits(kind);
    let (mut remaining, mut guards) = (total, 0);
    for (rank, target) in targets.iter().enumerate() {
        let is_under = |threshold: u32, whole: i64| {
            100 * i128::from(target.count) < i128::from(threshold) * i128::from(whole)
        };
        let percent_of = |whole: i64| 100.0 * target.count as f64 / whole as f64;
        guards += guards_for(target);
        if target.address.is_none() {
            return (rank, Reason::OutsideBinary);
        } else if is_under(total_threshold, total) {
            return (
                rank,
                Reason::TotalThreshold {
                    percent: percent_of(total),
                    threshold: total_threshold,
                },
            );
        } else if is_under(remaining_threshold, remaining) {
            return (
                rank,
                Reason::RemainingThreshold {
                    percent: percent_of(remaining),
                    threshold: remaining_threshold,
                },
            );
        } else if guards > limit {
            return (rank, Reason::TopN { guards, limit });
        }
        remaining = remaining.saturating_sub(target.count);
    }
    (targets.len(), Reason::NoTargets)
}

fn accept_by_mispredicts(
    targets: &[Target],
    total: i64,
    limit: usize,
    options: &Options,
) -> (usize, Reason) {
    let mut wanted = f64::from(options.mispredict_threshold);
    for (rank, target) in targets.iter().enumerate() {
        if target.address.is_none() {
            return (rank, Reason::OutsideBinary);
        } else if wanted <= 0.0 {
            return (rank, Reason::EnoughMispredicts);
        } else if rank == limit {
            return (
                rank,
                Reason::TopN {
                    guards: rank + 1,
                    limit,
                },
            );
        }
        wanted -= 100.0 * target.mispredicts as f64 / total as f64;
    }
    (targets.len(), Reason::NoTargets)
}

/// Memory records tell which of a target's indices is hot, so one guard does for it.
fn choose_hot_indices(site: &Site, options: &Options, decision: &mut Decision) {
    let accesses_of = |target: &Target| {
        let own = site
            .hot_indices
            .iter()
            .filter(|(index, _)| target.indices.contains(index));
        let (hottest, _) = own.clone().max_by_key(|(_, count)| *count)?;
        Some(Target {
            count: own.map(|(_, count)| *count).fold(0, i64::saturating_add),
            indices: vec![*hottest],
            ..target.clone()
        })
    };
    let mut accessed: Vec<Target> = decision.targets.iter().filter_map(accesses_of).collect();
    if accessed.is_empty() {
        return;
    }
    accessed.sort_by_key(|target| Reverse((target.count, target.indices[0])));
    let total = accessed
        .iter()
        .fold(0_i64, |sum, target| sum.saturating_add(target.count));
    let (accepted, next_reason) = accept_by_frequency(
        &accessed,
        total,
        options.limits(site.kind).0,
        site.kind,
        options,
    );
    for (rank, winner) in accessed.into_iter().take(accepted).enumerate() {
        if let Some(at) = decision
            .targets
            .iter()
            .position(|target| target.address == winner.address)
        {
            decision.targets[rank..=at].rotate_right(1);
            decision.targets[rank].indices = winner.indices;
        }
    }
    (
        decision.promoted,
        decision.next_reason,
        decision.uses_hot_indices,
    ) = (accepted, next_reason, accepted > 0);
    decision.reason = if accepted > 0 {
        Reason::Promoted
    } else {
        next_reason
    };
}
