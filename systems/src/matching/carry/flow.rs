//! Infers the counts of a changed function: the flow that departs least from the old counts.
//!
//! Each matched block, and each edge between two, costs its confidence for every execution more or
//! less than it had. So where matches disagree, as when one is wrong, the majority wins. Blocks
//! without a match cost little, and carry whatever the others need.

use dynoscope_schemas::{Address, Edge, EdgeKind, Flow, Instruction, Terminator};
use rustc_hash::FxHashMap;

use super::old::OldFunction;
use super::records::{NewCounts, RecordWriter};
use crate::analysis::calls::Call;
use crate::cfg::Graph;
use crate::core::counts::{add_to, apportion, total};
use crate::count::circulation::{ArcCost, Network};
use crate::count::{can_leave_function, end_node, start_node};
use crate::profile::Location;

/// The cost of an execution of a block without a match. It prefers the shorter of two ways.
const UNMATCHED: ArcCost = ArcCost::linear(0.01);
/// The cost of entering or leaving the function where its code shows no way, or by a new dead end
/// such as a failed assertion.
const UNUSUAL: ArcCost = ArcCost::linear(10.0);
const FREE: ArcCost = ArcCost::linear(0.0);
/// What an edge weighs beside a block.
const EDGE_WEIGHT: f64 = 0.5;
/// Larger counts are cut to this, so that sums of flows cannot overflow.
const MOST_EXECUTIONS: i64 = 1 << 48;

/// What the old build suggests for a new block or edge.
#[derive(Clone, Copy, Default)]
struct Hint {
    executions: i64,
    mispredicts: i64,
    confidence: f64,
}

impl Hint {
    fn cost(self, weight: f64) -> ArcCost {
        let target = self.executions.min(MOST_EXECUTIONS);
        ArcCost::distance_from(target, weight * self.confidence.powi(2))
    }

    /// The mispredictions at the old rate.
    fn mispredicts_in(self, executions: i64) -> i64 {
        let rate = self.mispredicts as f64 / self.executions.max(1) as f64;
        (rate.min(1.0) * executions as f64).round() as i64
    }
}

#[derive(Default)]
struct Hints<'a> {
    blocks: FxHashMap<usize, Hint>,
    /// By block: the executions that did not reach its end, as when a callee threw or exited.
    unfinished: FxHashMap<usize, Hint>,
    edges: FxHashMap<(u32, u32), Hint>,
    /// By the address of the new call.
    calls: FxHashMap<Address, Vec<&'a Call>>,
}

pub fn counts(olds: &[&OldFunction], new: &Graph, writer: &RecordWriter) -> NewCounts {
    let mut hints = Hints::default();
    for old in olds {
        hints.add_blocks(old, new, writer);
        hints.add_edges(old, new, writer);
        hints.add_calls(old, new, writer);
    }
    let edges = edges_with_observed(new, &hints);
    let flows = Flows::solve(new, &edges, &hints);

    let mut counts = NewCounts::zero(new);
    for block in 0..new.blocks.len() {
        count_block(new, block, &flows, &hints, writer, &mut counts);
    }
    for (edge, &executions) in edges.iter().zip(&flows.edges) {
        let hint = hints.edges.get(&(edge.from, edge.to));
        let mispredicts = hint.map_or(0, |hint| hint.mispredicts_in(executions));
        let last = new.blocks[edge.from as usize].0.instructions().end - 1;
        let target = Location::link(new.blocks[edge.to as usize].0.address.0);
        match edge.kind {
            EdgeKind::Exception => {}
            EdgeKind::FallThrough => add_to(&mut counts.mispredicts[last], mispredicts),
            _ => counts.add_branch(&new.code[last], target, executions, mispredicts),
        }
    }
    counts
}

impl<'a> Hints<'a> {
    fn add_blocks(&mut self, old: &OldFunction, new: &Graph, writer: &RecordWriter) {
        for (instruction, &executions) in old.graph.code.iter().zip(&old.executions) {
            if let Some(place) = writer.places.of(instruction.address())
                && place.is_anchor
                && let Some(block) = new.block_at(place.new)
            {
                // BOLT may have made several copies of a block.
                let hint = self.blocks.entry(block).or_default();
                add_to(&mut hint.executions, executions);
                hint.confidence = place.confidence.into();
            }
        }
        for ((block, _), counts) in old.graph.blocks.iter().zip(&old.block_counts) {
            if counts.completions < counts.executions
                && let Some((block, confidence)) = matched_block(block.address, new, writer)
            {
                let hint = self.unfinished.entry(block).or_default();
                add_to(&mut hint.executions, counts.executions - counts.completions);
                hint.confidence = confidence;
            }
        }
    }

    fn add_edges(&mut self, old: &OldFunction, new: &Graph, writer: &RecordWriter) {
        for edge in old.graph.edges.iter() {
            let source = old.graph.blocks[edge.from as usize].0.last_address();
            let target = old.graph.blocks[edge.to as usize].0.address;
            if let Some((from, source_confidence)) = matched_block(source, new, writer)
                && let Some((to, target_confidence)) = matched_block(target, new, writer)
            {
                let hint = self.edges.entry((from as u32, to as u32)).or_default();
                add_to(&mut hint.executions, edge.executions);
                add_to(&mut hint.mispredicts, edge.mispredicts);
                hint.confidence = source_confidence.min(target_confidence);
            }
        }
    }

    fn add_calls(&mut self, old: &'a OldFunction, new: &Graph, writer: &RecordWriter) {
        for call in &old.calls {
            let was_indirect = old
                .graph
                .code
                .position_of(call.address)
                .is_some_and(|site| old.graph.code[site].target().is_none());
            if was_indirect
                && let Some(place) = writer.places.of(call.address)
                && new.code.position_of(place.new).is_some()
            {
                self.calls.entry(place.new).or_default().push(call);
            }
        }
    }
}

