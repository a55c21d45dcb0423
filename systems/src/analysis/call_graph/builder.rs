//! Collects activations and calls, and gives every function's self cost to its activations.

use dynoscope_schemas::{Address, Evidence};
use rayon::prelude::*;

use super::functions::{FunctionIndex, PathFunction, Site};
use super::work::BinaryWork;
use super::{Activation, CallGraph, GraphCall, GraphOrigin, cycles, settle};
use crate::core::counts::{apportion, total};
use crate::profile::{Location, TOO_MANY_PATHS};
use crate::resolve::{BoundProfile, with_addresses};

pub(super) struct GraphBuilder<'a> {
    pub bound: &'a BoundProfile,
    pub functions: FunctionIndex<'a>,
    pub activations: Vec<Activation>,
    pub calls: Vec<GraphCall>,
    /// All self cost that no activation has yet, sorted.
    pub site_costs: Vec<(Site, i64)>,
    pub stack_places: Vec<(u32, Option<Address>)>,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(bound: &'a BoundProfile, work: &[BinaryWork]) -> Self {
        let mut functions = FunctionIndex::new(bound);
        let mut site_costs = Vec::new();
        if let Some(by_location) = &bound.costs.by_location {
            let with_address = with_addresses(bound);
            for (location, cost) in by_location {
                site_costs.push((functions.site_at(with_address(*location)), *cost));
            }
        } else {
            for binary in work {
                for (address, cost) in &binary.function_costs {
                    site_costs.push((functions.site_in(binary.binary, *address), *cost));
                }
            }
        }
        site_costs.retain(|(_, cost)| *cost > 0);
        site_costs.sort_unstable();

        Self {
            bound,
            functions,
            activations: Vec::new(),
            calls: Vec::new(),
            site_costs,
            stack_places: Vec::new(),
        }
    }

    pub fn add_activation(&mut self, function: usize) -> usize {
        self.activations.push(Activation {
            function,
            ..Activation::default()
        });
        self.activations.len() - 1
    }

    pub fn add_call(
        &mut self,
        caller: usize,
        site: Option<Address>,
        callee: usize,
        weight: i64,
    ) -> &mut GraphCall {
        self.calls.push_mut(GraphCall {
            caller,
            site,
            callee,
            weight,
            measured: None,
            is_nested: false,
            cost: None,
        })
    }

    pub fn finish(mut self, origin: GraphOrigin) -> CallGraph {
        self.share_self_costs(origin);
        self.calls.par_sort_by_key(|call| call.caller);
        if self.has_measured_calls() {
            cycles::cancel(&mut self.calls, self.activations.len());
        }

        let is_measured = match origin {
            GraphOrigin::Stacks => true,
            GraphOrigin::Exact => self.has_path_for_all(),
            _ => self.has_measured_calls(),
        };
        let mut first_calls = vec![0; self.activations.len() + 1];
        for call in &self.calls {
            first_calls[call.caller + 1] += 1;
        }
        for caller in 1..first_calls.len() {
            first_calls[caller] += first_calls[caller - 1];
        }
        let mut graph = CallGraph {
            first_calls,
            functions: self.functions.all.into(),
            activations: self.activations,
            calls: self.calls,
            callers_first: Vec::new(),
            site_costs: self.site_costs,
            stack_places: self.stack_places,
            origin,
            evidence: if is_measured && !self.bound.profile.is_carried() {
                Evidence::Recorded
            } else {
                Evidence::Estimated
            },
        };
        settle::settle(&mut graph);
        graph
    }

    /// False if there were too many, and for a sum with a recording that has none.
    fn has_path_for_all(&self) -> bool {
        let mut diagnostics = self.bound.profile.diagnostics.iter();
        if diagnostics.any(|diagnostic| diagnostic.code == TOO_MANY_PATHS) {
            return false;
        }
        let sum_of = |part: fn(&Activation) -> i64| total(self.activations.iter().map(part));
        sum_of(|activation| activation.self_weight) >= sum_of(|activation| activation.self_cost)
    }

    /// An output folder keeps callgrind's paths, but not what it measured of each call.
    fn has_measured_calls(&self) -> bool {
        self.calls.iter().any(|call| call.measured.is_some())
    }

    fn share_self_costs(&mut self, origin: GraphOrigin) {
        let mut by_function = vec![Vec::new(); self.functions.all.len()];
        for (index, activation) in self.activations.iter().enumerate() {
            if activation.self_weight > 0 {
                by_function[activation.function].push(index);
            }
        }

        let mut without_callers = Vec::new();
        for costs in self
            .site_costs
            .chunk_by(|left, right| left.0.function == right.0.function)
        {
            let function = costs[0].0.function;
            let self_cost = total(costs.iter().map(|(_, cost)| *cost));
            let members = &by_function[function];
            if members.is_empty() {
                without_callers.push((function, self_cost));
            }
            let weights: Vec<i64> = members
                .iter()
                .map(|index| self.activations[*index].self_weight)
                .collect();
            for (index, share) in members.iter().zip(apportion(self_cost, &weights)) {
                self.activations[*index].self_cost = share;
            }
        }
        self.add_without_callers(&without_callers, origin);
    }

    /// Among sampled stacks, a root says that their callers are not known.
    fn add_without_callers(&mut self, costs: &[(usize, i64)], origin: GraphOrigin) {
        let mut root = None;
        if origin.has_stacks() && !costs.is_empty() {
            let label = self
                .functions
                .labelled(Location::OUTSIDE.space, PathFunction::NO_STACK.into());
            root = Some(self.add_activation(label.function));
        }

        for (function, cost) in costs {
            let activation = self.add_activation(*function);
            self.activations[activation].self_cost = *cost;
            if let Some(root) = root {
                self.add_call(root, None, activation, 1);
            }
        }
    }
}
