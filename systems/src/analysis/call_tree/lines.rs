//! What one binary's world tells the call tree: each function's lines, and what ran on each.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Function, FunctionId, Hits};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::source::SourceLines;
use crate::core::counts::add_to;
use crate::count::DecodedCode;

#[derive(Resource)]
pub(super) struct BinaryLines(pub FxHashMap<FunctionId, FunctionLines>);

pub(super) struct FunctionLines {
    pub lines: SourceLines,
    /// The instructions executed in each range of lines, by its start.
    pub executed: Vec<(Address, i64)>,
}

pub(super) fn collect(
    functions: Query<(&Function, &SourceLines, &Hits)>,
    decoded: DecodedCode,
    mut commands: Commands,
) {
    let lines_of = |(function, lines, hits): (&Function, &SourceLines, &Hits)| {
        let mut executed = Vec::new();
        if hits.has_run() {
            let counted = decoded.counted(function.id);
            let counts = counted.iter().filter_map(|(instruction, executions)| {
                Some((instruction.address(), executions.get()?))
            });
            executed = sum_by_range(counts, lines);
        }
        let lines = lines.clone();
        (function.id, FunctionLines { lines, executed })
    };
    let functions: Vec<_> = functions.iter().collect();
    commands.insert_resource(BinaryLines(
        functions.into_par_iter().map(lines_of).collect(),
    ));
}

/// Adds up neighbouring amounts of one range. Code without a line keeps its addresses.
pub(super) fn sum_by_range(
    amounts: impl Iterator<Item = (Address, i64)>,
    lines: &SourceLines,
) -> Vec<(Address, i64)> {
    let mut sums: Vec<(Address, i64)> = Vec::new();
    for (address, amount) in amounts.filter(|(_, amount)| *amount > 0) {
        let start = lines.at(address).map_or(address, |range| range.address);
        match sums.last_mut() {
            Some((last, sum)) if *last == start => add_to(sum, amount),
            _ => sums.push((start, amount)),
        }
    }
    sums
}
