//! Finds the edge on which BOLT counts a branch line that has both ends in one part.

use dynoscope_schemas::{Address, Flow, Traits};

use crate::bolt_model::graph::{BoltGraph, Exit};

pub enum EdgeMatch {
    /// The edge from `block` to the successor at this position in its list.
    Edge { block: usize, successor: usize },
    /// Two edges: the not-taken one from `block` to `skipped`, and the only one from there.
    NotTakenThrough { block: usize, skipped: usize },
    /// The line is plausible, but BOLT has no edge to put it on.
    Uncounted,
    /// The line does not fit the code, which makes the whole part's profile stale.
    Rejected,
}

/// Applies BOLT's rules in its order. The first that fits decides.
pub fn match_edge(graph: &BoltGraph, from: Address, to: Address, is_bolted: bool) -> EdgeMatch {
    let Some(source) = graph.block_at(from) else {
        return EdgeMatch::Rejected;
    };
    let Some(block_at_target) = graph.block_at(to) else {
        return EdgeMatch::Rejected;
    };
    let instruction = graph.position_of(from);

    let is_erased = instruction.is_some_and(|index| graph.exits[index] == Exit::Erased);
    if from == to || !has_successors(graph, source) || is_erased {
        return EdgeMatch::Uncounted;
    }

    let target = match arrival(graph, block_at_target, to) {
        Arrival::Block(target) => target,
        Arrival::ClosingJump => return EdgeMatch::Uncounted,
        Arrival::MidBlock => return EdgeMatch::Rejected,
    };
    let is_valid_source = instruction.is_some_and(|index| can_be_source(graph, source, index))
        || (is_bolted && from == graph.start_of(source));
    if !is_valid_source {
        return EdgeMatch::Rejected;
    }

    let successors = &graph.blocks[source].successors;
    if let Some(successor) = successors.iter().position(|block| *block == target) {
        return EdgeMatch::Edge {
            block: source,
            successor,
        };
    }
    let is_recursion =
        graph.blocks[target].is_entry && instruction.is_some_and(|index| may_call(graph, index));
    if is_recursion || (is_bolted && source == target) {
        return EdgeMatch::Uncounted;
    }
    match_across_skipped_block(graph, source, target)
}

/// BOLT gives a conditional tail call a block of its own, which counts as a successor.
fn has_successors(graph: &BoltGraph, block: usize) -> bool {
    !graph.blocks[block].successors.is_empty()
        || graph.branch_of(block) == Exit::ConditionalTailCall
}

/// What BOLT makes of a line's target.
enum Arrival {
    /// The start of this block.
    Block(usize),
    /// The jump that ends a block, as when the conditional branch before it is not taken.
    ClosingJump,
    MidBlock,
}

/// `block` is the one that `to` lies in.
fn arrival(graph: &BoltGraph, block: usize, to: Address) -> Arrival {
    if to == graph.start_of(block) || is_first_after_nops(graph, block, to) {
        return Arrival::Block(block);
    }

    let last = graph.last_instruction(block);
    if to == last.address() && last.flow() == Flow::Jump {
        Arrival::ClosingJump
    } else if to > last.address() && block + 1 < graph.blocks.len() {
        Arrival::Block(block + 1)
    } else {
        Arrival::MidBlock
    }
}

fn is_first_after_nops(graph: &BoltGraph, block: usize, address: Address) -> bool {
    graph.code[graph.blocks[block].range.clone()]
        .iter()
        .find(|instruction| !instruction.has(Traits::NOP))
        .is_some_and(|instruction| instruction.address() == address)
}

/// Whether BOLT lets a line start at the instruction with this index, which lies in `block`.
fn can_be_source(graph: &BoltGraph, block: usize, index: usize) -> bool {
    let instruction = &graph.code[index];
    let rest_of_block = &graph.code[index + 1..graph.blocks[block].range.end];
    instruction.flow() != Flow::Next
        || instruction.has(Traits::NOP)
        || instruction.has(Traits::LOCK_PREFIX)
        || rest_of_block.iter().all(|later| later.has(Traits::NOP))
}

fn may_call(graph: &BoltGraph, index: usize) -> bool {
    let flow = graph.code[index].flow();
    flow.is_call() || flow == Flow::IndirectJump
}

/// A line may skip a block, such as one of nops, on the not-taken side of a branch.
fn match_across_skipped_block(graph: &BoltGraph, source: usize, target: usize) -> EdgeMatch {
    match graph.blocks[source].successors[..] {
        [_, skipped] if graph.blocks[skipped].successors[..] == [target] => {
            EdgeMatch::NotTakenThrough {
                block: source,
                skipped,
            }
        }
        _ => EdgeMatch::Rejected,
    }
}
