//! The mnemonic, operands and text of an x86-64 instruction, in Intel syntax.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::LazyLock;

use dynoscope_schemas::{Address, Instruction, Traits};
use iced_x86::{
    Formatter, Instruction as IcedInstruction, IntelFormatter, Mnemonic, OpKind,
    Register as IcedRegister,
};

use crate::isa::{Operand, UNKNOWN_MNEMONIC};

/// Most instructions print in fewer bytes than this.
const TEXT_CAPACITY: usize = 48;

/// Every mnemonic, indexed by [`Instruction::opcode`].
static MNEMONICS: LazyLock<Vec<String>> =
    LazyLock::new(|| Mnemonic::values().map(lower_case).collect());

thread_local! {
    static FORMATTER: RefCell<IntelFormatter> = RefCell::new(new_formatter());
}

#[inline]
pub fn mnemonic(instruction: &Instruction) -> &'static str {
    if instruction.has(Traits::UNDECODED) {
        UNKNOWN_MNEMONIC
    } else {
        &MNEMONICS[usize::from(instruction.opcode())]
    }
}

pub fn text(decoded: &IcedInstruction) -> String {
    let mut text = String::with_capacity(TEXT_CAPACITY);
    FORMATTER.with_borrow_mut(|formatter| formatter.format(decoded, &mut text));
    text
}

pub fn operands(decoded: &IcedInstruction) -> Vec<Operand> {
    (0..decoded.op_count())
        .map(|number| operand(decoded, number))
        .collect()
}

fn operand(decoded: &IcedInstruction, number: u32) -> Operand {
    match decoded.op_kind(number) {
        OpKind::Register => Operand::Register(lower_case(decoded.op_register(number))),
        OpKind::NearBranch64 => Operand::Address(Address(decoded.near_branch_target())),
        OpKind::Memory => Operand::Memory {
            base: address_register(decoded.memory_base()),
            index: address_register(decoded.memory_index()),
            scale: decoded.memory_index_scale() as u8,
            displacement: decoded.memory_displacement64() as i64,
        },
        kind => match decoded.try_immediate(number) {
            Ok(value) => Operand::Immediate(value as i64),
            Err(_) => Operand::Other(lower_case(kind)),
        },
    }
}

/// The name of a base or index register. `rip` is left out, because iced has already added it to
/// the displacement.
fn address_register(register: IcedRegister) -> Option<String> {
    if register == IcedRegister::None || register.is_ip() {
        return None;
    }
    Some(lower_case(register))
}

fn new_formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    formatter
}

/// The name of a variant of one of iced's enums, in lower case.
fn lower_case(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
