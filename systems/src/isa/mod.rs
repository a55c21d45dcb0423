//! Decoding, behind one interface for both instruction sets. No other module names a decoder.

mod arm;
mod behaviour;
mod effect;
mod x86;

pub use behaviour::{Access, Behaviour, Marks, RegisterSet, Work};
use dynoscope_schemas::{Address, Architecture, Instruction};
pub use effect::{Condition, Effect, Memory, Operation, Place, Register, Width};
pub use x86::bytes_below_frame_pointer;

const UNKNOWN_MNEMONIC: &str = "(unknown)";

/// An operand of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// A register, by its name in lower case.
    Register(String),
    /// A constant.
    Immediate(i64),
    /// An address relative to the instruction, such as a branch target, made absolute.
    Address(Address),
    /// The memory at `base + index * scale + displacement`.
    #[non_exhaustive]
    Memory {
        /// The base register; `None` for an address that is fixed at link time.
        base: Option<String>,
        /// The index register.
        index: Option<String>,
        /// What the index is multiplied by.
        scale: u8,
        /// The constant part.
        displacement: i64,
    },
    /// Anything else, such as a shifted register or a vector lane, as text.
    Other(String),
}

/// One instruction set. Every method takes the bytes that start at the instruction, and accepts any
/// bytes at all.
pub trait Isa: Sync {
    /// Decodes all of `bytes` in order. Bytes that do not decode become an instruction marked so.
    fn sweep(&self, bytes: &[u8], address: Address, out: &mut Vec<Instruction>);

    /// Decodes one instruction. The result is `None` only at the end of the bytes.
    fn decode(&self, bytes: &[u8], address: Address) -> Option<Instruction>;

    /// Whether the instruction is a return. This skips decoding, so it is quick enough to ask of
    /// every record.
    fn is_return(&self, bytes: &[u8]) -> bool;

    /// What the instruction does to the general registers and the flags.
    fn effect(&self, bytes: &[u8], address: Address) -> Effect;

    fn marks(&self, bytes: &[u8], instruction: &Instruction) -> Marks;

    /// This is slow, and meant for hot code only.
    fn behaviour(&self, bytes: &[u8], instruction: &Instruction) -> Behaviour;

    /// The instruction's mnemonic, in lower case and without prefixes.
    fn mnemonic(&self, bytes: &[u8], instruction: &Instruction) -> &'static str;

    /// The instruction as an assembler would read it.
    fn text(&self, bytes: &[u8], address: Address) -> String;

    /// The instruction's operands, in the order of its text.
    fn operands(&self, bytes: &[u8], address: Address) -> Vec<Operand>;

    /// The stack pointer and the frame pointer.
    fn stack_registers(&self) -> [Register; 2];

    /// Those of a call's first three arguments.
    fn argument_registers(&self) -> [Register; 3];
}

/// The decoder for an architecture.
pub fn of(architecture: Architecture) -> &'static dyn Isa {
    if architecture == Architecture::X86_64 {
        &x86::X86
    } else {
        &arm::Arm
    }
}
