//! An atomic operation on each turn of a loop. It counts as one instruction, and takes as long as
//! dozens, or hundreds if threads compete.

use bevy_ecs::prelude::*;
use dynoscope_schemas::Instructions;

use super::invariance::{LoopCode, slow_instruction};
use crate::analysis::advice::{Adviser, Finding, Language, Step, Suspect};
use crate::analysis::loops::Loops;
use crate::isa::RegisterSet;

/// In the time of instructions, where no other thread competes.
const SAVED_EACH: i64 = 25;
/// On AArch64 an exclusive store is in a loop of its own, of at most this many instructions.
const LONGEST_RETRY: usize = 6;

const COUNTED_POINTERS: [&str; 5] = [
    "sync::Arc",
    "shared_ptr",
    "shared_count",
    "_Sp_counted",
    "weak_count",
];
const LOCKS: [&str; 3] = ["Mutex", "RwLock", "mutex"];

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    ReferenceCount,
    Lock,
    Counter,
}

pub fn find(functions: Query<(&Instructions, &Loops), With<Suspect>>, adviser: Adviser) {
    functions.par_iter().for_each(|(instructions, loops)| {
        let steps = adviser.steps(instructions);
        for (position, step) in steps.iter().enumerate() {
            if adviser.is_frequent(step.executions)
                && let Some(address) = address_of_atomic(step, &adviser)
                && let Some(code) = loop_around(step, &steps, loops)
                && let Some(purpose) = purpose_of(step, &adviser)
                // Counters all over an array have no one total to keep aside.
                && (purpose == Purpose::ReferenceCount || code.is_invariant(address, step))
            {
                let found = slow_instruction("atomic_in_loop", &steps, position, SAVED_EACH, &code);
                adviser.add(describe(found, step, purpose, &adviser));
            }
        }
    });
}

/// The registers that hold its address. On AArch64 compilers call a helper, whose second argument it is.
fn address_of_atomic(step: &Step, adviser: &Adviser) -> Option<RegisterSet> {
    if step.is_locked {
        // A locked `or` of nothing into the stack is a fence.
        let is_fence = step.is_stack && adviser.binary().mnemonic(&step.instruction) == "or";
        let access = step.behaviour.access.filter(|_| !is_fence);
        return Some(RegisterSet::of_address(access?.memory));
    }
    let binary = adviser.binary();
    let callee = step
        .instruction
        .target()
        .filter(|_| step.instruction.flow().is_call());
    let name = binary.name(binary.function_at(callee?)?.id);
    let operation = name.strip_prefix("__aarch64_")?;
    let [_, second, _] = binary.isa().argument_registers();
    operation
        .starts_with("ld")
        .then(|| RegisterSet::general(second))
}

fn loop_around<'a>(step: &Step, steps: &[&'a Step], loops: &Loops) -> Option<LoopCode<'a>> {
    let innermost = LoopCode::of(steps, loops, step.in_loop?);
    let is_exclusive_store = step.is_locked && !step.instruction.is_load();
    if is_exclusive_store && innermost.0.len() <= LONGEST_RETRY {
        return Some(LoopCode::of(steps, loops, loops[step.in_loop?].parent?));
    }
    Some(innermost)
}

/// `None` for an exchange or a comparison that is no lock's: those are part of an algorithm, or a wait.
fn purpose_of(step: &Step, adviser: &Adviser) -> Option<Purpose> {
    let inlined: Vec<&str> = adviser.inlined_from_libraries(step.address()).collect();
    let is_in = |texts: &[&str]| {
        texts
            .iter()
            .any(|text| inlined.iter().any(|name| name.contains(text)))
    };
    let mnemonic = adviser.binary().mnemonic(&step.instruction);
    if is_in(&COUNTED_POINTERS) {
        Some(Purpose::ReferenceCount)
    } else if is_in(&LOCKS) {
        // Unlocking is on another line, and goes with it.
        (!is_in(&["unlock"])).then_some(Purpose::Lock)
    } else {
        let exchanges = ["xchg", "cmpxchg", "cas", "swp"];
        (!exchanges.iter().any(|start| mnemonic.starts_with(start))).then_some(Purpose::Counter)
    }
}

fn describe(finding: Finding, step: &Step, purpose: Purpose, adviser: &Adviser) -> Finding {
    let operations = adviser.many(step.executions, "atomic operations");
    let is_rust = adviser.toolchain(step.address()).language == Language::Rust;
    let (detail, remedy) = match purpose {
        Purpose::Counter => (
            "on one variable",
            "Add up in a local variable, and update the atomic once after the loop, or once for each batch.",
        ),
        Purpose::Lock => (
            "to take one lock",
            "Take the lock once before the loop, or gather the results locally and take it once for each batch.",
        ),
        Purpose::ReferenceCount if is_rust => (
            "on reference counts",
            "Borrow the value with `&`, and do not clone its `Arc` in the loop.",
        ),
        Purpose::ReferenceCount => (
            "on reference counts",
            "Take the `shared_ptr` by `const &`, or pass the object itself, so that the loop does not copy it.",
        ),
    };
    finding
        .detail(format!("The loop makes {operations} {detail}."))
        .remedy(remedy)
}
