//! Who called whom, from which site, how often and at what cost.

use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_schemas::Address;
use dynoscope_systems::analysis::call_graph::GraphOrigin;
use dynoscope_systems::analysis::call_tree::{CallNode, CallTree};
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::core::path_tree::OnPath;
use dynoscope_systems::resolve::Elsewhere;
use serde::Serialize;

use super::run::Run;
use crate::commands::report::payload::Hex;
use crate::render::place_name;

/// The caller, the site, the callee, how often, and the cost.
type PageCall = (End, Option<Hex>, End, Option<i64>, Option<i64>);

#[derive(Serialize)]
pub struct PageCalls(Vec<PageCall>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
enum End {
    /// The number of a function that is listed.
    Function(usize),
    Named(String),
}

/// A caller, its site and its callee.
type Link = (End, Option<Address>, End);

impl PageCalls {
    /// Only stacks tell where a sampled program's indirect calls went.
    pub fn of(run: &Run) -> Result<Self> {
        match run.tree() {
            Some(tree) if tree.origin == GraphOrigin::Stacks => Ok(Self::of_stacks(run, tree)),
            _ => Self::of_table(run),
        }
    }

    fn of_table(run: &Run) -> Result<Self> {
        let mut calls = Vec::new();
        for (binary, recall) in run.binaries.iter().enumerate() {
            for row in recall.calls()? {
                let has_run = row.executions > Some(0) || row.inclusive_cost > Some(0);
                if has_run && let Some(caller) = run.function_at(binary, row.address) {
                    let callee =
                        callee_of(run, row.callee_binary_id.as_deref(), row.callee_address);
                    let site = Some(Hex(row.address));
                    calls.push((
                        End::Function(caller),
                        site,
                        callee,
                        row.executions,
                        row.inclusive_cost,
                    ));
                }
            }
        }
        Ok(Self(calls))
    }

    /// In a recursion, the outermost call from one function to another counts for those inside it,
    /// from whichever site, so that the costs of sites add up.
    fn of_stacks(run: &Run, tree: &CallTree) -> Self {
        let mut costs: BTreeMap<Link, i64> = BTreeMap::new();
        let mut on_path = OnPath::default();
        for node in tree.nodes() {
            on_path.visit(node.depth);
            let Some(parent) = node.parent.map(|parent| &tree.nodes()[parent as usize]) else {
                continue;
            };
            let ends = (end_of(run, tree, parent), end_of(run, tree, node));
            if on_path.enter(node.depth, ends.clone()) {
                let (caller, callee) = ends;
                let link = (caller, tree.address(parent), callee);
                add_to(costs.entry(link).or_default(), node.inclusive_cost);
            }
        }
        let calls = costs.into_iter();
        Self(
            calls
                .map(|((caller, site, callee), cost)| {
                    (caller, site.map(Hex), callee, None, Some(cost))
                })
                .collect(),
        )
    }
}

fn callee_of(run: &Run, binary_id: Option<&str>, address: Option<Address>) -> End {
    let binary = binary_id.and_then(|id| run.binary_index(id));
    let Some((binary, address)) = binary.zip(address) else {
        return End::Named(Elsewhere::OUTSIDE.to_owned());
    };
    match run.function_at(binary, address) {
        Some(number) => End::Function(number),
        None => End::Named(place_name(run.binary(binary), Some(address))),
    }
}

fn end_of(run: &Run, tree: &CallTree, node: &CallNode) -> End {
    match run.function_of(tree, node) {
        Some(number) => End::Function(number),
        None => End::Named(tree.function_name(node).to_owned()),
    }
}