/// The new block of an old instruction that has a match, and the confidence in it.
fn matched_block(old: Address, new: &Graph, writer: &RecordWriter) -> Option<(usize, f64)> {
    let place = writer
        .places
        .of(old)
        .filter(|place| place.confidence > 0.0)?;
    Some((new.block_at(place.new)?, place.confidence.into()))
}

/// The function's edges, and those of its jumps that only the profile tells the targets of.
fn edges_with_observed(new: &Graph, hints: &Hints) -> Vec<Edge> {
    let mut observed: Vec<Edge> = Vec::new();
    for (&(from, to), hint) in &hints.edges {
        let terminator = new.blocks[from as usize].1.terminator;
        if hint.executions > 0 && terminator == Terminator::UnresolvedJump {
            observed.push(Edge::new(from, to, EdgeKind::Observed));
        }
    }
    observed.sort_unstable_by_key(|edge| (edge.from, edge.to));
    [&new.edges[..], &observed].concat()
}

struct Flows {
    blocks: Vec<i64>,
    /// By block: what leaves the function at its end.
    exits: Vec<i64>,
    /// By block: what leaves it before its end.
    unfinished: Vec<i64>,
    edges: Vec<i64>,
}

impl Flows {
    fn solve(new: &Graph, edges: &[Edge], hints: &Hints) -> Self {
        let block_count = new.blocks.len();
        let outside = 2 * block_count;
        let mut network = Network::new(outside + 1);
        let mut has_predecessor = vec![false; block_count];
        let mut has_successor = vec![false; block_count];

        for block in 0..block_count {
            let cost = hints
                .blocks
                .get(&block)
                .map_or(UNMATCHED, |hint| hint.cost(1.0));
            network.add_arc(start_node(block), end_node(block), cost);
        }
        for edge in edges {
            let cost = match hints.edges.get(&(edge.from, edge.to)) {
                Some(hint) => hint.cost(EDGE_WEIGHT),
                None if edge.kind == EdgeKind::Exception => ArcCost::linear(1.0),
                None => FREE,
            };
            let (from, to) = (edge.from as usize, edge.to as usize);
            network.add_arc(end_node(from), start_node(to), cost);
            has_successor[from] |= edge.kind != EdgeKind::Exception;
            has_predecessor[to] = true;
        }

        network.add_arc(outside, start_node(0), FREE);
        let mut exit_arcs = Vec::with_capacity(block_count);
        let mut unfinished_arcs = Vec::with_capacity(block_count);
        for (block, (_, shape)) in new.blocks.iter().enumerate() {
            if block > 0 && !has_predecessor[block] {
                network.add_arc(outside, start_node(block), UNUSUAL);
            }
            let mut leave = |cost| network.add_arc(end_node(block), outside, cost);
            let has_run = hints
                .blocks
                .get(&block)
                .is_some_and(|hint| hint.executions > 0);
            exit_arcs.push(if can_leave_function(shape.terminator) {
                Some(leave(FREE))
            } else if has_successor[block] {
                None
            } else {
                Some(leave(if has_run { FREE } else { UNUSUAL }))
            });
            unfinished_arcs.push(
                hints
                    .unfinished
                    .get(&block)
                    .map(|hint| leave(hint.cost(1.0))),
            );
        }

        let flows = network.solve();
        let flows_of = |arcs: Vec<Option<usize>>| {
            let arcs = arcs.into_iter();
            arcs.map(|arc| arc.map_or(0, |arc| flows[arc])).collect()
        };
        Self {
            blocks: flows[..block_count].to_vec(),
            edges: flows[block_count..][..edges.len()].to_vec(),
            exits: flows_of(exit_arcs),
            unfinished: flows_of(unfinished_arcs),
        }
    }
}

/// Counts a block's instructions, and its calls. What did not finish ended in the last call.
fn count_block(
    new: &Graph,
    block: usize,
    flows: &Flows,
    hints: &Hints,
    writer: &RecordWriter,
    counts: &mut NewCounts,
) {
    let mut executions = flows.blocks[block];
    let positions = new.blocks[block].0.instructions();
    let last_call = positions.clone().rfind(|at| new.code[*at].flow().is_call());
    for position in positions {
        let instruction = &new.code[position];
        counts.executions[position] = executions;
        let calls = match instruction.flow() {
            Flow::Call | Flow::IndirectCall => executions,
            Flow::Jump | Flow::Conditional | Flow::IndirectJump => flows.exits[block],
            _ => 0,
        };
        add_calls(instruction, calls, hints, writer, counts);
        if Some(position) == last_call {
            executions = (executions - flows.unfinished[block]).max(0);
        }
    }
}

/// An indirect call goes to its old targets, in their old proportions.
fn add_calls(
    site: &Instruction,
    executions: i64,
    hints: &Hints,
    writer: &RecordWriter,
    counts: &mut NewCounts,
) {
    if let Some(callee) = site.target() {
        return counts.add_branch(site, Location::link(callee.0), executions, 0);
    }
    let Some(old_calls) = hints.calls.get(&site.address()) else {
        return counts.add_branch(site, Location::OUTSIDE, executions, 0);
    };
    let weights: Vec<i64> = old_calls.iter().map(|call| call.executions).collect();
    let hint = Hint {
        executions: total(weights.iter().copied()),
        mispredicts: total(old_calls.iter().map(|call| call.mispredicts)),
        confidence: 1.0,
    };
    for (call, share) in old_calls.iter().zip(apportion(executions, &weights)) {
        let callee = writer.callee(site, call.callee);
        counts.add_branch(site, callee, share, hint.mispredicts_in(share));
    }
}
