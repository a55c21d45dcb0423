//! AArch64. Names and operands come from yaxpeax-arm. Control flow and memory access are read from the
//! encoding class, which also covers the extensions that the decoder rejects (SVE, SME, MOPS, `cb<cc>`).

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex};

use dynoscope_schemas::{Address, Flow, Instruction, Traits};
use rustc_hash::{FxHashMap, FxHashSet};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, SizeCode};

use super::{Effect, Isa, Operand, Register, UNKNOWN_MNEMONIC, arm_effect};
use crate::core::diagnostics::lock;

pub struct Arm;

/// One instruction's 32 bits.
#[derive(Clone, Copy)]
pub(super) struct Word(pub u32);

impl Word {
    fn read(bytes: &[u8]) -> Option<Self> {
        bytes
            .first_chunk()
            .map(|bytes| Self(u32::from_le_bytes(*bytes)))
    }

    /// Bits `high` down to `low`, as the Arm manual numbers them.
    pub fn bits(self, high: u32, low: u32) -> u32 {
        self.0 >> low & (u32::MAX >> (31 - (high - low)))
    }

    pub fn signed(self, high: u32, low: u32) -> i64 {
        i64::from((self.0 << (31 - high)) as i32 >> (31 - (high - low)))
    }

    pub fn bit(self, position: u32) -> bool {
        self.0 >> position & 1 != 0
    }

    /// The offset in an `adr`; in an `adrp`, in pages.
    pub fn label_offset(self) -> i64 {
        self.signed(23, 5) << 2 | i64::from(self.bits(30, 29))
    }

    /// Where control goes, and for a direct branch how many instructions away.
    pub fn flow(self) -> (Flow, i64) {
        match self.bits(31, 24) {
            0x14..=0x17 => (Flow::Jump, self.signed(25, 0)),
            0x94..=0x97 => (Flow::Call, self.signed(25, 0)),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => (Flow::Conditional, self.signed(23, 5)),
            0x36 | 0x37 | 0xb6 | 0xb7 => (Flow::Conditional, self.signed(18, 5)),
            0x74 | 0x75 | 0xf4 | 0xf5 => (Flow::Conditional, self.signed(13, 5)),
            0x55 if self.bits(4, 0) == 0b11111 => (Flow::Return, 0),
            0xd6 | 0xd7 => match self.bits(23, 21) {
                0 => (Flow::IndirectJump, 0),
                1 => (Flow::IndirectCall, 0),
                _ => (Flow::Return, 0),
            },
            0xd4 if self.bits(23, 21) == 0 => (Flow::SystemCall, 0),
            0xd4 => (Flow::Trap, 0),
            _ if self.bits(31, 16) == 0 => (Flow::Trap, 0),
            _ => (Flow::Next, 0),
        }
    }

    pub fn access(self) -> Traits {
        const BOTH: Traits = Traits::LOAD.union(Traits::STORE);
        let load_if = |is_load| if is_load { Traits::LOAD } else { Traits::STORE };
        let (is_vector, opc) = (self.bit(26), self.bits(23, 22));
        if !self.bit(27) || self.bit(25) {
            return match self.bits(31, 25) {
                // SVE: gathers and contiguous loads, then stores.
                0b100_0010 | 0b101_0010 | 0b110_0010 => Traits::LOAD,
                0b111_0010 => Traits::STORE,
                // SME tiles, and SME2's groups of vectors.
                0b111_0000 => load_if(!self.bit(21)),
                0b101_0000 if !self.bit(23) => load_if(!self.bit(21)),
                // dc zva
                _ if self.0 & !31 == 0xd50b_7420 => Traits::STORE,
                _ => Traits::empty(),
            };
        }
        match self.bits(29, 28) {
            // Compare and swap, of one register or a pair.
            0b00 if !is_vector && self.bit(21) && (self.bit(23) || !self.bit(31)) => BOTH,
            // Literals; one form is a prefetch.
            0b01 if !self.bit(24) && !is_vector && self.bits(31, 30) == 3 => Traits::empty(),
            0b01 if !self.bit(24) => Traits::LOAD,
            // MOPS: set, or copy.
            0b01 if !self.bit(21) && self.bits(11, 10) == 1 => {
                [BOTH, Traits::STORE][usize::from(opc == 3)]
            }
            0b01 if !self.bit(21) && !is_vector => load_if(opc != 0),
            // Memory tags, of which only `ldg` and `ldgm` load; then 128-bit atomics.
            0b01 if self.bits(31, 30) == 3 && self.bit(21) => {
                load_if(self.bit(22) && self.bits(11, 10) == 0)
            }
            0b01 if self.bit(21) => BOTH,
            // Atomics, among which sits `ldapr`; then loads with pointer authentication.
            0b11 if !self.bit(24) && self.bit(21) && self.bits(11, 10) == 0 => {
                [BOTH, Traits::LOAD][usize::from(self.bits(15, 12) == 0b1100)]
            }
            0b11 if !self.bit(24) && self.bit(21) && self.bit(10) => Traits::LOAD,
            0b11 if !is_vector && self.bits(31, 30) == 3 && opc == 2 => Traits::empty(),
            0b11 if !is_vector => load_if(opc != 0),
            _ => load_if(self.bit(22)),
        }
    }

