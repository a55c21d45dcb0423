//! Counts the loads, stores and calls in a sequence of instructions.

use dynoscope_schemas::{Flow, Instruction, InstructionMix};

use crate::binary::Binary;

#[inline]
pub fn mix_of(binary: &Binary, instructions: &[Instruction]) -> InstructionMix {
    let mut mix = InstructionMix {
        instructions: instructions.len() as u32,
        ..InstructionMix::default()
    };
    for instruction in instructions {
        mix.loads += u32::from(instruction.is_load());
        mix.stores += u32::from(instruction.is_store());

        if instruction.flow().is_call() {
            let callee = instruction.target();
            mix.calls += 1;
            mix.indirect_calls += u32::from(instruction.flow() == Flow::IndirectCall);
            mix.plt_calls += u32::from(callee.is_some_and(|callee| binary.is_plt(callee)));
        }
    }
    mix
}
