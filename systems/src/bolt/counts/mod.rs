//! BOLT's block and edge counts for one function or cold part.
//!
//! They come from the profile's [`branches`] or, if it has none, from its [`samples`].

pub mod branches;
mod edge_match;
pub mod samples;

use crate::bolt_model::graph::BoltGraph;
use crate::profile::model::RecordCounts;

pub struct BoltCounts {
    /// BOLT's execution count: all that goes to offset 0, loops included.
    pub executions: i64,
    /// Whether a line does not fit the graph, for which BOLT drops all the counts below.
    pub is_stale: bool,
    pub blocks: Vec<i64>,
    /// By block, then in the order of its successors.
    pub edges: Vec<Vec<RecordCounts>>,
    /// By block: how often its conditional tail call was taken.
    pub tail_calls: Vec<i64>,
}

impl BoltCounts {
    fn zero(graph: &BoltGraph) -> Self {
        let edges = graph
            .blocks
            .iter()
            .map(|block| vec![RecordCounts::default(); block.successors.len()])
            .collect();
        Self {
            executions: 0,
            is_stale: false,
            blocks: vec![0; graph.blocks.len()],
            edges,
            tail_calls: vec![0; graph.blocks.len()],
        }
    }

    fn add_to_block(&mut self, block: usize, count: i64) {
        self.blocks[block] = self.blocks[block].saturating_add(count);
    }

    fn raise_block(&mut self, block: usize, count: i64) {
        self.blocks[block] = self.blocks[block].max(count);
    }
}
