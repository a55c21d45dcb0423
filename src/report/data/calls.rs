//! Who called whom, from which sites, how often and at what cost.

use serde::Serialize;

use super::run::Run;
use crate::answers::calls::End;
use crate::report::payload::Hex;

/// The caller, the callee, how often, the cost, and the sites.
type PageCall = (
    PageEnd,
    PageEnd,
    Option<i64>,
    Option<i64>,
    Vec<PageCallSite>,
);

/// Its address, how often, and the cost. Sites are numbered in order, through all calls.
type PageCallSite = (Option<Hex>, Option<i64>, Option<i64>);

#[derive(Serialize)]
pub struct PageCalls {
    pairs: Vec<PageCall>,
    /// The functions that only pass calls on, each with where to if that is one place.
    forwarders: Vec<(usize, Option<PageEnd>)>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum PageEnd {
    /// The number of a function that is listed.
    Function(usize),
    Named(String),
}

impl PageCalls {
    pub fn of(run: &Run) -> Self {
        let pairs = run.calls.pairs(&run.binaries).map(|(sites, sum)| {
            let (first, _) = sites[0];
            let sites = sites
                .iter()
                .map(|(link, traffic)| (link.site.map(Hex), traffic.executions, traffic.cost));
            (
                PageEnd::of(run, first.caller),
                PageEnd::of(run, first.callee),
                sum.executions,
                sum.cost,
                sites.collect(),
            )
        });
        let mut forwarders = Vec::new();
        for (stub, target) in &run.calls.forwarders {
            if let PageEnd::Function(number) = PageEnd::of(run, *stub) {
                forwarders.push((number, target.map(|target| PageEnd::of(run, target))));
            }
        }
        forwarders.sort_by_key(|(number, _)| *number);
        Self {
            pairs: pairs.collect(),
            forwarders,
        }
    }
}

impl PageEnd {
    fn of(run: &Run, end: End) -> Self {
        match end {
            End::Label(name) => Self::Named(name.to_owned()),
            End::Code(binary, address) => match run.function_at(binary, address) {
                Some(number) => Self::Function(number),
                None => Self::Named(run.binaries[binary].place_name(Some(address))),
            },
        }
    }
}
