//! The [`Marks`] and the [`Behaviour`] of an x86-64 instruction.

use dynoscope_schemas::{Flow, Instruction};
use iced_x86::{
    Instruction as IcedInstruction, InstructionInfoOptions, Mnemonic, OpAccess, OpKind,
    Register as IcedRegister,
};

use super::effect::{
    CALL_RESULT_REGISTERS, INFO_FACTORY, STACK_POINTER, general_register, memory_operand,
};
use crate::isa::{Access, Behaviour, Marks, Register, RegisterSet, Work};

/// Those of the two thirds of all instructions that need not be decoded again.
#[inline]
pub fn obvious_marks(instruction: &Instruction) -> Option<Marks> {
    use Mnemonic::{
        Add, And, Call, Cmp, Lea, Mov, Movzx, Nop, Or, Pop, Push, Ret, Shl, Shr, Sub, Test, Xor,
    };

    let is_any = |mnemonics: &[Mnemonic]| {
        mnemonics
            .iter()
            .any(|one| *one as u16 == instruction.opcode())
    };
    if is_any(&[Push, Pop, Call, Ret]) {
        let base = Some(STACK_POINTER);
        return Some(Marks {
            base,
            ..Marks::default()
        });
    }
    let is_integer = instruction.flow() != Flow::Next
        || is_any(&[
            Mov, Lea, Cmp, Test, Add, Sub, Xor, And, Or, Shl, Shr, Movzx, Nop,
        ]);
    (is_integer && !instruction.is_load() && !instruction.is_store()).then(Marks::default)
}

pub fn marks(decoded: &IcedInstruction) -> Marks {
    let has_memory = has_memory_operand(decoded);
    let base = if decoded.is_stack_instruction() {
        Some(STACK_POINTER)
    } else {
        general_register(decoded.memory_base())
    };
    Marks {
        base,
        is_locked: decoded.has_lock_prefix()
            || (has_memory && decoded.mnemonic() == Mnemonic::Xchg),
        vector_bits: vector_bits(decoded),
    }
}

/// `mnemonic` is in lower case.
pub fn of(decoded: &IcedInstruction, mnemonic: &str) -> Behaviour {
    let (read, mut written) = used_registers(decoded);
    if decoded.is_call_near() || decoded.is_call_near_indirect() {
        let results = CALL_RESULT_REGISTERS.map(RegisterSet::general);
        written = results
            .into_iter()
            .chain([RegisterSet::vector(0)])
            .collect();
    }
    let accesses =
        has_memory_operand(decoded) && !matches!(decoded.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
    let last_operand = decoded.op_count().saturating_sub(1);
    Behaviour {
        work: work(decoded, mnemonic),
        read,
        written,
        access: accesses.then(|| Access {
            memory: memory_operand(decoded),
            bytes: decoded.memory_size().size() as u16,
        }),
        step: step(decoded),
        divisor: set_of(decoded.op_register(last_operand)),
        sets_flags: decoded.rflags_modified() != 0,
        is_repeated: decoded.is_string_instruction() && decoded.has_rep_prefix(),
        is_conversion: mnemonic.contains("cvt"),
        scales_its_result: scales_its_result(decoded, mnemonic),
    }
}

fn has_memory_operand(decoded: &IcedInstruction) -> bool {
    decoded.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// iced gives each opcode the type of its operand, also where that is in a register.
fn vector_bits(decoded: &IcedInstruction) -> u16 {
    let registers = (0..decoded.op_count()).map(|operand| decoded.op_register(operand));
    let widest = registers
        .filter(|register| register.is_vector_register())
        .map(|register| register.size() as u16)
        .max();
    let Some(bytes) = widest else {
        return 0;
    };
    let operand = decoded.memory_size();
    let is_scalar = bytes == 16 && !operand.is_packed() && (1..=8).contains(&operand.size());
    if is_scalar { 0 } else { 8 * bytes }
}

fn used_registers(decoded: &IcedInstruction) -> (RegisterSet, RegisterSet) {
    if decoded.mnemonic() == Mnemonic::Nop {
        return Default::default();
    }
    INFO_FACTORY.with_borrow_mut(|factory| {
        let info = factory.info_options(decoded, InstructionInfoOptions::NO_MEMORY_USAGE);
        let (mut read, mut written) = (RegisterSet::NONE, RegisterSet::NONE);
        for used in info.used_registers() {
            let register = set_of(used.register());
            if used.access() != OpAccess::Write {
                read = read.with(register);
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                written = written.with(register);
            }
        }
        (read, written)
    })
}

fn set_of(register: IcedRegister) -> RegisterSet {
    match general_register(register) {
        Some(general) => RegisterSet::general(general),
        None if register.is_vector_register() => RegisterSet::vector(register.number() as u8),
        None => RegisterSet::NONE,
    }
}

fn step(decoded: &IcedInstruction) -> Option<(Register, i64)> {
    let register = general_register(decoded.op0_register())?;
    let immediate = || decoded.try_immediate(1).ok().map(|value| value as i64);
    let amount = match decoded.mnemonic() {
        Mnemonic::Inc => 1,
        Mnemonic::Dec => -1,
        Mnemonic::Add => immediate()?,
        Mnemonic::Sub => immediate()?.wrapping_neg(),
        Mnemonic::Lea => {
            let terms = memory_operand(decoded);
            (terms.base == Some(register) && terms.index.is_none()).then_some(terms.displacement)?
        }
        _ => return None,
    };
    Some((register, amount))
}

fn scales_its_result(decoded: &IcedInstruction, mnemonic: &str) -> bool {
    let result = set_of(decoded.op0_register());
    match decoded.mnemonic() {
        Mnemonic::Lea => set_of(decoded.memory_index()) == result,
        Mnemonic::Add => set_of(decoded.op1_register()) == result,
        // Of the three orders of a multiply-add, only this one adds to its first operand.
        _ => mnemonic.starts_with("vf") && !mnemonic.contains("231"),
    }
}

fn work(decoded: &IcedInstruction, mnemonic: &str) -> Work {
    let name = mnemonic.strip_prefix('v').unwrap_or(mnemonic);
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_float = name.ends_with("ss") || name.ends_with("sd");
    match name {
        "div" | "idiv" => Work::IntegerDivision,
        "divss" | "divsd" => Work::FloatDivision,
        "add" | "sub" | "and" | "or" | "xor" | "inc" | "dec" | "lea" => Work::IntegerSum,
        "mul" | "mulx" => Work::WideMultiplication,
        "imul" if decoded.op0_register().size() != 4 => Work::WideMultiplication,
        "imul" | "neg" | "not" | "shl" | "shr" | "sar" | "shlx" | "shrx" | "sarx" => {
            Work::IntegerArithmetic
        }
        "cdqe" => Work::Move,
        _ if name.starts_with("mov") => Work::Move,
        _ if starts_with_any(&["cmov", "set"]) => Work::IntegerArithmetic,
        _ if is_float && starts_with_any(&["add", "sub", "fmadd", "fmsub", "fnm"]) => {
            Work::FloatSum
        }
        _ if is_float && starts_with_any(&["mul", "min", "max", "sqrt"]) => Work::FloatArithmetic,
        _ if name.starts_with("cvt") => Work::FloatArithmetic,
        _ => Work::Other,
    }
}
