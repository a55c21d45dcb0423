//! The branch lines that perf2bolt would write for one function: taken branches without returns, and fall-throughs.

use crate::resolve::records::FunctionRecords;
use bevy_ecs::prelude::Query;
use dynoscope_schemas::{
    Address, Basis, BranchRecord, Endpoint, Flow, RecordKind, RecordStatus, RunEntry,
};

use crate::bolt_model::graph::BoltGraph;
use crate::bolt_model::names;

#[derive(Clone, Copy)]
pub struct Transfer {
    /// `None` is `[unknown]`.
    pub from: Option<Address>,
    pub to: Option<Address>,
    pub count: i64,
    pub mispredicts: i64,
}

/// The summed transfers that start in the layout's function, then those that only end in it, each kind in order.
pub fn of_part(layout: &BoltGraph, records: &[&BranchRecord]) -> Vec<Transfer> {
    let mut transfers = Vec::with_capacity(records.len());
    let is_here = |address: Option<Address>| address.is_some_and(|it| belongs(layout, it));
    // By block: runs that crossed into it, as differences, so that a long run costs no more than a short one.
    let mut crossings = vec![0_i128; layout.blocks.len() + 1];
    let breaks = broken_boundaries(layout);
    for record in records.iter().filter(|it| {
        is_here(it.from.here()) || (it.kind == RecordKind::Branch && is_here(it.to.here()))
    }) {
        match record.kind {
            RecordKind::Branch
                if !record
                    .from
                    .here()
                    .is_some_and(|from| is_return(layout, from)) =>
            {
                let (from, to) = (known(layout, record.from), known(layout, record.to));
                transfers.push(Transfer {
                    from,
                    to,
                    count: record.count,
                    mispredicts: record.mispredicts,
                });
            }
            RecordKind::Run if layout.has_graph => {
                if let Some((first, last)) =
                    span(layout, record).filter(|(first, last)| breaks[*first] == breaks[*last])
                {
                    crossings[first + 1] += i128::from(record.count);
                    crossings[last + 1] -= i128::from(record.count);
                }
            }
            _ => {}
        }
    }
    let (mut crossing, counted) = (0, fall_throughs_from_counts(layout, records));
    // callgrind records no call to a signal handler or to a thread's first function.
    if let Some(unexplained) = counted
        .first()
        .and_then(|count| i64::try_from(*count).ok())
        .filter(|count| *count > 0)
    {
        transfers.push(Transfer {
            from: None,
            to: Some(layout.part.address),
            count: unexplained,
            mispredicts: 0,
        });
    }
    for block in (1..layout.blocks.len()).filter(|_| layout.has_graph) {
        crossing += crossings[block];
        let count = (crossing + counted.get(block).copied().unwrap_or(0).max(0))
            .try_into()
            .unwrap_or(i64::MAX);
        if count > 0 && breaks[block] == breaks[block - 1] {
            transfers.push(Transfer {
                from: Some(layout.last_address_of(block - 1)),
                to: Some(layout.start_of(block)),
                count,
                mispredicts: 0,
            });
        }
    }
    transfers.sort_by_key(|transfer| (!is_here(transfer.from), transfer.from, transfer.to));
    transfers.dedup_by(|later, earlier| {
        let is_same = (later.from, later.to) == (earlier.from, earlier.to);
        if is_same {
            earlier.count = earlier.count.saturating_add(later.count);
            earlier.mispredicts = earlier.mispredicts.saturating_add(later.mispredicts);
        }
        is_same
    });
    transfers
}

/// Whether BOLT files an address under the layout's function, its padding included.
pub fn belongs(layout: &BoltGraph, address: Address) -> bool {
    let may_be_padding = address - layout.part.end() < 4096;
    layout.part.contains(address)
        || (may_be_padding
            && names::locate(layout.binary, address).is_some_and(|(it, _)| it.id == layout.part.id))
}

fn known(layout: &BoltGraph, end: Endpoint) -> Option<Address> {
    end.here().filter(|address| {
        layout.part.contains(*address) || names::locate(layout.binary, *address).is_some()
    })
}

/// The decoded instruction is in the cache, and the file's bytes are not.
fn is_return(layout: &BoltGraph, address: Address) -> bool {
    layout.index_of(address).map_or_else(
        || layout.binary.is_return(address),
        |at| layout.code[at].flow() == Flow::Return,
    )
}

/// By block: how many boundaries before it have no edge across.
fn broken_boundaries(layout: &BoltGraph) -> Vec<usize> {
    let is_broken =
        |block: usize| block > 0 && !layout.blocks[block - 1].successors.contains(&block);
    (0..layout.blocks.len())
        .scan(0, |total, block| {
            Some(*total + usize::from(is_broken(block))).inspect(|sum| *total = *sum)
        })
        .collect()
}

/// A run's first and last block. One that resumes after a call also covers the edge from that call.
fn span(layout: &BoltGraph, run: &BranchRecord) -> Option<(usize, usize)> {
    let (start, end) = (run.from.here()?, run.to.here()?);
    let (first, last) = (
        layout.block_at(start)?,
        layout.block_at(end).filter(|_| start <= end)?,
    );
    let block = &layout.blocks[first];
    let is_return = match run.entry {
        RunEntry::Inside => false,
        RunEntry::Outside => !block.is_entry && !block.is_landing_pad,
        RunEntry::Return => true,
    };
    let follows_call =
        first > 0 && start == layout.start_of(first) && layout.last_of(first - 1).flow().is_call();
    Some((first - usize::from(is_return && follows_call), last))
}

/// With a count for each instruction, what did not branch into a block fell into it. Empty for other profiles.
fn fall_throughs_from_counts(layout: &BoltGraph, records: &[&BranchRecord]) -> Vec<i128> {
    let mut counts = Vec::new();
    for record in records
        .iter()
        .filter(|record| record.basis == Basis::Instructions)
    {
        counts.resize(layout.blocks.len(), 0);
        let block = record.to.here().and_then(|to| {
            layout
                .block_at(to)
                .filter(|block| layout.start_of(*block) == to)
        });
        if let Some(block) = block.filter(|block| !layout.blocks[*block].is_landing_pad) {
            counts[block] += i128::from(if record.kind == RecordKind::Instruction {
                record.count
            } else {
                -record.count
            });
        }
    }
    counts
}

/// A function's records that BOLT would get to see.
pub fn usable<'a>(
    own: &FunctionRecords,
    records: &'a Query<(&BranchRecord, &RecordStatus)>,
) -> Vec<&'a BranchRecord> {
    let all = own
        .leaving
        .iter()
        .chain(&own.arriving)
        .filter_map(|entity| records.get(*entity).ok());
    all.filter(|(_, status)| **status != RecordStatus::Kernel)
        .map(|(record, _)| record)
        .collect()
}
