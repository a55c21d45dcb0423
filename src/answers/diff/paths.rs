//! Which of a run's call paths lie in the scope, and how they enter it.

use std::collections::BTreeMap;

use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::matching::names::without_clone_suffixes;
use dynoscope_systems::resolve::Elsewhere;

use super::scope::{ComparedFunctions, Scope};
use crate::answers::paths::{CallPaths, OwnLine, PathNode, PathSite};
use crate::results::Results;

pub(super) struct ScopedPaths<'r> {
    pub paths: CallPaths<'r>,
    /// For each function of the paths, its position among the [`ComparedFunctions`].
    positions: Vec<Option<usize>>,
    /// By node: whether its path passes through the scope.
    is_in_scope: Vec<bool>,
    /// The self costs of all those nodes.
    pub cost_in_scope: i64,
    /// Whether that differs from the sum of the functions' inclusive costs, because one calls
    /// another or is inlined outside the scope.
    pub needs_paths: bool,
    /// The self cost of functions of the scope where they are inlined outside it, by binary and
    /// name.
    pub inlined: BTreeMap<(usize, &'r str), i64>,
    /// The calls into the scope from outside it, each with its cost.
    pub entries: BTreeMap<Entry, i64>,
    /// The cost outside the scope whose callers are not known.
    pub cut_cost: i64,
}

/// Positions among the [`ComparedFunctions`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub caller: usize,
    pub callee: usize,
}

/// Why a site is in the scope.
#[derive(Clone, Copy, PartialEq)]
enum Membership<'r> {
    Function(usize),
    Inlined(usize, &'r str),
}

impl<'r> ScopedPaths<'r> {
    pub fn read(
        results: &'r Results,
        functions: &ComparedFunctions,
        scope: &Scope,
    ) -> Result<Self> {
        let paths = CallPaths::read(results)?;
        let positions = paths
            .functions
            .iter()
            .map(|function| functions.position_at(function.binary?, function.address?));
        let mut scoped = Self {
            positions: positions.collect(),
            is_in_scope: vec![scope.is_whole_run(); paths.nodes.len()],
            cost_in_scope: if scope.is_whole_run() {
                paths.costs.total_cost
            } else {
                0
            },
            paths,
            needs_paths: false,
            inlined: BTreeMap::new(),
            entries: BTreeMap::new(),
            cut_cost: 0,
        };
        if !scope.is_whole_run() {
            scoped.follow_scope(functions, scope);
        }
        Ok(scoped)
    }

    fn follow_scope(&mut self, functions: &ComparedFunctions, scope: &Scope) {
        let paths = &self.paths;
        let memberships: Vec<_> = paths
            .sites
            .iter()
            .map(|site| self.membership(site, functions, scope))
            .collect();
        // By node: the outermost member on its path, and whether it has unknown callers.
        let mut states: Vec<(Option<Membership>, bool)> = Vec::with_capacity(paths.nodes.len());
        for (position, node) in paths.nodes.iter().enumerate() {
            let own = memberships[node.site as usize];
            let (outer, is_below_cut) = node
                .parent
                .map_or((None, false), |parent| states[parent as usize]);
            let label = paths.function_of(node).label;
            let is_row = node.parent.is_none()
                && matches!(label, Some(Elsewhere::KERNEL | Elsewhere::NOT_SAMPLED));
            let is_cut = is_below_cut
                || is_row
                || matches!(
                    label,
                    Some(PathFunction::CUT_STACK | PathFunction::NO_STACK)
                );
            states.push((outer.or(own), is_cut));

            self.needs_paths |= own.is_some() && outer.is_some() && own != outer;
            self.is_in_scope[position] = outer.or(own).is_some();
            if self.is_in_scope[position] {
                add_to(&mut self.cost_in_scope, node.self_cost);
            } else if is_cut {
                add_to(&mut self.cut_cost, node.self_cost);
            }

            let caller = paths
                .parent_of(node)
                .and_then(|parent| self.positions[paths.site_of(parent).function]);
            match (own, outer, caller) {
                (Some(Membership::Inlined(binary, name)), ..) => {
                    self.needs_paths = true;
                    add_to(
                        self.inlined.entry((binary, name)).or_default(),
                        node.self_cost,
                    );
                }
                (Some(Membership::Function(callee)), None, Some(caller)) => {
                    add_to(
                        self.entries.entry(Entry { caller, callee }).or_default(),
                        node.inclusive_cost,
                    );
                }
                _ => {}
            }
        }
    }

    fn membership(
        &self,
        site: &PathSite<'r>,
        functions: &ComparedFunctions,
        scope: &Scope,
    ) -> Option<Membership<'r>> {
        let position = self.positions[site.function]?;
        let holder = &functions.all[position];
        if holder.is_in_scope {
            return Some(Membership::Function(position));
        }
        if functions.binary.is_some_and(|only| only != holder.binary) {
            return None;
        }
        let name = site
            .inlined
            .unwrap_or_default()
            .split_terminator('\n')
            .find(|name| scope.has_name(&without_clone_suffixes(name)))?;
        Some(Membership::Inlined(holder.binary, name))
    }

    /// Each node with its name in any build, and with its self cost if it is in the scope.
    pub fn steps<'a>(
        &'a self,
        functions: &'a ComparedFunctions,
    ) -> impl Iterator<Item = (&'a PathNode, &'a str, i64)> {
        self.paths
            .nodes
            .iter()
            .zip(&self.is_in_scope)
            .map(|(node, is_in_scope)| {
                let name = match self.positions[self.paths.site_of(node).function] {
                    Some(position) => &functions.all[position].name,
                    None => self.paths.function_of(node).label.unwrap_or_default(),
                };
                (node, name, if *is_in_scope { node.self_cost } else { 0 })
            })
    }

    /// The positions among the [`ComparedFunctions`] of those that run inside the scope.
    pub fn functions_in_scope(&self) -> impl Iterator<Item = usize> {
        let nodes = self.paths.nodes.iter().zip(&self.is_in_scope);
        nodes
            .filter(|(_, is_in_scope)| **is_in_scope)
            .filter_map(|(node, _)| self.positions[self.paths.site_of(node).function])
    }

    /// The own cost that each line has inside the scope.
    pub fn own_costs(&self) -> BTreeMap<OwnLine<'r>, i64> {
        let mut by_site = vec![0; self.paths.sites.len()];
        for (node, _) in self
            .paths
            .nodes
            .iter()
            .zip(&self.is_in_scope)
            .filter(|(_, is_in_scope)| **is_in_scope)
        {
            add_to(&mut by_site[node.site as usize], node.self_cost);
        }

        let mut costs = BTreeMap::new();
        for (site, cost) in self.paths.sites.iter().zip(by_site) {
            if let Some(payer) = site.payer
                && cost > 0
            {
                add_to(costs.entry(payer).or_default(), cost);
            }
        }
        costs
    }
}
