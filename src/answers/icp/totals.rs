//! What the whole plan buys: by kind of site, and in the binary's counters.

use dynoscope_systems::analysis::promotion::SiteKind;

use super::{PromotionPlan, Verdict};
use crate::render::{TextTable, number, percent, percent_change, words};

pub fn text(plan: &PromotionPlan) -> String {
    let mut kinds = TextTable::new(&[
        "<kind",
        "sites",
        "promoted",
        "transfers",
        "made direct",
        "share",
    ]);
    for kind in [SiteKind::Call, SiteKind::TailCall, SiteKind::JumpTable] {
        kinds.row(kind_row(plan, kind));
    }

    let mut counters = TextTable::new(&["<counter", "before", "after", "change"]);
    for (counter, old) in plan.profile.known(&plan.before).iter() {
        let Some(old) = old else {
            continue;
        };
        let new = plan.after[counter];
        counters.row([
            counter.label().to_owned(),
            number(old),
            number(new),
            percent_change(old, new),
        ]);
    }
    format!("\n{kinds}\n{counters}")
}

fn kind_row(plan: &PromotionPlan, kind: SiteKind) -> [String; 6] {
    let mut sites = 0_usize;
    let mut promoted = 0_usize;
    let mut transfers = 0_i64;
    let mut made_direct = 0_i64;
    for Verdict { site, .. } in &plan.sites {
        if site.kind == kind.label() {
            sites += 1;
            promoted += usize::from(site.promoted);
            transfers = transfers.saturating_add(site.executions);
            made_direct = made_direct.saturating_add(site.promoted_executions);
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
