//! AArch64.
//!
//! Names and operands come from yaxpeax-arm. Control flow and memory access are read from the
//! encoding class, which also covers the extensions that the decoder rejects (SVE, SME, MOPS and
//! `cb<cc>`). Names of fields, such as `Rn` and `opc`, are those of the Arm manual.

mod access;
mod behaviour;
mod effect;
mod operation;
mod summary;
mod syntax;
mod word;

use dynoscope_schemas::{Address, Flow, Instruction};

use self::summary::summarize;
use self::word::Word;
use super::{Behaviour, Effect, Isa, Marks, Operand, Register, UNKNOWN_MNEMONIC};

pub struct Arm;

impl Isa for Arm {
    fn sweep(&self, bytes: &[u8], address: Address, out: &mut Vec<Instruction>) {
        let (words, _) = bytes.as_chunks();
        out.extend(words.iter().enumerate().map(|(index, word)| {
            let offset = index as u64 * u64::from(Word::BYTES);
            summarize(Word(u32::from_le_bytes(*word)), address + offset)
        }));
    }

    fn decode(&self, bytes: &[u8], address: Address) -> Option<Instruction> {
        Word::read(bytes).map(|word| summarize(word, address))
    }

    fn is_return(&self, bytes: &[u8]) -> bool {
        Word::read(bytes).is_some_and(|word| word.flow() == Flow::Return)
    }

    fn effect(&self, bytes: &[u8], address: Address) -> Effect {
        match Word::read(bytes) {
            Some(word) => effect::of(word, address),
            None => Effect::default(),
        }
    }

    fn marks(&self, bytes: &[u8], _: &Instruction) -> Marks {
        Word::read(bytes).map(behaviour::marks).unwrap_or_default()
    }

    fn behaviour(&self, bytes: &[u8], instruction: &Instruction) -> Behaviour {
        let of_word = |word| behaviour::of(word, instruction.address());
        Word::read(bytes).map(of_word).unwrap_or_default()
    }

    fn mnemonic(&self, bytes: &[u8], _: &Instruction) -> &'static str {
        Word::read(bytes).map_or(UNKNOWN_MNEMONIC, syntax::mnemonic)
    }

    fn text(&self, bytes: &[u8], address: Address) -> String {
        match Word::read(bytes) {
            Some(word) => syntax::text(word, address),
            None => UNKNOWN_MNEMONIC.to_owned(),
        }
    }

    fn operands(&self, bytes: &[u8], address: Address) -> Vec<Operand> {
        match Word::read(bytes) {
            Some(word) => syntax::operands(word, address),
            None => Vec::new(),
        }
    }

    fn stack_registers(&self) -> [Register; 2] {
        [effect::STACK_POINTER, effect::FRAME_POINTER]
    }

    fn argument_registers(&self) -> [Register; 3] {
        [Register(0), Register(1), Register(2)]
    }
}
