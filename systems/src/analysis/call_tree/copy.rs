//! Makes the call tree of a graph that is a tree already.

use super::assemble::{Assembled, Piece, PieceKind, assemble};
use super::expansion::Expansion;
use super::leaves::Leaves;
use crate::analysis::call_graph::{CallGraph, Site};
use crate::core::adjacency::Adjacency;
use crate::core::counts::add_to;
use crate::profile::model::timeline::{Spot, Timeline};

/// The stacks that the timeline names, and the waits in them.
struct TimedStacks {
    by_activation: Adjacency,
    /// By stack.
    waits: Vec<Option<i64>>,
    /// By activation.
    inclusive_waits: Vec<i64>,
}

pub(super) fn copy(expansion: &Expansion, timeline: &Timeline) -> Assembled {
    let graph = expansion.graph;
    let leaves = Leaves::new(expansion);
    let timed = TimedStacks::new(graph, timeline);

    let add_pieces = |index: u32, pieces: &mut Vec<Piece>| {
        let activation = &graph.activations[index as usize];
        let mut add = |address, cost, wait, kind| {
            let site = Site {
                function: activation.function,
                address,
            };
            pieces.push(Piece {
                site,
                cost,
                wait,
                kind,
            });
        };
        for call in graph.calls_from(index as usize) {
            let (cost, wait) = (call.cost.unwrap_or(0), timed.inclusive_waits[call.callee]);
            add(call.site, cost, wait, PieceKind::Call(call.callee as u32));
        }
        for sampled in &activation.sampled {
            add(
                sampled.address,
                sampled.cost,
                0,
                PieceKind::Own(Some(sampled.thread)),
            );
        }
        for (address, cost) in leaves.of(index) {
            add(address, cost, 0, PieceKind::Own(None));
        }
        for &stack in timed.by_activation.of(index) {
            let (_, address) = graph.stack_places[stack as usize];
            let wait = timed.waits[stack as usize].unwrap_or(0);
            add(address, 0, wait, PieceKind::Stack(stack));
        }
    };
    let mut outermost = Vec::new();
    roots(graph).for_each(|root| add_pieces(root, &mut outermost));
    assemble(outermost, graph.stack_places.len(), add_pieces)
}

fn roots(graph: &CallGraph) -> impl Iterator<Item = u32> {
    let mut is_root = vec![true; graph.activations.len()];
    for call in &graph.calls {
        is_root[call.callee] = false;
    }
    (0..)
        .zip(is_root)
        .filter_map(|(index, is_root)| is_root.then_some(index))
}

impl TimedStacks {
    fn new(graph: &CallGraph, timeline: &Timeline) -> Self {
        let mut waits = vec![None; graph.stack_places.len()];
        let mut inclusive_waits = vec![0; graph.activations.len()];
        let activation_of = |stack: u32| graph.stack_places[stack as usize].0;
        for entry in timeline.entries() {
            let (stack, wait) = match entry.spot {
                Spot::Stack(stack) => (stack, 0),
                Spot::Wait(stack) => (stack, entry.amount),
                Spot::Alone(_) => continue,
            };
            add_to(waits[stack as usize].get_or_insert(0), wait);
            add_to(&mut inclusive_waits[activation_of(stack) as usize], wait);
        }
        // A callee's own calls come after the one that leads to it.
        for call in graph.calls.iter().rev() {
            let wait = inclusive_waits[call.callee];
            add_to(&mut inclusive_waits[call.caller], wait);
        }

        let named = (0..).zip(&waits).filter(|(_, wait)| wait.is_some());
        let edges = named.map(|(stack, _)| (activation_of(stack), stack));
        Self {
            by_activation: Adjacency::new(graph.activations.len(), edges),
            waits,
            inclusive_waits,
        }
    }
}
