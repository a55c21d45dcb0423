//! How to have llvm-bolt apply the plan, and where it will depart from it.

use bevy_ecs::world::World;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::icp::Advice;
use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::profile::Profile;
use dynoscope_systems::resolve::records::Inputs;

use super::outcome::Outcome;
use crate::commands::apply_with_bolt::bolt_commands;
use crate::render::{TextTable, WARNING, clean, number, paint, place_name};

pub fn text(world: &World, outcome: &Outcome) -> String {
    if outcome.promoted().is_empty() {
        return "\nNothing is worth promoting with these options.\n".to_owned();
    }
    let Some(advice) = &outcome.advice else {
        return String::new();
    };

    let binary = world.resource::<Binary>();
    let profile = &world.resource::<Inputs>().bound.profile;
    let mut text = if advice.arguments.is_empty() {
        "\nllvm-bolt can apply none of this plan.\n".to_owned()
    } else {
        commands_to_apply(binary, profile, advice)
    };
    if let Some(caveat) = &advice.caveat {
        text += &format!("{}\n", paint(WARNING, &clean(caveat)));
    }
    text += &blocked_sites(binary, outcome, advice);
    text += &extra_sites(binary, advice);
    text
}

fn commands_to_apply(binary: &Binary, profile: &Profile, advice: &Advice) -> String {
    let mut text = format!(
        "\nTo apply the plan ({} fewer indirect calls and tail calls by BOLT's count):\n",
        number(advice.fewer_indirect_calls)
    );
    for command in bolt_commands(binary, profile, &advice.arguments) {
        text += &format!("  {command}\n");
    }
    text
}

fn blocked_sites(binary: &Binary, outcome: &Outcome, advice: &Advice) -> String {
    let mut rows = Vec::new();
    for site in outcome.promoted() {
        if let Some(obstacle) = advice.obstacle_to(site) {
            rows.push([
                number(site.made_direct),
                place_name(binary, Some(site.address)),
                obstacle.to_owned(),
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }

    let sites = plural(rows.len(), "site");
    let table = TextTable::new(&["made direct", "<site", "<why"]).with_rows(rows);
    format!("\nllvm-bolt cannot apply {sites}:\n{table}")
}

fn extra_sites(binary: &Binary, advice: &Advice) -> String {
    if advice.extra.is_empty() {
        return String::new();
    }
    let places: Vec<String> = advice
        .extra
        .iter()
        .map(|address| place_name(binary, Some(*address)))
        .collect();
    format!(
        "\nllvm-bolt will also promote {} outside the plan: {}\n",
        plural(places.len(), "site"),
        clean(&some_of(places.iter()))
    )
}
