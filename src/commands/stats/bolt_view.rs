//! `stats --bolt`: the counts and the text of `llvm-bolt -dyno-stats`.

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::Counter;
use dynoscope_systems::analysis::dyno::FunctionCounters;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::text;
use dynoscope_systems::bolt::view::{BoltFunction, BoltView};
use serde_json::{Value, json};

use super::json;
use super::selection::{Scale, ranking};
use crate::args::StatsArgs;
use crate::console::Console;

/// How many functions llvm-bolt ranks.
const DEFAULT_TOP: usize = 100;

pub fn print(args: &StatsArgs, world: &World, console: &Console) -> Result<()> {
    let binary = world.resource::<Binary>();
    let view = world.resource::<BoltView>();
    let counters: Vec<Counter> = text::labels(binary)
        .iter()
        .map(|(counter, _)| *counter)
        .collect();

    let ranking = ranking(args, &counters, DEFAULT_TOP);
    refuse_foreign_counters(&ranking.keys)?;
    let ranked = ranking.apply(view.functions.iter().collect(), |function| {
        counters_of(function)
    });

    if console.json {
        return console.print_json(&to_json(args, binary, view, &counters, &ranked));
    }
    let mut lines = text::coverage(binary, view);
    if !ranking.keys.is_empty() {
        lines.extend(text::ranking(binary, &ranked, &ranking.keys, args.scale));
    }
    lines.extend(text::tables(binary, &view.totals, &view.totals, args.scale));
    lines.extend(text::opcodes(binary, view, args.scale));
    console.print_lines(&lines)
}

fn refuse_foreign_counters(keys: &[Counter]) -> Result<()> {
    for key in keys {
        if text::LABELS.iter().all(|(counter, _)| counter != key) {
            let label = key.label();
            bail!("BOLT has no counter `{label}`; sort by another, or drop --bolt");
        }
    }
    Ok(())
}

fn counters_of(function: &BoltFunction) -> FunctionCounters<'_> {
    FunctionCounters {
        id: function.id,
        counters: &function.counters,
    }
}

fn to_json(
    args: &StatsArgs,
    binary: &Binary,
    view: &BoltView,
    counters: &[Counter],
    ranked: &[&BoltFunction],
) -> Value {
    let scale = Scale(args.scale);
    let totals: Value = counters
        .iter()
        .map(|counter| (counter.label(), scale.count(view.totals[*counter])))
        .collect();

    let mut stats = json!({"view": "bolt", "counters": totals, "scale": args.scale});
    if !args.sort_by.is_empty() {
        let functions: Vec<_> = ranked.iter().copied().map(counters_of).collect();
        let has_mispredicts = true;
        stats["functions"] = json::functions(&functions, binary, scale, has_mispredicts);
    }
    if let Some(histogram) = &view.opcodes {
        stats["opcodes"] = json::opcodes(histogram, scale);
    }
    stats
}
