//! The `loops` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::LoopRow;
use dynoscope_schemas::{Block, Blocks, Edges, Function};

use super::statement::statements;
use super::{Loop, Loops};
use crate::analysis::block_costs::BlockCosts;
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::calls::{Call, Calls};
use crate::analysis::source::{SourceFrame, SourceLines};
use crate::count::Quality;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

/// What a loop cost itself, and in its calls.
#[derive(Clone, Copy)]
struct LoopCost {
    own: Option<i64>,
    calls: Option<i64>,
}

type LoopParts<'a> = (
    &'a Loops,
    &'a Calls,
    &'a Blocks,
    &'a Edges,
    Option<&'a SourceLines>,
);

pub fn write_loops(
    functions: Query<(&Function, LoopParts)>,
    blocks: Query<&Block>,
    block_costs: BlockCosts,
    inputs: Res<Inputs>,
    inclusive: Res<InclusiveCosts>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions
            .iter()
            .filter(|(_, (loops, ..))| !loops.is_empty()),
        |(loops, ..)| loops.len(),
        |function, (loops, calls, members, edges, lines), rows| {
            let of_blocks = block_costs.of(function.id);
            let self_cost = of_blocks.iter().copied().fold(Some(0), sum);
            let ceiling = inclusive.of_function(inputs.binary, function.id, self_cost);
            let costs = costs_of(loops, &of_blocks, calls, |call| {
                inclusive.of_site(inputs.binary, call.address)
            });

            let blocks: Vec<&Block> = blocks.iter_many(members.iter()).matched().collect();
            let statements = lines.map(|lines| statements(loops, &blocks, edges, lines));

            let mut by_address: Vec<usize> = (0..loops.len()).collect();
            by_address.sort_by_key(|position| loops[*position].address);
            for position in by_address {
                let (found, cost) = (&loops[position], costs[position]);
                let statement = statements.as_ref().and_then(|frames| frames[position]);
                // In a recursion, a call holds further passes of the same loop.
                let inclusive_cost = sum(cost.own, cost.calls)
                    .zip(ceiling)
                    .map(|(cost, ceiling)| cost.min(ceiling));
                rows.push(&LoopRow {
                    self_cost: cost.own,
                    inclusive_cost,
                    estimated: quality.is_estimated(),
                    ..loop_row(function, loops, found, statement)
                });
            }
        },
    );
}

/// In the order of the loops.
fn costs_of(
    loops: &Loops,
    of_blocks: &[Option<i64>],
    calls: &Calls,
    cost_of: impl Fn(&Call) -> Option<i64>,
) -> Vec<LoopCost> {
    let mut costs = vec![
        LoopCost {
            own: Some(0),
            calls: Some(0)
        };
        loops.len()
    ];
    for (block, cost) in of_blocks.iter().enumerate() {
        for position in loops.positions_around(block) {
            costs[position].own = sum(costs[position].own, *cost);
        }
    }
    for site in calls.chunk_by(|left, right| left.address == right.address) {
        for position in loops.positions_around(site[0].block as usize) {
            costs[position].calls = sum(costs[position].calls, cost_of(&site[0]));
        }
    }
    costs
}

fn sum(left: Option<i64>, right: Option<i64>) -> Option<i64> {
    Some(left?.saturating_add(right?))
}

fn loop_row<'a>(
    function: &Function,
    loops: &Loops,
    found: &Loop,
    statement: Option<&'a SourceFrame>,
) -> LoopRow<'a> {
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
        file: statement.map(|frame| frame.file()),
        line: statement.and_then(|frame| frame.line()).map(i64::from),
        self_cost: None,
        inclusive_cost: None,
        estimated: false,
    }
}
