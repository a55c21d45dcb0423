//! Finds the sites and targets that BOLT would.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, BranchRecord, Flow, RecordKind, Traits};

use super::{BoltSites, FunctionCalls, SiteDetails, room};
use crate::analysis::promotion::{Options, Site, SiteKind, Target, inspect};
use crate::bolt::mix;
use crate::bolt::profiled::{ProfiledPart, ProfiledParts};
use crate::bolt::transfers::Transfer;
use crate::bolt_model::graph::{BoltGraph, Exit};
use crate::bolt_model::names;

pub fn find_sites(parts: ProfiledParts, options: Res<Options>, mut commands: Commands) {
    let by_part = parts.par_map(|profiled| search_part(profiled, &options));

    let mut all = BoltSites::default();
    for found in by_part.into_iter().flatten() {
        all.sites.extend(found.sites);
        all.details.extend(found.details);
        all.functions.push(found.calls);
    }
    commands.insert_resource(all);
}

struct PartSites {
    sites: Vec<Site>,
    details: Vec<SiteDetails>,
    calls: FunctionCalls,
}

/// Returns `None` for a non-simple part. A stale one is searched, as it is by BOLT.
fn search_part(profiled: &ProfiledPart, options: &Options) -> Option<PartSites> {
    let graph = &profiled.graph;
    if graph.obstacle.is_some() {
        return None;
    }
    let finder = BoltSiteFinder::new(profiled, options);

    let mut sites = Vec::new();
    let mut details = Vec::new();
    // BOLT visits the last block first.
    for block in (0..graph.blocks.len()).rev() {
        for index in graph.blocks[block].range.clone() {
            if let Some(site) = finder.site_at(block, index) {
                sites.push(site);
                details.push(finder.details_at(block, index));
            }
        }
    }
    Some(PartSites {
        sites,
        details,
        calls: count_calls(profiled),
    })
}

/// A call counts as often as its block, whatever the profile has for the call itself.
fn count_calls(profiled: &ProfiledPart) -> FunctionCalls {
    let ProfiledPart { graph, counts, .. } = profiled;
    let mut calls = 0_i64;
    for block in 0..graph.blocks.len() {
        calls = calls.saturating_add(counts.tail_calls[block]);
        for index in graph.blocks[block].range.clone() {
            if mix::is_call(graph, index) {
                calls = calls.saturating_add(counts.blocks[block]);
            }
        }
    }
    FunctionCalls {
        function: graph.part.id,
        calls,
        spare_bytes: room::spare_bytes(graph),
    }
}

struct BoltSiteFinder<'a> {
    profiled: &'a ProfiledPart<'a>,
    options: &'a Options,
    memory_records: Vec<&'a BranchRecord>,
}

impl<'a> BoltSiteFinder<'a> {
    fn new(profiled: &'a ProfiledPart<'a>, options: &'a Options) -> Self {
        let memory_records = profiled
            .records
            .iter()
            .copied()
            .filter(|record| record.kind == RecordKind::Memory)
            .collect();
        Self {
            profiled,
            options,
            memory_records,
        }
    }

    /// The site that the instruction at `index` is, if any. It lies in `block`.
    fn site_at(&self, block: usize, index: usize) -> Option<Site> {
        let ProfiledPart { graph, counts, .. } = self.profiled;
        let instruction = &graph.code[index];
        let kind = match (instruction.flow(), graph.exits[index]) {
            (Flow::IndirectCall, _) => SiteKind::Call,
            (Flow::IndirectJump, Exit::TailCall) => SiteKind::TailCall,
            (_, Exit::Table(_)) => SiteKind::JumpTable,
            _ => return None,
        };
        if !self.options.considers(kind) {
            return None;
        }

        let mix = mix::of_instruction(graph, index);
        let site = Site::new(instruction, graph.part.id, kind, counts.blocks[block], mix);
        match graph.exits[index] {
            Exit::Table(table) => Some(self.complete_jump_table(site, block, table)),
            _ => self.complete_call(site, block, index),
        }
    }

