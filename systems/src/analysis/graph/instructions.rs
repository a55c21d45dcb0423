//! The `instructions` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::InstructionRow;
use dynoscope_schemas::{Block, Blocks, Function};

use crate::binary::Binary;
use crate::code::StackRegisters;
use crate::count::{DecodedCode, Quality};
use crate::tables::Tables;

pub fn write_instructions(
    binary: Res<Binary>,
    functions: Query<(&Function, &Blocks)>,
    blocks: Query<&Block>,
    decoded: DecodedCode,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let with_lengths = (functions.iter())
        .map(|(function, members)| (function, (decoded.length_of(function.id), members)));
    tables.write_by_function(
        with_lengths,
        |(length, _)| *length,
        |function, (_, members), rows| {
            let counted = decoded.counted(function.id);
            let stack = StackRegisters::of(&binary, &counted.code);
            let mut instructions = counted.iter();
            for block in blocks.iter_many(members.iter()).matched() {
                let in_block = instructions.by_ref().take(block.instructions().len());
                for (instruction, executions) in in_block {
                    let marks = binary.marks(instruction);
                    rows.push(&InstructionRow {
                        address: instruction.address(),
                        block_address: block.address,
                        function_address: function.address,
                        size: instruction.size().into(),
                        mnemonic: binary.mnemonic(instruction),
                        executions: quality.known_count(executions.get()),
                        is_load: instruction.is_load(),
                        is_store: instruction.is_store(),
                        is_stack: stack.are_used_by(instruction, marks),
                        is_locked: marks.is_locked,
                        vector_bits: marks.vector_bits.into(),
                    });
                }
            }
        },
    );
}
