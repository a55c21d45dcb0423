//! The [`Effect`] of an x86-64 instruction.

use std::cell::RefCell;

use iced_x86::{
    FlowControl, Instruction as IcedInstruction, InstructionInfoFactory, InstructionInfoOptions,
    Mnemonic, OpAccess, OpKind, Register as IcedRegister,
};

use crate::isa::{Condition, Effect, Memory, Operation, Place, Register, Width};

const RAX: Register = Register(0);
pub const RDX: Register = Register(2);
pub const RSI: Register = Register(6);
pub const RDI: Register = Register(7);
pub const STACK_POINTER: Register = Register(4);
pub const FRAME_POINTER: Register = Register(5);

/// The registers in which a call returns its result.
pub const CALL_RESULT_REGISTERS: [Register; 2] = [RAX, RDX];
const CALL_RESULT: u32 = RAX.mask() | RDX.mask();

/// The numbers of the operands, in Intel's order.
const DESTINATION: u32 = 0;
const SOURCE: u32 = 1;

/// `cdqe` sign-extends `eax` into `rax`.
const CDQE: Operation = Operation::Copy {
    to: RAX,
    from: Place::Register(RAX),
    width: Width {
        bytes: 4,
        signed: true,
    },
};

thread_local! {
    pub static INFO_FACTORY: RefCell<InstructionInfoFactory> =
        RefCell::new(InstructionInfoFactory::new());
}

pub fn of(decoded: &IcedInstruction) -> Effect {
    let operation = operation(decoded).unwrap_or_default();
    let is_call = matches!(
        decoded.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    );
    let written = if is_call {
        CALL_RESULT
    } else {
        written_registers(decoded)
    };
    let pops = matches!(decoded.mnemonic(), Mnemonic::Pop | Mnemonic::Leave);

    Effect {
        operation,
        written,
        reads_flags: decoded.rflags_read() != 0,
        writes_flags: is_call || decoded.rflags_modified() != 0,
        shrinks_stack: pops || operation.frees_stack(STACK_POINTER),
    }
}

fn written_registers(decoded: &IcedInstruction) -> u32 {
    INFO_FACTORY.with_borrow_mut(|factory| {
        let info = factory.info_options(decoded, InstructionInfoOptions::NO_MEMORY_USAGE);
        let mut written = 0;
        for used in info.used_registers() {
            let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            if !is_read && let Some(register) = general_register(used.register()) {
                written |= register.mask();
            }
        }
        written
    })
}

fn operation(decoded: &IcedInstruction) -> Option<Operation> {
    match decoded.mnemonic() {
        Mnemonic::Ja => Some(Operation::Branch(Condition::Above)),
        Mnemonic::Jae => Some(Operation::Branch(Condition::AboveOrEqual)),
        Mnemonic::Jb => Some(Operation::Branch(Condition::Below)),
        Mnemonic::Jbe => Some(Operation::Branch(Condition::BelowOrEqual)),
        Mnemonic::Call | Mnemonic::Jmp => place(decoded, DESTINATION).map(Operation::Transfer),
        Mnemonic::Cdqe => Some(CDQE),
        Mnemonic::Cmp | Mnemonic::Sub => comparison(decoded),
        _ => match place(decoded, DESTINATION)? {
            Place::Memory(to) => store(decoded, to),
            Place::Register(to) => match place(decoded, SOURCE) {
                Some(from) => with_variable_source(decoded, to, from),
                None => with_constant_source(decoded, to, immediate_source(decoded)?),
            },
        },
    }
}

fn comparison(decoded: &IcedInstruction) -> Option<Operation> {
    // iced sign-extends the immediate to 64 bits, whatever the size of the comparison.
    let bytes = operand_bytes(decoded, DESTINATION).clamp(1, 8);
    let mask = u64::MAX >> (64 - 8 * bytes);
    Some(Operation::Compare {
        place: place(decoded, DESTINATION)?,
        constant: immediate_source(decoded)? & mask,
    })
}