    fn complete_jump_table(&self, mut site: Site, block: usize, table: usize) -> Site {
        let graph = &self.profiled.graph;
        let table = &graph.tables[table];
        let by_target = self.options.jump_tables_by_target;

        // BOLT cannot guard a position-independent table by its index.
        if by_target || !table.is_relative {
            site.targets = table_targets(self.profiled, block, &table.entries);
        }
        site.compares_index = !by_target;
        site.are_flags_live = are_flags_live_after(graph, block);

        let load = graph.code[table.load].address();
        let entry_bytes = if table.is_relative { 4 } else { 8 };
        site.hot_indices =
            inspect::table_accesses(&self.memory_records, load, table.address, entry_bytes);
        site
    }

    /// Returns `None` if the profile has no line for the call.
    fn complete_call(&self, mut site: Site, block: usize, index: usize) -> Option<Site> {
        let graph = &self.profiled.graph;
        let calls: Vec<&Transfer> = self
            .profiled
            .transfers
            .iter()
            .filter(|transfer| transfer.from == Some(site.address) && calls_out(graph, transfer))
            .collect();
        if calls.is_empty() {
            return None;
        }

        // BOLT gives a call through a fixed slot, such as `call *slot(%rip)`, no targets.
        if !graph.code[index].has(Traits::REFERENCE) {
            site.targets = call_targets(graph, &calls);
        }
        let up_to_call = &graph.code[graph.blocks[block].range.start..=index];
        site.method = inspect::virtual_call(graph.binary, up_to_call, &self.memory_records);
        Some(site)
    }

    fn details_at(&self, block: usize, index: usize) -> SiteDetails {
        let graph = &self.profiled.graph;
        let position = graph.code[graph.blocks[block].range.start..index]
            .iter()
            .filter(|instruction| !instruction.has(Traits::NOP))
            .count();
        let is_loaded_before =
            matches!(graph.exits[index], Exit::Table(table) if graph.tables[table].load != index);
        SiteDetails {
            lacks_index: is_loaded_before && !self.options.jump_tables_by_target,
            block_offset: graph.start_of(block) - graph.part.address,
            position,
            has_memory_records: !self.memory_records.is_empty(),
        }
    }
}

/// A target for each successor of the block that jumps through a table with these entries.
fn table_targets(profiled: &ProfiledPart, block: usize, entries: &[Address]) -> Vec<Target> {
    let ProfiledPart { graph, counts, .. } = profiled;
    let successors = &graph.blocks[block].successors;

    let mut targets = Vec::with_capacity(successors.len());
    for (&successor, edge) in successors.iter().zip(&counts.edges[block]) {
        let address = graph.start_of(successor);
        let indices = (0..)
            .zip(entries)
            .filter(|(_, entry)| **entry == address)
            .map(|(index, _)| index)
            .collect();
        targets.push(Target {
            indices,
            ..Target::new(Some(address), edge.count, edge.mispredicts)
        });
    }
    targets
}

fn are_flags_live_after(graph: &BoltGraph, block: usize) -> bool {
    let successors = graph.blocks[block].successors.to_vec();
    inspect::are_flags_live(graph.binary, successors, |index| {
        let block = &graph.blocks[index];
        (&graph.code[block.range.clone()], block.successors.to_vec())
    })
}

/// Whether a transfer leaves the part, or goes back to its start.
fn calls_out(graph: &BoltGraph, transfer: &Transfer) -> bool {
    transfer
        .to
        .is_none_or(|to| to == graph.part.address || !graph.part.contains(to))
}

/// The callees in name order, which decides ties. BOLT ignores calls to outside the binary.
fn call_targets(graph: &BoltGraph, calls: &[&Transfer]) -> Vec<Target> {
    let mut callees = Vec::new();
    for transfer in calls {
        if let Some(to) = transfer.to
            && let Some((callee, _)) = names::locate(graph.binary, to)
        {
            callees.push((callee, transfer));
        }
    }
    callees.sort_by_cached_key(|(callee, _)| names::first_name(graph.binary, callee));

    callees
        .into_iter()
        .map(|(callee, transfer)| {
            Target::new(Some(callee.address), transfer.count, transfer.mispredicts)
        })
        .collect()
}
