//! BOLT's log of promotion.

use std::collections::BTreeSet;

use dynoscope_schemas::FunctionId;

use super::BoltSites;
use crate::analysis::promotion::{Decision, Options, Reason, SiteKind};
use crate::binary::Binary;
use crate::bolt::text;
use crate::bolt::view::BoltView;
use crate::bolt_model::names;

impl BoltSites {
    /// What `llvm-bolt --icp -v=1 --dyno-stats` prints about promotion.
    pub fn report(&self, binary: &Binary, view: &BoltView, options: &Options) -> Vec<String> {
        let (decisions, mut lines) = (self.decide(binary, options), Vec::new());
        let mut hot: Vec<usize> = (0..self.sites.len())
            .filter(|site| decisions[*site].is_hot)
            .collect();
        let mut functions: Vec<FunctionId> =
            self.calls.iter().map(|(function, _)| *function).collect();
        if options.top_callsites > 0 {
            let total = self
                .sites
                .iter()
                .fold(0_i64, |sum, site| sum.saturating_add(site.total()));
            lines.push(format!(
                "ICP Total indirect calls = {total}, {} callsites cover {}% of all indirect calls",
                hot.len(),
                options.top_callsites
            ));
            hot.sort_by_key(|site| std::cmp::Reverse(self.sites[*site].total()));
            let mut listed = BTreeSet::new();
            functions = hot
                .iter()
                .map(|site| self.sites[*site].function)
                .filter(|function| listed.insert(*function))
                .collect();
        }
        let sites_of = |function: &FunctionId| {
            self.sites.partition_point(|site| site.function < *function)
                ..self
                    .sites
                    .partition_point(|site| site.function <= *function)
        };
        let seen: Vec<usize> = functions.iter().flat_map(sites_of).collect();
        // BOLT lists a site's targets before memory records have had their say.
        let listed = self.decide(
            binary,
            &Options {
                eliminates_loads: false,
                ..options.clone()
            },
        );
        for &site in &seen {
            self.describe(
                binary,
                site,
                &listed[site],
                decisions[site].is_promoted(),
                options,
                &mut lines,
            );
        }
        let calls_of = |function| {
            self.calls
                .binary_search_by_key(function, |(id, _)| *id)
                .map_or(0, |at| self.calls[at].1)
        };
        let calls = functions.iter().map(calls_of).fold(0, i64::saturating_add);
        lines.extend(self.summary(&seen, &decisions, calls));
        let mut report = text::coverage(binary, view);
        report.extend(lines.into_iter().map(|line| format!("BOLT-INFO: {line}")));
        report.extend(text::tables(
            binary,
            &view.totals,
            &self.counters_after(binary, &view.totals, &decisions, options),
            1,
        ));
        report
    }

    fn describe(
        &self,
        binary: &Binary,
        index: usize,
        decision: &Decision,
        is_promoted: bool,
        options: &Options,
        lines: &mut Vec<String>,
    ) {
        let (site, details) = (&self.sites[index], &self.details[index]);
        let (function, total) = (binary.function(site.function), site.total());
        let place = format!(
            "{} @ {} in .LBB{:x}",
            names::printed(binary, function),
            details.position,
            details.block_offset
        );
        let percent = |count: i64| 100.0 * count as f64 / total as f64;
        let failure = match decision.reason {
            Reason::FlagsLive => Some("cannot clobber flags reg.".to_owned()),
            Reason::NoTargets => Some("targets empty or NumCalls == 0.".to_owned()),
            Reason::MispredictThreshold { percent } => {
                let name = if options.uses_mispredicts && !site.compares_index {
                    "mis."
                } else {
                    "mispredict"
                };
                Some(format!(
                    "top N {name} frequency {percent:.1}% < {}%",
                    options.mispredict_threshold
                ))
            }
            _ => None,
        };
        lines.extend(
            failure.map(|failure| format!("ICP failed in {place}, calls = {total}, {failure}")),
        );
        if matches!(decision.reason, Reason::FlagsLive)
            || (site.kind != SiteKind::JumpTable && !decision.is_promoted())
        {
            return;
        }
        let note = match site.kind {
            SiteKind::Call => "",
            SiteKind::TailCall => " (tail)",
            SiteKind::JumpTable => " (jump table)",
        };
        lines.push(format!(
            "ICP candidate branch info: {place} -> calls = {total}{note}"
        ));
        for target in decision.targets.iter().take(decision.guards()) {
            let name = match target
                .address
                .and_then(|address| names::locate(binary, address))
            {
                Some((_, offset)) if site.kind == SiteKind::JumpTable => format!(".LBB{offset:x}"),
                found => found
                    .map(|(callee, _)| names::plain(binary, callee))
                    .unwrap_or_default(),
            };
            let indices: Vec<String> = target.indices.iter().map(u32::to_string).collect();
            let indices = if indices.is_empty() {
                String::new()
            } else {
                format!(", indices = {}", indices.join(", "))
            };
            let (taken, missed) = (percent(target.count), percent(target.mispredicts));
            lines.push(format!(
                "  {name}, calls = {}, mispreds = {}, taken freq = {taken:.1}%, mis. freq = {missed:.1}%{indices}",
                target.count, target.mispredicts
            ));
        }
        lines.extend(is_promoted.then(|| format!("ICP succeeded in {place} -> calls = {total}")));
    }

