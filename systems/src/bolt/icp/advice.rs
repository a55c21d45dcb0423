//! Finds the options that make llvm-bolt follow our plan.
//!
//! BOLT takes no list of sites. It can only be held to its hottest ones, by `--icp-top-callsites`,
//! and to some functions, by `--icp-funcs`. So it may promote more than the plan, or less.

use std::collections::BTreeSet;

use dynoscope_schemas::{Address, Counter, Counters, FunctionId};

use super::BoltSites;
use super::departures::{self, Departure};
use crate::analysis::promotion::{self, Options, Plan, Site};
use crate::binary::Binary;
use crate::bolt_model::names;

const GUARDS_NEVER_MATCH: &str = "BOLT 22's guards compare link-time addresses, so in this \
    position-independent binary they never match and only cost time. Link with -no-pie, and \
    profile again.";

/// How to have llvm-bolt apply a plan.
#[derive(Default)]
pub struct Advice {
    /// Empty if it can apply none of it.
    pub arguments: Vec<String>,
    pub departures: Vec<Departure>,
    /// Why the promotions would not pay.
    pub caveat: Option<String>,
    /// By BOLT's own count, tail calls included.
    pub fewer_indirect_calls: i64,
}

impl BoltSites {
    /// The options under which BOLT comes closest to promoting exactly the plan's sites.
    pub fn advice_for(&self, binary: &Binary, plan: &Plan, options: &Options) -> Advice {
        let wanted: BTreeSet<Address> = plan
            .promoted()
            .iter()
            .filter(|planned| planned.bolt_obstacle.is_none())
            .map(|planned| planned.site.address)
            .collect();
        let search = OptionSearch::new(&self.sites, self.promotable(binary, options), &wanted);
        let closest = search.closest_options(binary, options);

        let mut decisions = self.decide(binary, &closest);
        if !binary.keeps_relocations() {
            self.keep_what_fits(&mut decisions);
        }
        let applies_any = (self.sites.iter().zip(&decisions))
            .any(|(site, decision)| decision.is_promoted() && wanted.contains(&site.address));
        let mut departures = departures::find(plan, &self.sites, &decisions, &closest);
        if !applies_any {
            departures.retain(|departure| !departure.is_promoted);
            return Advice {
                departures,
                ..Advice::default()
            };
        }

        let change = self.counters_after(binary, &Counters::default(), &decisions, &closest);
        let is_position_independent = binary.image().is_position_independent;
        Advice {
            arguments: closest.arguments(),
            departures,
            caveat: is_position_independent.then(|| GUARDS_NEVER_MATCH.to_owned()),
            fewer_indirect_calls: -change[Counter::IndirectCalls],
        }
    }

    /// The sites that BOLT promotes when neither option holds it back.
    fn promotable(&self, binary: &Binary, options: &Options) -> Vec<&Site> {
        let unrestricted = Options {
            top_callsites: 0,
            functions: Vec::new(),
            ..options.clone()
        };
        self.sites
            .iter()
            .zip(self.decide(binary, &unrestricted))
            .filter(|(_, decision)| decision.is_promoted())
            .map(|(site, _)| site)
            .collect()
    }
}

struct OptionSearch<'a> {
    all_sites: &'a [Site],
    promotable: Vec<&'a Site>,
    /// The functions that hold a site which is both planned and promotable.
    wanted_functions: BTreeSet<FunctionId>,
    /// The least total of such a site.
    coldest_wanted: i64,
}

impl<'a> OptionSearch<'a> {
    fn new(all_sites: &'a [Site], promotable: Vec<&'a Site>, wanted: &BTreeSet<Address>) -> Self {
        let mut wanted_sites = promotable.clone();
        wanted_sites.retain(|site| wanted.contains(&site.address));
        let totals = wanted_sites.iter().map(|site| site.total());
        Self {
            all_sites,
            promotable,
            wanted_functions: wanted_sites.iter().map(|site| site.function).collect(),
            coldest_wanted: totals.min().unwrap_or(0),
        }
    }

    fn closest_options(&self, binary: &Binary, options: &Options) -> Options {
        let top_callsites = self.choose_top_callsites(options.top_callsites);
        let reaches_other_functions = self
            .hot_sites(top_callsites)
            .any(|site| !self.wanted_functions.contains(&site.function));

        let mut functions = Vec::new();
        if reaches_other_functions {
            for id in &self.wanted_functions {
                functions.push(names::plain_name(binary, binary.function(*id)));
            }
        }
        Options {
            top_callsites,
            functions,
            ..options.clone()
        }
    }

    /// The least percentage that takes in every wanted site, unless the user's does just as well.
    ///
    /// BOLT's totals lack the functions that it cannot follow, so the same percentage can cut at
    /// another site than it did for our plan.
    fn choose_top_callsites(&self, requested: u32) -> u32 {
        let least = (1..=100)
            .find(|percent| promotion::hot_cut(self.all_sites, *percent) <= self.coldest_wanted)
            .unwrap_or(0);
        if self.applied_sites(requested) == self.applied_sites(least) {
            requested
        } else {
            least
        }
    }

    /// The sites that BOLT promotes with this `--icp-top-callsites`, in the wanted functions.
    fn applied_sites(&self, percent: u32) -> BTreeSet<Address> {
        self.hot_sites(percent)
            .filter(|site| self.wanted_functions.contains(&site.function))
            .map(|site| site.address)
            .collect()
    }

    /// The sites that BOLT promotes with this `--icp-top-callsites`, in any function.
    fn hot_sites(&self, percent: u32) -> impl Iterator<Item = &Site> {
        let cut = promotion::hot_cut(self.all_sites, percent);
        let promotable = self.promotable.iter().copied();
        promotable.filter(move |site| site.total() >= cut)
    }
}
