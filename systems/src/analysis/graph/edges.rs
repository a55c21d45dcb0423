//! The `edges` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::EdgeRow;
use dynoscope_schemas::{Block, Blocks, Edges, Function};

use crate::count::Quality;
use crate::tables::Tables;

pub fn write_edges(
    functions: Query<(&Function, (&Blocks, &Edges))>,
    blocks: Query<&Block>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(_, edges)| edges.len(),
        |function, (members, edges), rows| {
            let blocks: Vec<&Block> = blocks.iter_many(members.iter()).matched().collect();
            for edge in edges.iter() {
                let evidence = quality.evidence_of(edge.evidence, edge.executions);
                rows.push(&EdgeRow {
                    from_address: blocks[edge.from as usize].last_address(),
                    to_address: blocks[edge.to as usize].address,
                    function_address: function.address,
                    kind: edge.kind,
                    executions: evidence.if_known(edge.executions),
                    mispredicts: quality.known_mispredicts(evidence, edge.mispredicts),
                    evidence,
                });
            }
        },
    );
}
