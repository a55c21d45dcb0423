//! A paragraph for each site of the plan: its verdict, the reason, and its targets.

use dynoscope_schemas::tables::{IcpSiteRow, IcpTargetRow};
use dynoscope_systems::core::diagnostics::plural;

use super::{PromotionPlan, Verdict};
use crate::answers::naming::CodeNames;
use crate::render::{
    FAINT, GOOD, HEADING, TextTable, WARNING, clean, number, paint, percent, words,
};

/// How many targets are listed at a site, beyond those promoted.
const OTHER_TARGETS: usize = 3;

pub fn text(plan: &PromotionPlan, names: &CodeNames) -> String {
    let mut text = String::new();
    for verdict in plan.shown() {
        text += &heading(&verdict.site, names);
        text += &reasons(&verdict.site);
        text += &targets(verdict, plan, names);
    }

    let hidden = plan.sites.len() - plan.shown().count();
    if hidden > 0 {
        let hidden = plural(hidden, "site");
        text += &format!("\n{hidden} not shown; --top 0 lists all.\n");
    }
    text
}

fn heading(site: &IcpSiteRow, names: &CodeNames) -> String {
    let verdict = if site.promoted {
        paint(GOOD, "promote")
    } else {
        paint(WARNING, "reject ")
    };
    let kind = words(site.kind);
    let place = paint(HEADING, &clean(&names.place(Some(site.address))));
    let line = match site.file {
        Some(file) => format!(" at {}:{}", clean(file), site.line.unwrap_or(0)),
        None => String::new(),
    };
    format!("\n{verdict} {kind} in {place}{}\n", paint(FAINT, &line))
}

fn reasons(site: &IcpSiteRow) -> String {
    let transfers = number(site.executions);
    let mut text = format!(
        "        {transfers} transfers; {}",
        clean(&site.explanation)
    );
    if site.load_eliminated {
        text += "; guards test the vtable";
    }
    text += "\n";
    if let Some(obstacle) = &site.bolt_obstacle {
        text += &format!("        {}\n", paint(FAINT, &clean(obstacle)));
    }
    text
}

pub fn listed_targets<'a, 'r>(verdict: &'a Verdict<'r>) -> &'a [IcpTargetRow<'r>] {
    let count = verdict.promoted_targets() + OTHER_TARGETS;
    &verdict.targets[..count.min(verdict.targets.len())]
}

fn targets(verdict: &Verdict, plan: &PromotionPlan, names: &CodeNames) -> String {
    let transfers = verdict.site.executions;
    let listed = listed_targets(verdict).len();

    let mut table = TextTable::new(&["", "", "", "", "<"]);
    for target in listed_targets(verdict) {
        let mark = if target.promoted { "+" } else { "" };
        let mut mispredicted = String::new();
        if plan.profile.has_mispredicts {
            mispredicted = format!("{} mispredicted", percent(target.mispredicts, transfers));
        }
        table.row([
            format!("{mark:>6}"),
            number(target.executions),
            percent(target.executions, transfers),
            mispredicted,
            names.place(target.target_address),
        ]);
    }

    let mut text = table.to_string();
    if verdict.targets.len() > listed {
        let others = plural(verdict.targets.len() - listed, "other target");
        text += &format!("          and {others}\n");
    }
    text
}
