//! Which of a run's call paths lie in the scope, and how they enter it.

use std::collections::BTreeMap;
use std::mem;

use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::matching::names::without_clone_suffixes;
use dynoscope_systems::resolve::Elsewhere;
use rustc_hash::FxHashMap;

use super::scope::{ComparedFunctions, Scope};
use crate::answers::paths::{CallPaths, OwnLine, PathSite};
use crate::results::Results;

pub(super) struct ScopedPaths<'r> {
    pub paths: CallPaths<'r>,
    /// For each function of the paths, its position among the [`ComparedFunctions`].
    positions: Vec<Option<usize>>,
    /// By node: whether its path passes through the scope.
    is_in_scope: Vec<bool>,
    /// By site: whether its own code is in the scope, and not just called from there.
    is_member: Vec<bool>,
    /// The self costs of the nodes whose paths pass through the scope.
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

/// A node of the call tree.
pub(super) struct ScopedStep<'a> {
    pub parent: Option<u32>,
    /// Its function's name in any build.
    pub name: &'a str,
    /// Among the [`ComparedFunctions`].
    pub position: Option<usize>,
    /// Its self cost if it is in the scope, or else 0.
    pub cost: i64,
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
            is_member: vec![scope.is_whole_run(); paths.sites.len()],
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
        self.is_member = memberships.iter().map(Option::is_some).collect();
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

    pub fn steps<'a>(
        &'a self,
        functions: &'a ComparedFunctions,
    ) -> impl Iterator<Item = ScopedStep<'a>> {
        self.paths
            .nodes
            .iter()
            .zip(&self.is_in_scope)
            .map(|(node, is_in_scope)| {
                let position = self.positions[self.paths.site_of(node).function];
                let name = match position {
                    Some(position) => &functions.all[position].name,
                    None => self.paths.function_of(node).label.unwrap_or_default(),
                };
                ScopedStep {
                    parent: node.parent,
                    name,
                    position,
                    cost: if *is_in_scope { node.self_cost } else { 0 },
                }
            })
    }

    /// The positions among the [`ComparedFunctions`] of those that run inside the scope.
    pub fn functions_in_scope(&self) -> impl Iterator<Item = usize> {
        let nodes = self.paths.nodes.iter().zip(&self.is_in_scope);
        nodes
            .filter(|(_, is_in_scope)| **is_in_scope)
            .filter_map(|(node, _)| self.positions[self.paths.site_of(node).function])
    }

    /// The position among the [`ComparedFunctions`] of a function that holds the code of each line.
    pub fn holders(&self) -> FxHashMap<OwnLine<'r>, usize> {
        let mut holders = FxHashMap::default();
        let mut is_seen = vec![false; self.paths.sites.len()];
        // A line's own code comes before the library code that it calls, and pays for.
        for node in &self.paths.nodes {
            let site = self.paths.site_of(node);
            if !mem::replace(&mut is_seen[node.site as usize], true)
                && let (Some(payer), Some(position)) = (site.payer, self.positions[site.function])
            {
                holders.entry(payer).or_insert(position);
            }
        }
        holders
    }

    /// The own cost that each line has inside the scope, with or without what the scope calls.
    pub fn own_costs(&self, has_callees: bool) -> BTreeMap<OwnLine<'r>, i64> {
        let mut by_site = vec![0; self.paths.sites.len()];
        for (node, _) in self
            .paths
            .nodes
            .iter()
            .zip(&self.is_in_scope)
            .filter(|(_, is_in_scope)| **is_in_scope)
        {
            let site = node.site as usize;
            if has_callees || self.is_member[site] {
                add_to(&mut by_site[site], node.self_cost);
            }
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
