//! Which figures each node of the call tree counts for. With that, the figures of any part of a
//! run are mere sums over its samples.

use std::borrow::Cow;

use dynoscope_schemas::tables::StackRow;
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::analysis::own_lines::payers::{self, Debt, PathNode, PathSite, SiteFrame};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::path_tree::OnPath;
use rayon::prelude::*;

use super::calls::Calls;
use super::paths::CallPaths;
use crate::results::{Chains, FunctionExt, Functions, Results};

/// What the call tree lacks, to be told by line and by wait.
pub struct PathDetails<'a> {
    /// By site: its lines, the innermost first.
    pub chains: Vec<&'a [SiteFrame<'a>]>,
    /// By node.
    pub self_waits: Vec<i64>,
    pub wait_kinds: Vec<WaitKind>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum WaitKind {
    Blocked,
    /// The thread was ready to run.
    ForCpu,
    /// The thread waited for work, which is in no total.
    Idle,
}

/// Lines are given as [`Chains`] gives them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Charge<'a> {
    /// A position in [`CallPaths::sites`]. Its function and address get the node's self cost.
    pub site: u32,
    /// It gets that too.
    pub line: Option<usize>,
    /// It has the node's self cost and wait as its own.
    pub debt: Option<Debt<'a>>,
    /// Whether its function gets the node's inclusive cost. In a recursion only the outermost does.
    pub is_outermost: bool,
    /// The lines that get that.
    pub outermost_lines: Vec<usize>,
    /// The position in [`Calls::sites`] that gets it.
    pub call: Option<usize>,
    pub wait_kind: WaitKind,
}

impl<'a> PathDetails<'a> {
    pub fn read(results: &Results, paths: &CallPaths, chains: &'a Chains) -> Result<Self> {
        let mut self_waits = vec![0; paths.nodes.len()];
        if paths.costs.total_wait.is_some() {
            // `CallPaths` has found that the ids are positions.
            results.for_each(|_, row: StackRow| {
                self_waits[row.stack_id as usize] = row.self_wait.unwrap_or(0);
            })?;
        }
        let mut wait_kinds = Vec::with_capacity(paths.nodes.len());
        for node in &paths.nodes {
            wait_kinds.push(match (node.parent, paths.function_of(node).label) {
                (Some(parent), _) => wait_kinds[parent as usize],
                (None, Some(PathFunction::IDLE)) => WaitKind::Idle,
                (None, Some(PathFunction::QUEUE)) => WaitKind::ForCpu,
                (None, _) => WaitKind::Blocked,
            });
        }
        let of_sites = paths.sites.par_iter().map(|site| {
            let binary_id = &paths.functions[site.function].binary_id;
            let chain = site.address.and_then(|at| chains.at(binary_id, at));
            chain.unwrap_or_default()
        });
        Ok(Self {
            chains: of_sites.collect(),
            self_waits,
            wait_kinds,
        })
    }
}

/// The name of each function of the paths, without what tells it from its namesakes.
pub fn plain_names<'a>(paths: &'a CallPaths, binaries: &'a [Functions]) -> Vec<Cow<'a, str>> {
    let names = paths.functions.par_iter().map(|function| {
        let place = function.binary.zip(function.address);
        match place.and_then(|(binary, address)| binaries[binary].starting_at(address)) {
            Some(row) => row.plain_name(),
            None => function.label.unwrap_or(function.name).into(),
        }
    });
    names.collect()
}

/// That of each node. `names` are the [`plain_names`].
pub fn charges<'a, 'r>(
    paths: &CallPaths<'r>,
    details: &PathDetails<'a>,
    calls: &Calls<'r>,
    names: &'a [Cow<str>],
) -> impl Iterator<Item = Charge<'a>> {
    let mut functions_on_path = OnPath::default();
    let mut lines_on_path = OnPath::default();
    let payers_and_calls = debts(paths, details, names)
        .into_iter()
        .zip(calls.by_node(paths));
    let nodes = paths.nodes.iter().zip(&details.wait_kinds);
    nodes
        .zip(payers_and_calls)
        .map(move |((node, wait_kind), (debt, call))| {
            functions_on_path.visit(node.depth);
            lines_on_path.visit(node.depth);
            let chain = details.chains[node.site as usize];
            let lines = chain.iter().map(|frame| frame.line);
            Charge {
                site: node.site,
                line: chain.first().map(|frame| frame.line),
                debt,
                is_outermost: functions_on_path.enter(node.depth, paths.site_of(node).function),
                outermost_lines: lines
                    .filter(|line| lines_on_path.enter(node.depth, *line))
                    .collect(),
                call,
                wait_kind: *wait_kind,
            }
        })
}

fn debts<'a>(
    paths: &CallPaths,
    details: &PathDetails<'a>,
    names: &'a [Cow<str>],
) -> Vec<Option<Debt<'a>>> {
    let sites = paths.sites.iter().zip(&details.chains);
    let sites: Vec<PathSite> = sites
        .map(|(site, chain)| PathSite {
            function: site.function,
            frames: chain.to_vec(),
            is_idle: paths.functions[site.function].label == Some(PathFunction::IDLE),
        })
        .collect();
    let nodes = paths.nodes.iter().zip(&details.self_waits);
    let nodes = nodes.map(|(node, wait)| PathNode {
        parent: node.parent,
        site: node.site,
        self_cost: node.self_cost,
        self_wait: *wait,
    });
    payers::debts(&sites, nodes, |function| &names[function])
}
