//! Keeps the flow network of an interpreter small.
//!
//! With computed gotos, each of `n` handlers can jump to all `n`. Plain samples cannot tell those
//! edges apart, so the jumps that share their targets all go through one more node, a *hub*. That
//! takes `2 n` arcs instead of `n` squared. Each jump's flow is then shared among the targets in
//! proportion to theirs.

use std::collections::BTreeMap;
use std::ops::Range;

use dynoscope_schemas::{Edge, EdgeKind, Edges};
use rustc_hash::FxHashSet;

use super::circulation::{ArcCost, Network};
use crate::core::counts::apportion;

/// The node at which flow enters a block.
pub fn start_node(block: usize) -> usize {
    2 * block
}

/// The node at which flow leaves a block.
pub fn end_node(block: usize) -> usize {
    2 * block + 1
}

/// The groups of two or more jumps with the same targets.
pub struct Dispatches {
    groups: Vec<JumpGroup>,
    jump_blocks: FxHashSet<u32>,
}

struct JumpGroup {
    targets: Vec<u32>,
    jumps: Vec<TableJump>,
}

struct TableJump {
    block: u32,
    /// The positions of its edges among the function's, in the order of the targets.
    edges: Vec<usize>,
}

/// The arcs of one hub: from each jump, and to each target.
pub struct HubArcs {
    from_jumps: Range<usize>,
    to_targets: Range<usize>,
}

impl Dispatches {
    pub fn find(edges: &Edges) -> Self {
        let table_edges: Vec<usize> = (0..edges.len())
            .filter(|&edge| edges[edge].kind == EdgeKind::JumpTable)
            .collect();

        let mut by_targets: BTreeMap<Vec<u32>, Vec<TableJump>> = BTreeMap::new();
        for of_jump in table_edges.chunk_by(|&left, &right| edges[left].from == edges[right].from) {
            let targets = of_jump.iter().map(|&edge| edges[edge].to).collect();
            by_targets.entry(targets).or_default().push(TableJump {
                block: edges[of_jump[0]].from,
                edges: of_jump.to_vec(),
            });
        }
        by_targets.retain(|_, jumps| jumps.len() > 1);

        Self {
            jump_blocks: by_targets
                .values()
                .flatten()
                .map(|jump| jump.block)
                .collect(),
            groups: by_targets
                .into_iter()
                .map(|(targets, jumps)| JumpGroup { targets, jumps })
                .collect(),
        }
    }

    /// How many hubs are needed.
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn includes(&self, edge: &Edge) -> bool {
        edge.kind == EdgeKind::JumpTable && self.jump_blocks.contains(&edge.from)
    }

    /// The hubs are the nodes from `first_hub` on.
    pub fn add_arcs(&self, network: &mut Network, first_hub: usize) -> Vec<HubArcs> {
        const FREE: ArcCost = ArcCost::linear(0.0);

        let mut hubs = Vec::new();
        for (group, hub) in self.groups.iter().zip(first_hub..) {
            let first = network.arc_count();
            for jump in &group.jumps {
                network.add_arc(end_node(jump.block as usize), hub, FREE);
            }
            let middle = network.arc_count();
            for &target in &group.targets {
                network.add_arc(hub, start_node(target as usize), FREE);
            }
            hubs.push(HubArcs {
                from_jumps: first..middle,
                to_targets: middle..network.arc_count(),
            });
        }
        hubs
    }

    /// Fills in the flows of the edges that the hubs stood for.
    pub fn share_out(&self, hubs: &[HubArcs], flows: &[i64], edge_flows: &mut [i64]) {
        for (group, hub) in self.groups.iter().zip(hubs) {
            // Each jump shares out what the targets still lack, so that every sum comes out whole.
            let mut lacking = flows[hub.to_targets.clone()].to_vec();
            for (jump, &flow) in group.jumps.iter().zip(&flows[hub.from_jumps.clone()]) {
                for (target, share) in apportion(flow, &lacking).into_iter().enumerate() {
                    edge_flows[jump.edges[target]] = share;
                    lacking[target] = (lacking[target] - share).max(0);
                }
            }
        }
    }
}
