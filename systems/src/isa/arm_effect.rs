//! The [`Effect`] of an AArch64 instruction, read from its encoding: the decoder does not say what is written.

use dynoscope_schemas::{Address, Flow, Traits};

use super::arm::Word;
use super::{Condition, Effect, Memory, Operation, Place, Register, Width};

/// Number 31 is the stack pointer in an address, and zero elsewhere.
pub const STACK_POINTER: Register = Register(31);
const ZERO: Register = Register(31);

pub fn of(word: Word, address: Address) -> Effect {
    let operation = operation(word, address).unwrap_or_default();
    let is_call = word.flow().0.is_call();
    let (is_immediate, is_register) = (word.bits(28, 26) == 0b100, word.bits(27, 25) == 0b101);
    let compares_conditionally = word.bits(28, 21) == 0b1101_0010;
    let is_float = word.bits(28, 24) == 0b11110 && !word.bit(30) && word.bit(21);
    let sets_flags = match word.bits(28, 24) {
        0b10001 | 0b01011 => word.bit(29),
        0b01010 => word.bits(30, 29) == 3,
        0b10010 => !word.bit(23) && word.bits(30, 29) == 3,
        0b11010 => word.bit(29),
        _ => is_float && (word.bits(13, 10) == 0b1000 || word.bits(11, 10) == 1),
    };
    let (first, base, second) = (
        1 << word.bits(4, 0),
        1 << word.bits(9, 5),
        1 << word.bits(14, 10),
    );
    let is_memory = word.bit(27) && !word.bit(25);
    let is_pair = is_memory && word.bits(29, 28) == 0b10;
    let written = if is_call {
        0b11
    } else if is_memory {
        let loads_general = word.access().contains(Traits::LOAD) && !word.bit(26);
        let is_indexed =
            word.bits(29, 28) == 0b11 && !word.bit(24) && !word.bit(21) && word.bit(10);
        let mask_if = |holds: bool, mask: u32| if holds { mask } else { 0 };
        mask_if(loads_general, first | mask_if(is_pair, second))
            | mask_if(is_indexed || (is_pair && word.bit(23)), base)
    } else {
        let converts =
            is_float && word.bits(15, 10) == 0 && matches!(word.bits(18, 16), 0 | 1 | 4 | 5 | 6);
        let reads_lane = word.0 & 0xbfe0_ec00 == 0x0e00_2c00;
        let reads_system_register = word.bits(31, 20) == 0xd53;
        let computes = is_immediate || (is_register && !compares_conditionally);
        if computes || converts || reads_lane || reads_system_register {
            first
        } else {
            0
        }
    };
    let frees_stack = matches!(operation, Operation::Sum { to: STACK_POINTER, terms, .. } if terms.displacement > 0);
    Effect {
        operation,
        written: written & !(1 << ZERO.0),
        reads_flags: word.bits(31, 24) == 0x54
            || (word.bits(28, 24) == 0b11010 && word.bits(23, 21) != 0b110)
            || (is_float && word.bit(10)),
        writes_flags: is_call || sets_flags,
        shrinks_stack: frees_stack
            || (is_memory && written >> 30 & 1 != 0 && word.bits(9, 5) == 31),
    }
}

