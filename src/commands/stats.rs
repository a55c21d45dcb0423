//! `dynoscope stats`, in the true view and in BOLT's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::{Counter, Counters, DynoStats, Function, FunctionId};
use dynoscope_systems::analysis::dyno::{self, Totals};
use dynoscope_systems::analysis::opcodes::{Histogram, OpcodeOptions};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::text;
use dynoscope_systems::bolt::view::{self, BoltFunction, BoltView, WantOpcodes};
use serde_json::{Value, json};

use crate::cli::Console;
use crate::cli::args::StatsArgs;
use crate::render::quality::ProfileQuality;
use crate::render::{Table, clean, counters_json, number, percent};

pub fn run(args: &StatsArgs, console: &Console) -> Result<()> {
    let world = console.analyze(&args.inputs.request(console), |engine, _| {
        if args.bolt || args.bolt_gap {
            engine.require(view::plugin);
        }
        match (args.bolt, args.opcodes.map(usize::from)) {
            (true, None) => engine,
            (true, Some(places)) => engine.insert_resource(WantOpcodes(places)),
            (false, None) => engine.require(dyno::plugin),
            (false, Some(places)) => engine
                .require(dyno::plugin)
                .insert_resource(OpcodeOptions { places })
                .needs::<Histogram>(),
        };
        Ok(())
    })?;
    if args.bolt {
        print_bolt_view(args, world, console)
    } else {
        print_true_view(args, world, console)
    }
}

fn print_true_view(args: &StatsArgs, world: &mut World, console: &Console) -> Result<()> {
    let mut query = world.query::<(&Function, &DynoStats)>();
    let (binary, quality, histogram) = (
        world.resource::<Binary>(),
        ProfileQuality::of(world),
        args.opcodes.map(|_| world.resource::<Histogram>()),
    );
    let functions: Vec<_> = query
        .iter(world)
        .filter_map(|(function, stats)| Some((function.id, stats.get()?)))
        .collect();
    let (keys, top) = (
        keys(args, Counter::ALL.iter().copied()),
        args.top.unwrap_or(20),
    );
    let ranked = rank(
        functions.clone(),
        |function| *function,
        &keys,
        args.ascending,
        top,
    );
    let scaled = |value: i64| value.saturating_mul(args.scale);
    let totals = world.resource::<Totals>().map(|_, value| scaled(value));
    let gap = world
        .get_resource::<BoltView>()
        .map(|view| left_out(binary, view, &functions));
    if console.json {
        let mut all = json!({"view": "true", "counters": counters_json(&totals), "scale": args.scale, "profile": quality});
        add_details(&mut all, binary, &ranked, histogram, args);
        if let Some(gap) = gap {
            let row = |(id, count, why): &(FunctionId, i64, &str)| json!({"name": binary.name(*id), "instructions": scaled(*count), "reason": why});
            all["bolt_gap"] = gap.iter().map(row).collect();
        }
        return console.print_json(&all);
    }
    let rows = totals
        .iter()
        .map(|(counter, value)| [number(value), counter.label().to_owned()]);
    let mut out = format!(
        "{}\n{}",
        quality.describe(),
        Table::new(&[&quality.label("count"), "<counter"]).with_rows(rows)
    );
    if !keys.is_empty() {
        let headings: Vec<&str> = keys
            .iter()
            .map(|key| key.label())
            .chain(["<function"])
            .collect();
        let row = |(id, counters): &(FunctionId, &Counters)| {
            keys.iter()
                .map(|key| number(scaled(counters[*key])))
                .chain([binary.demangled(*id).into_owned()])
                .collect::<Vec<_>>()
        };
        out += &format!(
            "\n{}",
            Table::new(&headings).with_rows(ranked.iter().map(row))
        );
    }
    if let Some(histogram) = histogram {
        let mut table = Table::new(&["<opcode", "executions", "share", "of which", "<at"]);
        for opcode in histogram.ranked() {
            let mnemonic = opcode.mnemonic;
            let executions = scaled(opcode.executions);
            let mut lead = [
                mnemonic.to_owned(),
                number(executions),
                percent(executions, totals[Counter::Instructions]),
            ];
            for place in &opcode.places {
                let (count, address) = (&place.executions, &place.address);
                let place = binary
                    .function_at(*address)
                    .map(|it| format!("{}+{:#x}", binary.demangled(it.id), *address - it.address));
                table.row(
                    std::mem::take(&mut lead)
                        .into_iter()
                        .chain([number(scaled(*count)), place.unwrap_or_default()]),
                );
            }
            table = table.with_rows(opcode.places.is_empty().then_some(lead));
        }
        out += &format!("\n{table}");
    }
    if let Some(gap) = gap {
        let (all, bolt) = (
            totals[Counter::Instructions],
            scaled(world.resource::<BoltView>().totals[Counter::Instructions]),
        );
        let missing = scaled(
            gap.iter()
                .map(|(_, count, _)| *count)
                .fold(0, i64::saturating_add),
        );
        out += &format!(
            "\nBOLT counts {} instructions. It leaves out {} ({}) in {} functions;\n",
            number(bolt),
            number(missing),
            percent(missing, all),
            number(gap.len())
        );
        out += "its counting conventions make up the rest of the difference.\n";
        let row = |(id, count, why): &(FunctionId, i64, &str)| {
            [
                number(scaled(*count)),
                percent(scaled(*count), all),
                binary.demangled(*id).into_owned(),
                (*why).to_owned(),
            ]
        };
        out += &Table::new(&["instructions", "share", "<function", "<why"])
            .with_rows(gap.iter().take(top).map(row))
            .to_string();
    }
    console.print(&out)
}

