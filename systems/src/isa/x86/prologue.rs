//! How a function that keeps a frame pointer sets its frame up.

use dynoscope_schemas::Address;
use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use super::decoder;

/// How far below the frame pointer the stack pointer is after the prologue. `None` if the code sets
/// no frame pointer. `alloca`, alignment and pushed arguments can add to it.
pub fn bytes_below_frame_pointer(code: &[u8]) -> Option<u64> {
    let mut instructions = decoder(code, Address(0)).into_iter();
    instructions.find(|instruction| {
        instruction.mnemonic() == Mnemonic::Mov
            && instruction.op0_register() == Register::RBP
            && instruction.op1_register() == Register::RSP
    })?;

    let mut bytes = 0_i64;
    for instruction in instructions.take_while(|next| next.flow_control() == FlowControl::Next) {
        let is_constant = matches!(
            instruction.op1_kind(),
            OpKind::Immediate8to64 | OpKind::Immediate32to64
        );
        let moves_by_constant = is_constant && instruction.op0_register() == Register::RSP;
        bytes += match instruction.mnemonic() {
            Mnemonic::Sub if moves_by_constant => instruction.immediate(1) as i64,
            Mnemonic::Add if moves_by_constant => -(instruction.immediate(1) as i64),
            _ => -i64::from(instruction.stack_pointer_increment()),
        };
    }
    bytes.try_into().ok()
}
