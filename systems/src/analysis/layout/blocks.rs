//! Splits each function into the blocks that ran and the others, and orders the first.

use bevy_ecs::prelude::*;
use dynoscope_schemas::EdgeKind;

use super::chains::{Piece, Transfer};
use super::counted::{CountedFunction, CountedFunctions};
use super::ext_tsp::{self, FlowBlock};

/// The proposed order of a function's blocks, as positions in its
/// [`Blocks`](dynoscope_schemas::Blocks). A function that did not run lacks this component.
#[derive(Component, Debug)]
#[component(storage = "SparseSet")]
pub struct BlockLayout {
    order: Box<[u32]>,
    hot_blocks: usize,
}

impl BlockLayout {
    /// The entry, and then the blocks that ran.
    pub fn hot(&self) -> &[u32] {
        &self.order[..self.hot_blocks]
    }

    /// The blocks to split off, in their present order.
    pub fn cold(&self) -> &[u32] {
        &self.order[self.hot_blocks..]
    }
}

pub fn order_blocks(functions: CountedFunctions, mut commands: Commands) {
    let layouts = functions.par_map(|function| (function.entity, lay_out(function)));
    commands.insert_batch(layouts);
}

fn lay_out(function: &CountedFunction) -> BlockLayout {
    let is_hot = |block: &u32| *block == 0 || function.blocks[*block as usize].has_run();
    let (hot, cold): (Vec<u32>, Vec<u32>) = (0..function.blocks.len() as u32).partition(is_hot);

    let (blocks, edges) = hot_graph(function, &hot);
    let ordered = ext_tsp::order(&blocks, edges).into_iter();
    BlockLayout {
        order: ordered.map(|index| hot[index]).chain(cold).collect(),
        hot_blocks: hot.len(),
    }
}

/// All the ways from one block to another.
struct Link {
    from: u32,
    to: u32,
    count: f64,
}

/// The graph of the `hot` blocks, which it numbers by their positions there.
fn hot_graph(function: &CountedFunction, hot: &[u32]) -> (Vec<FlowBlock>, Vec<Transfer>) {
    let links = links_of(function);
    let mut predecessors = vec![0; function.blocks.len()];
    for link in links.iter().filter(|link| link.from != link.to) {
        predecessors[link.to as usize] += 1;
    }
    let index_of = |block: u32| hot.binary_search(&block).ok();

    let mut blocks: Vec<FlowBlock> = hot
        .iter()
        .map(|block| unlinked_block(function, *block))
        .collect();
    let mut edges = Vec::new();
    for leaving in links.chunk_by(|one, next| one.from == next.from) {
        let Some(from) = index_of(leaving[0].from) else {
            continue;
        };
        let block = &mut blocks[from];
        block.successors = leaving.len();

        let onward: Vec<&Link> = leaving.iter().filter(|link| link.from != link.to).collect();
        if let [only] = onward[..]
            && only.to != 0
            && predecessors[only.to as usize] == 1
        {
            block.glued_to = index_of(only.to);
        }
        for link in onward {
            if link.count > 0.0
                && let Some(to) = index_of(link.to)
            {
                edges.push(Transfer {
                    from,
                    offset: block.piece.size,
                    to,
                    count: link.count,
                });
            }
        }
    }
    (blocks, edges)
}

fn unlinked_block(function: &CountedFunction, position: u32) -> FlowBlock {
    let counted = function.blocks[position as usize];
    FlowBlock {
        piece: Piece {
            size: counted.block.size.max(1).into(),
            count: counted.counts.executions.max(1) as f64,
        },
        successors: 0,
        glued_to: None,
    }
}

/// Sorted by source, then by target. The unwinder's jumps do not depend on the order.
fn links_of(function: &CountedFunction) -> Vec<Link> {
    let mut links: Vec<Link> = function
        .edges
        .iter()
        .filter(|edge| edge.kind != EdgeKind::Exception)
        .map(|edge| Link {
            from: edge.from,
            to: edge.to,
            count: edge.executions as f64,
        })
        .collect();
    links.sort_by_key(|link| (link.from, link.to));
    links.dedup_by(|later, earlier| {
        let is_same = (later.from, later.to) == (earlier.from, earlier.to);
        if is_same {
            earlier.count += later.count;
        }
        is_same
    });
    links
}
