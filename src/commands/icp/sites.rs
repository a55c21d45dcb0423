//! A paragraph for each site of the plan: its verdict, the reason, and its targets.

use std::collections::BTreeSet;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::FunctionId;
use dynoscope_systems::analysis::promotion::{Options, Plan, PlannedSite};
use dynoscope_systems::analysis::source::{self, SourceLines};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::count::Quality;

use crate::render::{
    FAINT, GOOD, HEADING, TextTable, WARNING, clean, number, paint, percent, place_name, words,
};

/// How many targets are listed at a site, beyond those promoted.
const OTHER_TARGETS: usize = 3;

/// Describes the first `top` promoted sites and the first `top` rejected ones; with 0, all.
pub fn text(world: &mut World, options: &Options, top: usize) -> Result<String> {
    let functions: BTreeSet<FunctionId> = shown_sites(world.resource(), top)
        .map(|planned| planned.site.function)
        .collect();
    let sources = world.run_system_cached_with(source::lines_of, Vec::from_iter(functions))?;

    let binary = world.resource::<Binary>();
    let plan = world.resource::<Plan>();
    let mut text = String::new();
    for planned in shown_sites(plan, top) {
        text += &heading(planned, sources.get(&planned.site.function), binary);
        text += &reasons(planned, options);
        text += &targets(planned, binary, world.resource());
    }

    let hidden = plan.sites.len() - shown_sites(plan, top).count();
    if hidden > 0 {
        let hidden = plural(hidden, "site");
        text += &format!("\n{hidden} not shown; --top 0 lists all.\n");
    }
    Ok(text)
}

fn shown_sites(plan: &Plan, top: usize) -> impl Iterator<Item = &PlannedSite> {
    let limit = if top == 0 { usize::MAX } else { top };
    let promoted = plan.promoted().iter().take(limit);
    promoted.chain(plan.rejected().iter().take(limit))
}

fn heading(planned: &PlannedSite, lines: Option<&SourceLines>, binary: &Binary) -> String {
    let site = &planned.site;
    let verdict = if planned.decision.is_promoted() {
        paint(GOOD, "promote")
    } else {
        paint(WARNING, "reject ")
    };
    let kind = words(site.kind.label());
    let place = paint(HEADING, &clean(&place_name(binary, Some(site.address))));
    let line = match lines.and_then(|lines| lines.site(site.address)) {
        Some(frame) => format!(" at {}:{}", clean(frame.file()), frame.line().unwrap_or(0)),
        None => String::new(),
    };
    format!("\n{verdict} {kind} in {place}{}\n", paint(FAINT, &line))
}

fn reasons(planned: &PlannedSite, options: &Options) -> String {
    let transfers = number(planned.site.total());
    let explanation = planned.decision.explain(&planned.site, options);

    let mut text = format!("        {transfers} transfers; {explanation}");
    if planned.decision.eliminates_load {
        text += "; guards test the vtable";
    }
    text += "\n";
    if let Some(obstacle) = &planned.bolt_obstacle {
        text += &format!("        {}\n", paint(FAINT, obstacle));
    }
    text
}

fn targets(planned: &PlannedSite, binary: &Binary, quality: &Quality) -> String {
    let decision = &planned.decision;
    let transfers = planned.site.total();
    let listed = decision.promoted + OTHER_TARGETS;

    let mut table = TextTable::new(&["", "", "", "", "<"]);
    for (rank, target) in decision.targets.iter().enumerate().take(listed) {
        let mark = if rank < decision.promoted { "+" } else { "" };
        let mut mispredicted = String::new();
        if quality.has_mispredicts {
            mispredicted = format!("{} mispredicted", percent(target.mispredicts, transfers));
        }
        table.row([
            format!("{mark:>6}"),
            number(target.count),
            percent(target.count, transfers),
            mispredicted,
            place_name(binary, target.address),
        ]);
    }

    let mut text = table.to_string();
    if decision.targets.len() > listed {
        let others = plural(decision.targets.len() - listed, "other target");
        text += &format!("          and {others}\n");
    }
    text
}
