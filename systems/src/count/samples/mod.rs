//! Block and edge counts from plain samples: the flow that makes the samples most likely.
//!
//! A block of `n` instructions that runs `x` times draws a Poisson number of samples with mean
//! `n x`. Seeing `s` costs `n x - s ln x`, which is convex. So the best counts that conserve flow
//! are a minimum-cost circulation. It pools the samples of blocks that must run equally often, and
//! fills in those that no sample hit.
//!
//! In the network, each block is an arc from its start node to its end node. One more node stands
//! for all that is outside the function, and closes the circulation.
//!
//! Samples of instructions then get a second pass, with what other functions tell (`across_calls`).

mod across_calls;
mod outline;

use dynoscope_schemas::{
    BlockCounts, Edge, EdgeKind, Edges, Evidence, FunctionState, Hits, RecordKind, Terminator,
};

pub use self::across_calls::SampledCalls;
pub use self::outline::Outline;
use super::circulation::{ArcCost, Network};
use super::dispatch::{Dispatches, end_node, start_node};
use super::function::{FunctionCounts, FunctionProfile, ShapedBlock, Span};
use crate::binary::Binary;

/// One plain sample counts as this many executed instructions, so that fractions of a sample
/// survive in whole numbers.
pub const SAMPLE_SCALE: i64 = 1000;
/// The cost, in instructions, of an exception, and of entering or leaving a function other than by
/// its entry, a return or a tail call.
const UNUSUAL: ArcCost = ArcCost::linear(40.0);
const FREE: ArcCost = ArcCost::linear(0.0);
/// More samples than this are scaled down for the solver, so that sums of flows cannot overflow.
const MOST_SAMPLES: f64 = 1e11;

/// What speaks for a count: `samples` were seen where each execution exposes `instructions`.
#[derive(Clone, Copy, Default)]
pub struct Observation {
    instructions: f64,
    samples: f64,
}

impl Observation {
    /// A belief that the count is `expected`, as firm as if this many samples had shown it.
    fn belief(expected: f64, samples: f64) -> Self {
        let instructions = samples / expected;
        Self {
            instructions,
            samples,
        }
    }

    fn add(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.samples += other.samples;
    }

    fn cost(self, divisor: f64) -> ArcCost {
        ArcCost::poisson(
            self.instructions,
            self.samples / divisor * SAMPLE_SCALE as f64,
        )
    }
}

pub struct Observations {
    blocks: Vec<Observation>,
    entries: Observation,
}

impl Observations {
    /// The function's own samples. One of this `period` counts as one, and any other in proportion.
    pub fn of(profile: &FunctionProfile, period: i64) -> Self {
        let unseen = |block: &ShapedBlock| Observation {
            instructions: block.shape.mix.instructions.into(),
            samples: 0.0,
        };
        let mut blocks: Vec<Observation> = profile.blocks.iter().map(unseen).collect();
        for (record, attachment) in profile.records {
            if record.kind == RecordKind::Sample
                && let Some(position) = attachment.source_in(profile.function)
            {
                let block = &mut blocks[profile.block_containing(position)];
                block.samples += record.cost as f64 / period as f64;
            }
        }
        Self {
            blocks,
            entries: Observation::default(),
        }
    }

    fn total_samples(&self) -> f64 {
        self.blocks.iter().map(|block| block.samples).sum()
    }
}

pub fn estimate(
    binary: &Binary,
    blocks: &[ShapedBlock],
    seen: &Observations,
    edges: &mut Edges,
) -> FunctionCounts {
    let total_samples = seen.total_samples();
    if total_samples == 0.0 {
        let hits = Hits::new(None, FunctionState::NotSeen);
        return FunctionCounts::zero(hits, Evidence::Unknown, edges);
    }

    let divisor = (total_samples / MOST_SAMPLES).max(1.0);
    let dispatches = Dispatches::find(edges);
    let first_hub = outside_node(blocks) + 1;
    let mut network = Network::new(first_hub + dispatches.len());
    for (index, block) in seen.blocks.iter().enumerate() {
        network.add_arc(start_node(index), end_node(index), block.cost(divisor));
    }
    let edge_arcs = add_edge_arcs(&mut network, edges, &dispatches);
    let hub_arcs = dispatches.add_arcs(&mut network, first_hub);
    let boundary = add_boundary_arcs(&mut network, blocks, edges, seen.entries.cost(divisor));

    let mut flows = network.solve();
    for flow in &mut flows {
        *flow = (*flow as f64 * divisor) as i64;
    }
    let mut edge_flows: Vec<i64> = edge_arcs
        .iter()
        .map(|arc| arc.map_or(0, |arc| flows[arc]))
        .collect();
    dispatches.share_out(&hub_arcs, &flows, &mut edge_flows);
    counts_from_flows(binary, blocks, &flows, &edge_flows, &boundary, edges)
}

