//! What BOLT makes of an indirect jump. It knows a few patterns, and only within one block.

use std::ops::Range;

use dynoscope_schemas::{Address, Function, Instruction};

use crate::binary::{Binary, Slot};
use crate::core::limits;
use crate::isa::{Memory, Operation, Place, Register};

pub struct Table {
    pub address: Address,
    pub is_relative: bool,
    /// The first instruction of the pattern, and the one that loads the entry.
    pub pattern_start: usize,
    pub load: usize,
    pub entries: Vec<Address>,
}

pub enum JumpPattern {
    Table(Table),
    /// Through a slot or an array that holds functions.
    TailCall,
    Unknown,
}

/// `instructions` is the function up to and including the jump.
pub fn classify(
    binary: &Binary,
    part: &Function,
    instructions: &[Instruction],
    is_entry: &dyn Fn(Address) -> bool,
) -> JumpPattern {
    let Some((memory, is_relative, pattern_start, load)) = binary
        .is_x86()
        .then(|| match_pattern(binary, instructions))
        .flatten()
    else {
        return JumpPattern::Unknown;
    };
    let address = Address(memory.displacement as u64);
    let Some(section) = binary.image().section_at(address) else {
        return JumpPattern::Unknown;
    };
    if !is_relative && memory.index.is_none() {
        let is_constant = !section.is_writable()
            && binary
                .slot(address)
                .and_then(Slot::address)
                .is_some_and(|to| !part.contains(to));
        return if section.in_file.is_empty() || is_constant {
            JumpPattern::TailCall
        } else {
            JumpPattern::Unknown
        };
    }
    let size = if is_relative { 4 } else { 8 };
    let entry = |index: u64| match is_relative {
        true => binary
            .image()
            .read(address + index * size, 4)
            .map(|offset| address + offset as i32 as u64),
        false => binary.image().read(address + index * size, 8).map(Address),
    };
    let object_end = binary
        .symbols()
        .data_at(address)
        .map(|object| object.address + object.size);
    let room = (object_end.unwrap_or(section.range().end) - address) / size;
    let entries: Vec<Address> = (0..room.min(limits::JUMP_TABLE_ENTRIES as u64))
        .map_while(|index| entry(index).filter(|to| is_entry(*to)))
        .collect();
    let is_ordinary = |to: &Address| *to != part.address && *to != part.end();
    match entries.iter().any(is_ordinary) && entries.len() >= 2 {
        true => JumpPattern::Table(Table {
            address,
            is_relative,
            pattern_start,
            load,
            entries,
        }),
        false if is_relative => JumpPattern::Unknown,
        false => JumpPattern::TailCall,
    }
}

/// The table's operand, whether its entries are relative, and the positions of the pattern's start and load.
fn match_pattern(
    binary: &Binary,
    instructions: &[Instruction],
) -> Option<(Memory, bool, usize, usize)> {
    let jump = instructions.len() - 1;
    let definition = |register: Register, before: usize| {
        let mut effects = (0..before)
            .rev()
            .take(512)
            .map(|at| (at, binary.effect(&instructions[at])));
        effects.find(|(at, effect)| effect.writes(register) && !instructions[*at].flow().is_call())
    };
    let is_absolute_array = |memory: &Memory| memory.base.is_none() && memory.scale == 8;
    // `notrack` is a segment prefix to LLVM.
    let has_segment = binary.bytes_at(instructions[jump].address()).first() == Some(&0x3e);
    let target = match binary.effect(&instructions[jump]).operation {
        Operation::Transfer(Place::Register(target)) => target,
        Operation::Transfer(Place::Memory(memory)) if memory.base.is_none() && !has_segment => {
            return (memory.index.is_none() || is_absolute_array(&memory))
                .then_some((memory, false, jump, jump));
        }
        _ => return None,
    };
    let (sum, effect) = definition(target, jump)?;
    let other = match effect.operation {
        Operation::Copy {
            from: Place::Memory(memory),
            ..
        } => {
            return is_absolute_array(&memory).then_some((memory, false, sum, sum));
        }
        Operation::Sum {
            terms:
                Memory {
                    index: Some(other),
                    scale: 1,
                    ..
                },
            ..
        } if binary.mnemonic(&instructions[sum]) == "add" => other,
        _ => return None,
    };
    let (load, effect) = [target, other]
        .into_iter()
        .filter_map(|register| definition(register, sum))
        .max_by_key(|(at, _)| *at)?;
    let Operation::Copy {
        to,
        from: Place::Memory(entry),
        width,
    } = effect.operation
    else {
        return None;
    };
    let base = if to == target { other } else { target };
    if (
        width.bytes,
        width.signed,
        entry.base,
        entry.scale,
        entry.displacement,
    ) != (4, true, Some(base), 4, 0)
        || target == other
    {
        return None;
    }
    let (start, _) = definition(base, load)?;
    let table = instructions[start]
        .reference()
        .filter(|_| binary.mnemonic(&instructions[start]) == "lea")?;
    Some((Memory::constant(table.0), true, start, load))
}

/// Whether a block shows that the function's frame is being left.
pub fn has_epilogue(binary: &Binary, code: &[Instruction], block: Range<usize>) -> bool {
    code[block].iter().any(|instruction| match binary.is_x86() {
        true => matches!(binary.mnemonic(instruction), "pop" | "leave" | "popfq"),
        false => instruction.is_load() && binary.effect(instruction).shrinks_stack,
    })
}
