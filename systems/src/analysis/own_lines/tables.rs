//! The tables `source_lines`, `source_callees` and `source_files`.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{SourceCalleeRow, SourceFileRow, SourceLineRow};

use super::{LineCosts, SourceOptions};
use crate::tables::Tables;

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
                evidence: costs.evidence,
                own_wait: costs.has_waits.then_some(line.own_wait),
            });
    }
    for (binary_id, rows) in by_binary {
        tables.of_binary(binary_id).write(rows);
    }
}

pub fn write_source_callees(costs: Res<LineCosts>, tables: Res<Tables>) {
    let mut by_binary: BTreeMap<&str, Vec<SourceCalleeRow>> = BTreeMap::new();
    for line in &costs.lines {
        let part_of = |parts: &[(String, i64)], callee: &str| {
            parts
                .iter()
                .find(|(name, _)| name == callee)
                .map(|(_, part)| *part)
        };
        let waited_only = line
            .waited_in
            .iter()
            .filter(|(callee, _)| part_of(&line.spent_in, callee).is_none());
        let callees = line.spent_in.iter().map(|(callee, cost)| (callee, *cost));
        let callees = callees.chain(waited_only.map(|(callee, _)| (callee, 0)));
        let rows = callees.map(|(callee, cost)| SourceCalleeRow {
            file: &line.file,
            line: line.line.map(i64::from),
            callee,
            cost,
            wait: costs
                .has_waits
                .then(|| part_of(&line.waited_in, callee).unwrap_or(0)),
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
