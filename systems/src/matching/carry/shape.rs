//! The shape of code: what is left when addresses, operands and padding are taken away.

use std::hash::{Hash, Hasher};

use dynoscope_schemas::{Instruction, Traits};
use xxhash_rust::xxh3::Xxh3Default;

use crate::binary::Binary;
use crate::code::Code;

/// Its mnemonic, its flow, and whether it loads and stores.
type InstructionShape = (&'static str, u8, [bool; 2]);

pub fn is_padding(instruction: &Instruction) -> bool {
    instruction.has(Traits::NOP)
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Equal for two functions if one is the other at new addresses.
pub fn of_function(binary: &Binary, code: &Code) -> u64 {
    let mut hasher = Xxh3Default::new();
    in_order(binary, code).for_each(|shape| shape.hash(&mut hasher));
    hasher.finish()
}

/// The shape of each instruction that is no padding, with its target's place among those.
pub fn in_order(
    binary: &Binary,
    code: &Code,
) -> impl Iterator<Item = (InstructionShape, Option<u32>)> {
    let mut ranks = Vec::with_capacity(code.len());
    let mut rank: u32 = 0;
    for instruction in code.iter() {
        ranks.push(rank);
        rank += u32::from(!is_padding(instruction));
    }

    let working = code.iter().filter(|instruction| !is_padding(instruction));
    working.map(move |instruction| {
        let target = instruction.target().and_then(|at| code.position_of(at));
        (
            of_instruction(binary, instruction),
            target.map(|position| ranks[position]),
        )
    })
}

pub fn of_block(binary: &Binary, instructions: &[Instruction]) -> u64 {
    let working = instructions
        .iter()
        .filter(|instruction| !is_padding(instruction));
    let shapes: Vec<_> = working.map(|one| of_instruction(binary, one)).collect();
    hash_of(shapes)
}

fn of_instruction(binary: &Binary, instruction: &Instruction) -> InstructionShape {
    let accesses = [instruction.is_load(), instruction.is_store()];
    (
        binary.mnemonic(instruction),
        instruction.flow() as u8,
        accesses,
    )
}
