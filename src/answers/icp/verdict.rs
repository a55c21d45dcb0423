//! A site with its targets.

use std::cmp::Reverse;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{IcpSiteRow, IcpTargetRow};
use dynoscope_systems::core::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::answers::naming::{FunctionKeys, PlaceKeys, with_keys};
use crate::results::{AnalyzedBinary, Functions, Results};

pub struct Verdict<'r> {
    pub site: IcpSiteRow<'r>,
    /// The promoted ones first.
    pub targets: Vec<IcpTargetRow<'r>>,
}

/// The greatest saving first, and then the most transfers.
pub fn verdicts<'r>(results: &'r Results, binary: &AnalyzedBinary) -> Result<Vec<Verdict<'r>>> {
    let mut sites: Vec<IcpSiteRow> = results.rows(binary)?;
    sites.sort_by_key(|site| {
        (
            Reverse((site.promoted_executions, site.executions)),
            site.address,
        )
    });
    let mut by_site: FxHashMap<Address, Vec<IcpTargetRow>> = FxHashMap::default();
    for target in results.rows::<IcpTargetRow>(binary)? {
        by_site.entry(target.address).or_default().push(target);
    }

    let mut verdicts = Vec::with_capacity(sites.len());
    for site in sites {
        let mut targets = by_site.remove(&site.address).unwrap_or_default();
        if targets.len() as i64 != site.targets {
            return Err(results.disagreement("`icp_targets` lacks a target of `icp_sites`"));
        }
        targets.sort_by_key(|target| target.rank);
        verdicts.push(Verdict { site, targets });
    }
    Ok(verdicts)
}

impl Verdict<'_> {
    pub fn promoted_targets(&self) -> usize {
        self.targets.partition_point(|target| target.promoted)
    }

    pub(super) fn to_json(&self, functions: &Functions, has_mispredicts: bool) -> Value {
        let mut targets = Vec::new();
        for target in &self.targets {
            let object = json!({
                "address": target.target_address.map(|address| address.0),
                "name": functions.place_name(target.target_address),
                "executions": target.executions,
                "mispredicts": has_mispredicts.then_some(target.mispredicts),
                "promoted": target.promoted,
                "reason": target.reason,
            });
            let keys = FunctionKeys::at(functions, target.target_address);
            targets.push(with_keys(object, keys));
        }

        let site = &self.site;
        let object = json!({
            "address": site.address.0,
            "function": functions.starting_at(site.function_address).map(|function| &function.name),
            "kind": site.kind,
            "executions": site.executions,
            "promoted": site.promoted,
            "promoted_executions": site.promoted_executions,
            "reason": site.reason,
            "explanation": site.explanation,
            "load_eliminated": site.load_eliminated,
            "targets": targets,
        });
        let function = FunctionKeys::at(functions, Some(site.function_address));
        let place = PlaceKeys {
            file: site.file,
            line: site.line,
        };
        with_keys(with_keys(object, function), place)
    }
}
