//! The `blocks` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::BlockRow;
use dynoscope_schemas::{Block, BlockCounts, BlockShape, Blocks, Function};

use crate::analysis::block_costs::BlockCosts;
use crate::analysis::loops::Loops;
use crate::count::Quality;
use crate::tables::Tables;

pub fn write_blocks(
    functions: Query<(&Function, (&Blocks, &Loops))>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    costs: BlockCosts,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(members, _)| members.len(),
        |function, (members, loops), rows| {
            let blocks = blocks.iter_many(members.iter()).matched();
            let costs = costs.of(function.id);
            for (position, (block, shape, counts)) in blocks.enumerate() {
                let evidence = quality.evidence_of(counts.evidence, counts.executions);
                rows.push(&BlockRow {
                    address: block.address,
                    function_address: function.address,
                    size: block.size.into(),
                    instruction_count: shape.mix.instructions.into(),
                    executions: evidence.if_known(counts.executions),
                    evidence,
                    last_address: block.last_address(),
                    terminator: shape.terminator,
                    mispredicts: quality.known_mispredicts(evidence, counts.mispredicts),
                    loop_depth: loops.depth_of(position).into(),
                    taken: evidence
                        .if_known(counts.taken)
                        .filter(|_| !quality.is_rough),
                    self_cost: costs[position],
                    loop_address: loops.around(position).map(|innermost| innermost.address),
                });
            }
        },
    );
}
