//! BOLT's block and edge counts for one function, from plain samples.

use dynoscope_schemas::{BranchRecord, RecordKind};

use super::counts::Counts;
use super::mix;
use crate::bolt_model::graph::{BoltGraph, Exit};

const SCALE: i64 = 1000;

pub fn counts(layout: &BoltGraph, records: &[&BranchRecord], event: &str) -> Counts {
    let mut counts = Counts::zero(layout);
    for record in records
        .iter()
        .filter(|record| record.kind == RecordKind::Sample)
    {
        if let Some(block) = record
            .from
            .here()
            .and_then(|address| layout.block_at(address))
        {
            counts.blocks[block] =
                counts.blocks[block].saturating_add(record.count.saturating_mul(SCALE));
        }
    }
    for (block, count) in layout
        .blocks
        .iter()
        .zip(&mut counts.blocks)
        .filter(|(_, count)| **count > 0)
    {
        let mix = mix::of_range(layout, block.range.clone());
        if event.contains("cycles") || event.contains("instructions") {
            *count /= i64::from(mix.instructions - mix.plt_calls);
        } else if event.contains("branches") {
            let ends_in_call = layout.exits[block.range.end - 1] == Exit::ConditionalTailCall;
            *count /= i64::from(mix.calls - mix.plt_calls + u32::from(ends_in_call) + 1);
        }
        counts.executions =
            counts
                .executions
                .saturating_add(if block.is_entry { *count } else { 0 });
    }
    guess_edges(layout, &mut counts);
    counts
}

/// Shares each block's count among its predecessors, by their own counts.
fn guess_edges(layout: &BoltGraph, counts: &mut Counts) {
    let mut incoming: Vec<Vec<(usize, usize)>> = vec![Vec::new(); layout.blocks.len()];
    for (source, block) in layout.blocks.iter().enumerate() {
        block
            .successors
            .iter()
            .enumerate()
            .for_each(|(edge, target)| incoming[*target].push((source, edge)));
    }
    let sampled: Vec<f64> = counts.blocks.iter().map(|count| *count as f64).collect();
    let successor_totals: Vec<f64> = layout
        .blocks
        .iter()
        .map(|block| block.successors.iter().map(|next| sampled[*next]).sum())
        .collect();
    for (target, edges) in incoming.iter().enumerate() {
        let weight = |&(source, _): &(usize, usize)| {
            let forks = layout.blocks[source].successors.len() > 1
                || layout.branch_of(source) == Exit::ConditionalTailCall;
            match source == target {
                true => 0.0,
                false if edges.len() > 1 && forks && successor_totals[source] > 0.0 => {
                    sampled[source] * (sampled[target] / successor_totals[source])
                }
                false => sampled[source],
            }
        };
        let mut weights: Vec<f64> = edges.iter().map(weight).collect();
        if let Some(own) = edges.iter().position(|(source, _)| *source == target) {
            weights[own] = (sampled[target] - weights.iter().sum::<f64>()).max(0.0);
        }
        let (total, mut entered) = (weights.iter().sum::<f64>(), 0_i64);
        for (&(source, edge), weight) in edges.iter().zip(weights) {
            let share = if total == 0.0 {
                1.0 / edges.len() as f64
            } else {
                weight / total
            };
            counts.edges[source][edge].count = (sampled[target] * share) as i64;
            entered = entered.saturating_add(counts.edges[source][edge].count);
        }
        counts.blocks[target] = counts.blocks[target].max(entered);
    }
}
