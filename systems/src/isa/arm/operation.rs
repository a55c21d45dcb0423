//! The [`Operation`] of an AArch64 instruction, for those that compilers use to index a table.

use dynoscope_schemas::{Address, Flow};

use super::word::{ADR, BRANCH_ON_FLAGS, BitPattern, PAGE_BITS, Word, page_of};
use crate::isa::{Condition, Memory, Operation, Place, Register, Width};

const ADRP: BitPattern = BitPattern::new(0x9f00_0000, 0x9000_0000);
const MOVZ: BitPattern = BitPattern::new(0x7f80_0000, 0x5280_0000);
const ADD_IMMEDIATE: BitPattern = BitPattern::new(0x7f80_0000, 0x1100_0000);
/// `subs` with an immediate, of which `cmp` is an alias.
const SUBS_IMMEDIATE: BitPattern = BitPattern::new(0x7f80_0000, 0x7100_0000);
const MOV_REGISTER: BitPattern = BitPattern::new(0x7fe0_ffe0, 0x2a00_03e0);
const ADD_SHIFTED_REGISTER: BitPattern = BitPattern::new(0xffe0_0000, 0x8b00_0000);
const ADD_EXTENDED_REGISTER: BitPattern = BitPattern::new(0xffe0_0000, 0x8b20_0000);
const AND_IMMEDIATE: BitPattern = BitPattern::new(0x7f80_0000, 0x1200_0000);
/// `sbfm` and `ubfm`.
const BITFIELD_MOVE: BitPattern = BitPattern::new(0x3f80_0000, 0x1300_0000);
/// A load or store of one general register.
const LOAD_OR_STORE_REGISTER: BitPattern = BitPattern::new(0x3e00_0000, 0x3800_0000);

/// The greatest left shift that is taken for the scaling of an index.
const MAX_SCALE_SHIFT: u32 = 4;

pub fn of(word: Word, address: Address) -> Option<Operation> {
    if matches!(word.flow(), Flow::IndirectCall | Flow::IndirectJump) {
        Some(Operation::Transfer(Place::Register(word.rn())))
    } else if word.matches(BRANCH_ON_FLAGS) {
        unsigned_condition(word).map(Operation::Branch)
    } else if let Some(constant) = constant_result(word, address) {
        Some(Operation::sum(word.rd(), Memory::constant(constant)))
    } else if word.matches(ADD_IMMEDIATE) {
        let terms = Memory::based(word.rn(), arithmetic_immediate(word) as i64);
        Some(Operation::sum(word.rd(), terms))
    } else if word.matches(SUBS_IMMEDIATE) {
        Some(Operation::Compare {
            place: Place::Register(word.rn()),
            constant: arithmetic_immediate(word),
        })
    } else if word.matches(MOV_REGISTER) {
        let width = Width::unsigned(register_bytes(word));
        Some(copy(word.rd(), word.rm(), width))
    } else if word.matches(ADD_SHIFTED_REGISTER) {
        let terms = shifted_index(word, word.bits(15, 10))?;
        Some(Operation::sum(word.rd(), terms))
    } else if word.matches(ADD_EXTENDED_REGISTER) {
        add_extended_register(word)
    } else if word.matches(AND_IMMEDIATE) {
        and_immediate(word)
    } else if word.matches(BITFIELD_MOVE) {
        bitfield_move(word)
    } else if word.matches(LOAD_OR_STORE_REGISTER) {
        load_or_store(word)
    } else {
        None
    }
}

fn unsigned_condition(word: Word) -> Option<Condition> {
    match word.bits(3, 0) {
        0b0010 => Some(Condition::AboveOrEqual), // hs
        0b0011 => Some(Condition::Below),        // lo
        0b1000 => Some(Condition::Above),        // hi
        0b1001 => Some(Condition::BelowOrEqual), // ls
        _ => None,
    }
}

/// The value that an `adr`, `adrp` or `movz` leaves.
fn constant_result(word: Word, address: Address) -> Option<u64> {
    if word.matches(ADR) {
        let label = address + word.label_offset() as u64;
        Some(label.0)
    } else if word.matches(ADRP) {
        let page = page_of(address) + (word.label_offset() << PAGE_BITS) as u64;
        Some(page.0)
    } else if word.matches(MOVZ) {
        let shift = 16 * word.bits(22, 21);
        Some(u64::from(word.bits(20, 5)) << shift)
    } else {
        None
    }
}

