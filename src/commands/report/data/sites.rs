//! The verdict on each indirect site.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_systems::analysis::promotion::{TargetVerdict, Verdict};
use serde::Serialize;

use super::run::Run;
use crate::commands::report::payload::Hex;

/// How many targets are listed at a site, beyond those promoted.
const OTHER_TARGETS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageSite {
    binary: usize,
    address: Hex,
    kind: &'static str,
    transfers: i64,
    made_direct: i64,
    explanation: String,
    file: Option<String>,
    line: Option<u32>,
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
        for (binary, recall) in run.binaries.iter().enumerate() {
            sites.extend(
                recall
                    .verdicts()?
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
        let source = verdict.source.as_ref();
        Self {
            binary,
            address: Hex(verdict.address),
            kind: verdict.kind.label(),
            transfers: verdict.transfers,
            made_direct: verdict.made_direct,
            explanation: verdict.explanation.to_string(),
            file: source.map(|frame| frame.file().to_owned()),
            line: source.and_then(|frame| frame.line()),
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
    fn of(target: &TargetVerdict) -> Self {
        Self {
            address: target.address.map(Hex),
            transfers: target.transfers,
            is_promoted: target.is_promoted,
        }
    }
}
