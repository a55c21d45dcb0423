//! BOLT's block and edge counts, from branch lines.
//!
//! Each line is put on an edge, and a block counts what comes into it. BOLT solves for no missing
//! edge: it only raises a block to the largest count that touches it.

use dynoscope_schemas::{Address, Flow, Traits};

use super::BoltCounts;
use super::edge_match::{EdgeMatch, match_edge};
use crate::bolt::mix;
use crate::bolt::transfers::{self, Transfer};
use crate::bolt_model::graph::{BoltGraph, Exit};
use crate::profile::model::RecordCounts;

/// `is_bolted` says that the profile was taken on BOLT's output and mapped back to this binary.
/// Its addresses are then approximate, and BOLT checks them less.
pub fn count(graph: &BoltGraph, transfers: &[Transfer], is_bolted: bool) -> BoltCounts {
    let mut reader = TransferReader {
        graph,
        is_bolted,
        counts: BoltCounts::zero(graph),
        direct_calls: vec![0; graph.blocks.len()],
    };
    for transfer in transfers {
        reader.add(transfer);
    }

    let mut counts = reader.counts;
    if counts.is_stale {
        return BoltCounts {
            executions: counts.executions,
            is_stale: true,
            ..BoltCounts::zero(graph)
        };
    }
    add_incoming_edges(graph, &mut counts);
    pass_through_nops(graph, &mut counts);
    raise_to_largest_count(graph, &mut counts, &reader.direct_calls);
    counts
}

struct TransferReader<'a> {
    graph: &'a BoltGraph<'a>,
    is_bolted: bool,
    counts: BoltCounts,
    /// By block: the largest count of a direct call in it.
    direct_calls: Vec<i64>,
}

impl TransferReader<'_> {
    fn add(&mut self, transfer: &Transfer) {
        let graph = self.graph;
        let start = graph.part.address;
        let from = address_in_part(graph, transfer.from);
        let to = address_in_part(graph, transfer.to);

        if let Some(to) = to
            && (from.is_none() || to == start)
        {
            self.add_entry(to, transfer.count);
        }

        // A non-simple function gets an execution count, and no more.
        if graph.obstacle.is_some() {
            return;
        }
        let Some(from) = from else {
            return;
        };
        if to.is_none_or(|to| to == start) {
            self.add_call(from, transfer.count);
        }
        match to {
            Some(to) => self.add_inner_branch(from, to, transfer),
            None => self.check_leaving_branch(from),
        }
    }

    fn add_entry(&mut self, to: Address, count: i64) {
        let graph = self.graph;
        if to == graph.part.address {
            self.counts.executions = self.counts.executions.saturating_add(count);
        }
        if let Some(block) = graph.block_at(to)
            && graph.start_of(block) == to
            && (graph.blocks[block].is_entry || graph.blocks[block].is_landing_pad)
        {
            self.counts.add_to_block(block, count);
        }
    }

    /// Notes the count of a direct call or tail call. Other instructions are passed over.
    fn add_call(&mut self, from: Address, count: i64) {
        let graph = self.graph;
        let Some(index) = graph.position_of(from) else {
            return;
        };
        let Some(block) = graph.block_at(from) else {
            return;
        };

        if graph.exits[index] == Exit::ConditionalTailCall {
            self.counts.tail_calls[block] = count;
        } else if mix::is_call(graph, index) && graph.code[index].target().is_some() {
            self.direct_calls[block] = self.direct_calls[block].max(count);
        }
    }

    fn add_inner_branch(&mut self, from: Address, to: Address, transfer: &Transfer) {
        let counts = RecordCounts::of_branches(transfer.count, transfer.mispredicts);
        let edges = &mut self.counts.edges;
        match match_edge(self.graph, from, to, self.is_bolted) {
            EdgeMatch::Edge { block, successor } => {
                edges[block][successor].add(counts);
            }
            EdgeMatch::NotTakenThrough { block, skipped } => {
                edges[block][1].add(counts);
                edges[skipped][0].add(counts);
            }
            EdgeMatch::Uncounted => {}
            EdgeMatch::Rejected => self.counts.is_stale = true,
        }
    }

    /// A line that leaves the part must start at an instruction that can pass control on.
    fn check_leaving_branch(&mut self, from: Address) {
        let graph = self.graph;
        let can_leave = graph
            .position_of(from)
            .is_some_and(|index| graph.code[index].flow() != Flow::Next);
        if !can_leave && !self.is_bolted {
            self.counts.is_stale = true;
        }
    }
}

fn address_in_part(graph: &BoltGraph, address: Option<Address>) -> Option<Address> {
    address.filter(|address| transfers::belongs(graph, *address))
}

fn add_incoming_edges(graph: &BoltGraph, counts: &mut BoltCounts) {
    for (index, block) in graph.blocks.iter().enumerate() {
        for (edge, &successor) in block.successors.iter().enumerate() {
            // What goes to the first block has been counted as an entry.
            if successor != 0 {
                counts.add_to_block(successor, counts.edges[index][edge].count);
            }
        }
    }
}

/// A block of one nop hands its count on, if the profile has none for its edge.
fn pass_through_nops(graph: &BoltGraph, counts: &mut BoltCounts) {
    for (index, block) in graph.blocks.iter().enumerate() {
        let is_one_nop = block.range.len() == 1
            && (graph.last_instruction(index).has(Traits::NOP)
                || graph.branch_of(index) == Exit::Erased);
        if is_one_nop
            && let [successor] = block.successors[..]
            && counts.edges[index][0].count == 0
        {
            let count = counts.blocks[index];
            counts.edges[index][0].count = count;
            counts.add_to_block(successor, count);
        }
    }
}

/// Raises each block to its largest single edge or direct call, as `--fix-block-counts` does.
fn raise_to_largest_count(graph: &BoltGraph, counts: &mut BoltCounts, direct_calls: &[i64]) {
    for (index, block) in graph.blocks.iter().enumerate() {
        counts.raise_block(index, direct_calls[index]);
        counts.raise_block(index, counts.tail_calls[index]);
        for (edge, &successor) in block.successors.iter().enumerate() {
            let count = counts.edges[index][edge].count;
            counts.raise_block(index, count);
            counts.raise_block(successor, count);
        }
    }
}
