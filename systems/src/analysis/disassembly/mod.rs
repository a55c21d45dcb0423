//! The `disassembly` table, with the hottest functions as text, and `code`, with all as bytes.

mod code;

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Counter, DynoStats, Executions, Function, Instruction, Instructions, table,
};

use crate::binary::Binary;
use crate::core::Engine;
use crate::tables::Tables;

/// The table covers the hottest functions, within both limits.
const MOST_FUNCTIONS: usize = 60;
const MOST_INSTRUCTIONS: usize = 60_000;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<DisassemblyRow>(write_disassembly)
        .add_table::<code::CodeRow>(code::write_code);
}

table! {
    /// An instruction of one of the hottest functions, as text.
    pub struct DisassemblyRow as "disassembly" {
        /// Its first byte.
        address: Address,
        /// Its function.
        function_address: Address,
        /// Its mnemonic and operands.
        text: String,
        /// As in `instructions`.
        executions: Option<i64>,
    }
}

fn write_disassembly(
    binary: Res<Binary>,
    functions: Query<(&Function, &DynoStats, &Instructions)>,
    instructions: Query<(&Instruction, &Executions)>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        hottest(&functions),
        |members| members.len(),
        |function, members, rows| {
            for (instruction, executions) in instructions.iter_many(members.iter()).matched() {
                rows.push(&DisassemblyRow {
                    address: instruction.address(),
                    function_address: function.address,
                    text: binary.disassemble(instruction),
                    executions: executions.get(),
                });
            }
        },
    );
}

struct ExecutedFunction<'a> {
    function: &'a Function,
    members: &'a Instructions,
    instructions_executed: i64,
}

/// A function that is too long for the room that is left is passed over.
fn hottest<'a>(
    functions: &'a Query<(&Function, &DynoStats, &Instructions)>,
) -> Vec<(&'a Function, &'a Instructions)> {
    let mut executed = Vec::new();
    for (function, stats, members) in functions {
        if let Some(counters) = stats.get()
            && counters[Counter::Instructions] > 0
        {
            executed.push(ExecutedFunction {
                function,
                members,
                instructions_executed: counters[Counter::Instructions],
            });
        }
    }
    executed.sort_unstable_by_key(|ran| (Reverse(ran.instructions_executed), ran.function.id));

    let mut chosen = Vec::new();
    let mut room = MOST_INSTRUCTIONS;
    for ran in executed.into_iter().take(MOST_FUNCTIONS) {
        if ran.members.len() <= room {
            room -= ran.members.len();
            chosen.push((ran.function, ran.members));
        }
    }
    chosen
}