/// The immediate of an `add` or `sub`.
fn arithmetic_immediate(word: Word) -> u64 {
    let shift = if word.bit(22) { 12 } else { 0 };
    u64::from(word.bits(21, 10)) << shift
}

fn add_extended_register(word: Word) -> Option<Operation> {
    Some(Operation::Sum {
        to: word.rd(),
        terms: shifted_index(word, word.bits(12, 10))?,
        index_width: Width {
            bytes: 1 << word.bits(14, 13),
            signed: word.bit(15),
        },
    })
}

/// The operation of an `and` whose mask is a run of low bits.
fn and_immediate(word: Word) -> Option<Operation> {
    let rotation = word.bits(21, 16);
    let top_bit = word.bits(15, 10);
    // In a 64-bit register without `N`, the mask is repeated.
    let is_repeated = word.bit(31) && !word.bit(22);
    if rotation != 0 || top_bit >= 32 || is_repeated {
        return None;
    }

    Some(match extended_bytes(top_bit) {
        Some(bytes) => copy(word.rd(), word.rn(), Width::unsigned(bytes)),
        None => Operation::Limit {
            to: word.rd(),
            most: (2 << top_bit) - 1,
        },
    })
}

/// The operation of an `sbfm` or `ubfm`: an extension, a left shift or an unsigned extraction.
fn bitfield_move(word: Word) -> Option<Operation> {
    let rotation = word.bits(21, 16);
    let top_bit = word.bits(15, 10);
    let signed = !word.bit(30);

    if rotation == 0
        && let Some(bytes) = extended_bytes(top_bit)
    {
        Some(copy(word.rd(), word.rn(), Width { bytes, signed }))
    } else if top_bit < rotation {
        let register_bits = 8 * u32::from(register_bytes(word));
        let scale = scale_of(register_bits.checked_sub(rotation)?)?;
        Some(Operation::sum(word.rd(), Memory::scaled(word.rn(), scale)))
    } else if signed {
        None
    } else {
        Some(Operation::Limit {
            to: word.rd(),
            most: u64::MAX >> (63 - (top_bit - rotation)),
        })
    }
}

/// The size of the field from bit 0 to `top_bit`, if that is a byte, a halfword or a word.
fn extended_bytes(top_bit: u32) -> Option<u8> {
    match top_bit {
        7 => Some(1),
        15 => Some(2),
        31 => Some(4),
        _ => None,
    }
}

fn load_or_store(word: Word) -> Option<Operation> {
    let memory = accessed_memory(word)?;
    if word.is_prefetch() {
        return None;
    }
    if word.opc() == 0 {
        return Some(Operation::Store {
            to: memory,
            from: word.rd(),
        });
    }

    Some(Operation::Copy {
        to: word.rd(),
        from: Place::Memory(memory),
        width: Width {
            bytes: 1 << word.size(),
            signed: word.opc() > 1,
        },
    })
}

/// The address of a load or store with a scaled, an unscaled or a register offset.
fn accessed_memory(word: Word) -> Option<Memory> {
    let has_scaled_offset = word.bit(24);
    let has_unscaled_offset = !word.bit(21) && word.bits(11, 10) == 0b00;
    let has_register_offset = word.bit(21) && word.bits(11, 10) == 0b10;

    if has_scaled_offset {
        let offset = i64::from(word.bits(21, 10)) << word.size();
        Some(Memory::based(word.rn(), offset))
    } else if has_unscaled_offset {
        Some(Memory::based(word.rn(), word.signed_bits(20, 12)))
    } else if has_register_offset {
        let shift = if word.bit(12) { word.size() } else { 0 };
        shifted_index(word, shift)
    } else {
        None
    }
}

/// `Rn + (Rm << shift)`.
fn shifted_index(word: Word, shift: u32) -> Option<Memory> {
    Some(Memory::indexed(word.rn(), word.rm(), scale_of(shift)?))
}

fn scale_of(shift: u32) -> Option<u8> {
    (shift <= MAX_SCALE_SHIFT).then(|| 1 << shift)
}

/// The size of the registers that an integer operation works on, which `sf` gives.
fn register_bytes(word: Word) -> u8 {
    if word.bit(31) { 8 } else { 4 }
}

fn copy(to: Register, from: Register, width: Width) -> Operation {
    Operation::Copy {
        to,
        from: Place::Register(from),
        width,
    }
}
