//! `dynoscope functions`.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_schemas::{Counter, DynoStats, Function, FunctionKind, FunctionState, Hits};
use dynoscope_systems::analysis::{dyno, source};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::run::Request;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{convert, lcov};
use crate::cli::Console;
use crate::cli::args::FunctionsArgs;
use crate::render::quality::ProfileQuality;
use crate::render::{Table, known, number, percent, summary};

pub fn run(args: &FunctionsArgs, console: &Console) -> Result<()> {
    let request = Request {
        all: args.lcov.is_some(),
        ..args.inputs.request(console)
    };
    args.lcov.iter().try_for_each(|path| {
        convert::refuse_overwriting(path, request.binary.iter().chain(&request.profiles))
    })?;
    let world = console.analyze(&request, |engine, _| {
        engine.require(dyno::plugin);
        args.lcov
            .iter()
            .for_each(|_| _ = engine.require(source::plugin));
        Ok(())
    })?;
    let (binary, quality, (run, all)) = (
        world.resource::<Binary>().clone(),
        ProfileQuality::of(world),
        summary::coverage(world),
    );
    let matches = |function: &Function| {
        args.filter.as_ref().is_none_or(|filter| {
            filter.is_match(&binary.name(function.id))
                || filter.is_match(&binary.demangled(function.id))
        })
    };
    args.lcov
        .iter()
        .try_for_each(|path| lcov::write(path, world, &matches, console))?;
    let mut query = world.query::<(&Function, &Hits, Option<&DynoStats>)>();
    let is_listed = |function: &Function, hits: &Hits| match args.unexecuted {
        true => {
            function.kind == FunctionKind::Function
                && matches!(hits.state, FunctionState::NeverRan | FunctionState::NotSeen)
        }
        false => function.kind != FunctionKind::ColdPart && hits.has_run(),
    };
    let candidates: Vec<_> = query
        .iter(world)
        .filter(|(function, hits, _)| is_listed(function, hits))
        .collect();
    let row = |(function, hits, stats): (&Function, &Hits, Option<&DynoStats>)| {
        (
            *function,
            *hits,
            stats
                .and_then(DynoStats::get)
                .map(|it| it[Counter::Instructions]),
        )
    };
    let mut rows: Vec<_> = candidates
        .into_par_iter()
        .filter(|(function, ..)| matches(function))
        .map(row)
        .collect();
    rows.sort_by_key(|(function, hits, _)| (Reverse(hits.count), function.id));
    let matching = rows.len();
    rows.truncate(args.top.unwrap_or(usize::MAX));
    let names: Vec<_> = rows
        .par_iter()
        .map(|(function, ..)| binary.demangled(function.id))
        .collect();
    if console.json {
        let functions = rows.iter().zip(&names).map(|((function, hits, instructions), demangled)| {
            json!({
                "name": binary.name(function.id), "demangled": demangled, "address": function.address.0, "size": function.size,
                "state": hits.state.label(), "hit_count": hits.count, "instructions": instructions,
            })
        });
        return console.print_json(&json!({"functions": functions.collect::<Value>(), "functions_run": run, "functions_total": all, "profile": quality}));
    }
    let rows = rows.iter().zip(names.into_iter().map(String::from));
    let table = match (args.unexecuted, quality.estimated) {
        (true, estimated) => {
            let heading = if estimated {
                "<function (not seen)"
            } else {
                "<function (never ran)"
            };
            Table::new(&["bytes", heading])
                .with_rows(rows.map(|((function, ..), name)| [number(function.size), name]))
        }
        _ => Table::new(&[&quality.label("hits"), "<function"])
            .with_rows(rows.map(|((_, hits, _), name)| [known(hits.count), name])),
    };
    let verb = if quality.estimated {
        "were seen"
    } else {
        "ran"
    };
    let mut footer = format!(
        "{} of {} functions {verb} ({})",
        number(run),
        number(all),
        percent(run as i64, all as i64)
    );
    footer.extend(
        args.filter
            .as_ref()
            .map(|_| format!("; the filter matches {}", plural(matching, "function"))),
    );
    console.print(&format!("{table}\n{footer}.\n{}", quality.describe()))
}
