//! Shares each activation's cost among its callers, from the leaves up.
//!
//! A depth-first search from the roots finds the calls that close a cycle. They pay nothing, which
//! collapses each cycle onto the call that entered it, so recursion counts once.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::CallGraph;
use crate::core::counts::{add_to, apportion};

pub(super) fn settle(graph: &mut CallGraph) {
    if graph.origin.has_stacks() {
        return settle_tree(graph);
    }
    graph.callers_first = order_callers_first(graph);
    let paying_calls = paying_calls_by_callee(graph);

    for &callee in graph.callers_first.iter().rev() {
        let activation = &mut graph.activations[callee];
        add_to(&mut activation.inclusive_cost, activation.self_cost);

        let calls = &paying_calls[callee];
        let mut weights: Vec<i64> = calls.iter().map(|call| graph.calls[*call].weight).collect();
        weights.push(activation.root_weight.max(calls.is_empty().into()));
        let parts = apportion(activation.inclusive_cost, &weights);

        activation.root_cost = parts[calls.len()];
        for (&call, part) in calls.iter().zip(parts) {
            let call = &mut graph.calls[call];
            call.cost = Some(part);
            add_to(&mut graph.activations[call.caller].inclusive_cost, part);
        }
    }
}

/// A tree may have a million activations. Each comes after its one caller, which pays for all of it.
fn settle_tree(graph: &mut CallGraph) {
    for activation in &mut graph.activations {
        activation.inclusive_cost = activation.self_cost;
    }
    for call in graph.calls.iter_mut().rev() {
        let cost = graph.activations[call.callee].inclusive_cost;
        call.cost = Some(cost);
        add_to(&mut graph.activations[call.caller].inclusive_cost, cost);
    }
}

/// The positions of the calls that close no cycle.
fn paying_calls_by_callee(graph: &CallGraph) -> Vec<SmallVec<[usize; 1]>> {
    let mut ranks = vec![0; graph.activations.len()];
    for (rank, activation) in graph.callers_first.iter().enumerate() {
        ranks[*activation] = rank;
    }
    let mut by_callee = vec![SmallVec::new(); graph.activations.len()];
    for (index, call) in graph.calls.iter().enumerate() {
        if call.weight > 0 && ranks[call.caller] < ranks[call.callee] {
            by_callee[call.callee].push(index);
        }
    }
    by_callee
}

/// The reverse of the order in which a depth-first search leaves the activations.
fn order_callers_first(graph: &CallGraph) -> Vec<usize> {
    enum Task {
        Enter(usize),
        Leave(usize),
    }

    let mut is_entered = vec![false; graph.activations.len()];
    let mut pending: Vec<Task> = search_starts(graph)
        .into_iter()
        .rev()
        .map(Task::Enter)
        .collect();
    let mut order = Vec::with_capacity(graph.activations.len());
    while let Some(task) = pending.pop() {
        match task {
            Task::Leave(activation) => order.push(activation),
            Task::Enter(activation) if is_entered[activation] => {}
            Task::Enter(activation) => {
                is_entered[activation] = true;
                pending.push(Task::Leave(activation));

                // The heaviest call is followed first, so that it is not the one to close a cycle.
                let mut calls: SmallVec<[_; 8]> = graph.calls_from(activation).iter().collect();
                calls.retain(|call| call.weight > 0);
                calls.sort_by_key(|call| call.weight);
                pending.extend(calls.iter().map(|call| Task::Enter(call.callee)));
            }
        }
    }
    order.reverse();
    order
}

/// Every activation: first those that nothing calls, then those that are also called from outside.
fn search_starts(graph: &CallGraph) -> Vec<usize> {
    let mut is_called = vec![false; graph.activations.len()];
    for call in graph.calls.iter().filter(|call| call.weight > 0) {
        is_called[call.callee] = true;
    }
    let mut starts: Vec<usize> = (0..graph.activations.len()).collect();
    starts.sort_by_key(|index| {
        (
            is_called[*index],
            Reverse(graph.activations[*index].root_weight),
        )
    });
    starts
}
