//! The text of `layout`.

use dynoscope_schemas::Counter;
use dynoscope_systems::core::diagnostics::plural;
use serde_json::Value;

use super::{Advice, Footprints, Layout};
use crate::answers::Answer;
use crate::answers::quality::Figures;
use crate::render::{
    ShortNames, TextTable, WARNING, clean, command_line, number, paint, paragraph, percent,
    percent_change,
};

const SHOWN_COUNTERS: [(Counter, &str); 3] = [
    (Counter::BranchesTaken, "taken branches"),
    (Counter::UnconditionalBranches, "jumps among them"),
    (Counter::Instructions, "instructions"),
];

const NO_COUNTS: &str = "Plain samples give a useful order, but cannot tell how many branches it \
    saves; `record --exact` can.";

impl Answer for Layout<'_> {
    fn to_text(&self) -> String {
        let savings = if self.profile.sample_columns.is_some() {
            format!("{}\n{}", at_best(self), paragraph(NO_COUNTS))
        } else {
            let totals = format!("{}\n{}", with_bolt(self), at_best(self));
            totals + &by_function(self) + &beyond_bolt(self)
        };
        savings + &how_to_apply(&self.apply)
    }

    fn caveats(&self) -> Vec<String> {
        self.profile.caveats_of_binary(Figures::Both)
    }

    fn details(&self) -> String {
        self.profile.describe()
    }
}

/// What the printed commands achieve.
fn with_bolt(layout: &Layout) -> TextTable {
    let mut heading = "with the llvm-bolt command below".to_owned();
    if !layout.apply.bolt_moves_functions {
        heading += ", at best";
    }
    let mut table = changes_table(layout, &heading);
    for (counter, what) in SHOWN_COUNTERS {
        add_counter(&mut table, layout, counter, what, &layout.after_bolt);
    }
    table
}

fn changes_table(layout: &Layout, what: &str) -> TextTable {
    let heading = format!("<{}", layout.profile.label(what));
    TextTable::new(&[&heading, "before", "after", "change"])
}

fn add_counter(
    table: &mut TextTable,
    layout: &Layout,
    counter: Counter,
    what: &str,
    after: &Value,
) {
    let [old, new] = [&layout.before, after].map(|counters| counters[counter.label()].as_i64());
    if let (Some(old), Some(new)) = (old, new) {
        add_change(table, what, old, new);
    }
}

fn add_change(table: &mut TextTable, what: &str, old: i64, new: i64) {
    let change = percent_change(old, new);
    table.row([what.to_owned(), number(old), number(new), change]);
}

/// What a compiler could achieve, which can move all code.
fn at_best(layout: &Layout) -> TextTable {
    let mut table = changes_table(layout, "with every function laid out");
    if layout.branches_saved_beyond_bolt != 0 && layout.profile.sample_columns.is_none() {
        let (counter, what) = SHOWN_COUNTERS[0];
        add_counter(&mut table, layout, counter, what, &layout.after);
    }

    let mut add = |what, old, new| add_change(&mut table, what, old, new);
    let Footprints {
        before,
        function_order_alone,
        after,
    } = &layout.footprint;
    add("hot cache lines", before.cache_lines, after.cache_lines);
    add("hot pages", before.pages, after.pages);
    add(
        "hot pages, by function order alone",
        before.pages,
        function_order_alone.pages,
    );
    table
}

fn by_function(layout: &Layout) -> String {
    if layout.functions.is_empty() {
        return "\nNo function takes fewer branches in another order.\n".to_owned();
    }

    let short_names = ShortNames::of(layout.functions.iter().map(|saving| saving.keys.name()));
    let mut table = TextTable::new(&[
        "fewer taken",
        "of",
        "fewer jumps",
        "cache lines",
        "after",
        "<function",
    ]);
    for saving in &layout.functions {
        let mark = saving.bolt_obstacle.map_or("", |_| " *");
        table.row([
            number(saving.branches_taken.saved()),
            number(saving.branches_taken.before),
            number(saving.unconditional_branches.saved()),
            number(saving.cache_lines.before),
            number(saving.cache_lines.after),
            format!("{}{mark}", short_names.get(saving.keys.name())),
        ]);
    }
    match layout.unlisted {
        0 => format!("\n{table}"),
        more => format!(
            "\n{table}  and {}; --top 0 lists all\n",
            plural(more, "more function")
        ),
    }
}

fn beyond_bolt(layout: &Layout) -> String {
    let lists_any = layout
        .functions
        .iter()
        .any(|saving| saving.bolt_obstacle.is_some());
    if layout.branches_saved <= 0 || (layout.branches_saved_beyond_bolt <= 0 && !lists_any) {
        return String::new();
    }
    let share = percent(layout.branches_saved_beyond_bolt, layout.branches_saved);
    let caveat = format!(
        "* llvm-bolt leaves these alone, which forgoes {share} of the possible saving; \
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
        text += "Here llvm-bolt cannot move functions, and leaves alone any that outgrows its place; \
                 link with -Wl,--emit-relocs.\n";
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
