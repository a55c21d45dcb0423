//! A paragraph for each site of the plan: its verdict, the reason, and its targets.

use bevy_ecs::world::World;
use dynoscope_systems::analysis::promotion::Verdict;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::count::Quality;

use super::outcome::Outcome;
use crate::render::{
    FAINT, GOOD, HEADING, TextTable, WARNING, clean, number, paint, percent, place_name, words,
};

/// How many targets are listed at a site, beyond those promoted.
const OTHER_TARGETS: usize = 3;

pub fn text(world: &World, outcome: &Outcome, top: usize) -> String {
    let binary = world.resource::<Binary>();
    let mut text = String::new();
    for site in outcome.shown(top) {
        text += &heading(site, binary);
        text += &reasons(site);
        text += &targets(site, binary, world.resource());
    }

    let hidden = outcome.sites.len() - outcome.shown(top).count();
    if hidden > 0 {
        let hidden = plural(hidden, "site");
        text += &format!("\n{hidden} not shown; --top 0 lists all.\n");
    }
    text
}

fn heading(site: &Verdict, binary: &Binary) -> String {
    let verdict = if site.is_promoted() {
        paint(GOOD, "promote")
    } else {
        paint(WARNING, "reject ")
    };
    let kind = words(site.kind.label());
    let place = paint(HEADING, &clean(&place_name(binary, Some(site.address))));
    let line = match &site.source {
        Some(frame) => format!(" at {}:{}", clean(frame.file()), frame.line().unwrap_or(0)),
        None => String::new(),
    };
    format!("\n{verdict} {kind} in {place}{}\n", paint(FAINT, &line))
}

fn reasons(site: &Verdict) -> String {
    let transfers = number(site.transfers);
    let mut text = format!(
        "        {transfers} transfers; {}",
        clean(&site.explanation)
    );
    if site.eliminates_load {
        text += "; guards test the vtable";
    }
    text += "\n";
    if let Some(obstacle) = &site.bolt_obstacle {
        text += &format!("        {}\n", paint(FAINT, &clean(obstacle)));
    }
    text
}

fn targets(site: &Verdict, binary: &Binary, quality: &Quality) -> String {
    let transfers = site.transfers;
    let listed = site.promoted_targets() + OTHER_TARGETS;

    let mut table = TextTable::new(&["", "", "", "", "<"]);
    for target in site.targets.iter().take(listed) {
        let mark = if target.is_promoted { "+" } else { "" };
        let mut mispredicted = String::new();
        if quality.has_mispredicts {
            mispredicted = format!("{} mispredicted", percent(target.mispredicts, transfers));
        }
        table.row([
            format!("{mark:>6}"),
            number(target.transfers),
            percent(target.transfers, transfers),
            mispredicted,
            place_name(binary, target.address),
        ]);
    }

    let mut text = table.to_string();
    if site.targets.len() > listed {
        let others = plural(site.targets.len() - listed, "other target");
        text += &format!("          and {others}\n");
    }
    text
}
