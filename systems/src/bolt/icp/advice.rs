//! The options that make llvm-bolt follow our plan.

use std::collections::BTreeSet;

use dynoscope_schemas::{Address, Counter, Counters, FunctionId};

use super::BoltSites;
use crate::analysis::promotion::{self, Options, Site};
use crate::binary::Binary;
use crate::bolt_model::names;

const NEVER_MATCHES: &str = "BOLT 22's guards compare link-time addresses, so in this position-independent binary \
                             they never match and only cost time. Link with -no-pie, and profile again.";

impl BoltSites {
    /// The options under which BOLT comes closest to promoting exactly the `planned` sites.
    pub fn advise(&self, binary: &Binary, planned: &[Address], options: &Options) -> Advice {
        let wanted: BTreeSet<Address> = planned.iter().copied().collect();
        let mut closest = Options {
            top_callsites: 0,
            functions: Vec::new(),
            ..options.clone()
        };
        let unrestricted = self.decide(binary, &closest);
        let possible = || {
            self.sites
                .iter()
                .zip(&unrestricted)
                .filter(|(_, decision)| decision.is_promoted())
                .map(|(site, _)| site)
        };
        let functions: BTreeSet<FunctionId> = possible()
            .filter(|site| wanted.contains(&site.address))
            .map(|site| site.function)
            .collect();
        // BOLT's totals lack the functions that it cannot follow, so its cut falls elsewhere than ours.
        let coldest = possible()
            .filter(|site| wanted.contains(&site.address))
            .map(Site::total)
            .min()
            .unwrap_or(0);
        let is_wanted_cut = |percent: &u32| promotion::hot_cut(&self.sites, *percent) <= coldest;
        let tightest = (1..=100).find(is_wanted_cut).unwrap_or(0);
        let reaches = |percent: u32| {
            let cut = promotion::hot_cut(&self.sites, percent);
            possible()
                .filter(|site| site.total() >= cut && functions.contains(&site.function))
                .count()
        };
        closest.top_callsites = if reaches(options.top_callsites) == reaches(tightest) {
            options.top_callsites
        } else {
            tightest
        };
        let cut = promotion::hot_cut(&self.sites, closest.top_callsites);
        if possible().any(|site| site.total() >= cut && !functions.contains(&site.function)) {
            closest.functions = functions
                .iter()
                .map(|function| names::plain(binary, binary.function(*function)))
                .collect();
        }
        let is_applied = |site: &&Site| site.total() >= cut && functions.contains(&site.function);
        let applied: BTreeSet<Address> = possible()
            .filter(is_applied)
            .map(|site| site.address)
            .collect();
        let decisions = self.decide(binary, &closest);
        let after = self.counters_after(binary, &Counters::default(), &decisions, &closest);
        Advice {
            arguments: if applied.is_empty() {
                Vec::new()
            } else {
                closest.arguments()
            },
            missed: planned
                .iter()
                .copied()
                .filter(|address| !applied.contains(address))
                .collect(),
            caveat: (binary.image().is_position_independent && !applied.is_empty())
                .then_some(NEVER_MATCHES),
            extra: applied.difference(&wanted).copied().collect(),
            fewer_indirect_calls: if applied.is_empty() {
                0
            } else {
                -after[Counter::IndirectCalls]
            },
        }
    }
}

/// How to have llvm-bolt apply a plan.
pub struct Advice {
    /// Empty if it can apply none of it.
    pub arguments: Vec<String>,
    /// Sites of the plan that it will not promote, and sites outside the plan that it will.
    pub missed: Vec<Address>,
    pub extra: Vec<Address>,
    pub caveat: Option<&'static str>,
    /// By BOLT's own count, tail calls included.
    pub fewer_indirect_calls: i64,
}
