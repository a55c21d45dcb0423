//! Unfolds the call graph into a tree. Each activation's cost arrives by some paths, and is divided
//! among its own code and its calls.

use std::cmp::Reverse;
use std::mem;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::lines::{BinaryLines, FunctionLines, sum_by_range};
use super::split::split;
use super::{CallNode, CallTree, SiteSource, ThreadCost};
use crate::analysis::call_graph::{CallGraph, GraphCall, GraphOrigin, Site};
use crate::core::Gathered;
use crate::core::counts::{add_to, total};
use crate::core::path_tree::{PathTree, TreeNode};
use crate::profile::model::paths::ThreadCosts;
use crate::profile::model::timeline::{Spot, Timeline};
use crate::resolve::records::RunInputs;

/// A path is told apart from others only while it has at least the run's cost over this.
const FINEST_SHARE: i64 = 10_000;

/// Addresses in one function, and their self costs.
type Leaves = SmallVec<[(Option<Address>, i64); 1]>;

/// Calling nodes, and what each pays.
type Arrivals = SmallVec<[(Option<u32>, i64); 1]>;

#[derive(Default)]
struct NodeCosts {
    own: i64,
    inclusive: i64,
    own_wait: i64,
    inclusive_wait: i64,
    by_thread: ThreadCosts,
}

struct Expansion<'a> {
    graph: &'a CallGraph,
    lines: &'a [BinaryLines],
    /// Whether the graph has the cost of each instruction, and not only of each function.
    has_instruction_costs: bool,
    smallest_part: i64,
}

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
    let (tree, stack_nodes) = if graph.origin.has_stacks() {
        expansion.copy(&inputs.bound.profile.paths.timeline)
    } else {
        (expansion.unfold(), Vec::new())
    };
    let mut tree = expansion.finish(tree, stack_nodes);
    tree.has_waits = inputs.bound.profile.paths.timeline.has_waits;
    commands.insert_resource(tree);
}

