//! The inclusive cost of each function and call of the analysed binaries.

use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Evidence, Flow, FunctionId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{CallGraph, GraphOrigin};
use crate::binary::Binary;
use crate::code::Code;
use crate::core::counts::add_to;

/// Binaries are given by their index among those that are analysed. Cloning is cheap.
#[derive(Resource, Clone)]
pub struct InclusiveCosts {
    pub origin: GraphOrigin,
    evidence: Evidence,
    by_function: Arc<FxHashMap<(usize, FunctionId), i64>>,
    /// Sorted by binary and site.
    by_call: Arc<[CallCost]>,
}

/// A part of what one site's calls cost.
pub struct CallCost {
    binary: usize,
    site: Address,
    /// `None` if it is not in an analysed binary.
    pub callee: Option<(usize, FunctionId)>,
    /// `None` inside a recursion that the profile cannot count once.
    pub cost: Option<i64>,
}

impl InclusiveCosts {
    pub(super) fn of(graph: &CallGraph, binaries: &[Binary]) -> Self {
        let of_activation = |index: usize| graph.activations[index].inclusive_cost;
        Self::from_parts(graph, binaries, of_activation, |index| {
            graph.calls[index].cost
        })
    }

    pub(super) fn from_parts(
        graph: &CallGraph,
        binaries: &[Binary],
        of_activation: impl Fn(usize) -> i64,
        of_call: impl Fn(usize) -> Option<i64>,
    ) -> Self {
        let analyzed_function = |activation: usize| {
            let function = &graph.functions[graph.activations[activation].function];
            Some((function.analyzed?, function.code.as_ref()?.1.id))
        };

        let mut by_function = FxHashMap::default();
        for (index, activation) in graph.activations.iter().enumerate() {
            if let Some(function) = analyzed_function(index)
                && !activation.is_nested
            {
                add_to(
                    by_function.entry(function).or_default(),
                    of_activation(index),
                );
            }
        }

        // A site has a call on each of its paths.
        let mut sums: FxHashMap<_, i64> = FxHashMap::default();
        for (index, call) in graph.calls.iter().enumerate() {
            if let Some((binary, _)) = analyzed_function(call.caller)
                && let Some(site) = call.site
                && !call.is_nested
            {
                let cost = of_call(index);
                let key = (binary, site, analyzed_function(call.callee), cost.is_some());
                add_to(sums.entry(key).or_default(), cost.unwrap_or(0));
            }
        }
        let call_cost = |((binary, site, callee, is_known), sum): ((_, _, _, bool), _)| CallCost {
            binary,
            site,
            callee,
            cost: is_known.then_some(sum),
        };
        let mut by_call: Vec<CallCost> = sums.into_iter().map(call_cost).collect();
        if !matches!(
            graph.origin,
            GraphOrigin::Counts | GraphOrigin::SamplesAlone
        ) {
            pass_through_stubs(binaries, &mut by_function, &mut by_call);
        }
        by_call.par_sort_unstable_by_key(|call| (call.binary, call.site));

        Self {
            origin: graph.origin,
            evidence: graph.evidence,
            by_function: Arc::new(by_function),
            by_call: by_call.into(),
        }
    }

    pub fn evidence(&self) -> Evidence {
        self.evidence
    }

    /// It is never less than the self cost, and unknown if that is.
    pub fn of_function(
        &self,
        binary: usize,
        function: FunctionId,
        self_cost: Option<i64>,
    ) -> Option<i64> {
        let inclusive = self.by_function.get(&(binary, function)).copied();
        let cost = self
            .evidence
            .if_known(self_cost?.max(inclusive.unwrap_or(0)))?;
        // Without samples of its own, nothing tells whether a function called others.
        (cost > 0 || self.origin != GraphOrigin::SamplesAlone).then_some(cost)
    }

    /// All that a site's calls cost; `None` inside a recursion that the profile cannot count once.
    pub fn of_site(&self, binary: usize, site: Address) -> Option<i64> {
        let mut parts = self.at_site(binary, site).iter();
        parts.try_fold(0_i64, |sum, part| Some(sum.saturating_add(part.cost?)))
    }

    pub fn at_site(&self, binary: usize, site: Address) -> &[CallCost] {
        let key = |call: &CallCost| (call.binary, call.site);
        let start = self
            .by_call
            .partition_point(|call| key(call) < (binary, site));
        let calls = &self.by_call[start..];
        &calls[..calls
            .iter()
            .take_while(|call| key(call) == (binary, site))
            .count()]
    }
}

/// Stacks and callgrind show a call through a PLT stub as going straight to the real callee. This
/// gives the stub, and its own jump, what those calls cost.
fn pass_through_stubs(
    binaries: &[Binary],
    by_function: &mut FxHashMap<(usize, FunctionId), i64>,
    by_call: &mut Vec<CallCost>,
) {
    let stub_of = |call: &CallCost| {
        let binary = &binaries[call.binary];
        let target = binary
            .decode_at(call.site)?
            .target()
            .filter(|target| binary.is_plt(*target))?;
        let stub = (call.binary, binary.function_at(target)?.id);
        (call.callee != Some(stub)).then_some((stub, call.callee, call.cost?))
    };
    let mut passed = BTreeMap::new();
    for (stub, callee, cost) in by_call.par_iter().filter_map(stub_of).collect::<Vec<_>>() {
        add_to(passed.entry((stub, callee)).or_default(), cost);
    }

    for (((binary, stub), callee), cost) in passed {
        // A callee that calls back through the stub would count twice.
        let most = callee.and_then(|callee| by_function.get(&callee).copied());
        let cost = most.map_or(cost, |most| most.min(cost));
        add_to(by_function.entry((binary, stub)).or_default(), cost);

        let code = Code::decode(&binaries[binary], stub);
        if let Some(jump) = code
            .iter()
            .find(|instruction| instruction.flow() == Flow::IndirectJump)
        {
            by_call.push(CallCost {
                binary,
                site: jump.address(),
                callee,
                cost: Some(cost),
            });
        }
    }
}
