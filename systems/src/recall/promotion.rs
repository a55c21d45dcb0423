//! Recalls which sites were worth promoting, and how llvm-bolt would apply that.

use std::cmp::Reverse;
use std::sync::Arc;

use dynoscope_schemas::{Address, Counters};
use rustc_hash::FxHashMap;

use super::Recall;
use crate::analysis::promotion::{SiteKind, TargetVerdict, Verdict};
use crate::analysis::source::SourceFrame;
use crate::bolt::icp::Advice;
use crate::core::Result;
use crate::tables::stored::rows::{label_cells, stored_row};

label_cells!(SiteKind);

stored_row! {
    struct StoredSite from "icp_sites" {
        address: Address,
        function_address: Address,
        kind: SiteKind,
        executions: i64,
        promoted_executions: i64,
        reason: Arc<str>,
        explanation: Arc<str>,
        load_eliminated: bool,
        bolt_obstacle: Option<Arc<str>>,
        file: Option<Arc<str>>,
        line: Option<u32>,
    }
}

stored_row! {
    struct StoredTarget from "icp_targets" {
        address: Address,
        rank: i64,
        target_address: Option<Address>,
        executions: i64,
        mispredicts: i64,
        promoted: bool,
        reason: Arc<str>,
    }
}

stored_row! {
    struct StoredOptions from "bolt_icp" {
        arguments: Option<Arc<str>>,
        fewer_indirect_calls: i64,
        caveat: Option<Arc<str>>,
    }
}

stored_row! {
    struct StoredDeparture from "bolt_icp_departures" {
        address: Address,
        promoted: bool,
    }
}

impl Recall<'_> {
    /// The greatest saving first, and then the most transfers.
    pub fn verdicts(&self) -> Result<Vec<Verdict>> {
        let mut sites: Vec<StoredSite> = self.rows()?;
        sites.sort_by_key(|row| {
            (
                Reverse((row.promoted_executions, row.executions)),
                row.address,
            )
        });
        let mut targets = self.targets_by_site()?;

        let mut verdicts = Vec::with_capacity(sites.len());
        for site in sites {
            verdicts.push(Verdict {
                address: site.address,
                function: self.function_at(site.function_address, "icp_sites")?,
                kind: site.kind,
                transfers: site.executions,
                made_direct: site.promoted_executions,
                reason: site.reason,
                explanation: site.explanation,
                eliminates_load: site.load_eliminated,
                bolt_obstacle: site.bolt_obstacle,
                source: site
                    .file
                    .map(|file| SourceFrame::new(None, file, site.line)),
                targets: targets.remove(&site.address).unwrap_or_default(),
            });
        }
        Ok(verdicts)
    }

    pub fn counters_after_promotion(&self) -> Result<Counters> {
        self.counters_in("icp_dyno_stats")
    }

    /// `None` if its tables were not asked for.
    pub fn bolt_advice(&self) -> Result<Option<Advice>> {
        if !self.has_table("bolt_icp") || !self.has_table("bolt_icp_departures") {
            return Ok(None);
        }
        let Some(options) = self.rows::<StoredOptions>()?.pop() else {
            return Err(self.disagreement("`bolt_icp` lacks a binary of `binaries`"));
        };
        let arguments = options.arguments.unwrap_or_default();
        let mut advice = Advice {
            arguments: arguments.lines().map(str::to_owned).collect(),
            caveat: options.caveat.as_deref().map(str::to_owned),
            fewer_indirect_calls: options.fewer_indirect_calls,
            ..Advice::default()
        };
        for departure in self.rows::<StoredDeparture>()? {
            if departure.promoted {
                advice.extra.push(departure.address);
            } else {
                advice.missed.insert(departure.address);
            }
        }
        Ok(Some(advice))
    }

    fn targets_by_site(&self) -> Result<FxHashMap<Address, Vec<TargetVerdict>>> {
        let mut rows: Vec<StoredTarget> = self.rows()?;
        rows.sort_by_key(|row| row.rank);
        let mut targets: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for row in rows {
            targets.entry(row.address).or_default().push(TargetVerdict {
                address: row.target_address,
                transfers: row.executions,
                mispredicts: row.mispredicts,
                is_promoted: row.promoted,
                reason: row.reason,
            });
        }
        Ok(targets)
    }
}
