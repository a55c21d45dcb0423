//! Compares what llvm-bolt would do at each site with the plan.

use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

use crate::analysis::promotion::{Decision, Options, Plan, PlannedSite, Reason, Site, Target};
use crate::core::counts::total;

/// A site at which llvm-bolt does otherwise than the plan.
pub struct Departure {
    pub address: Address,
    pub is_promoted: bool,
    /// The transfers that llvm-bolt makes direct, by the plan's counts.
    pub made_direct: i64,
    pub reason: String,
}

/// In address order. `sites` and `decisions` are BOLT's, with these `options`. A site whose
/// `bolt_obstacle` has told already is left out.
pub(super) fn find(
    plan: &Plan,
    sites: &[Site],
    decisions: &[Decision],
    options: &Options,
) -> Vec<Departure> {
    let planned: FxHashMap<Address, &PlannedSite> = (plan.sites.iter())
        .map(|planned| (planned.site.address, planned))
        .collect();
    let by_bolt: FxHashMap<Address, (&Site, &Decision)> = (sites.iter().zip(decisions))
        .map(|(site, decision)| (site.address, (site, decision)))
        .collect();

    let mut departures = Vec::new();
    for planned in plan.promoted() {
        let theirs = by_bolt.get(&planned.site.address).copied();
        let is_promoted = theirs.is_some_and(|(_, decision)| decision.is_promoted());
        if planned.bolt_obstacle.is_none() && !is_promoted {
            departures.push(Departure {
                address: planned.site.address,
                is_promoted,
                made_direct: 0,
                reason: why_missed(theirs, options),
            });
        }
    }
    for (site, decision) in sites.iter().zip(decisions) {
        if decision.is_promoted() {
            let planned = planned.get(&site.address).copied();
            departures.extend(other_promotion(site, decision, planned));
        }
    }
    departures.sort_by_key(|departure| departure.address);
    departures
}

fn why_missed(by_bolt: Option<(&Site, &Decision)>, options: &Options) -> String {
    let Some((site, decision)) = by_bolt else {
        return "BOLT finds no profile for it".to_owned();
    };
    let explanation = decision.explain(site, options);
    if decision.reason == Reason::NoRoom {
        format!("BOLT cannot move code, and {explanation}")
    } else {
        format!("by BOLT's own counts, {explanation}")
    }
}

/// The departure at a site that BOLT promotes, unless the plan has the same targets.
fn other_promotion(
    site: &Site,
    decision: &Decision,
    planned: Option<&PlannedSite>,
) -> Option<Departure> {
    let theirs = decision.promoted_targets();
    let ours = planned.map_or(&[][..], |planned| planned.decision.promoted_targets());
    let is_theirs = |target: &Target| theirs.iter().any(|each| each.address == target.address);
    if ours.len() == theirs.len() && ours.iter().all(is_theirs) {
        return None;
    }

    let has_shared_case = decision
        .targets
        .iter()
        .any(|target| target.indices.len() > 1);
    let reason = if ours.is_empty() {
        "no option holds BOLT back from it".to_owned()
    } else if theirs.len() < ours.len() && has_shared_case && !site.compares_index {
        "BOLT spends a guard on each entry of a shared case; raise --icp-jt-topn".to_owned()
    } else {
        format!(
            "by its own counts, BOLT promotes {} of the targets",
            theirs.len()
        )
    };
    let counted = planned.map_or(&site.targets, |planned| &planned.site.targets);
    let made_direct = counted.iter().filter(|target| is_theirs(target));
    Some(Departure {
        address: site.address,
        is_promoted: true,
        made_direct: total(made_direct.map(|target| target.count)),
        reason,
    })
}
