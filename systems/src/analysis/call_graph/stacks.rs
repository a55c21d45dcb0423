//! The graph of stacks that were sampled or followed, which is a tree.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

use super::builder::GraphBuilder;
use super::functions::Site;
use super::stack_sites::StackSites;
use super::{GraphOrigin, Sampled};
use crate::core::counts::{add_to, total};
use crate::core::path_tree::OnPath;

/// How an activation was entered. The nodes of the stacks that have the same make one activation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    /// 0 for a root.
    depth: u32,
    call_site: Option<Address>,
    function: usize,
}

/// A node of the stacks whose activation is still to be added.
#[derive(Clone, Copy)]
struct Pending {
    entry: Entry,
    node: u32,
    /// The position of the call that leads to it.
    call: Option<usize>,
}

pub(super) fn add(builder: &mut GraphBuilder) -> GraphOrigin {
    let profile = &builder.bound.profile;
    add_activations(builder);

    if profile.has_plain_samples() {
        take_sampled_costs(builder);
        return GraphOrigin::Stacks;
    }
    if profile.paths.origin == Some(GraphOrigin::Exact) {
        name_generated_code(builder);
    }
    profile
        .paths
        .origin
        .unwrap_or(GraphOrigin::StacksOfBranches)
}

/// Goes depth first, so that the calls come out sorted by their callers.
fn add_activations(builder: &mut GraphBuilder) {
    let profile = &builder.bound.profile;
    let stacks = &profile.paths.stacks;
    let has_plain_samples = profile.has_plain_samples();
    let sites = StackSites::new(&profile.paths, &mut builder.functions);
    let whole = sites.whole_stacks(stacks, &builder.functions.all);
    let children = stacks.children();
    if !profile.paths.timeline.is_empty() {
        builder.stack_places = vec![(0, None); stacks.len()];
    }
    let entered = |node, depth, call_site| Pending {
        entry: Entry {
            depth,
            call_site,
            function: sites.of(node).function,
        },
        node,
        call: None,
    };

    let roots = stacks.roots().chain(whole.iter().copied());
    let mut pending = Vec::from_iter(roots.map(|root| entered(root, 0, None)));
    pending.sort_unstable_by_key(|root| Reverse(root.entry));
    let mut nesting = Nesting::default();
    let mut callees = Vec::new();
    let mut sampled = Vec::new();
    while let Some(&Pending { entry, call, .. }) = pending.last() {
        let activation = builder.add_activation(entry.function);
        if let Some(call) = call {
            builder.calls[call].callee = activation;
        }
        nesting.enter(builder, activation, call, entry.depth);

        // Pending nodes of one depth all have the same caller.
        while let Some(Pending { node, .. }) = pending.pop_if(|next| next.entry == entry) {
            let address = sites.of(node).address;
            if let Some(place) = builder.stack_places.get_mut(node as usize) {
                *place = (activation as u32, address);
            }
            let costs = stacks[node as usize].value.iter();
            sampled.extend(costs.map(|(thread, cost)| Sampled {
                address,
                thread,
                cost,
            }));
            let called = children.of(node).iter().filter(|id| !whole.contains(id));
            callees.extend(called.map(|id| entered(*id, entry.depth + 1, sites.call_start(node))));
        }

        // The costs of other stacks only share out those of the records.
        if has_plain_samples {
            builder.activations[activation].sampled = sampled.clone();
        } else {
            builder.activations[activation].self_weight = total_of(&sampled);
        }
        sampled.clear();
        add_calls(builder, activation, &mut callees);
        pending.extend(callees.drain(..).rev());
    }
}

/// A callee has no activation yet, so each call gets that when its turn comes.
fn add_calls(builder: &mut GraphBuilder, caller: usize, callees: &mut [Pending]) {
    callees.sort_unstable_by_key(|callee| callee.entry);
    for of_one_call in callees.chunk_by_mut(|one, next| one.entry == next.entry) {
        let call = Some(builder.calls.len());
        builder.add_call(caller, of_one_call[0].entry.call_site, usize::MAX, 1);
        of_one_call.iter_mut().for_each(|callee| callee.call = call);
    }
}

/// What is on the path to the latest activation.
#[derive(Default)]
struct Nesting {
    functions: OnPath<usize>,
    calls: OnPath<Site>,
}

impl Nesting {
    /// Marks an activation, and the call that leads to it, if it is on the path already.
    fn enter(
        &mut self,
        builder: &mut GraphBuilder,
        callee: usize,
        call: Option<usize>,
        depth: u32,
    ) {
        self.functions.visit(depth);
        self.calls.visit(depth);
        let activation = &mut builder.activations[callee];
        activation.is_nested = !self.functions.enter(depth, activation.function);

        if let Some(call) = call {
            let call = &mut builder.calls[call];
            let site = Site {
                function: builder.activations[call.caller].function,
                address: call.site,
            };
            call.is_nested = !self.calls.enter(depth, site);
        }
    }
}

/// Records know generated code only as a whole, and the paths by its names.
fn name_generated_code(builder: &mut GraphBuilder) {
    let functions = &builder.functions.all;
    let mut named: BTreeMap<usize, i64> = BTreeMap::new();
    for activation in &builder.activations {
        if functions[activation.function].code.is_none() {
            add_to(
                named.entry(activation.function).or_default(),
                activation.self_weight,
            );
        }
    }
    let mut left = total(named.values().copied());
    for (site, cost) in &mut builder.site_costs {
        if functions[site.function].code.is_none() {
            let taken = left.min(*cost);
            left -= taken;
            *cost -= taken;
        }
    }
    let named = named.into_iter().map(|(function, cost)| {
        (
            Site {
                function,
                address: None,
            },
            cost,
        )
    });
    builder.site_costs.extend(named);
    builder.site_costs.retain(|(_, cost)| *cost > 0);
    builder.site_costs.sort();
}

/// What is left in `site_costs` afterwards was sampled without stacks, in another input.
fn take_sampled_costs(builder: &mut GraphBuilder) {
    let mut on_stacks: FxHashMap<Site, i64> = FxHashMap::default();
    for activation in &mut builder.activations {
        activation.self_cost = total_of(&activation.sampled);
        for Sampled { address, cost, .. } in &activation.sampled {
            let site = Site {
                function: activation.function,
                address: *address,
            };
            add_to(on_stacks.entry(site).or_default(), *cost);
        }
    }

    // The records do not know the labels of the kernel and of generated code, and may give other
    // addresses in code that is not analysed. For all that, only the sum can be compared.
    let functions = &builder.functions.all;
    let is_placed =
        |site: &Site| site.address.is_some() && functions[site.function].analyzed.is_some();
    let unplaced = on_stacks.iter().filter(|(site, _)| !is_placed(site));
    let mut unplaced_cost = total(unplaced.map(|(_, cost)| *cost));
    // What is sampled at the very same site is taken first.
    for (site, cost) in builder
        .site_costs
        .iter_mut()
        .filter(|(site, _)| !is_placed(site))
    {
        let taken = (*cost).min(on_stacks.get(site).copied().unwrap_or(0));
        unplaced_cost -= taken;
        *cost -= taken;
    }
    for (site, cost) in &mut builder.site_costs {
        let available = if is_placed(site) {
            on_stacks.entry(*site).or_default()
        } else {
            &mut unplaced_cost
        };
        let taken = (*cost).min(*available);
        *available -= taken;
        *cost -= taken;
    }
    builder.site_costs.retain(|(_, cost)| *cost > 0);
}

fn total_of(samples: &[Sampled]) -> i64 {
    total(samples.iter().map(|sampled| sampled.cost))
}
