//! What the page shows, cut down from an output folder to a few megabytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_systems::tables::stored::StoredTable;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::commands::output_folder::{OutputFolder, file_name};
use crate::render::shortened;

const FUNCTIONS: usize = 15_000;
const NAME_LENGTH: usize = 240;
const SITES: usize = 200;
const TARGETS: usize = 5;
const CODE_LINES: usize = 60_000;
const HEAT_CELLS: u64 = 2048;

/// A binary's position, and an address in it.
type Key = (usize, u64);

/// A table's rows, each with the key that one of its address columns gives.
fn keys(folder: &OutputFolder, table: &StoredTable, column: &str) -> Result<Vec<Key>> {
    let (ids, addresses) = (table.texts("binary_id")?, table.numbers(column)?);
    Ok((0..table.rows())
        .map(|row| (folder.position(ids.text(row)), addresses.address(row)))
        .collect())
}

fn short(name: &str) -> String {
    shortened(name, NAME_LENGTH)
}

/// JavaScript's numbers cannot hold every address.
fn hex(address: u64) -> String {
    format!("{address:x}")
}

pub fn collect(folder: &OutputFolder) -> Result<Value> {
    let columns = [
        "address",
        "size",
        "demangled",
        "kind",
        "state",
        "hit_count",
        "instructions",
        "calls",
        "mispredicts",
        "file",
        "line",
    ];
    let table = folder.table("functions", &columns)?;
    let (own, names, files) = (
        keys(folder, &table, "address")?,
        table.texts("demangled")?,
        table.texts("file")?,
    );
    let (sizes, hits, instructions) = (
        table.numbers("size")?,
        table.numbers("hit_count")?,
        table.numbers("instructions")?,
    );
    let (calls, mispredicts, lines) = (
        table.numbers("calls")?,
        table.numbers("mispredicts")?,
        table.numbers("line")?,
    );
    let (kinds, states) = (table.texts("kind")?, table.texts("state")?);
    let name_of: FxHashMap<Key, &str> = own
        .iter()
        .enumerate()
        .map(|(row, key)| (*key, names.text(row)))
        .collect();
    let has_run =
        |row: &usize| matches!(states.text(*row), "ran" | "stale") || hits.int(*row) > Some(0);
    let proper = || (0..table.rows()).filter(|row| kinds.text(*row) == "function");
    let mut listed: Vec<usize> = (0..table.rows())
        .filter(|row| kinds.text(*row) != "cold_part")
        .collect();
    listed.sort_by_key(|row| (!has_run(row), Reverse(instructions.int(*row))));
    listed.truncate(
        listed
            .iter()
            .take(FUNCTIONS)
            .filter(|row| has_run(row))
            .count()
            .max(FUNCTIONS / 10),
    );
    let mut code = code(folder, listed.iter().map(|row| own[*row]), &name_of)?;
    let function = |&row: &usize| {
        let source = files
            .get(row)
            .map(|file| format!("{}:{}", short(file_name(file)), lines.int(row).unwrap_or(0)));
        let counts =
            [&sizes, &hits, &instructions, &calls, &mispredicts].map(|column| column.int(row));
        json!([
            short(names.text(row)),
            own[row].0,
            hex(own[row].1),
            source,
            counts,
            code.remove(&own[row])
        ])
    };
    let functions: Value = listed.iter().map(function).collect();
    let spans = (0..table.rows()).map(|row| (own[row], sizes.address(row), names.text(row)));
    Ok(json!({
        "binaries": folder.binaries.iter().map(|(_, path)| path.as_str()).collect::<Value>(),
        "profiles": rows(&folder.table("profiles", &["path", "format", "kind", "event", "attached_share", "flow_imbalance", "sample_density"])?,
            &["path", "format", "kind", "event"], &[], &["attached_share", "flow_imbalance", "sample_density"])?,
        "counters": rows(&folder.table("dyno_stats", &["counter", "value"])?, &["counter"], &["value"], &[])?,
        "promoted": rows(&folder.table("icp_dyno_stats", &["counter", "value"])?, &["counter"], &["value"], &[])?,
        "diagnostics": rows(&folder.table("diagnostics", &["severity", "message"])?, &["severity", "message"], &[], &[])?,
        "functionsRun": proper().filter(has_run).count(),
        "functionsTotal": proper().count(),
        "functions": functions,
        "heat": heat(folder, spans.collect())?,
        "sites": sites(folder, &name_of)?,
    }))
}

