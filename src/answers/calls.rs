//! Who called whom, from which site, how often and at what cost.
//!
//! The table `calls` follows the machine: `main` calls `malloc@PLT`, which jumps to `malloc` or, the
//! first time, to the dynamic linker. Here `main` calls `malloc`.

use std::collections::BTreeMap;
use std::iter::successors;

use dynoscope_schemas::tables::{CallRow, FunctionRow};
use dynoscope_schemas::{Address, FunctionKind, GraphOrigin};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::core::path_tree::OnPath;
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::{CallPaths, PathNode};
use crate::results::{FunctionExt, Functions, OUTSIDE, Results};

/// A veneer may lead to a stub, and that to another binary's. A damaged table may go in a circle.
const MOST_STUBS_IN_A_ROW: usize = 4;

pub struct Calls<'r> {
    /// By caller, callee and site.
    pub sites: Vec<(Link<'r>, Traffic)>,
    /// The stubs whose callers are known to go on elsewhere, each with where. The PLT's header, which
    /// they share, leads to no one place.
    pub forwarders: FxHashMap<End<'r>, Option<End<'r>>>,
    /// Whether the costs are those of the paths, which add up over sites even in a recursion.
    are_from_paths: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End<'r> {
    /// A position in [`Results::binaries`], and a function's address or one that is in none.
    Code(usize, Address),
    Label(&'r str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link<'r> {
    pub caller: End<'r>,
    pub callee: End<'r>,
    pub site: Option<Address>,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub executions: Option<i64>,
    pub cost: Option<i64>,
}

type Links<'r> = BTreeMap<Link<'r>, Traffic>;

struct Stubs<'a, 'r> {
    binaries: &'a [Functions<'r>],
    /// Where each stub goes once it is bound.
    targets: FxHashMap<End<'r>, End<'r>>,
    /// The PLT's headers, and the dynamic linker's routines that they call.
    binders: FxHashSet<End<'r>>,
}

impl<'r> Calls<'r> {
    pub fn read(
        results: &'r Results,
        binaries: &[Functions<'r>],
        paths: Option<&CallPaths<'r>>,
    ) -> Result<Self> {
        let origin = paths.map(|paths| paths.costs.origin);
        let are_from_paths = matches!(origin, Some(GraphOrigin::Stacks | GraphOrigin::Exact));
        let of_table = links_of_table(results, binaries)?;
        let mut links = paths
            .filter(|_| are_from_paths)
            .map(links_of_paths)
            .unwrap_or_default();
        let stubs = Stubs::find(binaries, &of_table, &links);

        // Sampled stacks count no calls, and show all that were seen.
        if origin != Some(GraphOrigin::Stacks) {
            add_counted(&mut links, stubs.passed_through(of_table));
        }
        Ok(Self {
            sites: links.into_iter().collect(),
            forwarders: stubs.forwarders(),
            are_from_paths,
        })
    }

    /// The sites of each caller and callee, with their sum.
    pub fn pairs<'a>(
        &'a self,
        binaries: &'a [Functions],
    ) -> impl Iterator<Item = (&'a [(Link<'r>, Traffic)], Traffic)> {
        let pairs = self
            .sites
            .chunk_by(|left, right| left.0.ends() == right.0.ends());
        pairs.map(|sites| {
            let each = sites.iter().map(|(_, traffic)| *traffic);
            let mut sum = each.reduce(Traffic::plus).unwrap_or_default();
            if !self.are_from_paths && sites.len() > 1 && overlaps(binaries, sites[0].0, sum) {
                sum.cost = None;
            }
            (sites, sum)
        })
    }

    /// For each node, the position in [`Self::sites`] of the call that its inclusive cost counts for.
    pub fn by_node(&self, paths: &CallPaths<'r>) -> impl Iterator<Item = Option<usize>> {
        outermost_calls(paths).map(|link| {
            let link = link?;
            self.sites.binary_search_by_key(&link, |site| site.0).ok()
        })
    }
}

