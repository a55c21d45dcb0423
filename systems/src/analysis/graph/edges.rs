//! The `edges` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Block, Blocks, Edges, Function, table};

use crate::count::Quality;
use crate::tables::Tables;

table! {
    /// An edge of a function's control-flow graph.
    pub struct EdgeRow as "edges" {
        /// The last instruction of the source block.
        from_address: Address,
        /// The target block.
        to_address: Address,
        /// The function of both blocks.
        function_address: Address,
        /// `taken`, `fall_through`, `jump`, `jump_table`, `observed` or `exception`.
        kind: &'static str,
        /// How often control passed.
        executions: Option<i64>,
        /// How often that was mispredicted.
        mispredicts: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
    }
}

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
                rows.push(&EdgeRow {
                    from_address: blocks[edge.from as usize].last_address(),
                    to_address: blocks[edge.to as usize].address,
                    function_address: function.address,
                    kind: edge.kind.label(),
                    executions: edge.evidence.if_known(edge.executions),
                    mispredicts: quality.known_mispredicts(edge.evidence, edge.mispredicts),
                    evidence: edge.evidence.label(),
                });
            }
        },
    );
}
