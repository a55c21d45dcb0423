//! x86-64, through iced-x86.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use dynoscope_schemas::{Address, Flow, Instruction, Traits};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Formatter, InstructionInfoFactory, IntelFormatter,
};
use iced_x86::{Mnemonic, OpAccess, OpKind};

use super::{Effect, Isa, Operand, Register, UNKNOWN_MNEMONIC, x86_effect};

pub struct X86;

type Decoded = iced_x86::Instruction;

impl Isa for X86 {
    fn sweep(&self, bytes: &[u8], address: Address, out: &mut Vec<Instruction>) {
        let mut decoder = Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE);
        // iced writes an instruction a byte at a time, and reading it back at once stalls the CPU.
        let (mut batch, accesses) = ([Decoded::default(); 16], &**ACCESSES);
        while decoder.can_decode() {
            let mut filled = 0;
            while filled < batch.len() && decoder.can_decode() {
                decoder.decode_out(&mut batch[filled]);
                filled += 1;
            }
            let first_byte = |decoded: &Decoded| bytes[(Address(decoded.ip()) - address) as usize];
            out.extend(
                batch[..filled]
                    .iter()
                    .map(|decoded| summarize(decoded, first_byte(decoded), accesses)),
            );
        }
    }

    fn decode(&self, bytes: &[u8], address: Address) -> Option<Instruction> {
        Some(summarize(
            &decode(bytes, address),
            *bytes.first()?,
            &ACCESSES,
        ))
    }

    fn is_return(&self, bytes: &[u8]) -> bool {
        matches!(bytes, [0xc3 | 0xc2, ..] | [0xf2 | 0xf3, 0xc3 | 0xc2, ..])
    }

    fn effect(&self, bytes: &[u8], address: Address) -> Effect {
        x86_effect::of(&decode(bytes, address))
    }

    fn mnemonic(&self, _: &[u8], instruction: &Instruction) -> &'static str {
        static NAMES: LazyLock<Vec<String>> =
            LazyLock::new(|| Mnemonic::values().map(lower_case).collect());
        if instruction.has(Traits::UNDECODED) {
            UNKNOWN_MNEMONIC
        } else {
            &NAMES[usize::from(instruction.opcode())]
        }
    }

    fn text(&self, bytes: &[u8], address: Address) -> String {
        thread_local!(static FORMATTER: RefCell<IntelFormatter> = RefCell::new(formatter()));
        let mut text = String::with_capacity(48);
        FORMATTER.with_borrow_mut(|formatter| formatter.format(&decode(bytes, address), &mut text));
        text
    }

    fn operands(&self, bytes: &[u8], address: Address) -> Vec<Operand> {
        let decoded = decode(bytes, address);
        let name = |register: iced_x86::Register| {
            (register != iced_x86::Register::None && !register.is_ip())
                .then(|| lower_case(register))
        };
        let operand = |position| match decoded.op_kind(position) {
            OpKind::Register => Operand::Register(lower_case(decoded.op_register(position))),
            OpKind::NearBranch64 => Operand::Address(Address(decoded.near_branch_target())),
            OpKind::Memory => Operand::Memory {
                base: name(decoded.memory_base()),
                index: name(decoded.memory_index()),
                scale: decoded.memory_index_scale() as u8,
                displacement: decoded.memory_displacement64() as i64,
            },
            kind => match decoded.try_immediate(position) {
                Ok(value) => Operand::Immediate(value as i64),
                Err(_) => Operand::Other(lower_case(kind)),
            },
        };
        (0..decoded.op_count()).map(operand).collect()
    }

    fn stack_registers(&self) -> [Register; 2] {
        [x86_effect::STACK_POINTER, x86_effect::FRAME_POINTER]
    }
}

fn decode(bytes: &[u8], address: Address) -> Decoded {
    Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE).decode()
}

