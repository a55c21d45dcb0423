//! The tables `source_lines`, `source_callees` and `source_files`.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::table;

use super::{LineCosts, SourceOptions};
use crate::tables::Tables;

table! {
    /// A source line that cost something, in `profiles.cost_unit`.
    pub struct SourceLineRow<'a> as "source_lines" {
        /// Its file, as the compiler saw it.
        file: &'a str,
        /// Null for the file's code that the compiler ties to no line.
        line: Option<i64>,
        /// A function that it is part of, demangled.
        function: Option<&'a str>,
        /// Whether it is your own source, and not a library's.
        is_own: bool,
        /// The cost of its own instructions.
        self_cost: i64,
        /// All that was spent while it was the innermost own line on the stack; 0 unless it is own.
        own_cost: i64,
        /// All that was spent while it was anywhere on the stack.
        inclusive_cost: i64,
        /// The library function, called or inlined, that takes the most of its own cost.
        spent_in: Option<&'a str>,
        /// How much that takes.
        spent_in_cost: Option<i64>,
        /// `recorded` or `estimated`, for the own and inclusive costs.
        evidence: &'static str,
    }
}

table! {
    /// A library function that a line of your own calls or inlines. A line's costliest is first.
    pub struct SourceCalleeRow<'a> as "source_callees" {
        /// As in `source_lines`.
        file: &'a str,
        /// As in `source_lines`.
        line: Option<i64>,
        /// The library function, demangled.
        callee: &'a str,
        /// Its part of the line's own cost.
        cost: i64,
    }
}

table! {
    /// A file of your own source that cost something. Empty with `--no-source`.
    pub struct SourceFileRow<'a> as "source_files" {
        /// Its path, as the compiler saw it.
        file: &'a str,
        /// All of its text.
        text: &'a str,
        /// Whether it is newer than its binary, so that its lines may have moved.
        is_changed: bool,
    }
}

pub fn write_source_lines(costs: Res<LineCosts>, tables: Res<Tables>) {
    let mut by_binary: BTreeMap<&str, Vec<SourceLineRow>> = BTreeMap::new();
    for line in &costs.lines {
        let costliest = line.spent_in.first();
        by_binary
            .entry(&line.binary_id)
            .or_default()
            .push(SourceLineRow {
                file: &line.file,
                line: line.line.map(i64::from),
                function: line.function.as_deref(),
                is_own: line.is_own,
                self_cost: line.self_cost,
                own_cost: line.own_cost,
                inclusive_cost: line.inclusive_cost,
                spent_in: costliest.map(|(name, _)| name.as_str()),
                spent_in_cost: costliest.map(|(_, cost)| *cost),
                evidence: costs.evidence.label(),
            });
    }
    for (binary_id, rows) in by_binary {
        tables.of_binary(binary_id).write(rows);
    }
}

pub fn write_source_callees(costs: Res<LineCosts>, tables: Res<Tables>) {
    let mut by_binary: BTreeMap<&str, Vec<SourceCalleeRow>> = BTreeMap::new();
    for line in &costs.lines {
        let rows = line.spent_in.iter().map(|(callee, cost)| SourceCalleeRow {
            file: &line.file,
            line: line.line.map(i64::from),
            callee,
            cost: *cost,
        });
        by_binary.entry(&line.binary_id).or_default().extend(rows);
    }
    for (binary_id, rows) in by_binary {
        tables.of_binary(binary_id).write(rows);
    }
}

pub fn write_source_files(costs: Res<LineCosts>, options: Res<SourceOptions>, tables: Res<Tables>) {
    if options.omits_text {
        return;
    }
    for files in costs
        .own_files
        .chunk_by(|left, right| left.binary_id == right.binary_id)
    {
        let rows = files.iter().map(|file| SourceFileRow {
            file: &file.name,
            text: &file.text,
            is_changed: file.is_changed,
        });
        tables.of_binary(&files[0].binary_id).write(rows);
    }
}
