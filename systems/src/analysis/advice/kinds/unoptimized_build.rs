//! Hot code that was compiled without optimisation.
//!
//! Only gcc records its flags, so this goes by the code: without optimisation every variable lives on
//! the stack, and no register carries a value from one block to the next.

use std::sync::Mutex;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Function, Instructions};

use crate::analysis::advice::suspects::inputs_of;
use crate::analysis::advice::{Adviser, Finding, Language, Step, Suspect, Toolchain};
use crate::core::counts::total;
use crate::core::diagnostics::{lock, percent};
use crate::isa::RegisterSet;

/// Of the run. It silences all other findings, so a small harness is not enough.
const LEAST_SHARE: f64 = 0.1;
const SAVED_SHARE: f64 = 0.65;
/// Of a function's instructions, those that name a place on the stack.
const STACK_SHARE: f64 = 0.25;
/// Of its blocks, those that read a register from an earlier one, as after `?:`.
const CARRYING_SHARE: f64 = 0.25;

/// A function that was not optimised.
struct Unoptimized {
    cost: i64,
    /// The part of that which is on the stack.
    stack_cost: i64,
    entry: Address,
    /// Its costliest instruction that has an own line.
    own_site: Option<Address>,
}

pub fn find(functions: Query<(&Function, &Suspect, &Instructions)>, adviser: Adviser) {
    let found = Mutex::new(Vec::new());
    functions
        .par_iter()
        .for_each(|(function, suspect, instructions)| {
            let steps = adviser.steps(instructions);
            if may_be_unoptimized(&adviser.toolchain(function.address))
                && keeps_all_on_stack(&steps, &adviser)
            {
                let own = steps
                    .iter()
                    .filter(|step| adviser.own_line(step.address()).is_some());
                lock(&found).push(Unoptimized {
                    cost: suspect.self_cost,
                    stack_cost: total(
                        steps
                            .iter()
                            .filter(|step| step.is_stack)
                            .map(|step| step.cost),
                    ),
                    entry: function.address,
                    own_site: own.max_by_key(|step| step.cost).map(|step| step.address()),
                });
            }
        });

    let found = lock(&found);
    let cost = total(found.iter().map(|function| function.cost));
    let costliest = found
        .iter()
        .max_by_key(|one| (one.own_site.is_some(), one.cost, one.entry));
    let is_notable = cost as f64 >= LEAST_SHARE * adviser.whole_cost() as f64;
    let Some(costliest) = costliest.filter(|_| is_notable) else {
        return;
    };
    // Without inlining, all of the cost may be in a library's templates.
    let site = costliest
        .own_site
        .or(adviser.costliest_own_site())
        .unwrap_or(costliest.entry);

    let on_stack = percent(
        total(found.iter().map(|function| function.stack_cost)),
        cost,
    );
    let detail = format!(
        "At least {} is in code of {} that was compiled without optimisation, \
         and {on_stack} of that moves values to and from the stack.",
        adviser.share(cost),
        adviser.binary().file_name()
    );
    let remedy = match adviser.toolchain(site).language {
        Language::Rust => "Build with `cargo build --release`, or give rustc -O, and record again.",
        Language::Go => "Build without `-gcflags='-N -l'`, and record again.",
        _ => "Compile with `-O2 -g` (CMake: -DCMAKE_BUILD_TYPE=RelWithDebInfo), and record again.",
    };
    let mut finding =
        Finding::new("unoptimized_build", site, cost).saving(cost as f64 * SAVED_SHARE);
    finding.stands_alone = true;
    adviser.add(finding.detail(detail).remedy(remedy));
}

fn may_be_unoptimized(toolchain: &Toolchain) -> bool {
    match toolchain.language {
        Language::Other => false,
        // Go always keeps values on the stack across calls, but records its flags.
        Language::Go => toolchain.producer.contains("-N"),
        _ => toolchain.gcc_level().is_none_or(|level| level == "0"),
    }
}

fn keeps_all_on_stack(steps: &[&Step], adviser: &Adviser) -> bool {
    let on_stack = steps
        .iter()
        .filter(|step| step.is_stack && step.behaviour.access.is_some());
    if (on_stack.count() as f64) < STACK_SHARE * steps.len() as f64 {
        return false;
    }
    let blocks: Vec<&[&Step]> = steps
        .chunk_by(|left, right| left.block == right.block)
        .collect();
    let stack_registers = adviser
        .binary()
        .isa()
        .stack_registers()
        .map(RegisterSet::general);
    let variables = RegisterSet::ALL_GENERAL.without(stack_registers.into_iter().collect());
    let carrying = blocks[1..]
        .iter()
        .filter(|block| reads_from_before(block).meets(variables));
    let carries_few = carrying.count() as f64 <= CARRYING_SHARE * (blocks.len() - 1) as f64;
    carries_few && stores_more_than_it_must(blocks[0], steps)
}

fn reads_from_before(block: &[&Step]) -> RegisterSet {
    // A return reads the link register, or a result that was left in place.
    let steps = block.iter().copied();
    inputs_of(steps.filter(|step| step.instruction.flow().continues()))
}

/// The entry puts arguments or first values on the stack, and other code fetches them from there.
fn stores_more_than_it_must(entry: &[&Step], steps: &[&Step]) -> bool {
    let slot = |step: &Step| {
        step.behaviour
            .access
            .filter(|_| step.is_stack)
            .map(|access| access.memory)
    };
    let stores = entry.iter().filter(|step| step.instruction.is_store());
    let loads: Vec<_> = steps
        .iter()
        .filter(|step| step.instruction.is_load())
        .filter_map(|step| slot(step))
        .collect();
    stores
        .filter_map(|step| slot(step))
        .any(|stored| loads.contains(&stored))
}
