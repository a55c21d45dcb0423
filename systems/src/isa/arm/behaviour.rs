//! The [`Marks`] and the [`Behaviour`] of an AArch64 instruction.

use dynoscope_schemas::{Address, Traits};

use super::word::{BitPattern, LoadStoreClass, SVE, Word};
use super::{access, effect, syntax};
use crate::isa::{Access, Behaviour, Marks, Memory, Register, RegisterSet, Work};

const SIMD_OPERATION: BitPattern = BitPattern::new(0x9e00_0000, 0x0e00_0000);
const SIMD_STRUCTURE: BitPattern = BitPattern::new(0xbe00_0000, 0x0c00_0000);
/// `stxr`, `stlxr` and their pairs, which end a sequence that `ldxr` began.
const EXCLUSIVE_STORE: BitPattern = BitPattern::new(0x3fc0_0000, 0x0800_0000);
const MEMORY_COPY: BitPattern = BitPattern::new(0x3b20_0c00, 0x1900_0400);
/// `add` and `sub`, with or without flags.
const ADD_OR_SUBTRACT_IMMEDIATE: BitPattern = BitPattern::new(0x1f80_0000, 0x1100_0000);

/// SVE's registers may be wider.
const FULL_VECTOR_BITS: u16 = 128;

pub fn marks(word: Word) -> Marks {
    let access = access::of(word);
    let is_literal = word.is_load_or_store()
        && word.load_store_class() == LoadStoreClass::LiteralOrExtension
        && !word.bit(24);
    let is_atomic = access.contains(Traits::LOAD | Traits::STORE) && !word.matches(MEMORY_COPY);
    Marks {
        base: (!access.is_empty() && !is_literal).then(|| word.rn()),
        is_locked: is_atomic || word.matches(EXCLUSIVE_STORE),
        vector_bits: vector_bits(word),
    }
}

pub fn of(word: Word, address: Address) -> Behaviour {
    let mnemonic = syntax::mnemonic(word);
    let text = syntax::text(word, address);
    let operands = text.split_once(' ').map_or("", |(_, operands)| operands);
    let named: Vec<RegisterSet> = operands
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter_map(register_named)
        .collect();

    let results = result_count(word, mnemonic).min(named.len());
    let keeps_old_value = ["movk", "bfi", "bfxil", "fmla", "fmls", "mla", "mls", "ins"];
    let first_source = if keeps_old_value.contains(&mnemonic) {
        0
    } else {
        results
    };
    let effect = effect::of(word, address);
    let general = (0..32).filter(|bit| effect.written >> bit & 1 != 0);
    let general = general.map(|number| RegisterSet::general(Register(number)));
    let float_result = word.flow().is_call().then(|| RegisterSet::vector(0));
    let (access, step) = access_and_step(word);
    Behaviour {
        work: work(word, mnemonic),
        read: named[first_source..].iter().copied().collect(),
        written: general
            .chain(named[..results].iter().copied())
            .chain(float_result)
            .collect(),
        access,
        step: step.or_else(|| arithmetic_step(word)),
        divisor: named.last().copied().unwrap_or_default(),
        sets_flags: effect.writes_flags,
        is_repeated: false,
        is_conversion: false,
        scales_its_result: scales_its_result(&named, mnemonic, operands),
    }
}

/// The factors of a multiply-add come before its addend, and a shift applies to the last operand.
fn scales_its_result(named: &[RegisterSet], mnemonic: &str, operands: &str) -> bool {
    let [result, sources @ ..] = named else {
        return false;
    };
    let multiplies = mnemonic.contains("madd") || mnemonic.contains("msub");
    let is_factor = multiplies && sources.iter().take(2).any(|source| source == result);
    is_factor || (operands.contains("lsl") && sources.last() == Some(result))
}

fn vector_bits(word: Word) -> u16 {
    if word.matches(SIMD_OPERATION) || word.matches(SIMD_STRUCTURE) {
        return if word.bit(30) { FULL_VECTOR_BITS } else { 64 };
    }
    let moves_whole_register = word.is_load_or_store() && register_bytes(word) == Some(16);
    if word.matches(SVE) || moves_whole_register {
        FULL_VECTOR_BITS
    } else {
        0
    }
}

/// Of a load or store of one register or a pair.
fn register_bytes(word: Word) -> Option<u16> {
    let is_vector = word.transfers_vector();
    match word.load_store_class() {
        LoadStoreClass::Single if is_vector && word.bit(23) => Some(16),
        LoadStoreClass::Single => Some(1 << word.size()),
        LoadStoreClass::Pair if is_vector => Some(4 << word.size()),
        LoadStoreClass::Pair => Some(4 << (word.size() >> 1)),
        _ => None,
    }
}

