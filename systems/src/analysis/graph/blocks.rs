//! The `blocks` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Block, BlockCounts, BlockShape, Blocks, Function, table};

use crate::analysis::loops::Loops;
use crate::count::Quality;
use crate::tables::Tables;

table! {
    /// A basic block of a decoded function. Boundaries can depend on the profile, so join runs on
    /// `instructions`.
    pub struct BlockRow as "blocks" {
        /// Its first byte.
        address: Address,
        /// Its function; for a block of a cold part, the parent.
        function_address: Address,
        /// Its length in bytes.
        size: i64,
        /// How many instructions it holds.
        instruction_count: i64,
        /// Executions of its first instruction.
        executions: Option<i64>,
        /// `recorded`, `inferred`, `estimated` or `unknown`.
        evidence: &'static str,
        /// Its last instruction, which is the `from_address` of its edges.
        last_address: Address,
        /// How it ends, such as `forward_branch`, `jump_table` or `unresolved_jump`.
        terminator: &'static str,
        /// Mispredictions of its branches and calls.
        mispredicts: Option<i64>,
        /// How many loops hold it.
        loop_depth: i64,
        /// How often its conditional branch was taken, or its indirect jump left the function.
        taken: Option<i64>,
    }
}

pub fn write_blocks(
    functions: Query<(&Function, (&Blocks, &Loops))>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(members, _)| members.len(),
        |function, (members, loops), rows| {
            let blocks = blocks.iter_many(members.iter()).matched();
            for (position, (block, shape, counts)) in blocks.enumerate() {
                rows.push(&BlockRow {
                    address: block.address,
                    function_address: function.address,
                    size: block.size.into(),
                    instruction_count: shape.mix.instructions.into(),
                    executions: counts.known_executions(),
                    evidence: counts.evidence.label(),
                    last_address: block.last_address(),
                    terminator: shape.terminator.label(),
                    mispredicts: quality.known_mispredicts(counts.evidence, counts.mispredicts),
                    loop_depth: loops.depth_of(position).into(),
                    taken: counts.evidence.if_known(counts.taken),
                });
            }
        },
    );
}
