//! The `executed_instructions` table: the text of every instruction that ran.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::ExecutedInstructionRow;
use dynoscope_schemas::{Function, Hits};

use crate::binary::Binary;
use crate::count::{DecodedCode, Quality};
use crate::tables::Tables;

pub fn write_executed(
    binary: Res<Binary>,
    functions: Query<(&Function, &Hits)>,
    decoded: DecodedCode,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let with_lengths = functions
        .iter()
        .filter(|(_, hits)| hits.has_run())
        .map(|(function, _)| (function, decoded.length_of(function.id)));
    tables.write_by_function(
        with_lengths,
        |length| *length,
        |function, _, rows| {
            for (instruction, executions) in decoded.counted(function.id).iter() {
                if executions.get().is_some_and(|count| count > 0) {
                    rows.push(&ExecutedInstructionRow {
                        address: instruction.address(),
                        function_address: function.address,
                        text: binary.disassemble(instruction),
                        executions: quality.known_count(executions.get()),
                    });
                }
            }
        },
    );
}
