//! Adds up BOLT's dyno stats for one function or cold part.
//!
//! BOLT tidies a graph before it counts, so a few blocks count as code that the binary lacks.

use dynoscope_schemas::{
    BlockCounts, BlockShape, Counter, Counters, Evidence, FunctionKind, Terminator,
};

use super::counts::BoltCounts;
use super::mix::{self, PLAIN_INSTRUCTION};
use crate::analysis::dyno;
use crate::bolt_model::graph::{BoltGraph, Exit};

/// The length of the one form of veneer that BOLT recognizes: `adrp`, `add`, `br`.
const VENEER_INSTRUCTIONS: usize = 3;

pub fn of_part(graph: &BoltGraph, counts: &BoltCounts) -> Counters {
    let mut counters = Counters::default();
    if graph.obstacle.is_some() {
        return counters;
    }

    for (block, &count) in counts.blocks.iter().enumerate() {
        if count > 0 {
            add_block(&mut counters, graph, counts, block);
        }
    }
    if graph.part.kind == FunctionKind::Veneer && graph.code.len() == VENEER_INSTRUCTIONS {
        counters.add(Counter::VeneerCalls, counts.executions);
    }
    dyno::with_totals(counters)
}

fn add_block(counters: &mut Counters, graph: &BoltGraph, counts: &BoltCounts, block: usize) {
    let mut block_counts = BlockCounts::whole(counts.blocks[block], Evidence::Recorded);
    match (graph.branch_of(block), &counts.edges[block][..]) {
        (Exit::Conditional(_), [taken, not_taken]) => {
            block_counts.taken = taken.count;
            let last_exit = graph.exits[graph.blocks[block].range.end - 1];
            if matches!(last_exit, Exit::Jump(_)) {
                counters.add(Counter::UnconditionalBranches, not_taken.count);
            }
        }
        (Exit::ConditionalTailCall, _) => {
            block_counts.taken = counts.tail_calls[block];
            add_tail_call_block(counters, graph, block, block_counts.taken);
        }
        _ => {}
    }
    dyno::add_block(counters, &shape_of(graph, block), &block_counts, &[]);
}

/// BOLT turns a conditional tail call into a branch to a new last block, which holds the jump.
fn add_tail_call_block(counters: &mut Counters, graph: &BoltGraph, block: usize, taken: i64) {
    let shape = BlockShape {
        mix: mix::as_call(graph.binary, graph.last_instruction(block)),
        terminator: Terminator::DeadEnd,
    };
    let counts = BlockCounts::whole(taken, Evidence::Recorded);
    dyno::add_block(counters, &shape, &counts, &[]);
}

fn shape_of(graph: &BoltGraph, block: usize) -> BlockShape {
    let mut mix = mix::of_block(graph, block);
    let terminator = match (graph.branch_of(block), &graph.blocks[block].successors[..]) {
        (Exit::Conditional(_), [taken, _]) if *taken > block => Terminator::ForwardBranch,
        (Exit::Conditional(_), [_, _]) => Terminator::BackwardBranch,
        (Exit::Conditional(_), _) => {
            // The branch falls off the function's end, so BOLT deletes it.
            mix = mix - PLAIN_INSTRUCTION;
            Terminator::FallThrough
        }
        (Exit::ConditionalTailCall, _) => Terminator::ForwardBranch,
        (Exit::Jump(_), _) => Terminator::Jump,
        (Exit::Table(_), _) => Terminator::JumpTable,
        (Exit::None | Exit::Erased, []) if !graph.last_instruction(block).flow().is_call() => {
            // The block runs off the function's end, so BOLT adds a `ret`.
            mix = mix + PLAIN_INSTRUCTION;
            Terminator::DeadEnd
        }
        _ => Terminator::FallThrough,
    };
    BlockShape { mix, terminator }
}
