//! Block and edge counts from plain samples: the flow that makes the samples most likely.
//!
//! A block of `n` instructions that runs `x` times draws a Poisson number of samples with mean `n x`. Seeing `s`
//! costs `n x - s ln x`, which is convex. So the best counts that conserve flow are a minimum-cost circulation.
//! It pools the samples of blocks that must run equally often, and fills in those that no sample hit.

use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, EdgeKind, Edges, Evidence, FunctionState, Hits, RecordKind,
    Terminator,
};

use super::cells::Counter;
use super::circulation::Network;
use super::function::Counted;

/// One plain sample counts as this many executed instructions, so that fractions of a sample survive in whole numbers.
pub const SAMPLE_SCALE: i64 = 1000;
/// In instructions: what it costs to enter or leave other than by the function's entry, a return or a tail call.
const UNUSUAL: f64 = 40.0;
/// Keeps sums of flows from overflowing.
const MOST_SAMPLES: f64 = 1e11;

pub fn estimate(counter: &Counter, blocks: &[(&Block, &BlockShape)], edges: &mut Edges) -> Counted {
    let mut samples = vec![0.0; blocks.len()];
    for (record, attachment) in counter
        .records
        .iter()
        .filter(|(record, _)| record.kind == RecordKind::Sample)
    {
        if let Some(at) = attachment.source_in(counter.function) {
            samples[blocks.partition_point(|(block, _)| block.instructions().end <= at)] +=
                record.count as f64;
        }
    }
    let total: f64 = samples.iter().sum();
    if total == 0.0 {
        return Counted::flat(
            Hits::new(None, FunctionState::NotSeen),
            Evidence::Unknown,
            edges,
        );
    }
    let shrink = (total / MOST_SAMPLES).max(1.0);
    let (entrance, exit, outside) = (
        |block: usize| 2 * block,
        |block: usize| 2 * block + 1,
        2 * blocks.len(),
    );
    let mut network = Network::new(outside + 1);
    for (index, (_, shape)) in blocks.iter().enumerate() {
        network.add(
            entrance(index),
            exit(index),
            shape.mix.instructions.into(),
            samples[index] / shrink * SAMPLE_SCALE as f64,
        );
    }
    let (mut is_entered, mut is_left) = (vec![false; blocks.len()], vec![false; blocks.len()]);
    for edge in edges.iter() {
        network.add(
            exit(edge.from as usize),
            entrance(edge.to as usize),
            if edge.kind == EdgeKind::Exception {
                UNUSUAL
            } else {
                0.0
            },
            0.0,
        );
        (is_left[edge.from as usize], is_entered[edge.to as usize]) = (true, true);
    }
    let entry = network.add(outside, entrance(0), 0.0, 0.0);
    let mut exits = Vec::with_capacity(blocks.len());
    for (index, (_, shape)) in blocks.iter().enumerate() {
        use Terminator::*;
        let cost = match shape.terminator {
            Return | TailCall | ForwardTailCall | BackwardTailCall | IndirectTailCall
            | UnresolvedJump | StubJump | VeneerJump => Some(0.0),
            _ => (!is_left[index]).then_some(UNUSUAL),
        };
        exits.push(cost.map(|cost| network.add(exit(index), outside, cost, 0.0)));
        if index > 0 && !is_entered[index] {
            network.add(outside, entrance(index), UNUSUAL, 0.0);
        }
    }
    let flows: Vec<i64> = network
        .solve()
        .into_iter()
        .map(|flow| (flow as f64 * shrink) as i64)
        .collect();

    // It ran, so it was entered, however seldom beside the turns of its loops.
    let mut counted = Counted::flat(
        Hits::new(Some(flows[entry].max(1)), FunctionState::Ran),
        Evidence::Estimated,
        edges,
    );
    edges
        .0
        .iter_mut()
        .zip(&flows[blocks.len()..])
        .for_each(|(edge, flow)| edge.executions = *flow);
    for (index, (block, _)) in blocks
        .iter()
        .enumerate()
        .filter(|(index, _)| flows[*index] > 0)
    {
        let mut counts = BlockCounts::whole(flows[index], Evidence::Estimated);
        counts.taken = match (
            blocks[index].1.terminator,
            edges
                .leaving(index)
                .iter()
                .find(|edge| edge.kind == EdgeKind::Taken),
        ) {
            (_, Some(taken)) => taken.executions,
            (Terminator::ForwardTailCall | Terminator::BackwardTailCall, _) => {
                exits[index].map_or(0, |arc| flows[arc])
            }
            _ => 0,
        };
        counted
            .blocks
            .push((block.instructions().start as u32, counts));
    }
    counted
}
