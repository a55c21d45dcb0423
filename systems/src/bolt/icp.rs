//! Indirect call promotion as BOLT decides and reports it, and the options that make BOLT follow our plan.

use std::collections::BTreeSet;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, BranchRecord, Counter, Counters, Flow, FunctionId, Mix, RecordKind, RecordStatus, Traits,
};

use super::layout::{Exit, Layout};
use super::view::{self, BoltView, Functions, Profiled};
use super::{mix, names, text};
use crate::binary::Binary;
use crate::icp::{self, Decision, Options, Reason, Site, SiteKind, Target, inspect};
use crate::profile::records::Inputs;
use crate::{Engine, Stage, dyno};

const NEVER_MATCHES: &str = "BOLT 22's guards compare link-time addresses, so in this position-independent binary \
                             they never match and only cost time. Link with -no-pie, and profile again.";

pub fn plugin(engine: &mut Engine) {
    engine.require(view::plugin).insert_resource(BoltSites::default()).add_systems(Stage::Analyze, find_sites);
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

fn find_sites(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    options: Res<Options>,
    functions: Functions,
    records: Query<(&BranchRecord, &RecordStatus)>,
    mut found: ResMut<BoltSites>,
) {
    let results = view::each_profiled(&binary, &inputs, &functions, &records, |profiled, own| {
        let (layout, counts) = (&profiled.layout, &profiled.counts);
        let memory: Vec<&BranchRecord> =
            own.iter().copied().filter(|record| record.kind == RecordKind::Memory).collect();
        let (mut sites, mut calls) = (Vec::new(), 0_i64);
        for (number, block) in layout.blocks.iter().enumerate().rev().filter(|_| layout.obstacle.is_none()) {
            calls = calls.saturating_add(counts.tail_calls[number]);
            for at in block.range.clone() {
                if layout.code[at].flow().is_call() || layout.exits[at] == Exit::TailCall {
                    calls = calls.saturating_add(counts.blocks[number]);
                }
                if let Some(site) = site_at(&profiled, number, at, &memory, &options) {
                    let position = layout.code[block.range.start..at].iter().filter(|it| !it.has(Traits::NOP)).count();
                    let block_offset = layout.start_of(number) - layout.part.address;
                    sites.push((site, Details { position, block_offset, has_memory_lines: !memory.is_empty() }));
                }
            }
        }
        (layout.obstacle.is_none().then_some((layout.part.id, calls)), sites)
    });
    for (calls, sites) in results {
        found.calls.extend(calls);
        let BoltSites { sites: all, details, .. } = &mut *found;
        for (site, more) in sites {
            all.push(site);
            details.push(more);
        }
    }
}

fn site_at(profiled: &Profiled, block: usize, at: usize, memory: &[&BranchRecord], options: &Options) -> Option<Site> {
    let Profiled { layout, transfers, counts } = profiled;
    let (binary, instruction) = (layout.binary, &layout.code[at]);
    let kind = match (instruction.flow(), layout.exits[at]) {
        (Flow::IndirectCall, _) => SiteKind::Call,
        (Flow::IndirectJump, Exit::TailCall) => SiteKind::TailCall,
        (_, Exit::Table(_)) => SiteKind::JumpTable,
        _ => return None,
    };
    let mix = mix::of_instruction(binary, instruction, kind == SiteKind::TailCall);
    let mut site =
        options.considers(kind).then(|| Site::new(instruction, layout.part.id, kind, counts.blocks[block], mix))?;
    if let Exit::Table(table) = layout.exits[at] {
        let (table, successors) = (&layout.tables[table], &layout.blocks[block].successors);
        let target = |(successor, edge): (&usize, &super::counts::EdgeCount)| {
            let address = layout.start_of(*successor);
            let indices = (0..).zip(&table.entries).filter(|(_, to)| **to == address).map(|(index, _)| index).collect();
            Target { address: Some(address), count: edge.count, mispredicts: edge.mispredicts, indices }
        };
        if !table.is_relative || options.jump_tables_by_target {
            site.targets = successors.iter().zip(&counts.edges[block]).map(target).collect();
        }
        site.compares_index = !options.jump_tables_by_target;
        site.are_flags_live = are_flags_live(layout, successors);
        let entry_bytes = if table.is_relative { 4 } else { 8 };
        site.hot_indices =
            inspect::table_accesses(memory, layout.code[table.load].address(), table.address, entry_bytes);
        return Some(site);
    }
    let leaves = |to: &Option<Address>| to.is_none_or(|to| to == layout.part.address || !layout.part.contains(to));
    let own: Vec<_> =
        transfers.iter().filter(|transfer| transfer.from == Some(site.address) && leaves(&transfer.to)).collect();
    let mut named: Vec<_> = own.iter().filter_map(|it| Some((names::locate(binary, it.to?)?.0, it))).collect();
    named.sort_by_cached_key(|(callee, _)| names::first_name(binary, callee));
    if !instruction.has(Traits::REFERENCE) {
        let target = |(callee, it): (&dynoscope_schemas::Function, &&super::transfers::Transfer)| Target {
            address: Some(callee.address),
            count: it.count,
            mispredicts: it.mispredicts,
            indices: Vec::new(),
        };
        site.targets = named.into_iter().map(target).collect();
    }
    site.method = inspect::virtual_call(binary, &layout.code[layout.blocks[block].range.start..=at], memory);
    (!own.is_empty()).then_some(site)
}

fn are_flags_live(layout: &Layout, targets: &[usize]) -> bool {
    let block =
        |index: usize| (&layout.code[layout.blocks[index].range.clone()], layout.blocks[index].successors.clone());
    inspect::are_flags_live(layout.binary, targets.to_vec(), block)
}

impl BoltSites {
    fn decide(&self, binary: &Binary, options: &Options) -> Vec<Decision> {
        icp::decide(binary, &self.sites, options, true)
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
        for (site, decision) in self.sites.iter().zip(decisions).filter(|(_, decision)| decision.is_promoted()) {
            let direct_call = |callee: Address| {
                let through_plt = u32::from(binary.is_plt(callee));
                let calls = 1 + through_plt;
                Mix {
                    instructions: calls,
                    loads: through_plt,
                    stores: 0,
                    calls,
                    indirect_calls: through_plt,
                    plt_calls: through_plt,
                }
            };
            for piece in icp::pieces(binary, site, decision, options, &direct_call) {
                dyno::add_block(&mut added, &piece.shape, &piece.counts, &[]);
            }
            let (shape, counts) = site.replaced(decision);
            dyno::add_block(&mut removed, &shape, &counts, &[]);
        }
        dyno::with_totals(
            before.map(|counter, value| value.saturating_add(added[counter]).saturating_sub(removed[counter])),
        )
    }

    /// The counters before and after, for `--json`.
    pub fn outcome(&self, binary: &Binary, view: &BoltView, options: &Options) -> (Vec<(&Site, Decision)>, Counters) {
        let decisions = self.decide(binary, options);
        let after = self.counters_after(binary, &view.totals, &decisions, options);
        (self.sites.iter().zip(decisions).collect(), after)
    }

    /// What `llvm-bolt --icp -v=1 --dyno-stats` prints about promotion.
    pub fn report(&self, binary: &Binary, view: &BoltView, options: &Options) -> Vec<String> {
        let (decisions, mut lines) = (self.decide(binary, options), Vec::new());
        let mut hot: Vec<usize> = (0..self.sites.len()).filter(|site| decisions[*site].is_hot).collect();
        let mut functions: Vec<FunctionId> = self.calls.iter().map(|(function, _)| *function).collect();
        if options.top_callsites > 0 {
            let total = self.sites.iter().fold(0_i64, |sum, site| sum.saturating_add(site.total()));
            lines.push(format!(
                "ICP Total indirect calls = {total}, {} callsites cover {}% of all indirect calls",
                hot.len(),
                options.top_callsites
            ));
            hot.sort_by_key(|site| std::cmp::Reverse(self.sites[*site].total()));
            let mut listed = BTreeSet::new();
            functions =
                hot.iter().map(|site| self.sites[*site].function).filter(|function| listed.insert(*function)).collect();
        }
        let sites_of = |function: &FunctionId| {
            self.sites.partition_point(|site| site.function < *function)
                ..self.sites.partition_point(|site| site.function <= *function)
        };
        let seen: Vec<usize> = functions.iter().flat_map(sites_of).collect();
        // BOLT lists a site's targets before memory records have had their say.
        let listed = self.decide(binary, &Options { eliminates_loads: false, ..options.clone() });
        for &site in &seen {
            self.describe(binary, site, &listed[site], decisions[site].is_promoted(), options, &mut lines);
        }
        let calls_of =
            |function| self.calls.binary_search_by_key(function, |(id, _)| *id).map_or(0, |at| self.calls[at].1);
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
        let place =
            format!("{} @ {} in .LBB{:x}", names::printed(binary, function), details.position, details.block_offset);
        let percent = |count: i64| 100.0 * count as f64 / total as f64;
        let failure = match decision.reason {
            Reason::FlagsLive => Some("cannot clobber flags reg.".to_owned()),
            Reason::NoTargets => Some("targets empty or NumCalls == 0.".to_owned()),
            Reason::MispredictThreshold { percent } => {
                let name = if options.uses_mispredicts && !site.compares_index { "mis." } else { "mispredict" };
                Some(format!("top N {name} frequency {percent:.1}% < {}%", options.mispredict_threshold))
            }
            _ => None,
        };
        lines.extend(failure.map(|failure| format!("ICP failed in {place}, calls = {total}, {failure}")));
        if matches!(decision.reason, Reason::FlagsLive) || (site.kind != SiteKind::JumpTable && !decision.is_promoted())
        {
            return;
        }
        let note = match site.kind {
            SiteKind::Call => "",
            SiteKind::TailCall => " (tail)",
            SiteKind::JumpTable => " (jump table)",
        };
        lines.push(format!("ICP candidate branch info: {place} -> calls = {total}{note}"));
        for target in decision.targets.iter().take(decision.guards()) {
            let name = match target.address.and_then(|address| names::locate(binary, address)) {
                Some((_, offset)) if site.kind == SiteKind::JumpTable => format!(".LBB{offset:x}"),
                found => found.map(|(callee, _)| names::plain(binary, callee)).unwrap_or_default(),
            };
            let indices: Vec<String> = target.indices.iter().map(u32::to_string).collect();
            let indices =
                if indices.is_empty() { String::new() } else { format!(", indices = {}", indices.join(", ")) };
            let (taken, missed) = (percent(target.count), percent(target.mispredicts));
            lines.push(format!(
                "  {name}, calls = {}, mispreds = {}, taken freq = {taken:.1}%, mis. freq = {missed:.1}%{indices}",
                target.count, target.mispredicts
            ));
        }
        lines.extend(is_promoted.then(|| format!("ICP succeeded in {place} -> calls = {total}")));
    }

    fn summary(&self, seen: &[usize], decisions: &[Decision], all_calls: i64) -> Vec<String> {
        let (tables, calls): (Vec<usize>, Vec<usize>) =
            seen.iter().partition(|site| self.sites[**site].kind == SiteKind::JumpTable);
        let sum = |sites: &[usize], amount: &dyn Fn(usize) -> i64| {
            sites.iter().map(|site| amount(*site)).fold(0, i64::saturating_add)
        };
        let count = |sites: &[usize], holds: &dyn Fn(usize) -> bool| sum(sites, &|site| holds(site).into());
        let percent = |part: i64, whole: i64| format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64);
        let (total, frequent) = (|site: usize| self.sites[site].total(), |site: usize| decisions[site].frequent);
        let (is_promoted, has_memory) =
            (|site: usize| decisions[site].is_promoted(), |site: usize| self.details[site].has_memory_lines);
        let methods = count(&calls, &|site| is_promoted(site) && has_memory(site) && self.sites[site].method.is_some());
        let indexable =
            count(&tables, &|site| has_memory(site) && !matches!(decisions[site].reason, Reason::FlagsLive));
        let indirect_share = if all_calls == 0 && sum(&calls, &total) == 0 {
            "-nan%".to_owned()
        } else {
            percent(sum(&calls, &total), all_calls)
        };
        let rows = [
            ("total indirect callsites with profile", calls.len().to_string()),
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
            ("number of method load elimination candidates", methods.to_string()),
            (
                "percentage of method calls candidates that have loads eliminated",
                percent(count(&calls, &|site| decisions[site].eliminates_load), methods),
            ),
            (
                "percentage of indirect branches that are optimized",
                percent(sum(&tables, &frequent), sum(&tables, &total)),
            ),
            (
                "percentage of jump table callsites that are optimized",
                percent(count(&tables, &is_promoted), tables.len() as i64),
            ),
            ("number of jump table callsites that can use hot indices", indexable.to_string()),
            (
                "percentage of jump table callsites that use hot indices",
                percent(count(&tables, &|site| decisions[site].uses_hot_indices), indexable),
            ),
        ];
        rows.iter().map(|(label, value)| format!("ICP {label} = {value}")).collect()
    }

    /// The options under which BOLT comes closest to promoting exactly the `planned` sites.
    pub fn advise(&self, binary: &Binary, planned: &[Address], options: &Options) -> Advice {
        let wanted: BTreeSet<Address> = planned.iter().copied().collect();
        let mut closest = Options { top_callsites: 0, functions: Vec::new(), ..options.clone() };
        let unrestricted = self.decide(binary, &closest);
        let possible = || {
            self.sites.iter().zip(&unrestricted).filter(|(_, decision)| decision.is_promoted()).map(|(site, _)| site)
        };
        let functions: BTreeSet<FunctionId> =
            possible().filter(|site| wanted.contains(&site.address)).map(|site| site.function).collect();
        // BOLT's totals lack the functions that it cannot follow, so its cut falls elsewhere than ours.
        let coldest = possible().filter(|site| wanted.contains(&site.address)).map(Site::total).min().unwrap_or(0);
        let is_wanted_cut = |percent: &u32| icp::hot_cut(&self.sites, *percent) <= coldest;
        let tightest = (1..=100).find(is_wanted_cut).unwrap_or(0);
        let reaches = |percent: u32| {
            let cut = icp::hot_cut(&self.sites, percent);
            possible().filter(|site| site.total() >= cut && functions.contains(&site.function)).count()
        };
        closest.top_callsites =
            if reaches(options.top_callsites) == reaches(tightest) { options.top_callsites } else { tightest };
        let cut = icp::hot_cut(&self.sites, closest.top_callsites);
        if possible().any(|site| site.total() >= cut && !functions.contains(&site.function)) {
            closest.functions =
                functions.iter().map(|function| names::plain(binary, binary.function(*function))).collect();
        }
        let is_applied = |site: &&Site| site.total() >= cut && functions.contains(&site.function);
        let applied: BTreeSet<Address> = possible().filter(is_applied).map(|site| site.address).collect();
        let decisions = self.decide(binary, &closest);
        let after = self.counters_after(binary, &Counters::default(), &decisions, &closest);
        Advice {
            arguments: if applied.is_empty() { Vec::new() } else { closest.arguments() },
            missed: planned.iter().copied().filter(|address| !applied.contains(address)).collect(),
            caveat: (binary.image().is_position_independent && !applied.is_empty()).then_some(NEVER_MATCHES),
            extra: applied.difference(&wanted).copied().collect(),
            fewer_indirect_calls: if applied.is_empty() { 0 } else { -after[Counter::IndirectCalls] },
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
