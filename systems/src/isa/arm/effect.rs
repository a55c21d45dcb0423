//! The [`Effect`] of an AArch64 instruction. It is read from the encoding, because the decoder does
//! not say what an instruction writes.

use dynoscope_schemas::{Address, Traits};

use super::word::{BRANCH_ON_FLAGS, BitPattern, LoadStoreClass, Word};
use super::{access, operation};
use crate::isa::{Effect, Register};

pub const FRAME_POINTER: Register = Register(29);
const LINK_REGISTER: Register = Register(30);
/// Number 31 is the stack pointer in an address, and the zero register elsewhere.
pub const STACK_POINTER: Register = Register(31);
const ZERO_REGISTER: Register = Register(31);

/// The registers in which a call returns its result.
const CALL_RESULT: u32 = Register(0).mask() | Register(1).mask();

// The values of bits 28 to 24 in the classes of instructions that use the flags.
const ADD_SUB_IMMEDIATE: u32 = 0b10001;
const ADD_SUB_REGISTER: u32 = 0b01011;
const LOGICAL_REGISTER: u32 = 0b01010;
const LOGICAL_IMMEDIATE_OR_MOVE_WIDE: u32 = 0b10010;
/// Arithmetic with carry, conditional compare and select, and operations such as `udiv` and `clz`.
const CARRY_OR_CONDITIONAL: u32 = 0b11010;

const DATA_PROCESSING_IMMEDIATE: BitPattern = BitPattern::new(0x1c00_0000, 0x1000_0000);
const DATA_PROCESSING_REGISTER: BitPattern = BitPattern::new(0x0e00_0000, 0x0a00_0000);
const CONDITIONAL_COMPARE: BitPattern = BitPattern::new(0x1fe0_0000, 0x1a40_0000);
const SCALAR_FLOAT: BitPattern = BitPattern::new(0x5f20_0000, 0x1e20_0000);
/// `smov` and `umov`.
const MOVE_FROM_LANE: BitPattern = BitPattern::new(0xbfe0_ec00, 0x0e00_2c00);
/// `mrs`.
const MOVE_FROM_SYSTEM_REGISTER: BitPattern = BitPattern::new(0xfff0_0000, 0xd530_0000);

pub fn of(word: Word, address: Address) -> Effect {
    let operation = operation::of(word, address).unwrap_or_default();
    let is_call = word.flow().is_call();
    let written = if is_call {
        CALL_RESULT
    } else {
        written_registers(word)
    };
    let pops_link_register = word.is_load_or_store()
        && word.rn() == STACK_POINTER
        && written & LINK_REGISTER.mask() != 0;

    Effect {
        operation,
        written: written & !ZERO_REGISTER.mask(),
        reads_flags: reads_flags(word),
        writes_flags: is_call || sets_flags(word),
        shrinks_stack: pops_link_register || operation.frees_stack(STACK_POINTER),
    }
}

fn written_registers(word: Word) -> u32 {
    if word.is_load_or_store() {
        written_by_load_or_store(word)
    } else if writes_rd(word) {
        word.rd().mask()
    } else {
        0
    }
}

fn written_by_load_or_store(word: Word) -> u32 {
    let class = word.load_store_class();
    if class == LoadStoreClass::ExclusiveOrStructure && !word.transfers_vector() {
        return written_by_exclusive(word);
    }

    let mut written = 0;
    if access::of(word).contains(Traits::LOAD) && !word.transfers_vector() {
        written |= word.rd().mask();
        if class == LoadStoreClass::Pair {
            written |= word.rt2().mask();
        }
    }

    // The pre-indexed and post-indexed forms write the address back to the base.
    let writes_back = match class {
        LoadStoreClass::Single => !word.bit(24) && !word.bit(21) && word.bit(10),
        LoadStoreClass::Pair => word.bit(23),
        _ => false,
    };
    if writes_back {
        written |= word.rn().mask();
    }
    written
}

/// `cas` and the exclusive stores leave their result in `Rs`, whose bits are those of `Rm`.
fn written_by_exclusive(word: Word) -> u32 {
    let access = access::of(word);
    let is_exclusive = !word.bit(23) && !word.bit(24);
    let is_pair = is_exclusive && word.bit(21);

    if access == Traits::LOAD {
        word.rd().mask() | if is_pair { word.rt2().mask() } else { 0 }
    } else if access.contains(Traits::LOAD) && is_pair {
        word.rm().mask() | word.rm().mask() << 1
    } else if access.contains(Traits::LOAD) || is_exclusive {
        word.rm().mask()
    } else {
        0
    }
}

/// Whether an instruction that is no load or store leaves a result in the general register `Rd`.
fn writes_rd(word: Word) -> bool {
    let is_integer_operation = word.matches(DATA_PROCESSING_IMMEDIATE)
        || (word.matches(DATA_PROCESSING_REGISTER) && !word.matches(CONDITIONAL_COMPARE));
    // The opcodes are those of `fcvt*s`, `fcvt*u`, and `fmov` to a general register.
    let converts_from_float = word.matches(SCALAR_FLOAT)
        && word.bits(15, 10) == 0
        && matches!(word.bits(18, 16), 0 | 1 | 4 | 5 | 6);

    is_integer_operation
        || converts_from_float
        || word.matches(MOVE_FROM_LANE)
        || word.matches(MOVE_FROM_SYSTEM_REGISTER)
}

fn reads_flags(word: Word) -> bool {
    // The class also holds operations such as `udiv` and `clz`, which ignore the flags.
    let is_integer_conditional =
        word.bits(28, 24) == CARRY_OR_CONDITIONAL && word.bits(23, 21) != 0b110;
    let is_fccmp_or_fcsel = word.matches(SCALAR_FLOAT) && word.bit(10);

    word.matches(BRANCH_ON_FLAGS) || is_integer_conditional || is_fccmp_or_fcsel
}

fn sets_flags(word: Word) -> bool {
    let has_s_bit = word.bit(29);
    let is_ands = word.bits(30, 29) == 0b11;
    match word.bits(28, 24) {
        ADD_SUB_IMMEDIATE | ADD_SUB_REGISTER | CARRY_OR_CONDITIONAL => has_s_bit,
        LOGICAL_REGISTER => is_ands,
        LOGICAL_IMMEDIATE_OR_MOVE_WIDE => !word.bit(23) && is_ands,
        _ => {
            let is_fcmp = word.bits(13, 10) == 0b1000;
            let is_fccmp = word.bits(11, 10) == 0b01;
            word.matches(SCALAR_FLOAT) && (is_fcmp || is_fccmp)
        }
    }
}
