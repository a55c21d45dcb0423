//! The tables `source_lines`, `source_callees` and `source_files`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{SourceCalleeRow, SourceFileRow, SourceLineRow};

use super::{LineCost, LineCosts};
use crate::tables::Tables;

pub fn write_source_lines(costs: Res<LineCosts>, tables: Res<Tables>) {
    write_by_binary(costs.line_rows(), &tables);
}

pub fn write_source_callees(costs: Res<LineCosts>, tables: Res<Tables>) {
    write_by_binary(costs.callee_rows(), &tables);
}

pub fn write_source_files(costs: Res<LineCosts>, tables: Res<Tables>) {
    write_by_binary(costs.file_rows(), &tables);
}

fn write_by_binary<'a, R: Row>(rows: impl Iterator<Item = (&'a Arc<str>, R)>, tables: &Tables) {
    let mut by_binary: BTreeMap<&str, Vec<R>> = BTreeMap::new();
    for (binary_id, row) in rows {
        by_binary.entry(binary_id).or_default().push(row);
    }
    for (binary_id, rows) in by_binary {
        tables.of_binary(binary_id).write(rows);
    }
}

/// Each row comes with its `binary_id`.
#[doc(hidden)]
impl LineCosts {
    pub fn line_rows(&self) -> impl Iterator<Item = (&Arc<str>, SourceLineRow<'_>)> {
        self.lines.iter().map(|line| {
            let costliest = line.spent_in.first();
            let row = SourceLineRow {
                file: &line.file,
                line: line.line.map(i64::from),
                function: line.function.as_deref(),
                is_own: line.is_own,
                self_cost: line.self_cost,
                own_cost: line.own_cost,
                inclusive_cost: line.inclusive_cost,
                spent_in: costliest.map(|(name, _)| name.as_str()),
                spent_in_cost: costliest.map(|(_, cost)| *cost),
                evidence: self.evidence,
                own_wait: self.has_waits.then_some(line.own_wait),
            };
            (&line.binary_id, row)
        })
    }

    pub fn callee_rows(&self) -> impl Iterator<Item = (&Arc<str>, SourceCalleeRow<'_>)> {
        let lines = self.lines.iter();
        lines.flat_map(|line| self.callees_of(line).map(|row| (&line.binary_id, row)))
    }

    pub fn file_rows(&self) -> impl Iterator<Item = (&Arc<str>, SourceFileRow<'_>)> {
        self.own_files.iter().map(|file| {
            let row = SourceFileRow {
                file: &file.name,
                text: &file.contents.text,
                is_changed: file.contents.is_changed,
            };
            (&file.binary_id, row)
        })
    }

    fn callees_of<'a>(&self, line: &'a LineCost) -> impl Iterator<Item = SourceCalleeRow<'a>> {
        let part_of = |parts: &[(String, i64)], callee: &str| {
            parts
                .iter()
                .find(|(name, _)| name == callee)
                .map(|(_, part)| *part)
        };
        let waited_only = line
            .waited_in
            .iter()
            .filter(move |(callee, _)| part_of(&line.spent_in, callee).is_none());
        let callees = line.spent_in.iter().map(|(callee, cost)| (callee, *cost));
        let callees = callees.chain(waited_only.map(|(callee, _)| (callee, 0)));
        let has_waits = self.has_waits;
        callees.map(move |(callee, cost)| SourceCalleeRow {
            file: &line.file,
            line: line.line.map(i64::from),
            callee,
            cost,
            wait: has_waits.then(|| part_of(&line.waited_in, callee).unwrap_or(0)),
            function: line.function.as_deref(),
        })
    }
}
