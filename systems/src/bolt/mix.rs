//! What BOLT counts an instruction as.

use dynoscope_schemas::{Address, Flow, Instruction, InstructionMix, Traits};

use crate::binary::Binary;
use crate::bolt_model::graph::{BoltGraph, Exit};

/// The instructions in a range of a function.
pub fn of_range(layout: &BoltGraph, range: std::ops::Range<usize>) -> InstructionMix {
    range.fold(InstructionMix::default(), |mix, at| {
        mix + of_instruction(
            layout.binary,
            &layout.code[at],
            layout.exits[at] == Exit::TailCall,
        )
    })
}

pub fn of_instruction(
    binary: &Binary,
    instruction: &Instruction,
    is_tail_call: bool,
) -> InstructionMix {
    let (loads, stores) = match instruction.is_load()
        || instruction.is_store()
        || instruction.has(Traits::MEMORY_OPERAND)
    {
        false => (false, false),
        true if binary.is_x86() => x86_access(binary.mnemonic(instruction), instruction),
        true => arm_access(binary.mnemonic(instruction)),
    };
    let is_call = is_tail_call || instruction.flow().is_call();
    let is_indirect = instruction.flow() == Flow::IndirectCall
        || (is_tail_call && instruction.flow() == Flow::IndirectJump && binary.is_x86());
    // BOLT adds what it takes a stub to do: one more call, through memory.
    let through_plt = u32::from(
        is_call
            && instruction
                .target()
                .is_some_and(|callee| is_plt_stub(binary, callee)),
    );
    InstructionMix {
        instructions: 1 + u32::from(instruction.has(Traits::LOCK_PREFIX)) + through_plt,
        loads: u32::from(loads) + through_plt,
        stores: stores.into(),
        calls: u32::from(is_call) + through_plt,
        indirect_calls: u32::from(is_indirect) + through_plt,
        plt_calls: through_plt,
    }
}

/// BOLT names stubs by the dynamic relocations, so it sees none in a static program.
pub fn is_plt_stub(binary: &Binary, callee: Address) -> bool {
    binary.is_plt(callee) && binary.image().section(".dynamic").is_some()
}

fn x86_access(mnemonic: &str, instruction: &Instruction) -> (bool, bool) {
    const BOTH: [&str; 9] = [
        "prefetch", "clflush", "clwb", "ldmxcsr", "vldmxcsr", "fxsave", "fxrstor", "xsave",
        "xrstor",
    ];
    let has_operand = instruction.has(Traits::MEMORY_OPERAND);
    match mnemonic {
        "push" | "pushf" | "pushfq" => (has_operand, true),
        "pop" | "popf" | "popfq" => (true, has_operand),
        _ if !has_operand => (false, false),
        "call" => (true, false),
        _ if BOTH.iter().any(|start| mnemonic.starts_with(start)) => (true, true),
        _ if mnemonic.contains("maskmov") => (true, instruction.is_store()),
        _ => (instruction.is_load(), instruction.is_store()),
    }
}

fn arm_access(mnemonic: &str) -> (bool, bool) {
    let is_any = |starts: &[&str]| starts.iter().any(|start| mnemonic.starts_with(start));
    let loads = is_any(&["ldr", "ldur", "ldtr", "ldp", "ldnp"]) && !is_any(&["ldraa", "ldrab"]);
    (
        loads,
        is_any(&[
            "str", "stur", "sttr", "stp", "stnp", "stxr", "stlxr", "stxp", "stlxp",
        ]),
    )
}
