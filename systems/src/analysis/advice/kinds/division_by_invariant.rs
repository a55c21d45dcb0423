//! A loop that divides by the same value on every turn. A compiler replaces a division by a constant,
//! but not one by a value that it does not know.

use bevy_ecs::prelude::*;
use dynoscope_schemas::Instructions;

use super::invariance::{LoopCode, slow_instruction};
use crate::analysis::advice::{Adviser, Language, Step, Suspect, Work};
use crate::analysis::loops::Loops;

/// What a multiplication or a mask saves, in the time of instructions.
const SAVED_ON_INTEGERS: i64 = 12;
const SAVED_ON_FLOATS: i64 = 4;

pub fn find(functions: Query<(&Instructions, &Loops), With<Suspect>>, adviser: Adviser) {
    functions.par_iter().for_each(|(instructions, loops)| {
        let steps = adviser.steps(instructions);
        for (position, step) in steps.iter().enumerate() {
            let divides = matches!(step.work(), Work::IntegerDivision | Work::FloatDivision);
            if divides
                && adviser.is_frequent(step.executions)
                && adviser.is_written_by_user(step.address())
                && let Some(around) = step.in_loop
            {
                let code = LoopCode::of(&steps, loops, around);
                if has_invariant_divisor(step, &code) {
                    let is_float = step.work() == Work::FloatDivision;
                    let time = if is_float {
                        SAVED_ON_FLOATS
                    } else {
                        SAVED_ON_INTEGERS
                    };
                    let divisions = adviser.many(step.executions, "divisions");
                    let finding =
                        slow_instruction("division_by_invariant", &steps, position, time, &code)
                            .detail(format!(
                                "The loop makes {divisions}, by a value that it does not change."
                            ))
                            .remedy(remedy(is_float, adviser.toolchain(step.address()).language));
                    adviser.add(finding);
                }
            }
        }
    });
}

fn has_invariant_divisor(division: &Step, code: &LoopCode) -> bool {
    match division.behaviour.access {
        Some(_) => code.loads_invariant(division),
        None => code.is_invariant(division.behaviour.divisor, division),
    }
}

fn remedy(is_float: bool, language: Language) -> String {
    if is_float {
        return "Work out 1 / divisor before the loop and multiply by that, if the last digit may differ.".to_owned();
    }
    let library = match language {
        Language::Rust => ", as the strength_reduce crate does",
        Language::C | Language::Cpp => ", as libdivide does",
        _ => "",
    };
    format!(
        "Make the divisor a constant, or a power of two and use `& (divisor - 1)`. Otherwise multiply by \
         a reciprocal that is worked out before the loop{library}."
    )
}