/// In a recursion, one site's cost can hold another's, and their sum means nothing.
fn overlaps(binaries: &[Functions], link: Link, sum: Traffic) -> bool {
    let exceeds = |end: End| {
        let most = end.row(binaries).and_then(|row| row.inclusive_cost);
        most.is_some() && sum.cost > most
    };
    link.caller == link.callee || link.ends().into_iter().any(exceeds)
}

fn links_of_table<'r>(results: &'r Results, binaries: &[Functions]) -> Result<Links<'r>> {
    let end_at = |binary_id: &str, address: Address| {
        let binary = results.binary_index(binary_id)?;
        let owner = binaries[binary].at(address).map(FunctionExt::owner);
        Some(End::Code(binary, owner.unwrap_or(address)))
    };
    let mut links = Links::new();
    results.for_each(|binary_id, row: CallRow| {
        let has_run = row.executions > Some(0) || row.inclusive_cost > Some(0);
        if has_run && let Some(caller) = end_at(binary_id, row.address) {
            let place = row.callee_binary_id.zip(row.callee_address);
            let callee = place.and_then(|(id, address)| end_at(id, address));
            let link = Link {
                caller,
                callee: callee.unwrap_or(End::Label(OUTSIDE)),
                site: Some(row.address),
            };
            let traffic = Traffic {
                executions: row.executions,
                cost: row.inclusive_cost,
            };
            add_link(&mut links, link, traffic);
        }
    })?;
    Ok(links)
}

fn add_link<'r>(links: &mut Links<'r>, link: Link<'r>, traffic: Traffic) {
    let entry = links.entry(link);
    entry
        .and_modify(|sum| *sum = sum.plus(traffic))
        .or_insert(traffic);
}

fn links_of_paths<'r>(paths: &CallPaths<'r>) -> Links<'r> {
    let mut links = Links::new();
    for (node, link) in paths.nodes.iter().zip(outermost_calls(paths)) {
        if let Some(link) = link {
            let cost = links.entry(link).or_default().cost.get_or_insert(0);
            add_to(cost, node.inclusive_cost);
        }
    }
    links
}

/// For each node, the call that led to it. In a recursion, the outermost call from one function to
/// another counts for those inside it, from whichever site, so that the costs of sites add up.
fn outermost_calls<'r>(paths: &CallPaths<'r>) -> impl Iterator<Item = Option<Link<'r>>> {
    let mut on_path = OnPath::default();
    paths.nodes.iter().map(move |node| {
        on_path.visit(node.depth);
        let parent = paths.parent_of(node)?;
        let link = Link {
            caller: End::of_node(paths, parent),
            callee: End::of_node(paths, node),
            site: paths.site_of(parent).address,
        };
        on_path.enter(node.depth, link.ends()).then_some(link)
    })
}

/// Gives the links of the paths their executions, and adds those that the paths lack.
fn add_counted<'r>(links: &mut Links<'r>, counted: Links<'r>) {
    let on_paths: FxHashSet<[End; 2]> = links.keys().map(Link::ends).collect();
    for (link, traffic) in counted {
        let is_paid_for = on_paths.contains(&link.ends());
        let known = links.entry(link).or_insert(Traffic {
            executions: None,
            cost: if is_paid_for { Some(0) } else { traffic.cost },
        });
        known.executions = traffic.executions;
    }
}

