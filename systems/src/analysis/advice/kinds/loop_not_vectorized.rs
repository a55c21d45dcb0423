//! A long, simple loop of scalar arithmetic, with the likely reason why the compiler left it so.
//!
//! Without a likely reason there is nothing to advise, and no finding.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Instructions};

use super::invariance::LoopCode;
use super::scalar_loop::{self, ScalarLoop};
use crate::analysis::advice::words::rounded;
use crate::analysis::advice::{Adviser, Finding, Language, Step, Suspect, Toolchain};
use crate::analysis::loops::Loops;

/// Elements in a pass through the loop, on average. Below this, getting vectors going eats their gain.
const FEWEST_ELEMENTS: i64 = 32;
/// Every CPU has vectors of this size.
const VECTOR_BYTES: f64 = 16.0;
/// Memory, and what is left over, keep a loop from its full gain.
const EFFICIENCY: f64 = 0.8;

pub fn find(functions: Query<(&Suspect, &Instructions, &Loops)>, adviser: Adviser) {
    if !adviser.has_counts() {
        return;
    }
    functions
        .par_iter()
        .for_each(|(suspect, instructions, loops)| {
            let steps = adviser.steps(instructions);
            for (position, found) in loops.iter().enumerate() {
                let is_innermost = loops.iter().all(|other| other.parent != Some(position));
                if !is_innermost
                    || !adviser.matters(found.instructions.unwrap_or(0))
                    || !adviser.is_frequent(found.iterations)
                {
                    continue;
                }
                let code = LoopCode::of(&steps, loops, position);
                if let Some(line) = &suspect.loop_lines[position]
                    && let Some((turns, entries)) = found.iterations.zip(found.entries)
                    && is_straight(&code.0)
                    && let Some(scalar) =
                        scalar_loop::recognize(&in_order_of_turn(&code.0, found.address))
                    && let elements =
                        turns.saturating_mul(scalar.elements_per_turn) / entries.max(1)
                    && elements >= FEWEST_ELEMENTS
                    && let Some((obstacle, remedy)) =
                        obstacle(&scalar, &adviser.toolchain(found.address))
                {
                    let lanes = (VECTOR_BYTES / f64::from(scalar.element_bytes)).max(2.0);
                    let detail = format!(
                        "The loop handles {} elements a pass, one at a time, in {}. {obstacle}",
                        rounded(elements),
                        adviser.many(Some(turns), "turns")
                    );
                    let finding = Finding::new("loop_not_vectorized", found.address, code.cost())
                        .saving(code.cost() as f64 * (1.0 - 1.0 / lanes) * EFFICIENCY)
                        .on_line(line);
                    adviser.add(finding.detail(detail).remedy(remedy));
                }
            }
        });
}

/// Whether every turn runs all of it, as far as the last turn of each pass allows.
fn is_straight(code: &[&Step]) -> bool {
    let counts = code.iter().map(|step| step.executions.unwrap_or(0));
    let (least, most) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
    least as f64 >= most as f64 * (1.0 - 2.0 / FEWEST_ELEMENTS as f64)
}

/// The header need not be the loop's first block.
fn in_order_of_turn<'a>(code: &[&'a Step], header: Address) -> Vec<&'a Step> {
    let first = code
        .iter()
        .position(|step| step.address() == header)
        .unwrap_or(0);
    [&code[first..], &code[..first]].concat()
}

/// The obstacle, and the remedy.
fn obstacle(scalar: &ScalarLoop, toolchain: &Toolchain) -> Option<(&'static str, String)> {
    let is_rust = match toolchain.language {
        Language::Rust => true,
        Language::C | Language::Cpp => false,
        _ => return None,
    };
    let is_timid = toolchain
        .gcc_level()
        .is_some_and(|level| !matches!(level, "3" | "fast"));
    let and_flag = if is_timid {
        " Compile the file with -O3 too."
    } else {
        ""
    };

    let (obstacle, remedy) = if scalar.stores_total {
        (
            "It stores its total in each iteration, since that may lie in the array.",
            "Add up in a local variable, and store that after the loop.",
        )
    } else if scalar.has_float_sum {
        let remedy = if is_rust {
            "If the last digits may differ, keep eight partial sums over `chunks_exact(8)`, and add those up at the end."
        } else {
            "If the last digits may differ, put `#pragma omp simd reduction(+: total)` before it, and compile with -fopenmp-simd."
        };
        ("A compiler may not reorder a floating-point sum.", remedy)
    } else if scalar.extra_exits > 0 && is_rust {
        (
            "It checks bounds in each iteration.",
            "Iterate with `iter` and `zip`, or cut the slices to one length before the loop.",
        )
    } else if scalar.extra_exits > 0 {
        return None;
    } else if is_timid {
        let obstacle =
            "Below -O3, gcc vectorises a loop only if it needs no test and leaves no remainder.";
        let remedy =
            "Compile the file with -O3, or with -ftree-vectorize -fvect-cost-model=dynamic.";
        return Some((obstacle, remedy.to_owned()));
    } else if scalar.stores_elements && scalar.arrays > 1 && !is_rust {
        (
            "Its arrays may overlap, for all that the compiler knows.",
            "If they never do, declare their pointers `__restrict`.",
        )
    } else {
        return None;
    };
    Some((obstacle, format!("{remedy}{and_flag}")))
}
