//! The text of `layout`.

use bevy_ecs::world::World;
use dynoscope_schemas::{Counter, Counters};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::layout::LayoutGain;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;

use super::advice::Advice;
use super::savings::Savings;
use crate::render::command_line;
use crate::render::quality::ProfileQuality;
use crate::render::{
    ShortNames, TextTable, WARNING, clean, number, paint, percent, percent_change,
};

const SHOWN_COUNTERS: [(Counter, &str); 3] = [
    (Counter::BranchesTaken, "taken branches"),
    (Counter::UnconditionalBranches, "jumps among them"),
    (Counter::Instructions, "instructions"),
];

const NO_COUNTS: &str = "Plain samples give a useful order, but cannot tell how many branches it \
    saves; `record --exact` can.";

pub fn layout(world: &World, savings: &Savings, advice: &Advice) -> String {
    let quality = ProfileQuality::of(world);
    let gain = world.resource::<LayoutGain>();
    let mut text = quality.describe();
    if quality.sample_columns.is_some() {
        text += &format!("\n{}\n{NO_COUNTS}\n", totals(gain, None, &quality));
    } else {
        let before = world.resource::<Totals>();
        text += &format!("\n{}", totals(gain, Some(before), &quality));
        text += &by_function(world.resource(), savings);
        text += &beyond_bolt(savings);
    }
    text + &how_to_apply(advice)
}

fn totals(gain: &LayoutGain, before: Option<&Counters>, quality: &ProfileQuality) -> TextTable {
    let heading = format!("<{}", quality.label("with a better layout"));
    let mut table = TextTable::new(&[&heading, "before", "after", "change"]);
    let mut add = |what: &str, old: i64, new: i64| {
        let change = percent_change(old, new);
        table.row([what.to_owned(), number(old), number(new), change]);
    };
    if let Some(before) = before {
        for (counter, what) in SHOWN_COUNTERS {
            add(what, before[counter], gain.after[counter]);
        }
    }
    let old = gain.footprint_before;
    let new = gain.footprint_after;
    add("hot cache lines", old.cache_lines, new.cache_lines);
    add("hot pages", old.pages, new.pages);
    let linked = gain.footprint_after_function_order;
    add(
        "hot pages, by function order alone",
        old.pages,
        linked.pages,
    );
    table
}

fn by_function(binary: &Binary, savings: &Savings) -> String {
    if savings.listed.is_empty() {
        return "\nNo function takes fewer branches in another order.\n".to_owned();
    }
    let listed = savings.listed.iter();
    let names: Vec<_> = listed
        .map(|saving| binary.demangled(saving.gain.id))
        .collect();
    let short_names = ShortNames::of(names.iter().map(|name| name.as_ref()));

    let mut table = TextTable::new(&[
        "fewer taken",
        "of",
        "fewer jumps",
        "cache lines",
        "after",
        "<function",
    ]);
    for (saving, name) in savings.listed.iter().zip(&names) {
        let gain = saving.gain;
        let mark = saving.bolt_obstacle.map_or("", |_| " *");
        table.row([
            number(saving.branches_saved),
            number(gain.branches_taken.before),
            number(gain.unconditional_branches.saved()),
            number(gain.cache_lines.before),
            number(gain.cache_lines.after),
            format!("{}{mark}", short_names.get(name)),
        ]);
    }
    match savings.unlisted {
        0 => format!("\n{table}"),
        more => format!(
            "\n{table}  and {}; --top 0 lists all\n",
            plural(more, "more function")
        ),
    }
}

fn beyond_bolt(savings: &Savings) -> String {
    let lists_any = savings
        .listed
        .iter()
        .any(|saving| saving.bolt_obstacle.is_some());
    if savings.branches_saved <= 0 || (savings.branches_beyond_bolt <= 0 && !lists_any) {
        return String::new();
    }
    let share = percent(savings.branches_beyond_bolt, savings.branches_saved);
    let caveat = format!(
        "* {share} of the saving is in functions that llvm-bolt leaves alone; \
         `stats --bolt-gap` says why."
    );
    format!("{}\n", paint(WARNING, &caveat))
}

fn how_to_apply(advice: &Advice) -> String {
    let mut text = "\nTo apply it to this binary:\n".to_owned();
    for command in &advice.bolt_commands {
        text += &format!("  {command}\n");
    }
    if !advice.bolt_moves_functions {
        text += "To have llvm-bolt split and order functions too, link with -Wl,--emit-relocs.\n";
    }
    text +=
        "With the sources, `dynoscope optimize` has the compiler do it, along with much else.\n";

    if let Some(path) = &advice.order_file {
        text += &format!("\nWrote the order of functions to {}.\n", clean(path));
    }
    if !advice.linker_flags.is_empty() {
        text += &format!(
            "Compile with -ffunction-sections, and link with {}\n",
            command_line(&advice.linker_flags)
        );
    }
    text
}