impl<'a, 'r> Stubs<'a, 'r> {
    fn find(binaries: &'a [Functions<'r>], of_table: &Links<'r>, of_paths: &Links<'r>) -> Self {
        let mut stubs = Self {
            binaries,
            targets: FxHashMap::default(),
            binders: FxHashSet::default(),
        };
        let mut jumps = Vec::from_iter(of_table.keys());
        jumps.retain(|link| link.caller.is_stub(binaries));
        let to_headers = jumps.iter().filter(|link| link.stays_in_plt(binaries));
        let headers: FxHashSet<End> = to_headers.map(|link| link.callee).collect();
        for link in jumps {
            if headers.contains(&link.caller) {
                stubs.binders.extend(link.ends());
            } else if !headers.contains(&link.callee) && link.callee != End::Label(OUTSIDE) {
                stubs.targets.insert(link.caller, link.callee);
            }
        }
        stubs.learn_from_paths(of_table, of_paths);
        stubs
    }

    /// Only paths show where a stub led that was used once, or that was only sampled.
    fn learn_from_paths(&mut self, of_table: &Links<'r>, of_paths: &Links<'r>) {
        let mut callees: FxHashMap<_, Vec<End>> = FxHashMap::default();
        for link in of_paths.keys() {
            let is_function = matches!(link.callee, End::Code(..))
                && !link.callee.is_stub(self.binaries)
                && !self.binders.contains(&link.callee);
            if is_function {
                let at_site = callees.entry((link.caller, link.site)).or_default();
                at_site.push(link.callee);
            }
        }
        for link in of_table.keys() {
            if link.callee.is_stub(self.binaries)
                && let Some(&[only]) = callees.get(&(link.caller, link.site)).map(Vec::as_slice)
            {
                self.targets.entry(link.callee).or_insert(only);
            }
        }
    }

    fn target_of(&self, stub: End<'r>) -> Option<End<'r>> {
        let next = |end: &End<'r>| self.targets.get(end).copied();
        successors(next(&stub), next)
            .take(MOST_STUBS_IN_A_ROW)
            .last()
    }

    fn forwarders(&self) -> FxHashMap<End<'r>, Option<End<'r>>> {
        let headers = self.binders.iter().filter(|end| end.is_stub(self.binaries));
        let stubs = self.targets.keys().chain(headers);
        stubs.map(|stub| (*stub, self.target_of(*stub))).collect()
    }

    /// A call of a stub becomes one of its target too, and the jumps on the way there are dropped.
    fn passed_through(&self, of_table: Links<'r>) -> Links<'r> {
        let reached: FxHashSet<&End> = self.targets.values().collect();
        let mut links = Links::new();
        for (link, traffic) in of_table {
            let is_binding = self.binders.contains(&link.caller)
                && (reached.contains(&link.callee) || self.binders.contains(&link.callee));
            if is_binding || self.targets.contains_key(&link.caller) {
                continue;
            }
            add_link(&mut links, link, traffic);
            if let Some(callee) = self.target_of(link.callee) {
                add_link(&mut links, Link { callee, ..link }, traffic);
            }
        }
        links
    }
}

impl<'r> End<'r> {
    fn of_node(paths: &CallPaths<'r>, node: &PathNode) -> Self {
        let function = paths.function_of(node);
        match function.binary.zip(function.address) {
            Some((binary, address)) => Self::Code(binary, address),
            None => Self::Label(function.name),
        }
    }

    fn row<'a>(self, binaries: &'a [Functions]) -> Option<&'a FunctionRow<'a>> {
        match self {
            Self::Code(binary, address) => binaries[binary].starting_at(address),
            Self::Label(_) => None,
        }
    }

    fn is_stub(self, binaries: &[Functions]) -> bool {
        let kind = self.row(binaries).map(|row| row.kind);
        matches!(kind, Some(FunctionKind::PltStub | FunctionKind::Veneer))
    }
}

impl<'r> Link<'r> {
    fn ends(&self) -> [End<'r>; 2] {
        [self.caller, self.callee]
    }

    fn stays_in_plt(&self, binaries: &[Functions]) -> bool {
        let is_in_plt = |end: End| {
            end.row(binaries)
                .is_some_and(|row| row.kind == FunctionKind::PltStub)
        };
        matches!(self.ends(), [End::Code(from, _), End::Code(to, _)] if from == to)
            && self.ends().into_iter().all(is_in_plt)
    }
}

impl Traffic {
    /// A sum is unknown if a part is.
    fn plus(self, other: Self) -> Self {
        let add = |left: Option<i64>, right| Some(left?.saturating_add(right?));
        Self {
            executions: add(self.executions, other.executions),
            cost: add(self.cost, other.cost),
        }
    }
}
