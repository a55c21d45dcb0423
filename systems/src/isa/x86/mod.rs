//! x86-64, decoded by iced-x86.

mod behaviour;
mod effect;
mod prologue;
mod summary;
mod syntax;

use dynoscope_schemas::{Address, Instruction};
use iced_x86::{Decoder, DecoderOptions, Instruction as IcedInstruction};

pub use self::prologue::bytes_below_frame_pointer;
use self::summary::Summarizer;
use super::{Behaviour, Effect, Isa, Marks, Operand, Register};

const BITNESS: u32 = 64;

/// iced writes an instruction a byte at a time, and reading it back at once stalls the CPU. So a
/// sweep decodes this many before it reads the first.
const SWEEP_BATCH: usize = 16;

const RET: u8 = 0xc3;
const RET_IMM16: u8 = 0xc2;
const BND_PREFIX: u8 = 0xf2;
const REP_PREFIX: u8 = 0xf3;

pub struct X86;

impl Isa for X86 {
    fn sweep(&self, bytes: &[u8], address: Address, out: &mut Vec<Instruction>) {
        let mut decoder = decoder(bytes, address);
        let mut batch = [IcedInstruction::default(); SWEEP_BATCH];
        let summarizer = Summarizer::new();

        while decoder.can_decode() {
            let mut filled = 0;
            while filled < batch.len() && decoder.can_decode() {
                decoder.decode_out(&mut batch[filled]);
                filled += 1;
            }

            out.extend(batch[..filled].iter().map(|decoded| {
                let offset = Address(decoded.ip()) - address;
                summarizer.summarize(decoded, bytes[offset as usize])
            }));
        }
    }

    fn decode(&self, bytes: &[u8], address: Address) -> Option<Instruction> {
        let first_byte = *bytes.first()?;
        Some(Summarizer::new().summarize(&decode_first(bytes, address), first_byte))
    }

    fn is_return(&self, bytes: &[u8]) -> bool {
        matches!(
            bytes,
            [RET | RET_IMM16, ..] | [BND_PREFIX | REP_PREFIX, RET | RET_IMM16, ..]
        )
    }

    fn effect(&self, bytes: &[u8], address: Address) -> Effect {
        effect::of(&decode_first(bytes, address))
    }

    fn marks(&self, bytes: &[u8], instruction: &Instruction) -> Marks {
        let decoded = || behaviour::marks(&decode_first(bytes, instruction.address()));
        behaviour::obvious_marks(instruction).unwrap_or_else(decoded)
    }

    fn behaviour(&self, bytes: &[u8], instruction: &Instruction) -> Behaviour {
        let decoded = decode_first(bytes, instruction.address());
        behaviour::of(&decoded, syntax::mnemonic(instruction))
    }

    fn mnemonic(&self, _: &[u8], instruction: &Instruction) -> &'static str {
        syntax::mnemonic(instruction)
    }

    fn text(&self, bytes: &[u8], address: Address) -> String {
        syntax::text(&decode_first(bytes, address))
    }

    fn operands(&self, bytes: &[u8], address: Address) -> Vec<Operand> {
        syntax::operands(&decode_first(bytes, address))
    }

    fn stack_registers(&self) -> [Register; 2] {
        [effect::STACK_POINTER, effect::FRAME_POINTER]
    }

    fn argument_registers(&self) -> [Register; 3] {
        [effect::RDI, effect::RSI, effect::RDX]
    }
}

#[inline]
fn decoder(bytes: &[u8], address: Address) -> Decoder<'_> {
    Decoder::with_ip(BITNESS, bytes, address.0, DecoderOptions::NONE)
}

fn decode_first(bytes: &[u8], address: Address) -> IcedInstruction {
    decoder(bytes, address).decode()
}

#[cfg(test)]
mod tests {
    use dynoscope_schemas::{Flow, Traits};

    use super::*;

    const NEITHER: Traits = Traits::empty();
    const BOTH: Traits = Traits::LOAD.union(Traits::STORE);

    #[track_caller]
    fn check(bytes: &[u8], mnemonic: &str, flow: Flow, access: Traits) {
        let instruction = X86.decode(bytes, Address(0x1000)).unwrap();

        assert_eq!(usize::from(instruction.size()), bytes.len());
        assert_eq!(X86.mnemonic(bytes, &instruction), mnemonic);
        assert_eq!(instruction.flow(), flow);
        assert_eq!(instruction.is_load(), access.contains(Traits::LOAD));
        assert_eq!(instruction.is_store(), access.contains(Traits::STORE));
    }

    /// Encodings and accesses are those of the Intel manual.
    #[test]
    fn classifies_flow_and_memory_access() {
        check(&[0xe8, 0, 0, 0, 0], "call", Flow::Call, Traits::STORE);
        check(&[0xff, 0x10], "call", Flow::IndirectCall, BOTH);
        check(&[0xf3, 0xc3], "ret", Flow::Return, Traits::LOAD);
        check(&[0x3e, 0xff, 0xe0], "jmp", Flow::IndirectJump, NEITHER);
        check(&[0x48, 0x8d, 0x04, 0x07], "lea", Flow::Next, NEITHER);
        check(&[0xf0, 0x48, 0xff, 0x00], "inc", Flow::Next, BOTH);
        check(&[0xf3, 0xa4], "movsb", Flow::Next, BOTH);
        check(&[0x0f, 0x18, 0x08], "prefetcht0", Flow::Next, NEITHER);
        check(&[0x0f, 0x05], "syscall", Flow::SystemCall, NEITHER);
        check(&[0x0f, 0x0b], "ud2", Flow::Trap, NEITHER);
    }
}
