//! Who called whom, from which site, how often and at what cost.

use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_schemas::tables::CallRow;
use dynoscope_schemas::{Address, GraphOrigin};
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::core::path_tree::OnPath;
use serde::Serialize;

use super::run::Run;
use crate::answers::paths::{CallPaths, PathNode};
use crate::report::payload::Hex;
use crate::results::OUTSIDE;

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
        match &run.paths {
            Some(tree) if tree.costs.origin == GraphOrigin::Stacks => {
                Ok(Self::of_stacks(run, tree))
            }
            _ => Self::of_table(run),
        }
    }

    fn of_table(run: &Run) -> Result<Self> {
        let mut calls = Vec::new();
        run.results.for_each(|binary_id, row: CallRow| {
            let has_run = row.executions > Some(0) || row.inclusive_cost > Some(0);
            if has_run
                && let Some(binary) = run.results.binary_index(binary_id)
                && let Some(caller) = run.function_at(binary, row.address)
            {
                let callee = callee_of(run, row.callee_binary_id, row.callee_address);
                calls.push((
                    End::Function(caller),
                    Some(Hex(row.address)),
                    callee,
                    row.executions,
                    row.inclusive_cost,
                ));
            }
        })?;
        Ok(Self(calls))
    }

    /// In a recursion, the outermost call from one function to another counts for those inside it,
    /// from whichever site, so that the costs of sites add up.
    fn of_stacks(run: &Run, tree: &CallPaths) -> Self {
        let mut costs: BTreeMap<Link, i64> = BTreeMap::new();
        let mut on_path = OnPath::default();
        for node in &tree.nodes {
            on_path.visit(node.depth);
            let Some(parent) = tree.parent_of(node) else {
                continue;
            };
            let ends = (end_of(run, tree, parent), end_of(run, tree, node));
            if on_path.enter(node.depth, ends.clone()) {
                let (caller, callee) = ends;
                let link = (caller, tree.site_of(parent).address, callee);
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
    let binary = binary_id.and_then(|id| run.results.binary_index(id));
    let Some((binary, address)) = binary.zip(address) else {
        return End::Named(OUTSIDE.to_owned());
    };
    match run.function_at(binary, address) {
        Some(number) => End::Function(number),
        None => End::Named(run.binaries[binary].place_name(Some(address))),
    }
}

fn end_of(run: &Run, tree: &CallPaths, node: &PathNode) -> End {
    match run.function_of(tree, node) {
        Some(number) => End::Function(number),
        None => End::Named(tree.function_of(node).name.to_owned()),
    }
}
