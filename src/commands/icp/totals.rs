//! What the whole plan buys: by kind of site, and in the binary's counters.

use dynoscope_schemas::KnownCounters;
use dynoscope_systems::analysis::promotion::SiteKind;

use super::outcome::Outcome;
use crate::render::{TextTable, number, percent, percent_change, words};

pub fn text(outcome: &Outcome, before: KnownCounters) -> String {
    let mut kinds = TextTable::new(&[
        "<kind",
        "sites",
        "promoted",
        "transfers",
        "made direct",
        "share",
    ]);
    for kind in [SiteKind::Call, SiteKind::TailCall, SiteKind::JumpTable] {
        kinds.row(kind_row(outcome, kind));
    }

    let mut counters = TextTable::new(&["<counter", "before", "after", "change"]);
    for (counter, old) in before.iter() {
        let Some(old) = old else {
            continue;
        };
        let new = outcome.after[counter];
        counters.row([
            counter.label().to_owned(),
            number(old),
            number(new),
            percent_change(old, new),
        ]);
    }
    format!("\n{kinds}\n{counters}")
}

fn kind_row(outcome: &Outcome, kind: SiteKind) -> [String; 6] {
    let mut sites = 0_usize;
    let mut promoted = 0_usize;
    let mut transfers = 0_i64;
    let mut made_direct = 0_i64;
    for site in &outcome.sites {
        if site.kind == kind {
            sites += 1;
            promoted += usize::from(site.is_promoted());
            transfers = transfers.saturating_add(site.transfers);
            made_direct = made_direct.saturating_add(site.made_direct);
        }
    }
    [
        words(kind.label()),
        number(sites),
        number(promoted),
        number(transfers),
        number(made_direct),
        percent(made_direct, transfers),
    ]
}
