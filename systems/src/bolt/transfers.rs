//! The branch lines that perf2bolt would write for one function or cold part.
//!
//! There is a line for each taken branch but a return, and one for each fall-through from a block
//! into the next.

use dynoscope_schemas::{Address, BranchRecord, Endpoint, Flow, RecordKind};

use super::fall_throughs::{self, FallThroughs};
use crate::bolt_model::graph::BoltGraph;
use crate::bolt_model::names;

/// An address this far past a part's end is not looked up as its padding.
const MAX_PADDING: u64 = 4096;

/// One branch line. An end of `None` is in no function, which BOLT writes as `[unknown]`.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub from: Option<Address>,
    pub to: Option<Address>,
    pub count: i64,
    pub mispredicts: i64,
}

/// The summed transfers that start in the graph's part, then those that only end in it. Each group
/// is in address order.
pub fn of_part(graph: &BoltGraph, records: &[&BranchRecord]) -> Vec<Transfer> {
    let mut transfers = Vec::with_capacity(records.len());
    add_taken_branches(&mut transfers, graph, records);
    add_fall_throughs(&mut transfers, graph, records);
    in_order(transfers, graph)
}

/// As [`of_part`], for a part that BOLT rewrote. Its blocks are then those of the original, which
/// begin at the sorted `block_starts`.
pub fn of_rewritten_part(
    graph: &BoltGraph,
    records: &[&BranchRecord],
    block_starts: &[Address],
) -> Vec<Transfer> {
    let mut transfers = Vec::with_capacity(records.len());
    add_taken_branches(&mut transfers, graph, records);
    add_unexplained_entries(&mut transfers, graph, &FallThroughs::count(graph, records));

    let counts = fall_throughs::into_starts(graph.part, records, block_starts);
    for (pair, &count) in block_starts.windows(2).zip(counts.iter().skip(1)) {
        if count > 0 {
            transfers.push(Transfer {
                from: Some(pair[0]),
                to: Some(pair[1]),
                count,
                mispredicts: 0,
            });
        }
    }
    in_order(transfers, graph)
}

fn in_order(mut transfers: Vec<Transfer>, graph: &BoltGraph) -> Vec<Transfer> {
    transfers.sort_by_key(|transfer| {
        let starts_elsewhere = !is_in_part(graph, transfer.from);
        (starts_elsewhere, transfer.from, transfer.to)
    });
    sum_equal_neighbours(&mut transfers);
    transfers
}

/// Whether BOLT files an address under the graph's part, which includes the padding after it.
pub fn belongs(graph: &BoltGraph, address: Address) -> bool {
    if graph.part.contains(address) {
        return true;
    }
    let may_be_padding = address - graph.part.end() < MAX_PADDING;
    may_be_padding
        && names::locate(graph.binary, address).is_some_and(|(part, _)| part.id == graph.part.id)
}

fn is_in_part(graph: &BoltGraph, address: Option<Address>) -> bool {
    address.is_some_and(|address| belongs(graph, address))
}

fn add_taken_branches(transfers: &mut Vec<Transfer>, graph: &BoltGraph, records: &[&BranchRecord]) {
    for record in records {
        if record.kind != RecordKind::Branch {
            continue;
        }
        let from = record.from.here();
        let touches_part = is_in_part(graph, from) || is_in_part(graph, record.to.here());
        if touches_part && !from.is_some_and(|from| is_return(graph, from)) {
            transfers.push(Transfer {
                from: address_in_function(graph, record.from),
                to: address_in_function(graph, record.to),
                count: record.count,
                mispredicts: record.mispredicts,
            });
        }
    }
}

fn is_return(graph: &BoltGraph, address: Address) -> bool {
    // A decoded instruction is likely to be in the cache, and the file's bytes are not.
    match graph.position_of(address) {
        Some(index) => graph.code[index].flow() == Flow::Return,
        None => graph.binary.is_return(address),
    }
}

/// An endpoint's address, if BOLT files that under some function.
fn address_in_function(graph: &BoltGraph, endpoint: Endpoint) -> Option<Address> {
    endpoint.here().filter(|address| {
        graph.part.contains(*address) || names::locate(graph.binary, *address).is_some()
    })
}

fn add_unexplained_entries(
    transfers: &mut Vec<Transfer>,
    graph: &BoltGraph,
    fall_throughs: &FallThroughs,
) {
    if fall_throughs.unexplained_entries > 0 {
        transfers.push(Transfer {
            from: None,
            to: Some(graph.part.address),
            count: fall_throughs.unexplained_entries,
            mispredicts: 0,
        });
    }
}

fn add_fall_throughs(transfers: &mut Vec<Transfer>, graph: &BoltGraph, records: &[&BranchRecord]) {
    let fall_throughs = FallThroughs::count(graph, records);
    add_unexplained_entries(transfers, graph, &fall_throughs);
    for (block, &count) in fall_throughs.into_next_block.iter().enumerate() {
        if count > 0 {
            transfers.push(Transfer {
                from: Some(graph.last_address_of(block)),
                to: Some(graph.start_of(block + 1)),
                count,
                mispredicts: 0,
            });
        }
    }
}

fn sum_equal_neighbours(transfers: &mut Vec<Transfer>) {
    transfers.dedup_by(|later, earlier| {
        let is_same = later.from == earlier.from && later.to == earlier.to;
        if is_same {
            earlier.count = earlier.count.saturating_add(later.count);
            earlier.mispredicts = earlier.mispredicts.saturating_add(later.mispredicts);
        }
        is_same
    });
}
