//! Reduces what iced decoded to a 16-byte [`Instruction`].

use std::hint::select_unpredictable;
use std::sync::{LazyLock, OnceLock};

use dynoscope_schemas::{Address, Flow, Instruction, Traits};
use iced_x86::{
    Code, FlowControl, Instruction as IcedInstruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register as IcedRegister,
};

const LOCK_PREFIX: u8 = 0xf0;
const XACQUIRE_PREFIX: u8 = 0xf2;
const XRELEASE_PREFIX: u8 = 0xf3;

/// What follows from each opcode, without and with a memory operand.
///
/// Asking iced for an instruction's accesses costs as much as decoding it, and the answer depends
/// only on the opcode and on whether an operand is memory.
static OPCODES: LazyLock<Vec<OnceLock<OpcodeFacts>>> =
    LazyLock::new(|| vec![OnceLock::new(); Code::values().len() * 2]);

#[derive(Clone, Copy)]
struct OpcodeFacts {
    flow: Flow,
    traits: Traits,
    mnemonic: Mnemonic,
}

/// Holds [`OPCODES`] directly, so that a sweep passes the `LazyLock` only once.
#[derive(Clone, Copy)]
pub struct Summarizer {
    opcodes: &'static [OnceLock<OpcodeFacts>],
}

impl Summarizer {
    #[inline]
    pub fn new() -> Self {
        Self { opcodes: &OPCODES }
    }

    /// It avoids branching on the kinds of operand, which a CPU could not predict.
    #[inline(always)]
    pub fn summarize(self, decoded: &IcedInstruction, first_byte: u8) -> Instruction {
        let has_memory = has_memory_operand(decoded);
        let entry = &self.opcodes[decoded.code() as usize * 2 + usize::from(has_memory)];
        let facts = entry.get_or_init(|| OpcodeFacts {
            flow: flow_of(decoded),
            traits: traits_of_opcode(decoded, has_memory),
            mnemonic: decoded.mnemonic(),
        });

        let is_reference = has_memory & has_fixed_address(decoded);
        let mut traits =
            select_unpredictable(is_reference, facts.traits | Traits::REFERENCE, facts.traits);
        if first_byte == LOCK_PREFIX || (is_elision_hint(first_byte, decoded) && has_memory) {
            traits |= Traits::LOCK_PREFIX;
        }

        let is_branch = decoded.op0_kind() == OpKind::NearBranch64;
        let target = select_unpredictable(is_branch, decoded.near_branch64(), 0);
        let operand = select_unpredictable(is_reference, decoded.memory_displacement64(), target);

        Instruction::new(
            Address(decoded.ip()),
            decoded.len().max(1) as u8,
            facts.flow,
            traits,
            facts.mnemonic as u16,
            Address(operand),
        )
    }
}

#[inline(always)]
fn has_memory_operand(decoded: &IcedInstruction) -> bool {
    (decoded.op0_kind() == OpKind::Memory)
        | (decoded.op1_kind() == OpKind::Memory)
        | (decoded.op2_kind() == OpKind::Memory)
        | (decoded.op3_kind() == OpKind::Memory)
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
    let is_absolute = (decoded.memory_base() == IcedRegister::None)
        & (decoded.memory_index() == IcedRegister::None);
    (decoded.is_ip_rel_memory_operand() | is_absolute) & !decoded.has_segment_prefix()
}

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