/// The pre-indexed and post-indexed forms step their base.
fn access_and_step(word: Word) -> (Option<Access>, Option<(Register, i64)>) {
    let Some(base) = marks(word).base else {
        return (None, None);
    };
    let Some(bytes) = register_bytes(word).filter(|_| word.is_load_or_store()) else {
        let memory = Memory::based(base, 0);
        return (Some(Access { memory, bytes: 0 }), None);
    };

    let is_pair = word.load_store_class() == LoadStoreClass::Pair;
    let (offset, steps) = if is_pair {
        (word.signed_bits(21, 15) * i64::from(bytes), word.bit(23))
    } else if word.bit(24) {
        (i64::from(word.bits(21, 10)) * i64::from(bytes), false)
    } else if word.bit(21) {
        (0, false)
    } else {
        (word.signed_bits(20, 12), word.bit(10))
    };
    let has_index = !is_pair && !word.bit(24) && word.bit(21) && word.bits(11, 10) == 0b10;
    let memory = if has_index {
        Memory::indexed(base, word.rm(), if word.bit(12) { bytes as u8 } else { 1 })
    } else {
        Memory::based(base, if steps { 0 } else { offset })
    };
    let bytes = if is_pair { 2 * bytes } else { bytes };
    (
        Some(Access { memory, bytes }),
        steps.then_some((base, offset)),
    )
}

fn arithmetic_step(word: Word) -> Option<(Register, i64)> {
    if !word.matches(ADD_OR_SUBTRACT_IMMEDIATE) || word.rd() != word.rn() {
        return None;
    }
    let amount = i64::from(word.bits(21, 10)) << if word.bit(22) { 12 } else { 0 };
    Some((word.rd(), if word.bit(30) { -amount } else { amount }))
}

/// How many of the first operands are written.
fn result_count(word: Word, mnemonic: &str) -> usize {
    let compares = [
        "cmp", "cmn", "tst", "ccmp", "ccmn", "fcmp", "fcmpe", "fccmp", "fccmpe",
    ];
    let is_plain_store = access::of(word) == Traits::STORE && !word.matches(EXCLUSIVE_STORE);
    let flow = word.flow();
    if is_plain_store || compares.contains(&mnemonic) || flow.ends_block() || flow.is_call() {
        0
    } else if word.is_load_or_store() && word.load_store_class() == LoadStoreClass::Pair {
        2
    } else {
        1
    }
}

/// The zero register is none, but takes its place among the operands.
fn register_named(name: &str) -> Option<RegisterSet> {
    match name {
        "sp" | "wsp" => return Some(RegisterSet::general(effect::STACK_POINTER)),
        "xzr" | "wzr" => return Some(RegisterSet::NONE),
        _ => {}
    }
    let (kind, number) = name.split_at_checked(1)?;
    let number = number.parse().ok().filter(|number| *number < 32)?;
    match kind {
        "w" | "x" => Some(RegisterSet::general(Register(number))),
        "b" | "h" | "s" | "d" | "q" | "v" => Some(RegisterSet::vector(number)),
        _ => None,
    }
}

fn work(word: Word, mnemonic: &str) -> Work {
    match mnemonic {
        "udiv" | "sdiv" => Work::IntegerDivision,
        "fdiv" => Work::FloatDivision,
        "add" | "adds" | "sub" | "subs" | "and" | "orr" | "eor" => Work::IntegerSum,
        "umulh" | "smulh" => Work::WideMultiplication,
        "mul" | "madd" | "msub" if word.bit(31) => Work::WideMultiplication,
        "madd" | "msub" | "smaddl" | "umaddl" => Work::IntegerSum,
        "mul" | "smull" | "umull" | "neg" | "mvn" | "lsl" | "lsr" | "asr" | "ubfx" | "csel"
        | "cset" | "cinc" | "csinc" | "cneg" => Work::IntegerArithmetic,
        "fadd" | "fsub" | "fmadd" | "fmsub" | "fnmadd" | "fnmsub" => Work::FloatSum,
        "fmul" | "fnmul" | "fmin" | "fmax" | "fminnm" | "fmaxnm" | "fsqrt" | "fabs" | "fneg"
        | "fcvt" | "fcvtzs" | "fcvtzu" | "scvtf" | "ucvtf" => Work::FloatArithmetic,
        "mov" | "fmov" | "sxtw" | "sxth" | "sxtb" | "uxth" | "uxtb" => Work::Move,
        _ if word.is_load_or_store() && !marks(word).is_locked => Work::Move,
        _ => Work::Other,
    }
}
