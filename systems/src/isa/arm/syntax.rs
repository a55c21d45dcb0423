//! The mnemonic, operands and text of an AArch64 instruction, from yaxpeax-arm.

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex};

use dynoscope_schemas::Address;
use rustc_hash::{FxHashMap, FxHashSet};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction as A64Instruction, Opcode, Operand as A64Operand, SizeCode,
};

use super::word::{SVE, Word, page_of};
use crate::core::diagnostics::lock;
use crate::isa::{Operand, UNKNOWN_MNEMONIC};

/// Every mnemonic met so far. Each is leaked once.
static INTERNED_MNEMONICS: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);

thread_local! {
    static MNEMONIC_CACHE: RefCell<FxHashMap<Word, &'static str>> = RefCell::default();
}

#[inline]
pub fn mnemonic(word: Word) -> &'static str {
    MNEMONIC_CACHE
        .with_borrow_mut(|cache| *cache.entry(word).or_insert_with(|| printed_mnemonic(word)))
}

/// Takes the mnemonic from the text, because the decoder knows aliases such as `mov` and `cmp` only
/// when it prints.
fn printed_mnemonic(word: Word) -> &'static str {
    match decode(word) {
        Some(decoded) => intern(decoded.to_string().split(' ').next().unwrap_or_default()),
        None if word.matches(SVE) => "(sve)",
        None => UNKNOWN_MNEMONIC,
    }
}

fn intern(mnemonic: &str) -> &'static str {
    let mut interned = lock(&INTERNED_MNEMONICS);
    if let Some(known) = interned.get(mnemonic) {
        return known;
    }

    let leaked = mnemonic.to_owned().leak();
    interned.insert(leaked);
    leaked
}

pub fn text(word: Word, address: Address) -> String {
    let Some(decoded) = decode(word) else {
        return format!(".inst {:#010x}", word.0);
    };
    let text = decoded.to_string();

    // The decoder prints a label last and as an offset, such as `$+0x10`.
    let label = decoded
        .operands
        .iter()
        .find_map(|operand| label_address(&decoded, operand, address));
    match (text.rsplit_once('$'), label) {
        (Some((before_label, _)), Some(label)) => format!("{before_label}{label}"),
        _ => text,
    }
}

pub fn operands(word: Word, address: Address) -> Vec<Operand> {
    let Some(decoded) = decode(word) else {
        return Vec::new();
    };
    decoded
        .operands
        .iter()
        .filter(|operand| **operand != A64Operand::Nothing)
        .map(|operand| match label_address(&decoded, operand, address) {
            Some(label) => Operand::Address(label),
            None => convert_operand(operand),
        })
        .collect()
}

fn convert_operand(operand: &A64Operand) -> Operand {
    match *operand {
        A64Operand::Register(..) | A64Operand::RegisterOrSP(..) | A64Operand::SIMDRegister(..) => {
            Operand::Register(operand.to_string())
        }
        A64Operand::RegShift(_, 0, size, number) => Operand::Register(register_name(size, number)),
        A64Operand::Immediate(value) => Operand::Immediate(value.into()),
        A64Operand::Imm64(value) => Operand::Immediate(value as i64),
        A64Operand::Imm16(value) => Operand::Immediate(value.into()),
        A64Operand::ImmShift(value, shift) => Operand::Immediate(i64::from(value) << shift),
        A64Operand::RegPreIndex(base, offset, _) => memory_without_index(base, offset),
        // A post-index changes the base only after the access.
        A64Operand::RegPostIndex(base, _) | A64Operand::RegPostIndexReg(base, _) => {
            memory_without_index(base, 0)
        }
        A64Operand::RegRegOffset(base, index, size, _, shift) => Operand::Memory {
            base: Some(base_name(base)),
            index: Some(register_name(size, index)),
            scale: 1 << shift,
            displacement: 0,
        },
        _ => Operand::Other(operand.to_string()),
    }
}

fn memory_without_index(base: u16, displacement: i32) -> Operand {
    Operand::Memory {
        base: Some(base_name(base)),
        index: None,
        scale: 1,
        displacement: displacement.into(),
    }
}

fn register_name(size: SizeCode, number: u16) -> String {
    A64Operand::Register(size, number).to_string()
}

fn base_name(number: u16) -> String {
    A64Operand::RegisterOrSP(SizeCode::X, number).to_string()
}

/// The absolute address of an operand that is relative to the instruction at `address`.
fn label_address(
    decoded: &A64Instruction,
    operand: &A64Operand,
    address: Address,
) -> Option<Address> {
    let A64Operand::PCOffset(offset) = *operand else {
        return None;
    };
    let origin = if decoded.opcode == Opcode::ADRP {
        page_of(address)
    } else {
        address
    };
    Some(origin + offset as u64)
}

fn decode(word: Word) -> Option<A64Instruction> {
    let bytes = word.0.to_le_bytes();
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(&bytes));
    decoded
        .ok()
        .filter(|decoded| decoded.opcode != Opcode::Invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_word_can_be_shown() {
        for word in (0..=u32::MAX).step_by(21_467).map(Word) {
            assert!(!text(word, Address(0)).is_empty());
            assert!(!printed_mnemonic(word).is_empty());
            assert!(operands(word, Address(0)).len() <= 4);
        }
    }
}
