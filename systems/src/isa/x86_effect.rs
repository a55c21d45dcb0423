//! The [`Effect`] of an x86-64 instruction.

use std::cell::RefCell;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess,
    OpKind,
};

use super::{Condition, Effect, Memory, Operation, Place, Register, Width};

const ACCUMULATOR: Register = Register(0);
const DATA: Register = Register(2);
pub const STACK_POINTER: Register = Register(4);
pub const FRAME_POINTER: Register = Register(5);

pub fn of(instruction: &Instruction) -> Effect {
    thread_local!(static FACTORY: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new()));
    let mut written = FACTORY.with_borrow_mut(|factory| {
        let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let is_read = |access| matches!(access, OpAccess::Read | OpAccess::CondRead);
        let registers = info
            .used_registers()
            .iter()
            .filter(|used| !is_read(used.access()));
        registers
            .filter_map(|used| general(used.register()))
            .fold(0, |mask, register| mask | 1 << register.0)
    });
    let is_call = matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    );
    if is_call {
        written = 1 << ACCUMULATOR.0 | 1 << DATA.0;
    }
    let operation = operation(instruction).unwrap_or_default();
    let frees_stack = matches!(operation, Operation::Sum { to: STACK_POINTER, terms, .. } if terms.displacement > 0);
    Effect {
        operation,
        written,
        reads_flags: instruction.rflags_read() != 0,
        writes_flags: is_call || instruction.rflags_modified() != 0,
        shrinks_stack: frees_stack
            || matches!(instruction.mnemonic(), Mnemonic::Pop | Mnemonic::Leave),
    }
}

fn operation(instruction: &Instruction) -> Option<Operation> {
    use Mnemonic::*;
    let (first, second) = (place(instruction, 0), place(instruction, 1));
    let constant = (instruction.op_count() == 2)
        .then(|| instruction.try_immediate(1).ok())
        .flatten();
    let mnemonic = instruction.mnemonic();
    let to = match (mnemonic, first, second) {
        (Ja, ..) => return Some(Operation::Branch(Condition::Above)),
        (Jae, ..) => return Some(Operation::Branch(Condition::AboveOrEqual)),
        (Jb, ..) => return Some(Operation::Branch(Condition::Below)),
        (Jbe, ..) => return Some(Operation::Branch(Condition::BelowOrEqual)),
        (Call | Jmp, ..) => return first.map(Operation::Transfer),
        (Cdqe, ..) => {
            let width = Width {
                bytes: 4,
                signed: true,
            };
            return Some(Operation::Copy {
                to: ACCUMULATOR,
                from: Place::Register(ACCUMULATOR),
                width,
            });
        }
        (Cmp | Sub, ..) => {
            let mask = u64::MAX >> (64 - 8 * operand_bytes(instruction, 0).clamp(1, 8));
            return Some(Operation::Compare {
                place: first?,
                constant: constant? & mask,
            });
        }
        (Mov, Some(Place::Memory(to)), Some(Place::Register(from))) => {
            return Some(Operation::Store { to, from });
        }
        (_, Some(Place::Register(to)), _) => to,
        _ => return None,
    };
    let scaled = |index, scale| Memory {
        index: Some(index),
        scale,
        ..Memory::default()
    };
    Some(match (mnemonic, second, constant) {
        (Mov | Movzx | Movsx | Movsxd, Some(from), _) => {
            let width = Width {
                bytes: operand_bytes(instruction, 1),
                signed: matches!(mnemonic, Movsx | Movsxd),
            };
            Operation::Copy { to, from, width }
        }
        (Mov, _, Some(value)) => Operation::sum(to, Memory::constant(value)),
        (Lea, Some(Place::Memory(terms)), _) => Operation::sum(to, terms),
        (Add, Some(Place::Register(other)), _) => Operation::sum(
            to,
            Memory {
                base: Some(to),
                ..scaled(other, 1)
            },
        ),
        (Add, Some(Place::Memory(from)), _) => Operation::AddLoaded { to, from },
        (Add, _, Some(value)) => Operation::sum(to, Memory::at(to, value as i64)),
        (Shl, _, Some(bits @ 1..=3)) => Operation::sum(to, scaled(to, 1 << bits)),
        (And, _, Some(most)) => Operation::Limit { to, most },
        (Shr, _, Some(bits)) => {
            let dropped = (64 - 8 * u32::from(operand_bytes(instruction, 0)))
                .checked_add(bits.try_into().ok()?)?;
            Operation::Limit {
                to,
                most: u64::MAX.checked_shr(dropped)?,
            }
        }
        _ => return None,
    })
}

fn place(instruction: &Instruction, position: u32) -> Option<Place> {
    use iced_x86::Register::{FS, GS};
    match (position < instruction.op_count()).then(|| instruction.op_kind(position))? {
        OpKind::Register => general(instruction.op_register(position)).map(Place::Register),
        OpKind::Memory if !matches!(instruction.segment_prefix(), FS | GS) => {
            let index = general(instruction.memory_index());
            Some(Place::Memory(Memory {
                base: general(instruction.memory_base()),
                index,
                scale: index.map_or(0, |_| instruction.memory_index_scale() as u8),
                displacement: instruction.memory_displacement64() as i64,
            }))
        }
        _ => None,
    }
}

fn operand_bytes(instruction: &Instruction, position: u32) -> u8 {
    match instruction.op_kind(position) {
        OpKind::Register => instruction.op_register(position).size() as u8,
        _ => instruction.memory_size().size() as u8,
    }
}

fn general(register: iced_x86::Register) -> Option<Register> {
    register
        .is_gpr()
        .then(|| Register(register.full_register().number() as u8))
}
