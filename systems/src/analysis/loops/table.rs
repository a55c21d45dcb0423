//! The `loops` table.

use std::iter::successors;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Function;
use dynoscope_schemas::tables::LoopRow;

use super::{Loop, Loops};
use crate::analysis::block_costs::BlockCosts;
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::calls::{Call, Calls};
use crate::analysis::source::SourceLines;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

/// What a loop cost itself, and in its calls.
#[derive(Clone, Copy)]
struct LoopCost {
    own: Option<i64>,
    calls: Option<i64>,
}

type LoopParts<'a> = (&'a Loops, &'a Calls, Option<&'a SourceLines>);

pub fn write_loops(
    functions: Query<(&Function, LoopParts)>,
    block_costs: BlockCosts,
    inputs: Res<Inputs>,
    inclusive: Res<InclusiveCosts>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions
            .iter()
            .filter(|(_, (loops, ..))| !loops.is_empty()),
        |(loops, ..)| loops.len(),
        |function, (loops, calls, lines), rows| {
            let of_blocks = block_costs.of(function.id);
            let self_cost = of_blocks.iter().copied().fold(Some(0), sum);
            let ceiling = inclusive.of_function(inputs.binary, function.id, self_cost);
            let costs = costs_of(loops, &of_blocks, calls, |call| {
                inclusive.of_site(inputs.binary, call.address)
            });

            let mut by_address: Vec<(&Loop, LoopCost)> = loops.iter().zip(costs).collect();
            by_address.sort_by_key(|(found, _)| found.address);
            for (found, cost) in by_address {
                // In a recursion, a call holds further passes of the same loop.
                let inclusive_cost = sum(cost.own, cost.calls)
                    .zip(ceiling)
                    .map(|(cost, ceiling)| cost.min(ceiling));
                rows.push(&LoopRow {
                    self_cost: cost.own,
                    inclusive_cost,
                    ..loop_row(function, loops, found, *lines)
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
    let around =
        |block: usize| successors(loops.position_around(block), |inner| loops[*inner].parent);
    for (block, cost) in of_blocks.iter().enumerate() {
        for position in around(block) {
            costs[position].own = sum(costs[position].own, *cost);
        }
    }
    for site in calls.chunk_by(|left, right| left.address == right.address) {
        for position in around(site[0].block as usize) {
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
        self_cost: None,
        inclusive_cost: None,
    }
}
