//! The text of `stats` for samples that tell cost, and not how often code ran.

use bevy_ecs::world::World;
use dynoscope_schemas::Counter;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions;
use dynoscope_systems::analysis::opcodes::Histogram;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::resolve::records::Inputs;

use super::true_view::DEFAULT_TOP;
use crate::args::StatsArgs;
use crate::render::{SampleColumns, TextTable, clean, percent};

pub fn text(args: &StatsArgs, world: &mut World, columns: &SampleColumns) -> String {
    let hottest = functions::hottest(world, args.top.unwrap_or(DEFAULT_TOP));
    let binary = world.resource::<Binary>();
    let inputs = world.resource::<Inputs>();
    let spending = inputs.bound.costs.by_binary[inputs.binary];

    let mut table = columns.table(&["<function"]);
    for activity in hottest {
        let name = binary.demangled(activity.function.id).into_owned();
        table.row(columns.row(activity.self_cost, activity.samples, [name]));
    }

    let total = columns.phrase(spending.cost, spending.observations);
    let mut text = format!("{}: {total}\n\n{table}", clean(&binary.file_name()));
    if args.opcodes.is_some() {
        text += &format!("\n{}", opcodes_table(world.resource(), world.resource()));
    }
    text + "\nFunctions are ranked by cost. With --json, `stats` also gives rough counters.\n"
}

fn opcodes_table(histogram: &Histogram, totals: &Totals) -> TextTable {
    let mut table = TextTable::new(&["<opcode", "share of the binary (estimated)"]);
    for opcode in histogram.ranked() {
        let share = percent(opcode.executions, totals[Counter::Instructions]);
        table.row([opcode.mnemonic.to_owned(), share]);
    }
    table
}
