//! The tables `stacks`, `thread_stacks` and `threads`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Evidence;
use dynoscope_schemas::tables::Subset;
use dynoscope_schemas::tables::{StackRow, ThreadRow, ThreadStackRow};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::names::distinct_names;
use super::{CallTree, Payers};
use crate::core::counts::add_to;
use crate::profile::model::timeline::{Spot, ThreadId};
use crate::resolve::records::RunInputs;
use crate::tables::{BATCH_ROWS, Tables};

pub fn write_stacks(tree: Res<CallTree>, payers: Option<Res<Payers>>, tables: Res<Tables>) {
    let wanted = tables.wanted::<StackRow>();
    let mut by_binary: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (position, node) in tree.nodes().iter().enumerate() {
        if wanted.subset != Subset::RootsAndLabels
            || node.parent.is_none()
            || tree.function_of(node).code.is_none()
        {
            by_binary
                .entry(tree.binary_id(node))
                .or_default()
                .push(position);
        }
    }

    let functions = if wanted.has("function") {
        distinct_names(&tree.functions)
    } else {
        vec![Cow::default(); tree.functions.len()]
    };
    let wants_inlined = wanted.has("inlined");
    let inlined: Vec<String> = tree
        .sites
        .par_iter()
        .map(|site| {
            if !wants_inlined {
                return String::new();
            }
            let names = tree.names_at(site).skip(1);
            names.collect::<Vec<_>>().join("\n")
        })
        .collect();
    for (binary_id, positions) in by_binary {
        let batches: Vec<&[usize]> = positions.chunks(BATCH_ROWS).collect();
        tables
            .of_binary(binary_id)
            .write_batches(&batches, |batch, rows| {
                rows.reserve(batch.len());
                for position in *batch {
                    let mut row = stack_row(&tree, *position, &functions, &inlined);
                    if let Some(payer) = payers.as_ref().and_then(|payers| payers.of(*position)) {
                        row.own_file = Some(payer.file());
                        row.own_line = payer.line().map(i64::from);
                        row.own_function = payer.function();
                    }
                    rows.push(&row);
                }
            });
    }
}

/// `functions` has a name for each function of the tree, and `inlined` the names for each site.
fn stack_row<'a>(
    tree: &'a CallTree,
    position: usize,
    functions: &'a [Cow<str>],
    inlined: &'a [String],
) -> StackRow<'a> {
    let node = &tree.nodes()[position];
    let site = node.site as usize;
    let function = tree.function_of(node);
    let has_row = function.analyzed.is_some() && function.code.is_some();
    StackRow {
        stack_id: position as i64,
        parent_id: node.parent.map(i64::from),
        address: tree.address(node),
        function_address: function.address(),
        label: (!has_row).then(|| function.name()),
        self_cost: node.self_cost,
        inclusive_cost: node.inclusive_cost,
        evidence: if node.is_apportioned {
            Evidence::Estimated
        } else {
            tree.evidence()
        },
        function: &functions[tree.sites[site].site.function],
        inlined: Some(inlined[site].as_str()).filter(|names| !names.is_empty()),
        origin: tree.origin,
        own_file: None,
        own_line: None,
        own_function: None,
        self_wait: tree.has_waits.then_some(node.self_wait),
        inclusive_wait: tree.has_waits.then_some(node.inclusive_wait),
    }
}

pub fn write_thread_stacks(tree: Res<CallTree>, tables: Res<Tables>) {
    tables.write(tree.thread_costs.iter().map(|part| ThreadStackRow {
        stack_id: part.node.into(),
        pid: part.thread.0.into(),
        tid: part.thread.1.into(),
        self_cost: part.cost,
    }));
}

pub fn write_threads(inputs: Res<RunInputs>, tables: Res<Tables>) {
    let profile = &inputs.bound.profile;
    let timeline = &profile.paths.timeline;
    let mut waits: FxHashMap<ThreadId, i64> = FxHashMap::default();
    for entry in timeline.entries() {
        if let Spot::Wait(_) = entry.spot {
            add_to(waits.entry(entry.thread).or_default(), entry.amount);
        }
    }
    tables.write(profile.paths.threads.iter().map(|((pid, tid), thread)| {
        ThreadRow {
            pid: i64::from(*pid),
            tid: i64::from(*tid),
            name: thread.name.as_deref(),
            samples: thread.samples.count,
            self_cost: profile.has_plain_samples().then_some(thread.samples.cost),
            wait: timeline
                .has_waits
                .then(|| waits.get(&(*pid, *tid)).copied().unwrap_or(0)),
        }
    }));
}
