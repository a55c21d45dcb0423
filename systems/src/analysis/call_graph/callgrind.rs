//! The graph of callgrind's calls, each of which has its inclusive cost.

use std::collections::BTreeMap;
use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::GraphBuilder;
use super::functions::Site;
use super::inclusive::InclusiveCosts;
use super::{CallGraph, GraphCall};
use crate::binary::Binary;
use crate::core::counts::{add_to, total};
use crate::profile::model::paths::{Context, ContextCall};
use crate::profile::{Location, Profile, callgrind};

pub(super) fn is_whole_profile(profile: &Profile) -> bool {
    let mut formats = profile.sources.iter().map(|source| &source.format);
    profile.paths.has_callers() && formats.all(|format| format == callgrind::FORMAT)
}

/// What callgrind measured of each activation. It is exact also where the graph has cycles.
#[derive(Default)]
pub(super) struct Measured {
    activations: Vec<MeasuredActivation>,
}

#[derive(Default)]
struct MeasuredActivation {
    inclusive_cost: i64,
    /// The inclusive cost of the calls to it.
    paid: i64,
    is_recursive: bool,
    is_in_cold_part: bool,
    is_stub: bool,
}

struct ContextReader<'a, 'b> {
    builder: &'a mut GraphBuilder<'b>,
    measured: Measured,
    activations: BTreeMap<(Context, usize), usize>,
    /// The stub that each context of code without a file turned out to be.
    stub_contexts: FxHashMap<Context, Site>,
}

pub(super) fn add(builder: &mut GraphBuilder) -> Measured {
    let paths = &builder.bound.profile.paths;
    let mut reader = ContextReader {
        builder,
        measured: Measured::default(),
        activations: BTreeMap::new(),
        stub_contexts: FxHashMap::default(),
    };
    for call in &paths.context_calls {
        reader.recognize_stub(call);
    }
    for stretch in &paths.context_costs {
        let (activation, _) = reader.activation_at(stretch.context, stretch.start);
        let measured = &mut reader.measured.activations[activation];
        add_to(&mut measured.inclusive_cost, stretch.cost);
        add_to(
            &mut reader.builder.activations[activation].self_weight,
            stretch.cost,
        );
    }
    for call in &paths.context_calls {
        reader.add_call(call);
    }
    reader.connect_contexts();
    reader.clear_false_recursion();
    reader.measured
}

impl ContextReader<'_, '_> {
    /// valgrind ties `.plt.sec` and `.plt.got` to no file, and shows calls through them as two.
    fn recognize_stub(&mut self, call: &ContextCall) {
        let object = self
            .builder
            .bound
            .profile
            .spaces
            .as_object(call.target.space);
        if object.is_some_and(|object| !object.is_file()) {
            let site = self.builder.functions.site_at(call.site);
            let stub = self.stub_called_at(site);
            self.stub_contexts
                .extend(stub.map(|stub| (call.callee, stub)));
        }
    }

    fn stub_called_at(&mut self, site: Site) -> Option<Site> {
        let caller = &self.builder.functions.all[site.function];
        let (binary, _) = caller.code.as_ref()?;
        let target = binary.decode_at(site.address?)?.target()?;
        let analyzed = caller.analyzed.filter(|_| binary.is_plt(target))?;
        Some(self.builder.functions.site_in(analyzed, target))
    }

    fn activation_at(&mut self, context: Context, location: Location) -> (usize, Site) {
        let site = match self.stub_contexts.get(&context) {
            Some(stub) => *stub,
            None => self.builder.functions.site_at(location),
        };
        (self.activation_of(context, site), site)
    }

    fn activation_of(&mut self, context: Context, site: Site) -> usize {
        let entry = self.activations.entry((context, site.function));
        *entry.or_insert_with(|| {
            let activation = self.builder.add_activation(site.function);
            let is_cold_part = self.builder.functions.is_in_cold_part(site);
            self.builder.activations[activation].is_nested = context.is_recursive || is_cold_part;
            self.measured.activations.push(MeasuredActivation {
                is_recursive: context.is_recursive,
                is_in_cold_part: is_cold_part,
                ..MeasuredActivation::default()
            });
            activation
        })
    }

    fn add_call(&mut self, call: &ContextCall) {
        let (caller, site) = self.activation_at(call.caller, call.site);
        let (callee, _) = self.activation_at(call.callee, call.target);
        // A jump to a cold part and back can leave a function in a context inside its own.
        let function_of = |activation: usize| self.builder.activations[activation].function;
        if caller != callee && function_of(caller) == function_of(callee) {
            self.builder.activations[callee].is_nested = true;
        }

        let cost = call.inclusive_cost;
        add_to(&mut self.measured.activations[caller].inclusive_cost, cost);
        add_to(&mut self.measured.activations[callee].paid, cost);
        if cost > 0 {
            self.builder
                .add_call(caller, site.address, callee, cost)
                .measured = Some(cost);
        }

        // callgrind counts a stub's instructions in the caller. Here the stub is a callee of its
        // own.
        if !self.stub_contexts.contains_key(&call.callee)
            && call.count > 0
            && let Some(stub) = self.stub_called_at(site)
        {
            let stub = self.activation_of(Context::default(), stub);
            self.measured.activations[stub].is_stub = true;
            self.builder.activations[stub].self_weight = 1;
            self.builder
                .add_call(caller, site.address, stub, call.count);
        }
    }

