//! Reduces what iced decoded to a 16-byte [`Instruction`].

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use dynoscope_schemas::{Address, Flow, Instruction, Traits};
use iced_x86::{
    Code, FlowControl, Instruction as IcedInstruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register as IcedRegister,
};

const LOCK_PREFIX: u8 = 0xf0;
const XACQUIRE_PREFIX: u8 = 0xf2;
const XRELEASE_PREFIX: u8 = 0xf3;

/// The traits of each opcode, without and with a memory operand; 0 until first needed.
///
/// Asking iced for an instruction's accesses costs as much as decoding it, and the answer depends
/// only on the opcode and on whether an operand is memory.
static OPCODE_TRAITS: LazyLock<Vec<AtomicU8>> = LazyLock::new(|| {
    let entries = Code::values().len() * 2;
    (0..entries).map(|_| AtomicU8::new(0)).collect()
});

/// A bit that no trait uses. It tells an entry without traits from one that is not filled in yet.
const IS_CACHED: u8 = !Traits::all().bits();

/// Holds [`OPCODE_TRAITS`] directly, so that a sweep passes the `LazyLock` only once.
#[derive(Clone, Copy)]
pub struct Summarizer {
    opcode_traits: &'static [AtomicU8],
}

impl Summarizer {
    #[inline]
    pub fn new() -> Self {
        Self {
            opcode_traits: &OPCODE_TRAITS,
        }
    }

    #[inline(always)]
    pub fn summarize(self, decoded: &IcedInstruction, first_byte: u8) -> Instruction {
        let has_memory = has_memory_operand(decoded);
        let mut traits = self.cached_traits(decoded, has_memory);
        if first_byte == LOCK_PREFIX || (has_memory && is_elision_hint(first_byte, decoded)) {
            traits |= Traits::LOCK_PREFIX;
        }

        let mut operand_address = decoded.near_branch_target();
        if has_memory && has_fixed_address(decoded) {
            operand_address = decoded.memory_displacement64();
            traits |= Traits::REFERENCE;
        }

        Instruction::new(
            Address(decoded.ip()),
            decoded.len().max(1) as u8,
            flow_of(decoded),
            traits,
            decoded.mnemonic() as u16,
            Address(operand_address),
        )
    }

    #[inline(always)]
    fn cached_traits(self, decoded: &IcedInstruction, has_memory: bool) -> Traits {
        let entry = &self.opcode_traits[decoded.code() as usize * 2 + usize::from(has_memory)];
        let mut bits = entry.load(Ordering::Relaxed);
        if bits == 0 {
            bits = traits_of_opcode(decoded, has_memory).bits() | IS_CACHED;
            entry.store(bits, Ordering::Relaxed);
        }
        Traits::from_bits_truncate(bits)
    }
}

#[inline(always)]
fn has_memory_operand(decoded: &IcedInstruction) -> bool {
    let kinds = [
        decoded.op0_kind(),
        decoded.op1_kind(),
        decoded.op2_kind(),
        decoded.op3_kind(),
    ];
    kinds.contains(&OpKind::Memory)
}

/// Whether the first byte is a lock-elision hint. Before other instructions, the same bytes are
/// `rep` prefixes or part of the opcode.
#[inline(always)]
fn is_elision_hint(first_byte: u8, decoded: &IcedInstruction) -> bool {
    matches!(first_byte, XACQUIRE_PREFIX | XRELEASE_PREFIX)
        && (decoded.has_lock_prefix()
            || matches!(decoded.mnemonic(), Mnemonic::Xchg | Mnemonic::Mov))
}

/// Whether the address of the memory operand is known at link time.
#[inline(always)]
fn has_fixed_address(decoded: &IcedInstruction) -> bool {
    let is_absolute =
        decoded.memory_base() == IcedRegister::None && decoded.memory_index() == IcedRegister::None;
    (decoded.is_ip_rel_memory_operand() || is_absolute) && !decoded.has_segment_prefix()
}

#[inline]
fn flow_of(decoded: &IcedInstruction) -> Flow {
    match decoded.flow_control() {
        FlowControl::Next if decoded.code() == Code::Hlt => Flow::Trap,
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::UnconditionalBranch => Flow::Jump,
        FlowControl::ConditionalBranch => Flow::Conditional,
        FlowControl::IndirectBranch => Flow::IndirectJump,
        FlowControl::Return => Flow::Return,
        FlowControl::Call if decoded.is_call_near() => Flow::Call,
        FlowControl::IndirectCall => Flow::IndirectCall,
        FlowControl::Interrupt if decoded.code() == Code::Int3 => Flow::Trap,
        FlowControl::Call | FlowControl::Interrupt => Flow::SystemCall,
        FlowControl::Exception if decoded.is_invalid() => Flow::Next,
        FlowControl::Exception => Flow::Trap,
    }
}

#[cold]
fn traits_of_opcode(decoded: &IcedInstruction, has_memory: bool) -> Traits {
    let mut traits = Traits::empty();
    for memory in InstructionInfoFactory::new().info(decoded).used_memory() {
        traits |= match memory.access() {
            OpAccess::Read | OpAccess::CondRead => Traits::LOAD,
            OpAccess::Write | OpAccess::CondWrite => Traits::STORE,
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => Traits::LOAD | Traits::STORE,
            _ => Traits::empty(),
        };
    }

    // A `mov` with an absolute address, and `xlatb`, name memory without a ModRM byte.
    let is_absolute_move = format!("{:?}", decoded.code()).contains("moffs");
    let lacks_modrm = is_absolute_move || decoded.mnemonic() == Mnemonic::Xlatb;
    traits.set(Traits::MEMORY_OPERAND, has_memory && !lacks_modrm);
    traits.set(Traits::NOP, decoded.mnemonic() == Mnemonic::Nop);
    traits.set(Traits::UNDECODED, decoded.is_invalid());
    traits
}
