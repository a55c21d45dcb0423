//! Code whose instructions are not used for what they were made for: retpolines, calls that only
//! read the program counter, and functions that run on into the next.

use dynoscope_schemas::{Address, Flow, Function, FunctionKind, Instruction, Traits};

use super::Code;
use crate::binary::Binary;
use crate::isa::Operation;

/// Bytes of padding that a function may run through to reach the next.
const MAX_PADDING: u64 = 128;

/// Whether this is a call to the very next instruction, which control simply goes on to.
#[inline]
pub fn is_call_to_next(instruction: &Instruction) -> bool {
    instruction.flow() == Flow::Call && instruction.target() == Some(instruction.end())
}

/// Whether this is the `ret` of a retpoline. It is an indirect jump, since the instruction before
/// it overwrites the return address.
#[inline]
pub fn is_retpoline_jump(binary: &Binary, code: &[Instruction], position: usize) -> bool {
    let Some(previous) = position.checked_sub(1).map(|previous| &code[previous]) else {
        return false;
    };
    if code[position].flow() != Flow::Return || !previous.is_store() || !binary.is_x86() {
        return false;
    }
    let [stack_pointer, _] = binary.isa().stack_registers();
    match binary.effect(previous).operation {
        Operation::Store { to, .. } => {
            to.base == Some(stack_pointer) && to.index.is_none() && to.displacement == 0
        }
        _ => false,
    }
}

/// Whether this is the `call` of a retpoline. Only speculation returns from it, into a loop of
/// `pause` or `lfence`.
pub fn is_retpoline_call(binary: &Binary, code: &Code, call: usize) -> bool {
    let Some(target) = code[call]
        .target()
        .and_then(|target| code.position_of(target))
    else {
        return false;
    };
    let trap = code.get(call + 1..target).unwrap_or_default();
    trap.first()
        .is_some_and(|first| matches!(binary.mnemonic(first), "pause" | "lfence"))
}

/// The function that hand-written code reaches by running off the end of this one.
pub fn function_run_into<'a>(binary: &'a Binary, function: &Function) -> Option<&'a Function> {
    let next = binary.functions().get(function.id.index() + 1)?;
    let are_ordinary =
        function.kind == FunctionKind::Function && next.kind == FunctionKind::Function;
    if !are_ordinary || seems_to_end_in_transfer(binary, function) {
        return None;
    }

    let code = Code::decode(binary, function.id);
    let own_code = &code[code.parts().next()?];
    let last = own_code
        .iter()
        .rfind(|instruction| !instruction.has(Traits::NOP))?;
    let runs_on = matches!(last.flow(), Flow::Next | Flow::Conditional);
    (runs_on && is_padding(binary, function.end(), next.address)).then_some(next)
}

/// Looks only at the last bytes, which settles nearly every compiled function without decoding it.
fn seems_to_end_in_transfer(binary: &Binary, function: &Function) -> bool {
    let sizes: &[u64] = if binary.is_x86() { &[1, 5, 2] } else { &[4] };
    sizes.iter().any(|size| {
        let start = Address(function.end().0.wrapping_sub(*size));
        binary.decode_at(start).is_some_and(|instruction| {
            let flow = instruction.flow();
            instruction.end() == function.end()
                && matches!(flow, Flow::Return | Flow::Jump | Flow::Call)
        })
    })
}

fn is_padding(binary: &Binary, mut start: Address, end: Address) -> bool {
    if end - start > MAX_PADDING {
        return false;
    }
    while start < end {
        match binary.decode_at(start) {
            Some(instruction) if instruction.has(Traits::NOP) => start = instruction.end(),
            _ => return false,
        }
    }
    start == end
}
