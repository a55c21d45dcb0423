//! Unfolds a call graph into a tree. Each activation's cost arrives by some paths, and is divided
//! among its own code and its calls.

use std::mem;

use smallvec::SmallVec;

use super::assemble::{Assembled, Piece, PieceKind, assemble};
use super::expansion::Expansion;
use super::leaves::Leaves;
use super::split::split;
use crate::analysis::call_graph::{CallGraph, GraphCall, GraphOrigin, Site};
use crate::core::counts::add_to;
use crate::core::path_tree::PathTree;

/// Calling nodes, and what each pays.
type Arrivals = SmallVec<[(Option<u32>, i64); 1]>;

#[derive(Default)]
struct NodeCosts {
    own: i64,
    of_callees: i64,
}

pub(super) fn unfold(expansion: &Expansion) -> Assembled {
    let tree = paths_of(expansion);
    let children = tree.children();
    let add_node = |id: u32, pieces: &mut Vec<Piece>| {
        let node = &tree[id as usize];
        let parts = [
            (node.value.own, PieceKind::Own(None)),
            (node.value.of_callees, PieceKind::Call(id)),
        ];
        pieces.extend(parts.map(|(cost, kind)| Piece {
            site: node.key,
            cost,
            wait: 0,
            kind,
        }));
    };

    let mut roots = Vec::new();
    tree.roots().for_each(|root| add_node(root, &mut roots));
    assemble(roots, 0, |caller, pieces| {
        for child in children.of(caller) {
            add_node(*child, pieces);
        }
    })
}

fn paths_of(expansion: &Expansion) -> PathTree<Site, NodeCosts> {
    let graph = expansion.graph;
    let all_leaves = Leaves::new(expansion);
    let mut arrivals = vec![Arrivals::new(); graph.activations.len()];
    let mut tree =
        PathTree::<Site, NodeCosts>::with_capacity(graph.calls.len() + graph.activations.len());

    for &index in &graph.callers_first {
        let activation = &graph.activations[index];
        let paths = merged(mem::take(&mut arrivals[index]), activation.root_cost);
        let leaves: SmallVec<[_; 8]> = all_leaves.of(index as u32).collect();
        let calls = graph.calls_from(index);

        let sources: SmallVec<[i64; 8]> = paths.iter().map(|(_, cost)| *cost).collect();
        let call_costs = calls.iter().map(|call| call.cost.unwrap_or(0));
        let sinks: SmallVec<[i64; 8]> = call_costs
            .chain(leaves.iter().map(|(_, cost)| *cost))
            .collect();
        split(
            &sources,
            &sinks,
            expansion.smallest_part,
            |path, sink, cost| {
                let call = calls.get(sink);
                if let Some(call) = call.filter(|call| is_jump_between_parts(graph, call)) {
                    return arrivals[call.callee].push((paths[path].0, cost));
                }
                let site = Site {
                    function: activation.function,
                    address: call.map_or_else(|| leaves[sink - calls.len()].0, |call| call.site),
                };
                let node = tree.child(paths[path].0, site);
                let costs = tree.value_mut(node);
                if let Some(call) = call {
                    add_to(&mut costs.of_callees, cost);
                    arrivals[call.callee].push((Some(node), cost));
                } else {
                    add_to(&mut costs.own, cost);
                }
            },
        );
    }
    tree
}

/// callgrind takes a jump to a cold part, or back from it, for a call.
fn is_jump_between_parts(graph: &CallGraph, call: &GraphCall) -> bool {
    let function = graph.activations[call.caller].function;
    if graph.origin != GraphOrigin::Callgrind || graph.activations[call.callee].function != function
    {
        return false;
    }
    let code = graph.functions[function].code.as_ref();
    let site = code.and_then(|(binary, _)| binary.decode_at(call.site?));
    site.is_some_and(|site| !site.flow().is_call())
}

/// One amount for each calling node, and one for no caller.
fn merged(mut arrivals: Arrivals, root_cost: i64) -> Arrivals {
    if root_cost > 0 {
        arrivals.push((None, root_cost));
    }
    arrivals.sort_unstable();
    arrivals.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        if is_same {
            add_to(&mut earlier.1, later.1);
        }
        is_same
    });
    arrivals
}