    /// Without symbols, callgrind takes a jump to another function for part of the same one. So an
    /// activation that nothing calls hangs from the called one of its context.
    fn connect_contexts(&mut self) {
        let GraphBuilder {
            calls, activations, ..
        } = &*self.builder;
        let with_caller = |call: &GraphCall| (call.callee, activations[call.caller].function);
        let callers: FxHashSet<(usize, usize)> = calls.iter().map(with_caller).collect();
        let members: Vec<_> = self
            .activations
            .iter()
            .filter(|((context, _), _)| *context != Context::default())
            .collect();
        for context in members.chunk_by(|left, right| left.0.0 == right.0.0) {
            let activations = context.iter().map(|(_, activation)| **activation);
            let entry = activations
                .clone()
                .max_by_key(|index| self.measured.activations[*index].paid)
                .unwrap_or(0);
            for other in activations.filter(|index| *index != entry) {
                let MeasuredActivation {
                    paid,
                    inclusive_cost,
                    ..
                } = self.measured.activations[other];
                if paid == 0 && inclusive_cost > 0 && self.is_same_binary(entry, other) {
                    self.builder.add_call(entry, None, other, inclusive_cost);
                    // It is the rest of the caller, after a cold part that has no symbol here.
                    let activation = &mut self.builder.activations[other];
                    activation.is_nested |= callers.contains(&(entry, activation.function));
                    self.measured.activations[other].paid = inclusive_cost;
                    add_to(
                        &mut self.measured.activations[entry].inclusive_cost,
                        inclusive_cost,
                    );
                }
            }
        }

        for (activation, measured) in self
            .builder
            .activations
            .iter_mut()
            .zip(&self.measured.activations)
        {
            activation.root_weight = (measured.inclusive_cost - measured.paid).max(0);
        }
    }

    /// callgrind goes by names, so it takes a call from one copy of a generic to another for
    /// recursion, and then all that lies below. Only a function that can reach itself recurses.
    fn clear_false_recursion(&mut self) {
        let GraphBuilder {
            calls,
            activations,
            functions,
            ..
        } = &mut *self.builder;
        let mut callees = vec![Vec::new(); functions.all.len()];
        for call in calls.iter() {
            callees[activations[call.caller].function].push(activations[call.callee].function);
        }
        for of_function in &mut callees {
            of_function.sort_unstable();
            of_function.dedup();
        }

        let mut recurses: FxHashMap<usize, bool> = FxHashMap::default();
        for (activation, measured) in activations.iter_mut().zip(&mut self.measured.activations) {
            let function = activation.function;
            if measured.is_recursive
                && !*recurses
                    .entry(function)
                    .or_insert_with(|| reaches_itself(function, &callees))
            {
                measured.is_recursive = false;
                activation.is_nested = measured.is_in_cold_part;
            }
        }
    }

    fn is_same_binary(&self, left: usize, right: usize) -> bool {
        let binary_of = |activation: usize| {
            let function = self.builder.activations[activation].function;
            &self.builder.functions.all[function].binary_id
        };
        binary_of(left) == binary_of(right)
    }
}

fn reaches_itself(start: usize, callees: &[Vec<usize>]) -> bool {
    let mut is_reached = vec![false; callees.len()];
    let mut pending = vec![start];
    while let Some(function) = pending.pop()
        && !is_reached[start]
    {
        for &callee in &callees[function] {
            if !mem::replace(&mut is_reached[callee], true) {
                pending.push(callee);
            }
        }
    }
    is_reached[start]
}

impl Measured {
    pub fn inclusive_costs(&self, graph: &CallGraph, binaries: &[Binary]) -> InclusiveCosts {
        // For the calls in progress at the end, callgrind counts a few instructions too many.
        let whole = total(
            graph
                .activations
                .iter()
                .map(|activation| activation.self_cost),
        );
        let exact = |index: usize| {
            self.activations
                .get(index)
                .filter(|measured| !measured.is_stub)
        };

        let of_activation = |index: usize| match exact(index) {
            Some(measured) => measured.inclusive_cost.min(whole),
            None => graph.activations[index].inclusive_cost,
        };
        let of_call = |index: usize| {
            let call = &graph.calls[index];
            let Some(callee) = exact(call.callee) else {
                return call.cost;
            };
            // From one inner level of a recursion to another, callgrind adds up nested calls.
            let is_inner = callee.is_recursive && exact(call.caller)?.is_recursive;
            call.measured
                .filter(|_| !is_inner)
                .map(|cost| cost.min(whole))
        };
        InclusiveCosts::from_parts(graph, binaries, of_activation, of_call)
    }
}
