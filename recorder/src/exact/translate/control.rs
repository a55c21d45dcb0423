//! What an instruction means for its translation.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::exact::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// It raises a signal, so what follows it need not be code.
    Trap,
    Repeat,
    SystemCall,
    Conditional(u64),
    Jump(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    /// To an address that the instruction before it put on the stack, as in a retpoline.
    ReturnAsJump,
    Refused(Refusal),
}

impl Control {
    pub fn of(instruction: &Instruction, previous: Option<&Instruction>) -> Self {
        if uses_gs(instruction) {
            return Self::Refused(Refusal::GsRegister);
        }
        let target = instruction.near_branch_target();
        match (instruction.flow_control(), instruction.code()) {
            (FlowControl::Next, _) if is_repeated(instruction) => Self::Repeat,
            (FlowControl::Next, _) => Self::Next,
            (FlowControl::ConditionalBranch, _) => Self::Conditional(target),
            // A transaction may always abort at once.
            (FlowControl::UnconditionalBranch, Code::Jmp_rel8_64 | Code::Jmp_rel32_64)
            | (_, Code::Xbegin_rel32) => Self::Jump(target),
            (FlowControl::XbeginXabortXend, _) if target == 0 => Self::Next,
            (_, Code::Call_rel32_64) => Self::Call(target),
            (_, Code::Jmp_rm64) => Self::IndirectJump,
            (_, Code::Call_rm64) => Self::IndirectCall,
            (_, Code::Retnq) if previous.is_some_and(sets_top_of_stack) => Self::ReturnAsJump,
            (_, Code::Retnq | Code::Retnq_imm16) => Self::Return,
            (_, Code::Syscall) => Self::SystemCall,
            (_, Code::Int_imm8) if instruction.immediate8() == 0x80 => {
                Self::Refused(Refusal::Legacy)
            }
            (FlowControl::Interrupt | FlowControl::Exception, _)
            | (_, Code::Vmcall | Code::Vmmcall) => Self::Trap,
            _ => Self::Refused(Refusal::Legacy),
        }
    }

    /// Whether the instruction after it belongs in the same fragment.
    pub fn continues(self) -> bool {
        !matches!(
            self,
            Self::Trap
                | Self::Jump(_)
                | Self::IndirectJump
                | Self::Return
                | Self::ReturnAsJump
                | Self::Refused(_)
        )
    }
}

fn is_repeated(instruction: &Instruction) -> bool {
    (instruction.has_rep_prefix() || instruction.has_repne_prefix())
        && instruction.is_string_instruction()
}

fn uses_gs(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Rdgsbase | Mnemonic::Wrgsbase | Mnemonic::Lgs => true,
        Mnemonic::Mov | Mnemonic::Pop
            if instruction.op0_kind() == OpKind::Register
                && instruction.op0_register() == Register::GS =>
        {
            true
        }
        Mnemonic::Nop => false,
        _ => instruction.segment_prefix() == Register::GS,
    }
}

/// Whether an operand names a part of a 64-bit register.
pub fn names(instruction: &Instruction, register: Register) -> bool {
    let is_part = |part: Register| part.full_register() == register;
    is_part(instruction.memory_base())
        || is_part(instruction.memory_index())
        || (0..instruction.op_count()).any(|operand| is_part(instruction.op_register(operand)))
}

fn sets_top_of_stack(instruction: &Instruction) -> bool {
    match instruction.code() {
        Code::Push_r64 | Code::Push_rm64 => true,
        Code::Mov_rm64_r64 => {
            instruction.memory_base() == Register::RSP
                && instruction.memory_index() == Register::None
                && instruction.memory_displacement64() == 0
        }
        _ => false,
    }
}
