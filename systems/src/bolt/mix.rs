//! What BOLT counts an instruction as.

use dynoscope_schemas::{Address, Flow, Instruction, InstructionMix, Traits};

use crate::binary::Binary;
use crate::bolt_model::graph::{BoltGraph, Exit};

/// An instruction that is neither a call nor a memory access.
pub const PLAIN_INSTRUCTION: InstructionMix = InstructionMix {
    instructions: 1,
    loads: 0,
    stores: 0,
    calls: 0,
    indirect_calls: 0,
    plt_calls: 0,
};

/// What BOLT takes a PLT stub to do, whatever it holds: one more call, through memory.
const PLT_STUB: InstructionMix = InstructionMix {
    instructions: 1,
    loads: 1,
    stores: 0,
    calls: 1,
    indirect_calls: 1,
    plt_calls: 1,
};

/// The starts of x86 mnemonics that LLVM marks as both loading and storing.
const X86_LOADS_AND_STORES: &[&str] = &[
    "prefetch", "clflush", "clwb", "ldmxcsr", "vldmxcsr", "fxsave", "fxrstor", "xsave", "xrstor",
];

// The starts of the AArch64 mnemonics that count. Atomic, acquire and vector-list forms do not.
const ARM_LOADS: &[&str] = &["ldr", "ldur", "ldtr", "ldp", "ldnp"];
const ARM_STORES: &[&str] = &[
    "str", "stur", "sttr", "stp", "stnp", "stxr", "stlxr", "stxp", "stlxp",
];
/// These start as `ldr` does, and do not count either.
const ARM_AUTHENTICATED_LOADS: &[&str] = &["ldraa", "ldrab"];

pub fn of_block(graph: &BoltGraph, block: usize) -> InstructionMix {
    let mut mix = InstructionMix::default();
    for index in graph.blocks[block].range.clone() {
        mix = mix + of_instruction(graph, index);
    }
    mix
}

pub fn of_instruction(graph: &BoltGraph, index: usize) -> InstructionMix {
    let instruction = &graph.code[index];
    if is_call(graph, index) {
        as_call(graph.binary, instruction)
    } else {
        without_call(graph.binary, instruction)
    }
}

/// Whether the instruction at `index` is a call or an unconditional tail call.
pub fn is_call(graph: &BoltGraph, index: usize) -> bool {
    graph.code[index].flow().is_call() || graph.exits[index] == Exit::TailCall
}

/// A call, or a jump that BOLT takes for a tail call.
pub fn as_call(binary: &Binary, instruction: &Instruction) -> InstructionMix {
    // On AArch64, BOLT does not count an indirect tail call as indirect.
    let is_indirect = instruction.flow() == Flow::IndirectCall
        || (instruction.flow() == Flow::IndirectJump && binary.is_x86());
    let call = InstructionMix {
        calls: 1,
        indirect_calls: is_indirect.into(),
        ..without_call(binary, instruction)
    };
    match instruction.target() {
        Some(callee) => with_stub(binary, call, callee),
        None => call,
    }
}

/// A direct call that promotion would add.
pub fn of_direct_call(binary: &Binary, callee: Address) -> InstructionMix {
    let call = InstructionMix {
        calls: 1,
        ..PLAIN_INSTRUCTION
    };
    with_stub(binary, call, callee)
}

fn with_stub(binary: &Binary, call: InstructionMix, callee: Address) -> InstructionMix {
    // BOLT names stubs by the dynamic relocations, so it sees none in a static program.
    let is_stub = binary.is_plt(callee) && binary.image().section(".dynamic").is_some();
    if is_stub { call + PLT_STUB } else { call }
}

fn without_call(binary: &Binary, instruction: &Instruction) -> InstructionMix {
    let access = memory_access(binary, instruction);
    InstructionMix {
        // LLVM decodes a `lock` prefix as an instruction of its own.
        instructions: 1 + u32::from(instruction.has(Traits::LOCK_PREFIX)),
        loads: access.loads.into(),
        stores: access.stores.into(),
        ..InstructionMix::default()
    }
}

#[derive(Default)]
struct MemoryAccess {
    loads: bool,
    stores: bool,
}

fn memory_access(binary: &Binary, instruction: &Instruction) -> MemoryAccess {
    // This saves looking up the mnemonic of most instructions.
    let may_access =
        instruction.is_load() || instruction.is_store() || instruction.has(Traits::MEMORY_OPERAND);
    if !may_access {
        return MemoryAccess::default();
    }

    let mnemonic = binary.mnemonic(instruction);
    if binary.is_x86() {
        x86_access(mnemonic, instruction)
    } else {
        arm_access(mnemonic)
    }
}

/// But for `push` and `pop`, only an explicit memory operand counts.
fn x86_access(mnemonic: &str, instruction: &Instruction) -> MemoryAccess {
    let has_operand = instruction.has(Traits::MEMORY_OPERAND);
    match mnemonic {
        "push" | "pushf" | "pushfq" => MemoryAccess {
            loads: has_operand,
            stores: true,
        },
        "pop" | "popf" | "popfq" => MemoryAccess {
            loads: true,
            stores: has_operand,
        },
        _ if !has_operand => MemoryAccess::default(),
        "call" => MemoryAccess {
            loads: true,
            stores: false,
        },
        _ if starts_with_any(mnemonic, X86_LOADS_AND_STORES) => MemoryAccess {
            loads: true,
            stores: true,
        },
        _ => MemoryAccess {
            loads: instruction.is_load() || mnemonic.contains("maskmov"),
            stores: instruction.is_store(),
        },
    }
}

fn arm_access(mnemonic: &str) -> MemoryAccess {
    MemoryAccess {
        loads: starts_with_any(mnemonic, ARM_LOADS)
            && !starts_with_any(mnemonic, ARM_AUTHENTICATED_LOADS),
        stores: starts_with_any(mnemonic, ARM_STORES),
    }
}

fn starts_with_any(mnemonic: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| mnemonic.starts_with(start))
}