impl Expansion<'_> {
    /// For a graph that is a tree already. Also gives the node of each stack of the timeline.
    fn copy(&self, timeline: &Timeline) -> (PathTree<Site, NodeCosts>, Vec<Option<u32>>) {
        let graph = self.graph;
        let mut tree =
            PathTree::<Site, NodeCosts>::with_capacity(graph.calls.len() + graph.activations.len());
        let mut calling_nodes = vec![None; graph.activations.len()];
        for (index, leaves) in self.leaves_by_activation().into_iter().enumerate() {
            let activation = &graph.activations[index];
            let parent = calling_nodes[index];
            let site_at = |address| Site {
                function: activation.function,
                address,
            };
            for call in graph.calls_from(index) {
                calling_nodes[call.callee] = Some(tree.child(parent, site_at(call.site)));
            }
            for (position, (address, cost)) in leaves.into_iter().enumerate() {
                let node = tree.child(parent, site_at(address));
                let costs = tree.value_mut(node);
                add_to(&mut costs.own, cost);
                add_to(&mut costs.inclusive, cost);
                if let Some(sampled) = activation.sampled.get(position) {
                    costs.by_thread.add(sampled.thread, cost);
                }
            }
        }

        let mut stack_nodes = vec![None; graph.stack_places.len()];
        for entry in timeline.entries() {
            let (Spot::Stack(stack) | Spot::Wait(stack)) = entry.spot else {
                continue;
            };
            let node = *stack_nodes[stack as usize].get_or_insert_with(|| {
                let (activation, address) = graph.stack_places[stack as usize];
                let function = graph.activations[activation as usize].function;
                tree.child(
                    calling_nodes[activation as usize],
                    Site { function, address },
                )
            });
            if let Spot::Wait(_) = entry.spot {
                add_to(&mut tree.value_mut(node).own_wait, entry.amount);
                add_to(&mut tree.value_mut(node).inclusive_wait, entry.amount);
            }
        }
        tree.sum_upwards(|parent, child| {
            add_to(&mut parent.inclusive, child.inclusive);
            add_to(&mut parent.inclusive_wait, child.inclusive_wait);
        });
        (tree, stack_nodes)
    }

    fn unfold(&self) -> PathTree<Site, NodeCosts> {
        let graph = self.graph;
        let mut leaves = self.leaves_by_activation();
        let mut arrivals = vec![Arrivals::new(); graph.activations.len()];
        let mut tree =
            PathTree::<Site, NodeCosts>::with_capacity(graph.calls.len() + graph.activations.len());

        for &index in &graph.callers_first {
            let activation = &graph.activations[index];
            let paths = merged(mem::take(&mut arrivals[index]), activation.root_cost);
            let leaves = mem::take(&mut leaves[index]);
            let calls = graph.calls_from(index);

            let sources: SmallVec<[i64; 8]> = paths.iter().map(|(_, cost)| *cost).collect();
            let call_costs = calls.iter().map(|call| call.cost.unwrap_or(0));
            let sinks: SmallVec<[i64; 8]> = call_costs
                .chain(leaves.iter().map(|(_, cost)| *cost))
                .collect();
            split(&sources, &sinks, self.smallest_part, |path, sink, cost| {
                let call = calls.get(sink);
                if let Some(call) = call.filter(|call| self.is_jump_between_parts(call)) {
                    return arrivals[call.callee].push((paths[path].0, cost));
                }
                let site = Site {
                    function: activation.function,
                    address: call.map_or_else(|| leaves[sink - calls.len()].0, |call| call.site),
                };
                let node = tree.child(paths[path].0, site);
                add_to(&mut tree.value_mut(node).inclusive, cost);
                match call {
                    Some(call) => arrivals[call.callee].push((Some(node), cost)),
                    None => add_to(&mut tree.value_mut(node).own, cost),
                }
            });
        }
        tree
    }

    /// callgrind takes a jump to a cold part, or back from it, for a call.
    fn is_jump_between_parts(&self, call: &GraphCall) -> bool {
        let graph = self.graph;
        let function = graph.activations[call.caller].function;
        if graph.origin != GraphOrigin::Callgrind
            || graph.activations[call.callee].function != function
        {
            return false;
        }
        let code = graph.functions[function].code.as_ref();
        let site = code.and_then(|(binary, _)| binary.decode_at(call.site?));
        site.is_some_and(|site| !site.flow().is_call())
    }

    fn leaves_by_activation(&self) -> Vec<Leaves> {
        let activations = &self.graph.activations;
        let mut leaves: Vec<Leaves> = activations
            .iter()
            .map(|activation| {
                activation
                    .sampled
                    .iter()
                    .map(|at| (at.address, at.cost))
                    .collect()
            })
            .collect();
        let mut by_function = vec![Vec::new(); self.graph.functions.len()];
        for (index, activation) in activations.iter().enumerate() {
            if activation.sampled.is_empty() && activation.self_cost > 0 {
                by_function[activation.function].push(index);
            }
        }

        for costs in self
            .graph
            .site_costs
            .chunk_by(|left, right| left.0.function == right.0.function)
        {
            let members = &by_function[costs[0].0.function];
            let places = self.places_in_function(costs);
            let sources: Vec<i64> = members
                .iter()
                .map(|index| activations[*index].self_cost)
                .collect();
            let sinks: Vec<i64> = places.iter().map(|(_, cost)| *cost).collect();
            split(
                &sources,
                &sinks,
                self.smallest_part,
                |member, place, cost| {
                    leaves[members[member]].push((places[place].0, cost));
                },
            );
        }
        leaves
    }

    /// A function's self cost by range of lines or, without lines, as a whole.
    fn places_in_function(&self, costs: &[(Site, i64)]) -> Leaves {
        let function = costs[0].0.function;
        let whole = total(costs.iter().map(|(_, cost)| *cost));
        let by_range = match self.lines_of(function) {
            Some(FunctionLines { lines, .. }) if self.has_instruction_costs => {
                let amounts = costs
                    .iter()
                    .filter_map(|(site, cost)| Some((site.address?, *cost)));
                sum_by_range(amounts, lines)
            }
            Some(FunctionLines { executed, .. }) => executed.clone(),
            None => Vec::new(),
        };

        if total(by_range.iter().map(|(_, cost)| *cost)) != whole {
            return smallvec![(self.graph.functions[function].address(), whole)];
        }
        by_range
            .into_iter()
            .map(|(address, cost)| (Some(address), cost))
            .collect()
    }

    fn lines_of(&self, function: usize) -> Option<&FunctionLines> {
        let function = &self.graph.functions[function];
        let (_, code) = function.code.as_ref()?;
        self.lines.get(function.analyzed?)?.0.get(&code.id)
    }

    fn finish(&self, tree: PathTree<Site, NodeCosts>, stack_nodes: Vec<Option<u32>>) -> CallTree {
        let mut order = tree.depth_first(|left, right| {
            let rank = |node: &TreeNode<Site, NodeCosts>| {
                (
                    Reverse((node.value.inclusive, node.value.inclusive_wait)),
                    node.key,
                )
            };
            rank(left).cmp(&rank(right))
        });
        let is_kept = |id: &u32| {
            tree[*id as usize].value.inclusive > 0 || tree[*id as usize].value.inclusive_wait > 0
        };
        order.retain(is_kept);

        let is_apportioned = self.apportioned_functions(&tree);
        let mut positions = vec![0; tree.len()];
        let mut site_numbers = FxHashMap::default();
        let mut sites = Vec::new();
        let mut nodes = Vec::with_capacity(tree.len());
        let mut thread_costs = Vec::new();
        for (position, id) in (0..).zip(order) {
            let node = &tree[id as usize];
            positions[id as usize] = position;
            let site = *site_numbers.entry(node.key).or_insert_with(|| {
                sites.push(self.source_of(node.key));
                sites.len() as u32 - 1
            });
            let by_thread = node.value.by_thread.iter();
            thread_costs.extend(by_thread.map(|(thread, cost)| ThreadCost {
                node: position,
                thread,
                cost,
            }));
            nodes.push(CallNode {
                parent: node.parent.map(|parent| positions[parent as usize]),
                depth: node.depth,
                self_cost: node.value.own,
                inclusive_cost: node.value.inclusive,
                self_wait: node.value.own_wait,
                inclusive_wait: node.value.inclusive_wait,
                is_apportioned: node.value.own > 0 && is_apportioned[node.key.function],
                site,
            });
        }

        CallTree {
            nodes,
            thread_costs,
            stack_nodes: stack_nodes
                .into_iter()
                .map(|id| Some(positions[id.filter(is_kept)? as usize]))
                .collect(),
            has_waits: false,
            sites,
            functions: self.graph.functions.clone(),
            origin: self.graph.origin,
            graph_evidence: self.graph.evidence,
        }
    }

    /// By function, whether exact paths and lines both divide its self cost.
    fn apportioned_functions(&self, tree: &PathTree<Site, NodeCosts>) -> Vec<bool> {
        let mut first_leaves = vec![None; self.graph.functions.len()];
        let mut differences = vec![(false, false); first_leaves.len()];
        let leaves = tree
            .iter()
            .filter(|node| node.value.own > 0 && self.graph.origin == GraphOrigin::Exact);
        for leaf in leaves {
            let (parent, address) =
                *first_leaves[leaf.key.function].get_or_insert((leaf.parent, leaf.key.address));
            let (in_path, in_line) = &mut differences[leaf.key.function];
            *in_path |= leaf.parent != parent;
            *in_line |= leaf.key.address != address;
        }
        differences
            .into_iter()
            .map(|(in_path, in_line)| in_path && in_line)
            .collect()
    }

    fn source_of(&self, site: Site) -> SiteSource {
        let range = self.lines_of(site.function).and_then(|function| {
            let position = function.lines.position_of(site.address?)?;
            Some((function.lines.clone(), position))
        });
        SiteSource { site, range }
    }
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
