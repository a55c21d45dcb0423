//! Makes an [`Instruction`] of an AArch64 word, without the decoder.

use dynoscope_schemas::{Address, Instruction, Traits};

use super::access;
use super::word::{ADR, BitPattern, Word};

const NOP: Word = Word(0xd503_201f);
const LOAD_LITERAL: BitPattern = BitPattern::new(0x3b00_0000, 0x1800_0000);

/// Mnemonics are found from an instruction's bytes, so it needs no opcode.
const NO_OPCODE: u16 = 0;

#[inline]
pub fn summarize(word: Word, address: Address) -> Instruction {
    let (flow, distance) = word.flow_and_distance();
    let mut offset = distance * i64::from(Word::BYTES);
    let mut traits = access::of(word);
    traits.set(Traits::NOP, word == NOP);

    if word.matches(ADR) {
        traits |= Traits::REFERENCE;
        offset = word.label_offset();
    } else if word.matches(LOAD_LITERAL) {
        traits |= Traits::REFERENCE;
        offset = word.signed_bits(23, 5) * i64::from(Word::BYTES);
    }

    let operand_address = address + offset as u64;
    Instruction::new(
        address,
        Word::BYTES,
        flow,
        traits,
        NO_OPCODE,
        operand_address,
    )
}

#[cfg(test)]
mod tests {
    use dynoscope_schemas::Flow;

    use super::*;

    #[test]
    fn follows_branches_that_the_decoder_rejects() {
        // cbgt x0, x1, .-8
        let branch = summarize(Word(0xf401_3fc0), Address(0x1000));

        assert_eq!(branch.flow(), Flow::Conditional);
        assert_eq!(branch.target(), Some(Address(0xff8)));
    }
}
