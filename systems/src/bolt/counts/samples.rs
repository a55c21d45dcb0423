//! BOLT's block and edge counts, from plain samples.
//!
//! A block counts the samples that hit it. Samples say nothing of edges, so BOLT guesses those.

use dynoscope_schemas::{BranchRecord, RecordKind};

use super::BoltCounts;
use crate::bolt::mix;
use crate::bolt_model::graph::{BoltGraph, Exit};

/// What one sample counts, so that dividing by a block's size loses little.
const COUNT_PER_SAMPLE: i64 = 1000;

/// `event` is the name of what was sampled.
pub fn count(graph: &BoltGraph, records: &[&BranchRecord], event: &str) -> BoltCounts {
    let mut counts = BoltCounts::zero(graph);
    for record in records {
        if record.kind == RecordKind::Sample
            && let Some(address) = record.from.here()
            && let Some(block) = graph.block_at(address)
        {
            counts.add_to_block(block, record.count.saturating_mul(COUNT_PER_SAMPLE));
        }
    }

    for (block, count) in counts.blocks.iter_mut().enumerate() {
        if *count > 0 {
            *count /= i64::from(events_per_execution(graph, block, event));
            if graph.blocks[block].is_entry {
                counts.executions = counts.executions.saturating_add(*count);
            }
        }
    }

    guess_edges(graph, &mut counts);
    counts
}

/// How many events BOLT takes one execution of a block to cause. It goes by the event's name.
fn events_per_execution(graph: &BoltGraph, block: usize, event: &str) -> u32 {
    let mix = mix::of_block(graph, block);
    // The mix includes an instruction and a call for each PLT stub, and those lie elsewhere.
    if event.contains("cycles") || event.contains("instructions") {
        mix.instructions - mix.plt_calls
    } else if event.contains("branches") {
        let ends_in_call = graph.branch_of(block) == Exit::ConditionalTailCall;
        mix.calls - mix.plt_calls + u32::from(ends_in_call) + 1
    } else {
        1
    }
}

/// Shares each block's count among the edges into it, by the counts of their sources.
fn guess_edges(graph: &BoltGraph, counts: &mut BoltCounts) {
    let guesser = EdgeGuesser::new(graph, &counts.blocks);
    for (target, edges) in incoming_edges(graph).iter().enumerate() {
        let weights = guesser.weights(target, edges);
        let total_weight: f64 = weights.iter().sum();

        let mut entered = 0_i64;
        for (edge, weight) in edges.iter().zip(weights) {
            let share = if total_weight == 0.0 {
                1.0 / edges.len() as f64
            } else {
                weight / total_weight
            };
            let count = (guesser.sampled[target] * share) as i64;
            counts.edges[edge.source][edge.successor].count = count;
            entered = entered.saturating_add(count);
        }
        counts.raise_block(target, entered);
    }
}

#[derive(Clone, Copy)]
struct IncomingEdge {
    source: usize,
    /// The edge's position among the successors of its source.
    successor: usize,
}

/// By block: the edges into it.
fn incoming_edges(graph: &BoltGraph) -> Vec<Vec<IncomingEdge>> {
    let mut incoming = vec![Vec::new(); graph.blocks.len()];
    for (source, block) in graph.blocks.iter().enumerate() {
        for (successor, &target) in block.successors.iter().enumerate() {
            incoming[target].push(IncomingEdge { source, successor });
        }
    }
    incoming
}

struct EdgeGuesser<'a> {
    graph: &'a BoltGraph<'a>,
    /// By block: its count from the samples alone.
    sampled: Vec<f64>,
    /// By block: the sum of that over its successors.
    successor_totals: Vec<f64>,
}

impl<'a> EdgeGuesser<'a> {
    fn new(graph: &'a BoltGraph<'a>, block_counts: &[i64]) -> Self {
        let sampled: Vec<f64> = block_counts.iter().map(|count| *count as f64).collect();
        let successor_totals = graph
            .blocks
            .iter()
            .map(|block| block.successors.iter().map(|next| sampled[*next]).sum())
            .collect();
        Self {
            graph,
            sampled,
            successor_totals,
        }
    }

    /// The weight of each of the edges into `target`.
    fn weights(&self, target: usize, edges: &[IncomingEdge]) -> Vec<f64> {
        let mut weights = Vec::with_capacity(edges.len());
        for &IncomingEdge { source, .. } in edges {
            let weight = if source == target {
                0.0
            } else if edges.len() > 1 {
                self.sampled[source] * self.probability(source, target)
            } else {
                self.sampled[source]
            };
            weights.push(weight);
        }

        // A block's edge to itself takes what the others leave unexplained.
        if let Some(self_loop) = edges.iter().position(|edge| edge.source == target) {
            let others: f64 = weights.iter().sum();
            weights[self_loop] = (self.sampled[target] - others).max(0.0);
        }
        weights
    }

    /// How likely `source` is to go on to `target`, going by the counts of its successors.
    fn probability(&self, source: usize, target: usize) -> f64 {
        let forks = self.graph.blocks[source].successors.len() > 1
            || self.graph.branch_of(source) == Exit::ConditionalTailCall;
        if forks && self.successor_totals[source] > 0.0 {
            self.sampled[target] / self.successor_totals[source]
        } else {
            1.0
        }
    }
}