/// A small table as objects.
fn rows(table: &StoredTable, texts: &[&str], numbers: &[&str], floats: &[&str]) -> Result<Value> {
    let mut rows = vec![json!({}); table.rows()];
    for name in texts {
        let column = table.texts(name)?;
        rows.iter_mut()
            .enumerate()
            .for_each(|(at, row)| row[name] = json!(column.get(at)));
    }
    for name in numbers {
        let column = table.numbers(name)?;
        rows.iter_mut()
            .enumerate()
            .for_each(|(at, row)| row[name] = json!(column.int(at)));
    }
    for name in floats {
        rows.iter_mut()
            .zip(table.floats(name)?)
            .for_each(|(row, value)| row[name] = json!(value));
    }
    Ok(rows.into())
}

/// For the hottest binaries, equal slices of the code, each with its instructions executed and its hottest function.
fn heat(folder: &OutputFolder, mut functions: Vec<(Key, u64, &str)>) -> Result<Value> {
    const BINARIES: usize = 3;
    functions.sort_unstable();
    let table = folder.table("blocks", &["address", "instruction_count", "executions"])?;
    let (blocks, sizes, counts) = (
        keys(folder, &table, "address")?,
        table.numbers("instruction_count")?,
        table.numbers("executions")?,
    );
    let map = |own: &[(Key, u64, &str)]| {
        let (((binary, start), ..), ((_, last), size, _)) = (own[0], own[own.len() - 1]);
        let step = (last.saturating_add(size) - start)
            .div_ceil(HEAT_CELLS)
            .max(16);
        let mut cells: BTreeMap<u64, (f64, f64, u64)> = BTreeMap::new();
        for (row, (_, address)) in blocks
            .iter()
            .enumerate()
            .filter(|(row, (own, at))| *own == binary && *at >= start && counts.int(*row) > Some(0))
        {
            let (work, cell) = (
                sizes.address(row) as f64 * counts.address(row) as f64,
                cells.entry((address - start) / step).or_default(),
            );
            *cell = if work > cell.1 {
                (cell.0 + work, work, *address)
            } else {
                (cell.0 + work, cell.1, cell.2)
            };
        }
        let name_at = |address: u64| {
            own[own
                .partition_point(|((_, start), ..)| *start <= address)
                .saturating_sub(1)]
            .2
        };
        let cells: Value = cells
            .into_iter()
            .map(|(cell, (work, _, hottest))| json!([cell, work, short(name_at(hottest))]))
            .collect();
        json!({"binary": binary, "start": hex(start), "step": step, "count": (last.saturating_add(size) - start).div_ceil(step), "cells": cells})
    };
    Ok(functions
        .chunk_by(|a, b| a.0.0 == b.0.0)
        .take(BINARIES)
        .map(map)
        .collect())
}

fn sites(folder: &OutputFolder, name_of: &FxHashMap<Key, &str>) -> Result<Value> {
    let columns = [
        "address",
        "function_address",
        "kind",
        "executions",
        "promoted_executions",
        "explanation",
        "bolt_obstacle",
        "file",
        "line",
    ];
    let (table, targets) = (
        folder.table("icp_sites", &columns)?,
        folder.table(
            "icp_targets",
            &["address", "target_address", "executions", "promoted"],
        )?,
    );
    let (own, functions) = (
        keys(folder, &table, "address")?,
        keys(folder, &table, "function_address")?,
    );
    let (executions, saved) = (
        table.numbers("executions")?,
        table.numbers("promoted_executions")?,
    );
    let (kinds, explanations, obstacles) = (
        table.texts("kind")?,
        table.texts("explanation")?,
        table.texts("bolt_obstacle")?,
    );
    let (callees, counts, promoted) = (
        keys(folder, &targets, "target_address")?,
        targets.numbers("executions")?,
        targets.numbers("promoted")?,
    );
    let mut targets_of: FxHashMap<Key, Vec<Value>> = FxHashMap::default();
    for (row, site) in keys(folder, &targets, "address")?.into_iter().enumerate() {
        let unnamed = || {
            if callees[row].1 == 0 {
                "[outside the binary]".to_owned()
            } else {
                format!("0x{}", hex(callees[row].1))
            }
        };
        let (name, listed) = (
            name_of
                .get(&callees[row])
                .map_or_else(unnamed, |name| short(name)),
            targets_of.entry(site).or_default(),
        );
        listed.extend(
            (listed.len() < TARGETS).then(|| json!([name, counts.int(row), promoted.int(row)])),
        );
    }
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.sort_by_key(|row| Reverse((saved.int(*row), executions.int(*row))));
    let site = |row: usize| {
        json!({
            "function": name_of.get(&functions[row]).map(|name| short(name)), "address": hex(own[row].1), "kind": kinds.text(row),
            "executions": executions.int(row), "saved": saved.int(row), "explanation": explanations.text(row),
            "obstacle": obstacles.get(row), "targets": targets_of.get(&own[row]),
        })
    };
    Ok(order.into_iter().take(SITES).map(site).collect())
}

