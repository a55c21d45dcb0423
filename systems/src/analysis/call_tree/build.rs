//! The system that makes the [`CallTree`] of the run's call graph.

use bevy_ecs::prelude::*;

use super::assemble::Assembled;
use super::copy::copy;
use super::expansion::Expansion;
use super::lines::BinaryLines;
use super::unfold::unfold;
use super::{CallNode, CallTree};
use crate::analysis::call_graph::{CallGraph, GraphOrigin};
use crate::core::Gathered;
use crate::core::counts::total;
use crate::resolve::records::RunInputs;

/// A path is told apart from others only while it has at least the run's cost over this.
const FINEST_SHARE: i64 = 10_000;

pub(super) fn build_tree(
    inputs: Res<RunInputs>,
    graph: Res<CallGraph>,
    lines: Res<Gathered<BinaryLines>>,
    mut commands: Commands,
) {
    let whole = total(
        graph
            .activations
            .iter()
            .map(|activation| activation.self_cost),
    );
    let expansion = Expansion {
        graph: &graph,
        lines: &lines,
        has_instruction_costs: inputs.bound.costs.by_location.is_some(),
        smallest_part: (whole / FINEST_SHARE).max(1),
    };
    let timeline = &inputs.bound.profile.paths.timeline;
    let mut tree = if graph.origin.has_stacks() {
        copy(&expansion, timeline)
    } else {
        unfold(&expansion)
    };
    if graph.origin == GraphOrigin::Exact {
        mark_apportioned(&mut tree, graph.functions.len());
    }

    commands.insert_resource(CallTree {
        nodes: tree.nodes,
        thread_costs: tree.thread_costs,
        stack_nodes: tree.stack_nodes,
        has_waits: timeline.has_waits,
        sites: Vec::from_iter(tree.sites.into_iter().map(|site| expansion.source_of(site))),
        functions: graph.functions.clone(),
        origin: graph.origin,
        graph_evidence: graph.evidence,
    });
}

/// Marks the self costs of each function whose paths and lines both divide them.
fn mark_apportioned(tree: &mut Assembled, function_count: usize) {
    let function_of = |node: &CallNode| tree.sites[node.site as usize].function;
    let mut first_leaves = vec![None; function_count];
    let mut differences = vec![(false, false); function_count];
    for leaf in tree.nodes.iter().filter(|node| node.self_cost > 0) {
        let function = function_of(leaf);
        let (parent, site) = *first_leaves[function].get_or_insert((leaf.parent, leaf.site));
        let (in_path, in_line) = &mut differences[function];
        *in_path |= leaf.parent != parent;
        *in_line |= leaf.site != site;
    }
    for leaf in tree.nodes.iter_mut().filter(|node| node.self_cost > 0) {
        leaf.is_apportioned = differences[function_of(leaf)] == (true, true);
    }
}
