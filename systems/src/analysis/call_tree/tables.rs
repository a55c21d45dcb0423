//! The tables `stacks`, `thread_stacks` and `threads`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, table};
use rayon::prelude::*;

use super::CallTree;
use super::names::distinct_names;
use crate::resolve::records::RunInputs;
use crate::tables::{BATCH_ROWS, Tables};

table! {
    /// A node of the call tree: a call, or code that cost something itself, on one path.
    pub struct StackRow<'a> as "stacks" {
        /// Its number in the run, across binaries. A parent's is lower.
        stack_id: i64,
        /// The call that led here; null for a root.
        parent_id: Option<i64>,
        /// The call or the sampled instruction. For counted code, the start of its range in
        /// `lines`, or else of its function.
        address: Option<Address>,
        /// Its function.
        function_address: Option<Address>,
        /// The name of code that has no row in `functions`, such as `[kernel]` or
        /// `[incomplete stack]`.
        label: Option<&'a str>,
        /// What was spent here, in `profiles.cost_unit`.
        self_cost: i64,
        /// Its self cost plus its children's inclusive costs.
        inclusive_cost: i64,
        /// `recorded` if the path was sampled, and otherwise `estimated`.
        evidence: &'static str,
        /// Its function, demangled, or its label. A shared name has its binary or its address in
        /// brackets.
        function: &'a str,
        /// The functions that are inlined at its address, the outermost first, a line each.
        inlined: Option<&'a str>,
        /// What the paths come from: `stacks`, `stacks_of_branches`, `callgrind`, `counts` or
        /// `samples_alone`.
        origin: &'static str,
    }
}

table! {
    /// One thread's part of a node's self cost, for plain samples with stacks. Its `binary_id` is
    /// that of the costliest binary.
    pub struct ThreadStackRow as "thread_stacks" {
        /// The node of `stacks`.
        stack_id: i64,
        /// As in `threads`.
        pid: i64,
        /// As in `threads`.
        tid: i64,
        /// What the thread spent there, in `profiles.cost_unit`.
        self_cost: i64,
    }
}

table! {
    /// A thread of a perf recording. Its `binary_id` is that of the costliest binary.
    pub struct ThreadRow<'a> as "threads" {
        /// Its process.
        pid: i64,
        /// Its own id.
        tid: i64,
        /// The last name that it had.
        name: Option<&'a str>,
        /// Its samples, as observed.
        samples: i64,
        /// Their cost, in `profiles.cost_unit`. Null for branch stacks.
        self_cost: Option<i64>,
    }
}

pub fn write_stacks(tree: Res<CallTree>, tables: Res<Tables>) {
    let mut by_binary: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (position, node) in tree.nodes().iter().enumerate() {
        by_binary
            .entry(tree.binary_id(node))
            .or_default()
            .push(position);
    }

    let functions = distinct_names(&tree.functions);
    let inlined: Vec<String> = tree
        .sites
        .par_iter()
        .map(|site| tree.names_at(site).skip(1).collect::<Vec<_>>().join("\n"))
        .collect();
    for (binary_id, positions) in by_binary {
        let batches: Vec<&[usize]> = positions.chunks(BATCH_ROWS).collect();
        tables
            .of_binary(binary_id)
            .write_batches(&batches, |batch, rows| {
                rows.reserve(batch.len());
                for position in *batch {
                    rows.push(&stack_row(&tree, *position, &functions, &inlined));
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
        evidence: tree.evidence().label(),
        function: &functions[tree.sites[site].site.function],
        inlined: Some(inlined[site].as_str()).filter(|names| !names.is_empty()),
        origin: tree.origin.label(),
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
    tables.write(
        profile
            .paths
            .threads
            .iter()
            .map(|((pid, tid), thread)| ThreadRow {
                pid: i64::from(*pid),
                tid: i64::from(*tid),
                name: thread.name.as_deref(),
                samples: thread.samples.count,
                self_cost: profile.has_plain_samples().then_some(thread.samples.cost),
            }),
    );
}
