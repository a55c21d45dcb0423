//! Tells accesses of the stack from others.

use dynoscope_schemas::Instruction;

use crate::binary::Binary;
use crate::isa::{Marks, Operation, Place, Register};

/// A prologue sets the frame pointer within this many instructions.
const LONGEST_PROLOGUE: usize = 12;

/// The registers through which one function reaches its stack.
#[derive(Clone, Copy)]
pub struct StackRegisters {
    stack_pointer: Register,
    /// `None` if the function uses that register as any other.
    frame_pointer: Option<Register>,
}

impl StackRegisters {
    pub fn of(binary: &Binary, code: &[Instruction]) -> Self {
        let [stack_pointer, frame_pointer] = binary.isa().stack_registers();
        let sets_frame_pointer = |instruction| match binary.effect(instruction).operation {
            Operation::Copy { to, from, .. } => {
                to == frame_pointer && from == Place::Register(stack_pointer)
            }
            Operation::Sum { to, terms, .. } => {
                to == frame_pointer && terms.base == Some(stack_pointer)
            }
            _ => false,
        };
        let has_frame = code.iter().take(LONGEST_PROLOGUE).any(sets_frame_pointer);
        Self {
            stack_pointer,
            frame_pointer: has_frame.then_some(frame_pointer),
        }
    }

    pub fn are_used_by(self, instruction: &Instruction, marks: Marks) -> bool {
        let is_based = |base| base == self.stack_pointer || Some(base) == self.frame_pointer;
        (instruction.is_load() || instruction.is_store()) && marks.base.is_some_and(is_based)
    }
}