fn formatter() -> IntelFormatter {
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

fn lower_case(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

#[inline(always)]
fn summarize(decoded: &Decoded, first_byte: u8, accesses: &[AtomicU8]) -> Instruction {
    let has_memory = [
        decoded.op0_kind(),
        decoded.op1_kind(),
        decoded.op2_kind(),
        decoded.op3_kind(),
    ]
    .contains(&OpKind::Memory);
    let slot = &accesses[decoded.code() as usize * 2 + usize::from(has_memory)];
    let mut known = slot.load(Ordering::Relaxed);
    if known == 0 {
        known = traits_of_opcode(decoded, has_memory).bits() | CACHED;
        slot.store(known, Ordering::Relaxed);
    }
    let mut traits = Traits::from_bits_truncate(known);
    let elision_hint = || {
        decoded.has_lock_prefix() || matches!(decoded.mnemonic(), Mnemonic::Xchg | Mnemonic::Mov)
    };
    if first_byte == 0xf0 || (first_byte & 0xfe == 0xf2 && has_memory && elision_hint()) {
        traits |= Traits::LOCK_PREFIX;
    }
    let flow = flow_of(decoded);
    let mut named = decoded.near_branch_target();
    let is_fixed = decoded.is_ip_rel_memory_operand()
        || (decoded.memory_base() == iced_x86::Register::None
            && decoded.memory_index() == iced_x86::Register::None);
    if has_memory && is_fixed && !decoded.has_segment_prefix() {
        named = decoded.memory_displacement64();
        traits |= Traits::REFERENCE;
    }
    let size = decoded.len().max(1) as u8;
    Instruction::new(
        Address(decoded.ip()),
        size,
        flow,
        traits,
        decoded.mnemonic() as u16,
        Address(named),
    )
}

#[inline]
fn flow_of(decoded: &Decoded) -> Flow {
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

/// Asking iced for an instruction's accesses costs as much as decoding it, and the answer depends only on the
/// opcode and on whether an operand is memory.
static ACCESSES: LazyLock<Vec<AtomicU8>> = LazyLock::new(|| {
    (0..Code::values().len() * 2)
        .map(|_| AtomicU8::new(0))
        .collect()
});
const CACHED: u8 = !Traits::all().bits();

#[cold]
fn traits_of_opcode(decoded: &Decoded, has_memory: bool) -> Traits {
    let mut traits = Traits::empty();
    for memory in InstructionInfoFactory::new().info(decoded).used_memory() {
        traits |= match memory.access() {
            OpAccess::Read | OpAccess::CondRead => Traits::LOAD,
            OpAccess::Write | OpAccess::CondWrite => Traits::STORE,
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => Traits::LOAD | Traits::STORE,
            _ => Traits::empty(),
        };
    }
    let is_absolute_move = format!("{:?}", decoded.code()).contains("moffs");
    traits.set(
        Traits::MEMORY_OPERAND,
        has_memory && !is_absolute_move && decoded.mnemonic() != Mnemonic::Xlatb,
    );
    traits.set(Traits::NOP, decoded.mnemonic() == Mnemonic::Nop);
    traits.set(Traits::UNDECODED, decoded.is_invalid());
    traits
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodings and accesses are those of the Intel manual.
    #[test]
    fn classifies_flow_and_memory_access() {
        let cases: [(&[u8], &str, Flow, bool, bool); 10] = [
            (&[0xe8, 0, 0, 0, 0], "call", Flow::Call, false, true),
            (&[0xff, 0x10], "call", Flow::IndirectCall, true, true),
            (&[0xf3, 0xc3], "ret", Flow::Return, true, false),
            (&[0x3e, 0xff, 0xe0], "jmp", Flow::IndirectJump, false, false),
            (&[0x48, 0x8d, 0x04, 0x07], "lea", Flow::Next, false, false),
            (&[0xf0, 0x48, 0xff, 0x00], "inc", Flow::Next, true, true),
            (&[0xf3, 0xa4], "movsb", Flow::Next, true, true),
            (&[0x0f, 0x18, 0x08], "prefetcht0", Flow::Next, false, false),
            (&[0x0f, 0x05], "syscall", Flow::SystemCall, false, false),
            (&[0x0f, 0x0b], "ud2", Flow::Trap, false, false),
        ];
        for (bytes, mnemonic, flow, load, store) in cases {
            let found = X86.decode(bytes, Address(0x1000)).unwrap();
            assert_eq!(usize::from(found.size()), bytes.len());
            assert_eq!(
                (
                    X86.mnemonic(bytes, &found),
                    found.flow(),
                    found.is_load(),
                    found.is_store()
                ),
                (mnemonic, flow, load, store)
            );
        }
    }
}