fn operation(word: Word, address: Address) -> Option<Operation> {
    let register = |low| Register(word.bits(low + 4, low) as u8);
    let (to, first, second) = (register(0), register(5), register(16));
    let size = if word.bit(31) { 8 } else { 4 };
    let constant = |value| Operation::sum(to, Memory::constant(value));
    let copy = |from, bytes, signed| Operation::Copy {
        to,
        from: Place::Register(from),
        width: Width { bytes, signed },
    };
    let scaled = |base, index, shift: u32| {
        (shift <= 4).then(|| Memory {
            base,
            index: Some(index),
            scale: 1 << shift,
            displacement: 0,
        })
    };
    let immediate = u64::from(word.bits(21, 10)) << (12 * word.bits(22, 22));
    let (rotation, last_bit) = (word.bits(21, 16), word.bits(15, 10));
    if matches!(word.flow().0, Flow::IndirectCall | Flow::IndirectJump) {
        return Some(Operation::Transfer(Place::Register(first)));
    }
    Some(match word.0 {
        bits if bits >> 24 == 0x54 => Operation::Branch(match word.bits(3, 0) {
            2 => Condition::AboveOrEqual,
            3 => Condition::Below,
            8 => Condition::Above,
            9 => Condition::BelowOrEqual,
            _ => return None,
        }),
        // adr, adrp, movz
        bits if bits & 0x9f00_0000 == 0x1000_0000 => {
            constant((address + word.label_offset() as u64).0)
        }
        bits if bits & 0x9f00_0000 == 0x9000_0000 => {
            constant((address.0 & !0xfff).wrapping_add((word.label_offset() << 12) as u64))
        }
        bits if bits & 0x7f80_0000 == 0x5280_0000 => {
            constant(u64::from(word.bits(20, 5)) << (16 * word.bits(22, 21)))
        }
        // add and subs with an immediate
        bits if bits & 0x7f80_0000 == 0x1100_0000 => {
            Operation::sum(to, Memory::at(first, immediate as i64))
        }
        bits if bits & 0x7f80_0000 == 0x7100_0000 => Operation::Compare {
            place: Place::Register(first),
            constant: immediate,
        },
        // mov, add with a shifted register, add with an extended register
        bits if bits & 0x7fe0_ffe0 == 0x2a00_03e0 => copy(second, size, false),
        bits if bits & 0xffe0_0000 == 0x8b00_0000 => {
            Operation::sum(to, scaled(Some(first), second, last_bit)?)
        }
        bits if bits & 0xffe0_0000 == 0x8b20_0000 => Operation::Sum {
            to,
            terms: scaled(Some(first), second, word.bits(12, 10))?,
            index_width: Width {
                bytes: 1 << word.bits(14, 13),
                signed: word.bit(15),
            },
        },
        // and with a mask of low bits
        bits if bits & 0x7f80_0000 == 0x1200_0000 && rotation == 0 && last_bit < 32 => {
            match last_bit {
                7 | 15 | 31 => copy(first, (last_bit as u8 + 1) / 8, false),
                _ => Operation::Limit {
                    to,
                    most: (2 << last_bit) - 1,
                },
            }
        }
        // sbfm and ubfm: extension, extraction or a left shift
        bits if bits & 0x3f80_0000 == 0x1300_0000 => match (rotation, last_bit) {
            (0, 7 | 15 | 31) => copy(first, (last_bit as u8 + 1) / 8, !word.bit(30)),
            _ if last_bit < rotation => Operation::sum(
                to,
                scaled(None, first, (u32::from(size) * 8).checked_sub(rotation)?)?,
            ),
            _ if word.bit(30) => Operation::Limit {
                to,
                most: u64::MAX >> (63 - (last_bit - rotation)),
            },
            _ => return None,
        },
        // Loads and stores of one general register.
        bits if bits & 0x3e00_0000 == 0x3800_0000 => {
            let (size, opc) = (word.bits(31, 30), word.bits(23, 22));
            let memory = match (word.bit(24), word.bit(21), word.bits(11, 10)) {
                (true, ..) => Memory::at(first, i64::from(word.bits(21, 10)) << size),
                (false, false, 0) => Memory::at(first, word.signed(20, 12)),
                (false, true, 2) => scaled(Some(first), second, size * word.bits(12, 12))?,
                _ => return None,
            };
            match (size, opc) {
                (_, 0) => Operation::Store {
                    to: memory,
                    from: to,
                },
                (3, 2) => return None,
                _ => {
                    let width = Width {
                        bytes: 1 << size,
                        signed: opc > 1,
                    };
                    Operation::Copy {
                        to,
                        from: Place::Memory(memory),
                        width,
                    }
                }
            }
        }
        _ => return None,
    })
}