fn print_bolt_view(args: &StatsArgs, world: &World, console: &Console) -> Result<()> {
    let (binary, view) = (world.resource::<Binary>(), world.resource::<BoltView>());
    let own_counters = text::labels(binary).iter().map(|(counter, _)| *counter);
    let keys = keys(args, own_counters.clone());
    if let Some(key) = keys
        .iter()
        .find(|key| text::LABELS.iter().all(|(counter, _)| counter != *key))
    {
        bail!(
            "BOLT has no counter `{}`; sort by another, or drop --bolt",
            key.label()
        );
    }
    let top = args.top.unwrap_or(100);
    let ranked = rank(
        view.functions.iter().collect(),
        |it: &&BoltFunction| (it.id, &it.counters),
        &keys,
        args.ascending,
        top,
    );
    if console.json {
        let counters: Value = own_counters
            .map(|counter| {
                (
                    counter.label(),
                    view.totals[counter].saturating_mul(args.scale),
                )
            })
            .collect();
        let mut all = json!({"view": "bolt", "counters": counters, "scale": args.scale});
        add_details(
            &mut all,
            binary,
            &ranked
                .iter()
                .map(|it| (it.id, &it.counters))
                .collect::<Vec<_>>(),
            view.opcodes.as_ref(),
            args,
        );
        return console.print_json(&all);
    }
    let mut lines = text::coverage(binary, view);
    if !keys.is_empty() {
        lines.extend(text::ranking(binary, &ranked, &keys, args.scale));
    }
    lines.extend(text::tables(binary, &view.totals, &view.totals, args.scale));
    lines.extend(text::opcodes(binary, view, args.scale));
    console.print(
        &lines
            .iter()
            .map(|line| format!("{}\n", clean(line)))
            .collect::<String>(),
    )
}

fn keys(args: &StatsArgs, all: impl Iterator<Item = Counter>) -> Vec<Counter> {
    args.sort_by
        .iter()
        .copied()
        .collect::<Option<_>>()
        .unwrap_or_else(|| all.collect())
}

/// The first `top` of the functions that ran, ties in address order. None without keys.
fn rank<'a, T>(
    mut functions: Vec<T>,
    parts: impl Fn(&T) -> (FunctionId, &'a Counters),
    keys: &[Counter],
    ascending: bool,
    top: usize,
) -> Vec<T> {
    functions.retain(|function| !keys.is_empty() && parts(function).1[Counter::Instructions] > 0);
    functions.sort_by_cached_key(|function| {
        let (id, counters) = parts(function);
        (
            keys.iter()
                .map(|key| {
                    if ascending {
                        counters[*key]
                    } else {
                        -counters[*key]
                    }
                })
                .collect::<Vec<_>>(),
            id,
        )
    });
    functions.truncate(top);
    functions
}

fn add_details(
    all: &mut Value,
    binary: &Binary,
    ranked: &[(FunctionId, &Counters)],
    histogram: Option<&Histogram>,
    args: &StatsArgs,
) {
    let scaled = |value: i64| value.saturating_mul(args.scale);
    if !args.sort_by.is_empty() {
        let function = |(id, counters): &(FunctionId, &Counters)| {
            let counters = counters_json(&counters.map(|_, value| scaled(value)));
            json!({"name": binary.name(*id), "demangled": binary.demangled(*id), "address": binary.function(*id).address.0, "counters": counters})
        };
        all["functions"] = ranked.iter().map(function).collect();
    }
    if let Some(histogram) = histogram {
        let opcodes = histogram.ranked().into_iter().map(|opcode| {
let mnemonic = opcode.mnemonic;
            let places = opcode
                .places
                .iter()
                .map(|place| json!({"address": place.address.0, "executions": scaled(place.executions)}));
            json!({"mnemonic": mnemonic, "executions": scaled(opcode.executions), "places": places.collect::<Value>()})
        });
        all["opcodes"] = opcodes.collect();
    }
}

/// The functions that ran and that BOLT counts nothing of, with their instructions and the reason, hottest first.
fn left_out(
    binary: &Binary,
    view: &BoltView,
    functions: &[(FunctionId, &Counters)],
) -> Vec<(FunctionId, i64, &'static str)> {
    let reason = |it: &BoltFunction| {
        it.obstacle.or(it
            .is_stale
            .then_some("a record does not fit BOLT's graph, so it calls the profile stale"))
    };
    let reasons: BTreeMap<_, _> = view
        .functions
        .iter()
        .filter(|it| binary.function(it.id).owner == it.id)
        .filter_map(|it| Some((it.id, reason(it)?)))
        .collect();
    let mut gap: Vec<_> = functions
        .iter()
        .filter_map(|(id, counters)| {
            Some((*id, counters[Counter::Instructions], *reasons.get(id)?))
        })
        .collect();
    gap.retain(|(_, count, _)| *count > 0);
    gap.sort_by_key(|(id, count, _)| (Reverse(*count), *id));
    gap
}
