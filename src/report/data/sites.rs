//! The verdict on each indirect site.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_schemas::tables::IcpTargetRow;
use serde::Serialize;

use super::run::Run;
use crate::answers::icp::{Verdict, verdicts};
use crate::report::payload::Hex;

/// How many targets are listed at a site, beyond those promoted.
const OTHER_TARGETS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageSite {
    binary: usize,
    address: Hex,
    kind: String,
    transfers: i64,
    made_direct: i64,
    explanation: String,
    file: Option<String>,
    line: Option<i64>,
    targets: Vec<PageTarget>,
    unlisted_targets: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageTarget {
    /// `None` outside the binary.
    address: Option<Hex>,
    transfers: i64,
    is_promoted: bool,
}

/// The greatest saving first. Plain samples show no branches, and so have none.
pub fn list(run: &Run) -> Result<Vec<PageSite>> {
    let mut sites = Vec::new();
    if run.quality.sample_columns.is_none() {
        for (binary, analyzed) in run.results.binaries.iter().enumerate() {
            sites.extend(
                verdicts(run.results, analyzed)?
                    .iter()
                    .map(|verdict| PageSite::of(verdict, binary)),
            );
        }
    }
    sites.sort_by_key(|site| Reverse((site.made_direct, site.transfers)));
    Ok(sites)
}

impl PageSite {
    fn of(verdict: &Verdict, binary: usize) -> Self {
        let listed = verdict.promoted_targets() + OTHER_TARGETS;
        let site = &verdict.site;
        Self {
            binary,
            address: Hex(site.address),
            kind: site.kind.to_owned(),
            transfers: site.executions,
            made_direct: site.promoted_executions,
            explanation: site.explanation.clone(),
            file: site.file.map(str::to_owned),
            line: site.line,
            targets: verdict
                .targets
                .iter()
                .take(listed)
                .map(PageTarget::of)
                .collect(),
            unlisted_targets: verdict.targets.len().saturating_sub(listed),
        }
    }
}

impl PageTarget {
    fn of(target: &IcpTargetRow) -> Self {
        Self {
            address: target.target_address.map(Hex),
            transfers: target.executions,
            is_promoted: target.promoted,
        }
    }
}
