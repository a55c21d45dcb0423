//! The graph of stacks that were sampled or followed, which is a tree.

use std::collections::BTreeMap;

use dynoscope_schemas::Address;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::builder::GraphBuilder;
use super::call_sites::instruction_starts;
use super::functions::{FunctionIndex, PathFunction, Site};
use super::{GraphOrigin, Sampled};
use crate::core::counts::{add_to, total};
use crate::core::path_tree::{OnPath, PathTree};
use crate::profile::model::paths::{RecordedPaths, StackFrame, StackTree};

/// Functions at or next to the bottom of a whole stack. The C library keeps no frame pointers, so a
/// chain ends in the first of its functions.
const THREAD_STARTS: [&str; 15] = [
    "_start",
    "_dl_start",
    "_dl_start_user",
    "__libc_start_main",
    "__libc_start_call_main",
    "main",
    "start_thread",
    "clone",
    "__clone",
    "__clone3",
    "runtime.goexit",
    "runtime.goexit.abi0",
    "runtime.mstart.abi0",
    "runtime.mcall",
    "runtime.rt0_go.abi0",
];

/// How an activation was entered from the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Entry {
    call_site: Option<Address>,
    function: usize,
}

type ActivationTree = PathTree<Entry, SmallVec<[Sampled; 1]>>;

pub(super) fn add(builder: &mut GraphBuilder) -> GraphOrigin {
    let profile = &builder.bound.profile;
    let (tree, places) = group_by_activation(&profile.paths, &mut builder.functions);
    if !profile.paths.timeline.is_empty() {
        builder.stack_places.extend(places);
    }
    add_activations(&tree, profile.has_plain_samples(), builder);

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

/// Also gives the activation and the address of each node of the stacks.
fn group_by_activation(
    paths: &RecordedPaths,
    functions: &mut FunctionIndex,
) -> (
    ActivationTree,
    impl Iterator<Item = (u32, Option<Address>)> + use<>,
) {
    let stacks = &paths.stacks;
    // The order of the recorded nodes depends on how the cores shared the file.
    let order = stacks.depth_first(|left, right| left.key.cmp(&right.key));
    let sites = sites_of(stacks, &order, functions);
    let whole = whole_stacks(stacks, &sites, functions);
    // Exact paths name the starts of their calls already.
    let mut call_starts = FxHashMap::default();
    if paths.origin != Some(GraphOrigin::Exact) {
        let calls = stacks
            .iter()
            .filter_map(|node| Some(sites[node.parent? as usize]));
        call_starts = instruction_starts(calls.collect(), &functions.all);
    }

    let mut tree = ActivationTree::with_capacity(stacks.len() / 2);
    let mut activations = vec![0; stacks.len()];
    // By node, the activation of its latest child. Siblings are sorted, so most have one function.
    let mut latest_callees: Vec<Option<u32>> = vec![None; stacks.len()];
    for id in order {
        let node = &stacks[id as usize];
        let site = sites[id as usize];
        let parent = node
            .parent
            .filter(|_| !whole.contains(&id))
            .map(|parent| parent as usize);
        let latest = parent.and_then(|parent| latest_callees[parent]);
        let activation = match latest {
            Some(latest) if tree[latest as usize].key.function == site.function => latest,
            _ => {
                let call_site = parent.and_then(|parent| {
                    let call = sites[parent];
                    call_starts.get(&call).copied().or(call.address)
                });
                let entry = Entry {
                    call_site,
                    function: site.function,
                };
                tree.child(parent.map(|parent| activations[parent]), entry)
            }
        };
        if let Some(parent) = parent {
            latest_callees[parent] = Some(activation);
        }
        activations[id as usize] = activation;
        let sampled = node.value.iter().map(|(thread, cost)| Sampled {
            address: site.address,
            thread,
            cost,
        });
        tree.value_mut(activation).extend(sampled);
    }
    let addresses = sites.into_iter().map(|site| site.address);
    (tree, activations.into_iter().zip(addresses))
}

fn sites_of(stacks: &StackTree, order: &[u32], functions: &mut FunctionIndex) -> Vec<Site> {
    let mut sites = vec![
        Site {
            function: 0,
            address: None
        };
        stacks.len()
    ];
    let mut by_location = FxHashMap::default();
    for id in order {
        let frame = &stacks[*id as usize].key;
        let space = frame.location.space;
        sites[*id as usize] = match &frame.label {
            Some(label) => functions.labelled(space, label.clone()),
            None if *frame == StackFrame::CUT => {
                functions.labelled(space, PathFunction::CUT_STACK.into())
            }
            None => *by_location
                .entry(frame.location)
                .or_insert_with(|| functions.site_at(frame.location)),
        };
    }
    sites
}

/// The nodes just below the root of cut stacks that begin whole stacks after all.
fn whole_stacks(stacks: &StackTree, sites: &[Site], functions: &FunctionIndex) -> FxHashSet<u32> {
    let is_outermost = |id: &u32| {
        let parent = stacks[*id as usize].parent;
        parent.is_some_and(|parent| stacks[parent as usize].key == StackFrame::CUT)
    };
    let mut whole = FxHashSet::default();
    for (id, node) in (0..).zip(stacks.iter()).filter(|(_, node)| node.depth <= 2) {
        if THREAD_STARTS.contains(&functions.all[sites[id as usize].function].name()) {
            whole.extend(
                [Some(id), node.parent]
                    .into_iter()
                    .flatten()
                    .filter(is_outermost),
            );
        }
    }
    whole
}

/// Unless the stacks are those of plain samples, their costs only share out those of the records.
fn add_activations(tree: &ActivationTree, has_plain_samples: bool, builder: &mut GraphBuilder) {
    builder.activations.reserve(tree.len());
    builder.calls.reserve(tree.len());
    for node in tree.iter() {
        let index = builder.add_activation(node.key.function);
        let activation = &mut builder.activations[index];
        if has_plain_samples {
            activation.sampled = node.value.to_vec();
        } else {
            activation.self_weight = total_of(&node.value);
        }
    }

    let mut functions_on_path = OnPath::default();
    let mut calls_on_path = OnPath::default();
    for id in tree.depth_first(|left, right| left.key.cmp(&right.key)) {
        let node = &tree[id as usize];
        functions_on_path.visit(node.depth);
        calls_on_path.visit(node.depth);
        builder.activations[id as usize].is_nested =
            !functions_on_path.enter(node.depth, node.key.function);

        if let Some(parent) = node.parent {
            let site = (tree[parent as usize].key.function, node.key.call_site);
            let call = builder.add_call(parent as usize, node.key.call_site, id as usize, 1);
            call.is_nested = !calls_on_path.enter(node.depth, site);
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