/// The blocks, edges and instructions of the hottest functions that were disassembled.
fn code(
    folder: &OutputFolder,
    hottest_first: impl Iterator<Item = Key>,
    name_of: &FxHashMap<Key, &str>,
) -> Result<FxHashMap<Key, Value>> {
    let table = folder.table(
        "disassembly",
        &["address", "function_address", "text", "executions"],
    )?;
    let (addresses, texts, counts) = (
        table.numbers("address")?,
        table.texts("text")?,
        table.numbers("executions")?,
    );
    let mut rows_of: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
    keys(folder, &table, "function_address")?
        .into_iter()
        .enumerate()
        .for_each(|(row, function)| rows_of.entry(function).or_default().push(row));
    let lines = folder.table("lines", &["address", "file", "line"])?;
    let (files, numbers) = (lines.texts("file")?, lines.numbers("line")?);
    let line_at: FxHashMap<Key, usize> = keys(folder, &lines, "address")?
        .into_iter()
        .zip(0..)
        .collect();
    let (mut room, mut code) = (CODE_LINES, FxHashMap::default());
    for (function, rows) in
        hottest_first.filter_map(|function| Some((function, rows_of.get(&function)?)))
    {
        let Some(rest) = room.checked_sub(rows.len()) else {
            continue;
        };
        let instruction = |&row: &usize| {
            let (address, text) = (addresses.address(row), texts.text(row));
            let source = line_at.get(&(function.0, address)).and_then(|line| {
                Some(format!(
                    "{}:{}",
                    short(file_name(files.text(*line))),
                    numbers.int(*line)?
                ))
            });
            let named = text.rsplit_once(" 0x").and_then(|(_, digits)| {
                name_of.get(&(function.0, u64::from_str_radix(digits, 16).ok()?))
            });
            let text = named.map_or(text.to_owned(), |name| {
                format!("{text} <{}>", shortened(name, NAME_LENGTH / 3))
            });
            json!([hex(address), text, counts.int(row), source])
        };
        code.insert(
            function,
            json!({"instructions": rows.iter().map(instruction).collect::<Value>(), "blocks": [], "edges": []}),
        );
        room = rest;
    }
    let mut append = |table: &StoredTable, list: &str, item: &dyn Fn(usize) -> Value| {
        for (row, function) in keys(folder, table, "function_address")?.iter().enumerate() {
            code.get_mut(function)
                .and_then(|own: &mut Value| own[list].as_array_mut())
                .into_iter()
                .for_each(|items| items.push(item(row)));
        }
        anyhow::Ok(())
    };
    let blocks = folder.table("blocks", &["address", "function_address", "last_address"])?;
    let (firsts, lasts) = (blocks.numbers("address")?, blocks.numbers("last_address")?);
    append(&blocks, "blocks", &|row| {
        json!([hex(firsts.address(row)), hex(lasts.address(row))])
    })?;
    let edges = folder.table(
        "edges",
        &[
            "from_address",
            "to_address",
            "function_address",
            "executions",
        ],
    )?;
    let (from, to, counts) = (
        edges.numbers("from_address")?,
        edges.numbers("to_address")?,
        edges.numbers("executions")?,
    );
    append(&edges, "edges", &|row| {
        json!([
            hex(from.address(row)),
            hex(to.address(row)),
            counts.int(row)
        ])
    })?;
    code.values_mut()
        .filter_map(|own| own["edges"].as_array_mut())
        .for_each(|edges| edges.retain(|edge| edge[2].as_i64() > Some(0)));
    Ok(code)
}
