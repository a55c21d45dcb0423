//! The statistics with which BOLT's log of promotion ends.

use std::fmt::Display;

use super::SiteDetails;
use crate::analysis::promotion::{Decision, Reason, Site, SiteKind};
use crate::core::diagnostics::percent;

#[derive(Default)]
pub struct LogTotals {
    /// The calls that the visited functions made, direct ones included.
    all_calls: i64,
    calls: SiteTotals,
    jump_tables: SiteTotals,
}

/// Sums over the call sites, or over the jump tables.
#[derive(Default)]
struct SiteTotals {
    sites: i64,
    promoted_sites: i64,
    transfers: i64,
    /// Transfers to targets that passed the share tests, even if the site was then rejected.
    frequent_transfers: i64,
    /// Sites where memory records could save a method's load, or pick a table's hot indices.
    memory_candidates: i64,
    /// Sites where they did.
    memory_uses: i64,
}

impl LogTotals {
    pub fn add_calls(&mut self, calls: i64) {
        self.all_calls = self.all_calls.saturating_add(calls);
    }

    pub fn add_site(&mut self, site: &Site, details: &SiteDetails, decision: &Decision) {
        if site.kind == SiteKind::JumpTable {
            let is_candidate = details.has_memory_records && decision.reason != Reason::FlagsLive;
            self.jump_tables.add(site, decision);
            self.jump_tables.memory_candidates += i64::from(is_candidate);
            self.jump_tables.memory_uses += i64::from(decision.uses_hot_indices);
        } else {
            let is_candidate =
                details.has_memory_records && decision.is_promoted() && site.method.is_some();
            self.calls.add(site, decision);
            self.calls.memory_candidates += i64::from(is_candidate);
            self.calls.memory_uses += i64::from(decision.eliminates_load);
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![
            row("total indirect callsites with profile", self.calls.sites),
            row("total jump table callsites", self.jump_tables.sites),
            row("total number of calls", self.all_calls),
            row(
                "percentage of calls that are indirect",
                self.indirect_share(),
            ),
        ];
        lines.extend(call_rows(&self.calls));
        lines.extend(jump_table_rows(&self.jump_tables));
        lines
    }

    /// This is the one share for which BOLT divides 0 by 0.
    fn indirect_share(&self) -> String {
        if self.all_calls == 0 && self.calls.transfers == 0 {
            "-nan%".to_owned()
        } else {
            percent(self.calls.transfers, self.all_calls)
        }
    }
}

impl SiteTotals {
    fn add(&mut self, site: &Site, decision: &Decision) {
        self.sites += 1;
        self.promoted_sites += i64::from(decision.is_promoted());
        self.transfers = self.transfers.saturating_add(site.total());
        self.frequent_transfers = self.frequent_transfers.saturating_add(decision.frequent);
    }
}

fn call_rows(calls: &SiteTotals) -> [String; 4] {
    [
        row(
            "percentage of indirect calls that can be optimized",
            percent(calls.frequent_transfers, calls.transfers),
        ),
        row(
            "percentage of indirect callsites that are optimized",
            percent(calls.promoted_sites, calls.sites),
        ),
        row(
            "number of method load elimination candidates",
            calls.memory_candidates,
        ),
        row(
            "percentage of method calls candidates that have loads eliminated",
            percent(calls.memory_uses, calls.memory_candidates),
        ),
    ]
}

fn jump_table_rows(tables: &SiteTotals) -> [String; 4] {
    [
        row(
            "percentage of indirect branches that are optimized",
            percent(tables.frequent_transfers, tables.transfers),
        ),
        row(
            "percentage of jump table callsites that are optimized",
            percent(tables.promoted_sites, tables.sites),
        ),
        row(
            "number of jump table callsites that can use hot indices",
            tables.memory_candidates,
        ),
        row(
            "percentage of jump table callsites that use hot indices",
            percent(tables.memory_uses, tables.memory_candidates),
        ),
    ]
}

fn row(label: &str, value: impl Display) -> String {
    format!("ICP {label} = {value}")
}
