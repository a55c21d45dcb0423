//! The `loops` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::Function;
use dynoscope_schemas::tables::LoopRow;

use super::{Loop, Loops};
use crate::analysis::source::SourceLines;
use crate::tables::Tables;

pub fn write_loops(
    functions: Query<(&Function, (&Loops, Option<&SourceLines>))>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(loops, _)| loops.len(),
        |function, (loops, lines), rows| {
            let mut by_address: Vec<&Loop> = loops.iter().collect();
            by_address.sort_by_key(|found| found.address);
            for found in by_address {
                rows.push(&loop_row(function, loops, found, *lines));
            }
        },
    );
}

fn loop_row<'a>(
    function: &Function,
    loops: &Loops,
    found: &Loop,
    lines: Option<&'a SourceLines>,
) -> LoopRow<'a> {
    // Choosing the line takes a walk over the function's ranges, which only a loop that ran is
    // worth.
    let site = match lines {
        Some(lines) if found.iterations > Some(0) => lines.site(found.address),
        _ => None,
    };
    let mean_trip_count = match (found.iterations, found.entries) {
        (Some(iterations), Some(entries)) if entries > 0 => {
            Some(iterations as f64 / entries as f64)
        }
        _ => None,
    };
    LoopRow {
        address: found.address,
        function_address: function.address,
        parent_address: found.parent.map(|parent| loops[parent].address),
        depth: found.depth.into(),
        entries: found.entries,
        iterations: found.iterations,
        mean_trip_count,
        instructions: found.instructions,
        file: site.map(|frame| frame.file()),
        line: site.and_then(|frame| frame.line()).map(i64::from),
    }
}
