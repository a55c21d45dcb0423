//! What one binary's world tells the call tree: each function's lines, and what ran on each.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Executions, Function, FunctionId, Instruction, Instructions};
use rustc_hash::FxHashMap;

use crate::analysis::source::SourceLines;
use crate::core::counts::add_to;

#[derive(Resource)]
pub(super) struct BinaryLines(pub FxHashMap<FunctionId, FunctionLines>);

pub(super) struct FunctionLines {
    pub lines: SourceLines,
    /// The instructions executed in each range of lines, by its start.
    pub executed: Vec<(Address, i64)>,
}

pub(super) fn collect(
    functions: Query<(&Function, &SourceLines, &Instructions)>,
    instructions: Query<(&Instruction, &Executions)>,
    mut commands: Commands,
) {
    let mut by_function = FxHashMap::default();
    for (function, lines, members) in functions {
        let code = instructions.iter_many(members.iter()).matched();
        let counts = code.filter_map(|(instruction, executions)| {
            Some((instruction.address(), executions.get()?))
        });
        let collected = FunctionLines {
            lines: lines.clone(),
            executed: sum_by_range(counts, lines),
        };
        by_function.insert(function.id, collected);
    }
    commands.insert_resource(BinaryLines(by_function));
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
