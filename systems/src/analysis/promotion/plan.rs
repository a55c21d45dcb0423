//! The plan: each site of the binary with its verdict.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Counters;
use rayon::prelude::*;

use super::decide::decide;
use super::decision::Decision;
use super::find::SiteSearch;
use super::options::Options;
use super::site::Site;
use crate::binary::Binary;

/// What indirect call promotion would do to the binary.
#[derive(Resource, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The sites that ran, promoted or not: the greatest saving first, then the most transfers.
    /// Calls and jumps through a GOT slot are left out, as are the kinds that `--icp` excludes.
    pub sites: Vec<PlannedSite>,
    /// The binary's counters with the promoted sites rewritten.
    pub after: Counters,
}

impl Plan {
    /// The sites that are worth promoting, the greatest saving first.
    pub fn promoted(&self) -> &[PlannedSite] {
        &self.sites[..self.promoted_count()]
    }

    /// The sites that are not, the most transfers first.
    pub fn rejected(&self) -> &[PlannedSite] {
        &self.sites[self.promoted_count()..]
    }

    fn promoted_count(&self) -> usize {
        self.sites
            .partition_point(|planned| planned.decision.is_promoted())
    }
}

/// A site of the [`Plan`].
#[derive(Debug)]
#[non_exhaustive]
pub struct PlannedSite {
    /// The instruction and where it went.
    pub site: Site,
    /// Which of its targets get a guard, and why.
    pub decision: Decision,
    /// What in the code keeps llvm-bolt from promoting the site, in words; `None` if nothing does.
    pub bolt_obstacle: Option<String>,
}

pub fn plan_sites(
    binary: Res<Binary>,
    options: Res<Options>,
    search: SiteSearch,
    mut plan: ResMut<Plan>,
) {
    let (sites, bolt_obstacles): (Vec<Site>, Vec<Option<String>>) = binary
        .functions()
        .par_iter()
        .flat_map_iter(|function| search.sites_of(function))
        .map(|found| (found.site, found.bolt_obstacle))
        .unzip();
    binary.image().release_all();

    let decisions = decide(&binary, &sites, &options, false);
    plan.sites = sites
        .into_iter()
        .zip(decisions)
        .zip(bolt_obstacles)
        .map(|((site, decision), bolt_obstacle)| PlannedSite {
            site,
            decision,
            bolt_obstacle,
        })
        .collect();

    plan.sites.sort_by_cached_key(|planned| {
        let PlannedSite { site, decision, .. } = planned;
        (
            Reverse(decision.saved()),
            Reverse(site.total()),
            site.address,
        )
    });
}