    fn summarize(self, address: Address) -> Instruction {
        let (flow, instructions) = self.flow();
        let (mut traits, mut offset) = (self.access(), instructions * 4);
        traits.set(Traits::NOP, self.0 == 0xd503_201f);
        if self.0 & 0x9f00_0000 == 0x1000_0000 {
            (traits, offset) = (Traits::REFERENCE, self.label_offset());
        } else if self.0 & 0x3b00_0000 == 0x1800_0000 {
            (traits, offset) = (traits | Traits::REFERENCE, self.signed(23, 5) * 4);
        }
        Instruction::new(address, 4, flow, traits, 0, address + offset as u64)
    }

    fn decode(self) -> Option<a64::Instruction> {
        let decoded = InstDecoder::default()
            .decode(&mut U8Reader::new(&self.0.to_le_bytes()))
            .ok()?;
        (decoded.opcode != a64::Opcode::Invalid).then_some(decoded)
    }

    /// The decoder knows aliases such as `mov` and `cmp` only when it prints.
    fn mnemonic(self) -> &'static str {
        static NAMES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
        let Some(decoded) = self.decode() else {
            return if self.bits(28, 25) == 0b0010 {
                "(sve)"
            } else {
                UNKNOWN_MNEMONIC
            };
        };
        let text = decoded.to_string();
        let name = text.split(' ').next().unwrap_or_default();
        let mut names = lock(&NAMES);
        names.get(name).copied().unwrap_or_else(|| {
            let kept = &*name.to_owned().leak();
            names.insert(kept);
            kept
        })
    }
}

impl Isa for Arm {
    fn sweep(&self, bytes: &[u8], address: Address, out: &mut Vec<Instruction>) {
        let words = bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| Word(u32::from_le_bytes(*word)));
        out.extend(
            words
                .enumerate()
                .map(|(index, word)| word.summarize(address + index as u64 * 4)),
        );
    }

    fn decode(&self, bytes: &[u8], address: Address) -> Option<Instruction> {
        Word::read(bytes).map(|word| word.summarize(address))
    }

    fn is_return(&self, bytes: &[u8]) -> bool {
        Word::read(bytes).is_some_and(|word| word.flow().0 == Flow::Return)
    }

    fn effect(&self, bytes: &[u8], address: Address) -> Effect {
        Word::read(bytes)
            .map(|word| arm_effect::of(word, address))
            .unwrap_or_default()
    }

    fn mnemonic(&self, bytes: &[u8], _: &Instruction) -> &'static str {
        thread_local!(static SEEN: RefCell<FxHashMap<u32, &'static str>> = RefCell::default());
        let remembered = |word: Word| {
            SEEN.with_borrow_mut(|seen| *seen.entry(word.0).or_insert_with(|| word.mnemonic()))
        };
        Word::read(bytes).map_or(UNKNOWN_MNEMONIC, remembered)
    }

    fn text(&self, bytes: &[u8], address: Address) -> String {
        let Some(word) = Word::read(bytes) else {
            return UNKNOWN_MNEMONIC.to_owned();
        };
        let Some(decoded) = word.decode() else {
            return format!(".inst {:#010x}", word.0);
        };
        let text = decoded.to_string();
        let absolute = decoded
            .operands
            .iter()
            .find_map(|operand| label(&decoded, operand, address));
        match (text.rsplit_once('$'), absolute) {
            (Some((before, _)), Some(absolute)) => format!("{before}{absolute}"),
            _ => text,
        }
    }

    fn operands(&self, bytes: &[u8], address: Address) -> Vec<Operand> {
        use a64::Operand as Arm;
        let Some(decoded) = Word::read(bytes).and_then(Word::decode) else {
            return Vec::new();
        };
        let memory = |base, index, scale, displacement: i32| Operand::Memory {
            base: Some(Arm::RegisterOrSP(SizeCode::X, base).to_string()),
            index,
            scale,
            displacement: displacement.into(),
        };
        let convert = |operand: &Arm| match *operand {
            Arm::Register(..) | Arm::RegisterOrSP(..) | Arm::SIMDRegister(..) => {
                Operand::Register(operand.to_string())
            }
            Arm::RegShift(_, 0, size, number) => {
                Operand::Register(Arm::Register(size, number).to_string())
            }
            Arm::Immediate(value) => Operand::Immediate(value.into()),
            Arm::Imm64(value) => Operand::Immediate(value as i64),
            Arm::Imm16(value) => Operand::Immediate(value.into()),
            Arm::ImmShift(value, shift) => Operand::Immediate(i64::from(value) << shift),
            Arm::RegPreIndex(base, offset, _) => memory(base, None, 1, offset),
            Arm::RegPostIndex(base, _) | Arm::RegPostIndexReg(base, _) => memory(base, None, 1, 0),
            Arm::RegRegOffset(base, index, size, _, shift) => memory(
                base,
                Some(Arm::Register(size, index).to_string()),
                1 << shift,
                0,
            ),
            _ => label(&decoded, operand, address)
                .map_or_else(|| Operand::Other(operand.to_string()), Operand::Address),
        };
        decoded
            .operands
            .iter()
            .filter(|operand| **operand != Arm::Nothing)
            .map(convert)
            .collect()
    }

    fn stack_registers(&self) -> [Register; 2] {
        [arm_effect::STACK_POINTER, Register(29)]
    }
}

