//! The `disassembly` table, with the hottest functions as text, `executed_instructions`, with all
//! that ran, and `code`, with their bytes.

mod code;
mod executed;

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{CodeRow, DisassemblyRow, ExecutedInstructionRow};
use dynoscope_schemas::{Counter, DynoStats, Function};

use crate::binary::Binary;
use crate::core::Engine;
use crate::count::{DecodedCode, Quality};
use crate::tables::Tables;

/// The table covers the hottest functions, within both limits.
const MOST_FUNCTIONS: usize = 60;
const MOST_INSTRUCTIONS: usize = 60_000;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<DisassemblyRow>(write_disassembly)
        .add_table_on_request::<ExecutedInstructionRow>(executed::write_executed)
        .add_table::<CodeRow>(code::write_code);
}

fn write_disassembly(
    binary: Res<Binary>,
    functions: Query<(&Function, &DynoStats)>,
    decoded: DecodedCode,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        hottest(&functions, &decoded),
        |length| *length,
        |function, _, rows| {
            for (instruction, executions) in decoded.counted(function.id).iter() {
                rows.push(&DisassemblyRow {
                    address: instruction.address(),
                    function_address: function.address,
                    text: binary.disassemble(instruction),
                    executions: quality.known_count(executions.get()),
                });
            }
        },
    );
}

/// Each with its number of instructions. One that is too long for the room that is left is passed
/// over.
fn hottest<'a>(
    functions: &'a Query<(&Function, &DynoStats)>,
    decoded: &DecodedCode,
) -> Vec<(&'a Function, usize)> {
    let mut executed = Vec::new();
    for (function, stats) in functions {
        if let Some(counters) = stats.get()
            && counters[Counter::Instructions] > 0
        {
            executed.push((function, counters[Counter::Instructions]));
        }
    }
    executed.sort_unstable_by_key(|(function, instructions)| (Reverse(*instructions), function.id));

    let mut chosen = Vec::new();
    let mut room = MOST_INSTRUCTIONS;
    for (function, _) in executed.into_iter().take(MOST_FUNCTIONS) {
        let length = decoded.length_of(function.id);
        if length <= room {
            room -= length;
            chosen.push((function, length));
        }
    }
    chosen
}
