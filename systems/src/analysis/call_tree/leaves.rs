//! Divides the self cost of each function that has no samples among its activations and its lines.

use dynoscope_schemas::Address;
use smallvec::{SmallVec, smallvec};

use super::expansion::Expansion;
use super::lines::{FunctionLines, sum_by_range};
use super::split::split;
use crate::analysis::call_graph::Site;
use crate::core::adjacency::Adjacency;
use crate::core::counts::total;

/// An address in a function, and its self cost.
type Leaf = (Option<Address>, i64);

pub(super) struct Leaves {
    all: Vec<Leaf>,
    by_activation: Adjacency,
}

impl Leaves {
    pub fn new(expansion: &Expansion) -> Self {
        let graph = expansion.graph;
        let activations = &graph.activations;
        let without_samples = (0..)
            .zip(activations)
            .filter(|(_, activation)| activation.sampled.is_empty() && activation.self_cost > 0)
            .map(|(index, activation)| (activation.function as u32, index));
        let by_function = Adjacency::new(graph.functions.len(), without_samples);

        let mut all = Vec::new();
        let mut owners = Vec::new();
        for costs in (graph.site_costs).chunk_by(|left, right| left.0.function == right.0.function)
        {
            let members = by_function.of(costs[0].0.function as u32);
            let places = places_in_function(expansion, costs);
            let sources: Vec<i64> = members
                .iter()
                .map(|index| activations[*index as usize].self_cost)
                .collect();
            let sinks: Vec<i64> = places.iter().map(|(_, cost)| *cost).collect();
            split(
                &sources,
                &sinks,
                expansion.smallest_part,
                |member, place, cost| {
                    all.push((places[place].0, cost));
                    owners.push(members[member]);
                },
            );
        }
        Self {
            all,
            by_activation: Adjacency::new(activations.len(), owners.iter().copied().zip(0..)),
        }
    }

    pub fn of(&self, activation: u32) -> impl Iterator<Item = Leaf> {
        let positions = self.by_activation.of(activation).iter();
        positions.map(|position| self.all[*position as usize])
    }
}

/// A function's self cost by range of lines or, without lines, as a whole.
fn places_in_function(expansion: &Expansion, costs: &[(Site, i64)]) -> SmallVec<[Leaf; 1]> {
    let function = costs[0].0.function;
    let whole = total(costs.iter().map(|(_, cost)| *cost));
    let by_range = match expansion.lines_of(function) {
        Some(FunctionLines { lines, .. }) if expansion.has_instruction_costs => {
            let amounts = costs
                .iter()
                .filter_map(|(site, cost)| Some((site.address?, *cost)));
            sum_by_range(amounts, lines)
        }
        Some(FunctionLines { executed, .. }) => executed.clone(),
        None => Vec::new(),
    };

    if total(by_range.iter().map(|(_, cost)| *cost)) != whole {
        return smallvec![(expansion.graph.functions[function].address(), whole)];
    }
    by_range
        .into_iter()
        .map(|(address, cost)| (Some(address), cost))
        .collect()
}