fn label(decoded: &a64::Instruction, operand: &a64::Operand, address: Address) -> Option<Address> {
    let a64::Operand::PCOffset(offset) = *operand else {
        return None;
    };
    let origin = if decoded.opcode == a64::Opcode::ADRP {
        Address(address.0 & !0xfff)
    } else {
        address
    };
    Some(origin + offset as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words from `llvm-mc -show-encoding`; accesses from the Arm manual.
    #[test]
    fn classifies_memory_access_also_where_the_decoder_gives_up() {
        let (load, store, both, none) =
            ((true, false), (false, true), (true, true), (false, false));
        let cases = [
            ("ldr x0, [x1]", 0xf940_0020, load),
            ("stp x29, x30, [sp, #-16]!", 0xa9bf_7bfd, store),
            ("ldar w0, [x1]", 0x88df_fc20, load),
            ("stlxr w2, x0, [x1]", 0xc802_fc20, store),
            ("cas x0, x2, [x1]", 0xc8a0_7c22, both),
            ("ldadd x0, x2, [x1]", 0xf820_0022, both),
            ("ldapr x0, [x1]", 0xf8bf_c020, load),
            ("prfm pldl1keep, [x1]", 0xf980_0020, none),
            ("st1 {v0.16b}, [x1]", 0x4c00_7020, store),
            ("ld1w {z0.s}, p0/z, [x1]", 0xa540_a020, load),
            ("st1w {z0.s}, p0, [x1]", 0xe540_e020, store),
            ("cpyfp [x0]!, [x1]!, x2!", 0x1901_0440, both),
            ("setp [x0]!, x1!, x2", 0x19c2_0420, store),
            ("add x0, x1, x2", 0x8b02_0020, none),
        ];
        for (text, word, expected) in cases {
            let found = Word(word).summarize(Address(0));
            assert_eq!((found.is_load(), found.is_store()), expected, "{text}");
        }
    }

    #[test]
    fn follows_branches_that_the_decoder_rejects() {
        // cbgt x0, x1, .-8
        let found = Word(0xf401_3fc0).summarize(Address(0x1000));
        assert_eq!(
            (found.flow(), found.target()),
            (Flow::Conditional, Some(Address(0xff8)))
        );
    }

    #[test]
    fn any_word_can_be_shown() {
        for word in (0..=u32::MAX).step_by(21_467) {
            let bytes = word.to_le_bytes();
            assert!(!Arm.text(&bytes, Address(0)).is_empty() && !Word(word).mnemonic().is_empty());
            assert!(Arm.operands(&bytes, Address(0)).len() <= 4);
        }
    }
}