    fn summary(&self, seen: &[usize], decisions: &[Decision], all_calls: i64) -> Vec<String> {
        let (tables, calls): (Vec<usize>, Vec<usize>) = seen
            .iter()
            .partition(|site| self.sites[**site].kind == SiteKind::JumpTable);
        let sum = |sites: &[usize], amount: &dyn Fn(usize) -> i64| {
            sites
                .iter()
                .map(|site| amount(*site))
                .fold(0, i64::saturating_add)
        };
        let count =
            |sites: &[usize], holds: &dyn Fn(usize) -> bool| sum(sites, &|site| holds(site).into());
        let percent =
            |part: i64, whole: i64| format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64);
        let (total, frequent) = (
            |site: usize| self.sites[site].total(),
            |site: usize| decisions[site].frequent,
        );
        let (is_promoted, has_memory) = (
            |site: usize| decisions[site].is_promoted(),
            |site: usize| self.details[site].has_memory_lines,
        );
        let methods = count(&calls, &|site| {
            is_promoted(site) && has_memory(site) && self.sites[site].method.is_some()
        });
        let indexable = count(&tables, &|site| {
            has_memory(site) && !matches!(decisions[site].reason, Reason::FlagsLive)
        });
        let indirect_share = if all_calls == 0 && sum(&calls, &total) == 0 {
            "-nan%".to_owned()
        } else {
            percent(sum(&calls, &total), all_calls)
        };
        let rows = [
            (
                "total indirect callsites with profile",
                calls.len().to_string(),
            ),
            ("total jump table callsites", tables.len().to_string()),
            ("total number of calls", all_calls.to_string()),
            ("percentage of calls that are indirect", indirect_share),
            (
                "percentage of indirect calls that can be optimized",
                percent(sum(&calls, &frequent), sum(&calls, &total)),
            ),
            (
                "percentage of indirect callsites that are optimized",
                percent(count(&calls, &is_promoted), calls.len() as i64),
            ),
            (
                "number of method load elimination candidates",
                methods.to_string(),
            ),
            (
                "percentage of method calls candidates that have loads eliminated",
                percent(
                    count(&calls, &|site| decisions[site].eliminates_load),
                    methods,
                ),
            ),
            (
                "percentage of indirect branches that are optimized",
                percent(sum(&tables, &frequent), sum(&tables, &total)),
            ),
            (
                "percentage of jump table callsites that are optimized",
                percent(count(&tables, &is_promoted), tables.len() as i64),
            ),
            (
                "number of jump table callsites that can use hot indices",
                indexable.to_string(),
            ),
            (
                "percentage of jump table callsites that use hot indices",
                percent(
                    count(&tables, &|site| decisions[site].uses_hot_indices),
                    indexable,
                ),
            ),
        ];
        rows.iter()
            .map(|(label, value)| format!("ICP {label} = {value}"))
            .collect()
    }
}