fn store(decoded: &IcedInstruction, to: Memory) -> Option<Operation> {
    match (decoded.mnemonic(), place(decoded, SOURCE)?) {
        (Mnemonic::Mov, Place::Register(from)) => Some(Operation::Store { to, from }),
        _ => None,
    }
}

/// The operation of an instruction that writes a register from a register or memory.
fn with_variable_source(decoded: &IcedInstruction, to: Register, from: Place) -> Option<Operation> {
    let mnemonic = decoded.mnemonic();
    match (mnemonic, from) {
        (Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd, _) => {
            let width = Width {
                bytes: operand_bytes(decoded, SOURCE),
                signed: matches!(mnemonic, Mnemonic::Movsx | Mnemonic::Movsxd),
            };
            Some(Operation::Copy { to, from, width })
        }
        (Mnemonic::Lea, Place::Memory(terms)) => Some(Operation::sum(to, terms)),
        (Mnemonic::Add, Place::Register(addend)) => {
            Some(Operation::sum(to, Memory::indexed(to, addend, 1)))
        }
        (Mnemonic::Add, Place::Memory(from)) => Some(Operation::AddLoaded { to, from }),
        _ => None,
    }
}

/// The operation of an instruction that writes a register from an immediate.
fn with_constant_source(
    decoded: &IcedInstruction,
    to: Register,
    constant: u64,
) -> Option<Operation> {
    match decoded.mnemonic() {
        Mnemonic::Mov => Some(Operation::sum(to, Memory::constant(constant))),
        Mnemonic::Add => Some(Operation::sum(to, Memory::based(to, constant as i64))),
        // These shifts scale an index by 2, 4 or 8.
        Mnemonic::Shl if matches!(constant, 1..=3) => {
            Some(Operation::sum(to, Memory::scaled(to, 1 << constant)))
        }
        Mnemonic::And => Some(Operation::Limit { to, most: constant }),
        Mnemonic::Shr => {
            let unused_bits = 64 - 8 * u32::from(operand_bytes(decoded, DESTINATION));
            let leading_zeros = unused_bits.checked_add(constant.try_into().ok()?)?;
            let most = u64::MAX.checked_shr(leading_zeros)?;
            Some(Operation::Limit { to, most })
        }
        _ => None,
    }
}

/// The immediate of an instruction with two operands.
fn immediate_source(decoded: &IcedInstruction) -> Option<u64> {
    if decoded.op_count() != 2 {
        return None;
    }
    decoded.try_immediate(SOURCE).ok()
}

/// The place of an operand, if that is a general register or memory that is not thread-local.
fn place(decoded: &IcedInstruction, operand: u32) -> Option<Place> {
    if operand >= decoded.op_count() {
        return None;
    }
    match decoded.op_kind(operand) {
        OpKind::Register => general_register(decoded.op_register(operand)).map(Place::Register),
        OpKind::Memory if !is_thread_local(decoded) => Some(Place::Memory(memory_operand(decoded))),
        _ => None,
    }
}

fn is_thread_local(decoded: &IcedInstruction) -> bool {
    matches!(
        decoded.segment_prefix(),
        IcedRegister::FS | IcedRegister::GS
    )
}

pub fn memory_operand(decoded: &IcedInstruction) -> Memory {
    let index = general_register(decoded.memory_index());
    let scale = match index {
        Some(_) => decoded.memory_index_scale() as u8,
        None => 0,
    };
    Memory {
        base: general_register(decoded.memory_base()),
        index,
        scale,
        displacement: decoded.memory_displacement64() as i64,
    }
}

fn operand_bytes(decoded: &IcedInstruction, operand: u32) -> u8 {
    match decoded.op_kind(operand) {
        OpKind::Register => decoded.op_register(operand).size() as u8,
        _ => decoded.memory_size().size() as u8,
    }
}

pub fn general_register(register: IcedRegister) -> Option<Register> {
    if !register.is_gpr() {
        return None;
    }
    Some(Register(register.full_register().number() as u8))
}
