//! Exceptions that jump to their handler, as OCaml's do on x86-64. No table describes them.
//!
//! The handlers form a list on the stack, whose head is a slot in memory.
//!
//! ```text
//! try:     lea  r11, [handler]      leave:  pop [head]       raise:  mov rsp, [head]
//!          push r11                         add rsp, 8               pop [head]
//!          push [head]                                               ret, or pop r11 and jmp r11
//!          mov  [head], rsp
//! ```

use std::mem;

use dynoscope_schemas::{Flow, Instruction};

use super::{Code, InstructionEdge, Structure};
use crate::binary::Binary;
use crate::isa::{Operation, Place};

/// The most instructions of a raise, before its `ret` or jump.
const RAISE_LENGTH: usize = 4;

/// From the start of each `try` to its handler, sorted by source.
pub fn find_tries(binary: &Binary, code: &Code) -> Vec<InstructionEdge> {
    if !binary.is_x86() {
        return Vec::new();
    }
    let mut tries = Vec::new();
    for (position, instruction) in code.iter().enumerate() {
        if let Some(address) = instruction.reference()
            && !instruction.is_load()
            && let Some(handler) = code.position_of(address)
            && links_handler(binary, &code[position + 1..])
        {
            tries.push(InstructionEdge::new(position, handler));
        }
    }
    tries
}

/// Whether these instructions start by putting an address on the list of handlers. The runtime
/// writes the first entry of a new stack before it switches to that.
fn links_handler(binary: &Binary, code: &[Instruction]) -> bool {
    match code {
        [push, link, head, ..] if push.is_store() && copies_memory(link) => {
            stores_stack_pointer(binary, head)
        }
        [address, _, link, head, switch, ..] => {
            address.is_store()
                && link.is_store()
                && head.is_store()
                && switches_stack(binary, switch)
        }
        _ => false,
    }
}

/// Whether these instructions end in a raise.
pub fn ends_in_raise(binary: &Binary, code: &[Instruction]) -> bool {
    let Some((last, before)) = code.split_last() else {
        return false;
    };
    if !matches!(last.flow(), Flow::Return | Flow::IndirectJump) {
        return false;
    }
    let straight = straight_end(before, RAISE_LENGTH);
    straight.iter().any(|pop| unlinks_handler(binary, pop))
        && straight.iter().any(|load| switches_stack(binary, load))
}

/// Whether these instructions end by leaving their stack frame behind, as any `longjmp` does.
pub fn ends_on_another_stack(binary: &Binary, code: &[Instruction]) -> bool {
    /// Enough to restore the saved registers after the stack pointer.
    const LONGEST_RESTORING: usize = 16;

    let straight = straight_end(code, LONGEST_RESTORING);
    straight.iter().any(|load| switches_stack(binary, load))
}

/// From each call in a `try` to the innermost handler around it. `jumps` are sorted by source.
pub fn find_throws(
    binary: &Binary,
    code: &Code,
    structure: &Structure,
    jumps: &[InstructionEdge],
    falls_through: impl Fn(usize) -> bool,
) -> Vec<InstructionEdge> {
    let tries = &structure.tries;
    // By `try`, the one around it.
    let mut outer: Vec<Option<usize>> = vec![None; tries.len()];
    let mut is_visited = vec![false; code.len()];
    let mut throws = Vec::new();
    let mut pending = vec![(0, None)];
    while let Some((position, mut innermost)) = pending.pop() {
        if mem::replace(&mut is_visited[position], true) {
            continue;
        }
        let instruction = &code[position];
        if let Some(entered) = index_from(tries, position) {
            pending.push((tries[entered].target as usize, innermost));
            outer[entered] = innermost.replace(entered);
        } else if let Some(around) = innermost {
            if instruction.flow().is_call() {
                throws.push(InstructionEdge::new(
                    position,
                    tries[around].target as usize,
                ));
            } else if unlinks_handler(binary, instruction) {
                innermost = outer[around];
            }
        }

        let jump = index_from(jumps, position).map(|index| jumps[index].target);
        let tables = structure.tables_of(position).iter();
        let cases = tables.flat_map(|table| table.targets.iter().flatten().copied());
        pending.extend(cases.chain(jump).map(|target| (target as usize, innermost)));
        if falls_through(position) {
            pending.push((position + 1, innermost));
        }
    }
    throws
}

fn index_from(edges: &[InstructionEdge], source: usize) -> Option<usize> {
    edges
        .binary_search_by_key(&source, |edge| edge.source as usize)
        .ok()
}

/// The last instructions, up to `most`, that only go on to the next.
fn straight_end(code: &[Instruction], most: usize) -> &[Instruction] {
    let from_end = code.iter().rev().take(most);
    let length = from_end
        .take_while(|instruction| instruction.flow() == Flow::Next)
        .count();
    &code[code.len() - length..]
}

fn copies_memory(instruction: &Instruction) -> bool {
    instruction.is_load() && instruction.is_store()
}

/// Whether this pops the stack into memory.
fn unlinks_handler(binary: &Binary, instruction: &Instruction) -> bool {
    copies_memory(instruction) && binary.effect(instruction).shrinks_stack
}

fn stores_stack_pointer(binary: &Binary, instruction: &Instruction) -> bool {
    let [stack_pointer, _] = binary.isa().stack_registers();
    let operation = binary.effect(instruction).operation;
    matches!(operation, Operation::Store { from, .. } if from == stack_pointer)
}

/// Whether this sets the stack pointer from something other than the current frame.
fn switches_stack(binary: &Binary, instruction: &Instruction) -> bool {
    let of_frame = binary.isa().stack_registers();
    let [stack_pointer, _] = of_frame;
    let (to, source) = match binary.effect(instruction).operation {
        Operation::Copy { to, from, .. } => match from {
            Place::Register(register) => (to, Some(register)),
            Place::Memory(memory) => (to, memory.base),
        },
        Operation::Sum { to, terms, .. } => (to, terms.base),
        _ => return false,
    };
    to == stack_pointer && source.is_none_or(|source| !of_frame.contains(&source))
}
