//! Removes the cycles from measured calls, and leaves every other call as it is.
//!
//! Inclusive costs are a flow: what is paid for an activation equals its self cost plus what it
//! pays. Taking the same amount off every call around a cycle keeps that true. If `even` pays `odd`
//! 100 and `odd` pays `even` 90, only `even` is left to pay, 10.

use super::GraphCall;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    /// With the position on the path of the call that leaves it.
    OnPath(usize),
    /// No cycle passes through it.
    Done,
}

/// Lowers weights until the calls that still have one form no cycle. They are sorted by caller.
pub(super) fn cancel(calls: &mut [GraphCall], activations: usize) {
    let mut states = vec![State::Waiting; activations];
    let mut next_calls: Vec<usize> = (0..activations)
        .map(|caller| calls.partition_point(|call| call.caller < caller))
        .collect();

    // Every activation before `start` is done, so one that is put back to wait gets its turn.
    for start in 0..activations {
        let mut path: Vec<usize> = Vec::new();
        while states[start] != State::Done {
            let current = path.last().map_or(start, |call| calls[*call].callee);
            states[current] = State::OnPath(path.len());

            let index = next_calls[current];
            let Some(call) = calls.get(index).filter(|call| call.caller == current) else {
                states[current] = State::Done;
                path.pop();
                continue;
            };
            if call.weight == 0 || states[call.callee] == State::Done {
                next_calls[current] += 1;
                continue;
            }

            path.push(index);
            if let State::OnPath(first) = states[call.callee] {
                let emptied = first + take_off_lightest(&path[first..], calls);
                for later in path.drain(emptied..).skip(1) {
                    states[calls[later].caller] = State::Waiting;
                }
            }
        }
    }
}

/// Returns the position in the cycle of the first call that has no weight left.
fn take_off_lightest(cycle: &[usize], calls: &mut [GraphCall]) -> usize {
    let positions = 0..cycle.len();
    let lightest = positions
        .min_by_key(|position| calls[cycle[*position]].weight)
        .unwrap_or(0);
    let weight = calls[cycle[lightest]].weight;
    for call in cycle {
        calls[*call].weight -= weight;
    }
    lightest
}
