//! Charges each node of a call tree to the innermost line of the user's own source on its path.
//!
//! It knows only numbers and names, so that a stored folder can be charged again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::counts::add_to;

const STUB_ENDING: &str = "@PLT";

/// One frame of a site's inline chain.
#[derive(Clone, Copy)]
pub struct SiteFrame<'a> {
    /// The caller's number for its line.
    pub line: usize,
    pub is_own: bool,
    pub function: Option<&'a str>,
}

/// A call, or code that cost something itself.
pub struct PathSite<'a> {
    /// The caller's number for its function.
    pub function: usize,
    /// The innermost first.
    pub frames: Vec<SiteFrame<'a>>,
    /// It is the root of idle threads, whose waits are nobody's.
    pub is_idle: bool,
}

/// It comes after its parent.
#[derive(Clone, Copy)]
pub struct PathNode {
    pub parent: Option<u32>,
    pub site: u32,
    pub self_cost: i64,
    pub self_wait: i64,
}

/// All that a line pays, and each library function's part of that, the largest first.
#[derive(Clone, Debug, Default)]
pub struct Payment {
    pub whole: i64,
    pub parts: Vec<(String, i64)>,
}

pub struct Charges {
    /// By node: the site of its payer.
    pub paying_sites: Vec<Option<u32>>,
    /// By line.
    pub costs: FxHashMap<usize, Payment>,
    pub waits: FxHashMap<usize, Payment>,
}

/// Who pays for one node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Debt<'a> {
    pub line: usize,
    /// The library function that the line is in the middle of.
    pub spent_in: Option<&'a str>,
}

/// What a paying line is in the middle of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work<'a> {
    Itself,
    /// The outermost library function that is inlined into the line.
    Inlined(&'a str),
    /// The library function that is really called, by the line or by what is inlined into it.
    Called(usize),
}

impl<'a> PathSite<'a> {
    /// The position of the innermost own frame.
    pub fn own_depth(&self) -> Option<usize> {
        self.frames.iter().position(|frame| frame.is_own)
    }

    fn payer(&self) -> Option<(usize, Work<'a>)> {
        let depth = self.own_depth()?;
        let inlined = self.frames[..depth].last().and_then(|frame| frame.function);
        Some((
            self.frames[depth].line,
            inlined.map_or(Work::Itself, Work::Inlined),
        ))
    }
}

/// `name_of` gives the demangled name of a site's function.
pub fn charge<'a>(
    sites: &[PathSite<'a>],
    nodes: impl Iterator<Item = PathNode>,
    name_of: impl Fn(usize) -> &'a str,
) -> Charges {
    let mut costs = FxHashMap::default();
    let mut waits = FxHashMap::default();
    let paying_sites = find_payers(sites, nodes, |node, payer| {
        for (sums, amount) in [(&mut costs, node.self_cost), (&mut waits, node.self_wait)] {
            if let Some(payer) = payer
                && amount > 0
            {
                add_to(sums.entry(payer).or_default(), amount);
            }
        }
    });
    let work_name = work_namer(sites, name_of);
    Charges {
        paying_sites,
        costs: payments(costs, &work_name),
        waits: payments(waits, &work_name),
    }
}

/// As [`charge`], node by node and without the sums.
pub fn debts<'a>(
    sites: &[PathSite<'a>],
    nodes: impl Iterator<Item = PathNode>,
    name_of: impl Fn(usize) -> &'a str,
) -> Vec<Option<Debt<'a>>> {
    let work_name = work_namer(sites, name_of);
    let mut debts = Vec::new();
    find_payers(sites, nodes, |_, payer| {
        debts.push(payer.map(|(line, work)| Debt {
            line,
            spent_in: work_name(work),
        }));
    });
    debts
}

/// Gives `on_node` each node with the line that pays for it. Returns the sites of those lines.
fn find_payers<'a>(
    sites: &[PathSite<'a>],
    nodes: impl Iterator<Item = PathNode>,
    mut on_node: impl FnMut(PathNode, Option<(usize, Work<'a>)>),
) -> Vec<Option<u32>> {
    let payers: Vec<_> = sites.iter().map(PathSite::payer).collect();
    let mut paying_sites: Vec<Option<u32>> = Vec::with_capacity(nodes.size_hint().0);
    // By node: the library function that its payer called, if the node lies in or below that.
    let mut callees: Vec<Option<u32>> = Vec::with_capacity(nodes.size_hint().0);
    let mut is_idle = false;

    for node in nodes {
        let site = &sites[node.site as usize];
        let (paying_site, callee) = match node.parent {
            None if site.is_idle => (None, None),
            Some(_) if is_idle => (None, None),
            _ if payers[node.site as usize].is_some() => (Some(node.site), None),
            None => (None, None),
            Some(parent) => {
                let callee = callees[parent as usize].unwrap_or(site.function as u32);
                let paying_site = paying_sites[parent as usize];
                (paying_site, paying_site.map(|_| callee))
            }
        };
        if node.parent.is_none() {
            is_idle = site.is_idle;
        }
        paying_sites.push(paying_site);
        callees.push(callee);

        let payer = paying_site.and_then(|site| payers[site as usize]);
        let called = callee.map(|callee| Work::Called(callee as usize));
        on_node(
            node,
            payer.map(|(line, own_work)| (line, called.unwrap_or(own_work))),
        );
    }
    paying_sites
}

/// Tells which library function some work is in.
fn work_namer<'a>(
    sites: &[PathSite<'a>],
    name_of: impl Fn(usize) -> &'a str,
) -> impl Fn(Work<'a>) -> Option<&'a str> {
    let outermost = sites.iter().filter_map(|site| site.frames.last());
    let own_frames = outermost.filter(|frame| frame.is_own);
    let own_functions: FxHashSet<&str> = own_frames.filter_map(|frame| frame.function).collect();
    // A stub counts with the library function that it leads to. The user's own has its own lines.
    let callee_name = move |function| {
        let name = name_of(function);
        let target = name.strip_suffix(STUB_ENDING);
        target
            .filter(|target| !own_functions.contains(target))
            .unwrap_or(name)
    };
    move |work| match work {
        Work::Itself => None,
        Work::Inlined(name) => Some(name),
        Work::Called(function) => Some(callee_name(function)),
    }
}

fn payments<'a>(
    amounts: FxHashMap<(usize, Work<'a>), i64>,
    work_name: impl Fn(Work<'a>) -> Option<&'a str>,
) -> FxHashMap<usize, Payment> {
    let mut payments: FxHashMap<usize, Payment> = FxHashMap::default();
    let mut by_name: BTreeMap<(usize, &str), i64> = BTreeMap::new();
    for ((line, work), amount) in amounts {
        add_to(&mut payments.entry(line).or_default().whole, amount);
        if let Some(name) = work_name(work) {
            add_to(by_name.entry((line, name)).or_default(), amount);
        }
    }
    for ((line, name), amount) in by_name {
        payments
            .entry(line)
            .or_default()
            .parts
            .push((name.to_owned(), amount));
    }
    for payment in payments.values_mut() {
        payment.parts.sort_by_key(|(_, amount)| Reverse(*amount));
    }
    payments
}