fn outside_node(blocks: &[ShapedBlock]) -> usize {
    2 * blocks.len()
}

/// Returns the arc of each edge, or `None` for one that goes through a hub.
fn add_edge_arcs(
    network: &mut Network,
    edges: &Edges,
    dispatches: &Dispatches,
) -> Vec<Option<usize>> {
    let mut arcs = Vec::with_capacity(edges.len());
    for edge in edges.iter() {
        if dispatches.includes(edge) {
            arcs.push(None);
            continue;
        }
        let cost = match edge.kind {
            EdgeKind::Exception => UNUSUAL,
            _ => FREE,
        };
        let from = end_node(edge.from as usize);
        let to = start_node(edge.to as usize);
        arcs.push(Some(network.add_arc(from, to, cost)));
    }
    arcs
}

/// The arcs by which flow enters and leaves the function.
struct BoundaryArcs {
    entry: usize,
    /// By block; `None` if it cannot leave the function.
    exits: Vec<Option<usize>>,
}

/// Besides the entry and the exits, this joins each block that lacks a predecessor or a successor
/// to the outside, so that its samples can be explained.
fn add_boundary_arcs(
    network: &mut Network,
    blocks: &[ShapedBlock],
    edges: &Edges,
    entry_cost: ArcCost,
) -> BoundaryArcs {
    let mut has_predecessor = vec![false; blocks.len()];
    let mut has_successor = vec![false; blocks.len()];
    for edge in edges.iter() {
        has_successor[edge.from as usize] = true;
        has_predecessor[edge.to as usize] = true;
    }

    let outside = outside_node(blocks);
    let entry = network.add_arc(outside, start_node(0), entry_cost);
    let mut exits = Vec::with_capacity(blocks.len());
    for (index, block) in blocks.iter().enumerate() {
        let exit = if can_leave_function(block.shape.terminator) {
            Some(network.add_arc(end_node(index), outside, FREE))
        } else if !has_successor[index] {
            Some(network.add_arc(end_node(index), outside, UNUSUAL))
        } else {
            None
        };
        exits.push(exit);

        if index > 0 && !has_predecessor[index] {
            network.add_arc(outside, start_node(index), UNUSUAL);
        }
    }
    BoundaryArcs { entry, exits }
}

pub fn can_leave_function(terminator: Terminator) -> bool {
    matches!(
        terminator,
        Terminator::Return
            | Terminator::TailCall
            | Terminator::ForwardTailCall
            | Terminator::BackwardTailCall
            | Terminator::IndirectTailCall
            | Terminator::UnresolvedJump
            | Terminator::StubJump
            | Terminator::VeneerJump
    )
}

/// `flows` is by arc, and starts with the blocks.
fn counts_from_flows(
    binary: &Binary,
    blocks: &[ShapedBlock],
    flows: &[i64],
    edge_flows: &[i64],
    boundary: &BoundaryArcs,
    edges: &mut Edges,
) -> FunctionCounts {
    // A function that ran was entered, even if that rounds to 0 beside the counts of its loops.
    let hits = Hits::new(Some(flows[boundary.entry].max(1)), FunctionState::Ran);
    let mut function_counts = FunctionCounts::zero(hits, Evidence::Estimated, edges);
    for (edge, flow) in edges.0.iter_mut().zip(edge_flows) {
        edge.executions = *flow;
    }

    for (index, block) in blocks.iter().enumerate() {
        if flows[index] > 0 {
            let exit_flow = boundary.exits[index].map_or(0, |arc| flows[arc]);
            let mut counts = BlockCounts::whole(flows[index], Evidence::Estimated);
            counts.taken = times_taken(block, edges.leaving(index), exit_flow);
            function_counts.push_block(block.block, counts);
            let part = binary.function_at(block.block.address);
            let span = part.map(|part| Span::new(part.id, block.instructions(), flows[index]));
            function_counts.spans.extend(span);
        }
    }
    function_counts
}

/// How often a block's conditional branch was taken. A conditional tail call has no edge for that.
fn times_taken(block: &ShapedBlock, leaving: &[Edge], exit_flow: i64) -> i64 {
    if let Some(taken) = leaving.iter().find(|edge| edge.kind == EdgeKind::Taken) {
        return taken.executions;
    }
    match block.shape.terminator {
        Terminator::ForwardTailCall | Terminator::BackwardTailCall => exit_flow,
        _ => 0,
    }
}
