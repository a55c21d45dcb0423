//! What the first estimate of one function has to tell the second, and its callers and callees.
//!
//! Counts here are in samples for each instruction, so a block of 10 instructions with a count of
//! 0.2 is expected to draw 2 samples.

use dynoscope_schemas::{EdgeKind, Edges, FunctionId, Terminator};

use super::{Observation, Observations, SAMPLE_SCALE};
use crate::count::function::{FunctionCounts, FunctionProfile};

/// The least count that the solver can tell from 0.
const LEAST_COUNT: f64 = 1.0 / SAMPLE_SCALE as f64;

/// A guess is halved if it would have drawn this many samples, since none came.
const DOUBTED_SAMPLES: f64 = 0.4;

pub struct Outline {
    pub function: FunctionId,
    /// Its own samples.
    pub(super) seen: Observations,
    /// By block: the count guessed for it, if the first estimate left it out.
    pub(super) guesses: Vec<Option<f64>>,
    pub(super) entries: f64,
    /// What it shows of its entries: the blocks that run at most once for each.
    pub(super) per_entry: Observation,
    pub(super) calls: Vec<DirectCall>,
}

/// A call or tail call to another function.
pub(super) struct DirectCall {
    pub block: usize,
    pub callee: FunctionId,
    /// Estimated or guessed.
    pub count: f64,
}

impl Outline {
    pub fn new(
        profile: &FunctionProfile,
        seen: Observations,
        first: &FunctionCounts,
        edges: &Edges,
    ) -> Self {
        let in_samples = |count: i64| count as f64 / SAMPLE_SCALE as f64;
        let counts: Vec<f64> = (profile.blocks.iter())
            .map(|block| in_samples(first.of_block(block.block).executions))
            .collect();
        let entries = in_samples(first.hits.count.unwrap_or(1));
        let guesses = guess_unseen_blocks(profile, &counts, edges);
        let count_of = |block: usize| guesses[block].unwrap_or(counts[block]);
        Self {
            function: profile.function,
            per_entry: per_entry(&seen, &counts, entries),
            calls: direct_calls(profile, count_of),
            seen,
            guesses,
            entries,
        }
    }
}

/// The likeliest flow takes only the shortest paths through a few samples. The true one takes
/// others too, so each branch is guessed to go every way equally often.
fn guess_unseen_blocks(
    profile: &FunctionProfile,
    counts: &[f64],
    edges: &Edges,
) -> Vec<Option<f64>> {
    let mut spread = counts.to_vec();
    for leaving in edges.chunk_by(|one, next| one.from == next.from) {
        let ways = leaving
            .iter()
            .filter(|edge| edge.kind != EdgeKind::Exception);
        let share = spread[leaving[0].from as usize] / ways.clone().count() as f64;
        for edge in ways.filter(|edge| edge.to > edge.from) {
            let target = edge.to as usize;
            if counts[target] == 0.0
                && profile.blocks[target].shape.terminator != Terminator::DeadEnd
            {
                spread[target] += share;
            }
        }
    }

    let guess = |block: usize| {
        let expected_samples =
            spread[block] * f64::from(profile.blocks[block].shape.mix.instructions);
        let guess = spread[block] / (1.0 + (expected_samples / DOUBTED_SAMPLES).powi(2));
        (counts[block] == 0.0 && guess > LEAST_COUNT).then_some(guess)
    };
    (0..counts.len()).map(guess).collect()
}

fn per_entry(seen: &Observations, counts: &[f64], entries: f64) -> Observation {
    let mut sum = Observation::default();
    for (block, &count) in seen.blocks.iter().zip(counts) {
        if count <= entries {
            sum.instructions += block.instructions * count / entries;
            sum.samples += block.samples;
        }
    }
    sum.instructions = sum.instructions.max(seen.blocks[0].instructions);
    sum
}

fn direct_calls(profile: &FunctionProfile, count_of: impl Fn(usize) -> f64) -> Vec<DirectCall> {
    let mut calls = Vec::new();
    for (block, shaped) in profile.blocks.iter().enumerate() {
        for instruction in &profile.code[shaped.instructions()] {
            if let Some(target) = instruction.target()
                && let Some(callee) = profile.binary.function_at(target)
                && callee.address == target
                && callee.owner != profile.function
            {
                calls.push(DirectCall {
                    block,
                    callee: callee.owner,
                    count: count_of(block),
                });
            }
        }
    }
    calls
}
