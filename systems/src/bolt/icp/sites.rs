//! Finds the sites and targets that BOLT would.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, BranchRecord, Flow, Function, RecordKind, RecordStatus, Traits};

use super::{BoltSites, Details};
use crate::analysis::promotion::{Options, Site, SiteKind, Target, inspect};
use crate::binary::Binary;
use crate::bolt::counts::EdgeCount;
use crate::bolt::mix;
use crate::bolt::transfers::Transfer;
use crate::bolt::view::{self, Functions, Profiled};
use crate::bolt_model::graph::{BoltGraph, Exit};
use crate::bolt_model::names;
use crate::resolve::records::Inputs;

pub fn find_sites(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    options: Res<Options>,
    functions: Functions,
    records: Query<(&BranchRecord, &RecordStatus)>,
    mut found: ResMut<BoltSites>,
) {
    let results = view::each_profiled(&binary, &inputs, &functions, &records, |profiled, own| {
        let (layout, counts) = (&profiled.layout, &profiled.counts);
        let memory: Vec<&BranchRecord> = own
            .iter()
            .copied()
            .filter(|record| record.kind == RecordKind::Memory)
            .collect();
        let (mut sites, mut calls) = (Vec::new(), 0_i64);
        for (number, block) in layout
            .blocks
            .iter()
            .enumerate()
            .rev()
            .filter(|_| layout.obstacle.is_none())
        {
            calls = calls.saturating_add(counts.tail_calls[number]);
            for at in block.range.clone() {
                if layout.code[at].flow().is_call() || layout.exits[at] == Exit::TailCall {
                    calls = calls.saturating_add(counts.blocks[number]);
                }
                if let Some(site) = site_at(&profiled, number, at, &memory, &options) {
                    let position = layout.code[block.range.start..at]
                        .iter()
                        .filter(|it| !it.has(Traits::NOP))
                        .count();
                    let block_offset = layout.start_of(number) - layout.part.address;
                    sites.push((
                        site,
                        Details {
                            position,
                            block_offset,
                            has_memory_lines: !memory.is_empty(),
                        },
                    ));
                }
            }
        }
        (
            layout.obstacle.is_none().then_some((layout.part.id, calls)),
            sites,
        )
    });
    for (calls, sites) in results {
        found.calls.extend(calls);
        let BoltSites {
            sites: all,
            details,
            ..
        } = &mut *found;
        for (site, more) in sites {
            all.push(site);
            details.push(more);
        }
    }
}

fn site_at(
    profiled: &Profiled,
    block: usize,
    at: usize,
    memory: &[&BranchRecord],
    options: &Options,
) -> Option<Site> {
    let Profiled {
        layout,
        transfers,
        counts,
    } = profiled;
    let (binary, instruction) = (layout.binary, &layout.code[at]);
    let kind = match (instruction.flow(), layout.exits[at]) {
        (Flow::IndirectCall, _) => SiteKind::Call,
        (Flow::IndirectJump, Exit::TailCall) => SiteKind::TailCall,
        (_, Exit::Table(_)) => SiteKind::JumpTable,
        _ => return None,
    };
    let mix = mix::of_instruction(binary, instruction, kind == SiteKind::TailCall);
    let mut site = options
        .considers(kind)
        .then(|| Site::new(instruction, layout.part.id, kind, counts.blocks[block], mix))?;
    if let Exit::Table(table) = layout.exits[at] {
        let (table, successors) = (&layout.tables[table], &layout.blocks[block].successors);
        let target = |(successor, edge): (&usize, &EdgeCount)| {
            let address = layout.start_of(*successor);
            let indices = (0..)
                .zip(&table.entries)
                .filter(|(_, to)| **to == address)
                .map(|(index, _)| index)
                .collect();
            Target {
                address: Some(address),
                count: edge.count,
                mispredicts: edge.mispredicts,
                indices,
            }
        };
        if !table.is_relative || options.jump_tables_by_target {
            site.targets = successors
                .iter()
                .zip(&counts.edges[block])
                .map(target)
                .collect();
        }
        site.compares_index = !options.jump_tables_by_target;
        site.are_flags_live = are_flags_live(layout, successors);
        let entry_bytes = if table.is_relative { 4 } else { 8 };
        site.hot_indices = inspect::table_accesses(
            memory,
            layout.code[table.load].address(),
            table.address,
            entry_bytes,
        );
        return Some(site);
    }
    let leaves = |to: &Option<Address>| {
        to.is_none_or(|to| to == layout.part.address || !layout.part.contains(to))
    };
    let own: Vec<_> = transfers
        .iter()
        .filter(|transfer| transfer.from == Some(site.address) && leaves(&transfer.to))
        .collect();
    let mut named: Vec<_> = own
        .iter()
        .filter_map(|it| Some((names::locate(binary, it.to?)?.0, it)))
        .collect();
    named.sort_by_cached_key(|(callee, _)| names::first_name(binary, callee));
    if !instruction.has(Traits::REFERENCE) {
        let target = |(callee, it): (&Function, &&Transfer)| Target {
            address: Some(callee.address),
            count: it.count,
            mispredicts: it.mispredicts,
            indices: Vec::new(),
        };
        site.targets = named.into_iter().map(target).collect();
    }
    site.method = inspect::virtual_call(
        binary,
        &layout.code[layout.blocks[block].range.start..=at],
        memory,
    );
    (!own.is_empty()).then_some(site)
}

fn are_flags_live(layout: &BoltGraph, targets: &[usize]) -> bool {
    let block = |index: usize| {
        (
            &layout.code[layout.blocks[index].range.clone()],
            layout.blocks[index].successors.to_vec(),
        )
    };
    inspect::are_flags_live(layout.binary, targets.to_vec(), block)
}
