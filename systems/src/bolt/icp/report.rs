//! Puts together BOLT's log of promotion.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use dynoscope_schemas::FunctionId;

use super::BoltSites;
use super::site_log::SiteLog;
use super::summary::LogTotals;
use crate::analysis::promotion::{Decision, Options, Site};
use crate::binary::Binary;
use crate::bolt::text;
use crate::bolt::view::BoltView;

impl BoltSites {
    /// What `llvm-bolt --icp -v=1 --dyno-stats` prints about promotion.
    pub fn report(&self, binary: &Binary, view: &BoltView, options: &Options) -> Vec<String> {
        let decisions = self.decide(binary, options);
        let after = self.counters_after(binary, &view.totals, &decisions, options);
        let messages = self.messages(binary, &decisions, options);
        let scale = 1;

        let mut lines = text::coverage(binary, view);
        lines.extend(messages.iter().map(|line| format!("BOLT-INFO: {line}")));
        lines.extend(text::tables(binary, &view.totals, &after, scale));
        lines
    }

    /// The lines of the pass itself. They cover only the functions that it visits.
    fn messages(&self, binary: &Binary, decisions: &[Decision], options: &Options) -> Vec<String> {
        let mut lines = Vec::new();
        let visited = if options.top_callsites > 0 {
            let hot_sites = self.hot_sites(decisions);
            lines.push(self.describe_hot_sites(&hot_sites, options));
            distinct_functions(&hot_sites)
        } else {
            self.functions.iter().map(|calls| calls.function).collect()
        };

        // BOLT lists a site's targets before it applies the memory records.
        let without_memory = Options {
            eliminates_loads: false,
            ..options.clone()
        };
        let first_decisions = self.choose_targets(binary, &without_memory);

        let mut summary = LogTotals::default();
        for function in visited {
            summary.add_calls(self.calls_made_by(function));
            for index in self.sites_in(function) {
                let log = SiteLog {
                    binary,
                    options,
                    site: &self.sites[index],
                    details: &self.details[index],
                    first_decision: &first_decisions[index],
                    decision: &decisions[index],
                };
                lines.extend(log.lines());
                summary.add_site(log.site, log.details, &decisions[index]);
            }
        }
        lines.extend(summary.lines());
        lines
    }

    /// The sites that `--icp-top-callsites` selects, the hottest first.
    fn hot_sites(&self, decisions: &[Decision]) -> Vec<&Site> {
        let mut hot_sites: Vec<&Site> = self
            .sites
            .iter()
            .zip(decisions)
            .filter(|(_, decision)| decision.is_hot)
            .map(|(site, _)| site)
            .collect();
        hot_sites.sort_by_key(|site| Reverse(site.total()));
        hot_sites
    }

    fn describe_hot_sites(&self, hot_sites: &[&Site], options: &Options) -> String {
        let totals = self.sites.iter().map(Site::total);
        format!(
            "ICP Total indirect calls = {}, {} callsites cover {}% of all indirect calls",
            totals.fold(0, i64::saturating_add),
            hot_sites.len(),
            options.top_callsites
        )
    }

    fn calls_made_by(&self, function: FunctionId) -> i64 {
        self.functions
            .binary_search_by_key(&function, |calls| calls.function)
            .map_or(0, |index| self.functions[index].calls)
    }

    /// The indices of a function's sites.
    fn sites_in(&self, function: FunctionId) -> Range<usize> {
        let start = self.sites.partition_point(|site| site.function < function);
        let end = self.sites.partition_point(|site| site.function <= function);
        start..end
    }
}

/// The functions that hold these sites, in the order of each one's first.
fn distinct_functions(sites: &[&Site]) -> Vec<FunctionId> {
    let mut seen = BTreeSet::new();
    let mut functions = Vec::new();
    for site in sites {
        if seen.insert(site.function) {
            functions.push(site.function);
        }
    }
    functions
}
