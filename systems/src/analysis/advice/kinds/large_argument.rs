//! A large structure that is passed by value. C and C++ copy it to the top of the stack, with `rep movs`
//! or `memcpy`.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Instructions};

use crate::analysis::advice::activity::Activities;
use crate::analysis::advice::{Adviser, Finding, Language, Suspect};
use crate::core::counts::total;
use crate::isa::{Operation, Place};

pub fn find(functions: Query<&Instructions, With<Suspect>>, adviser: Adviser) {
    let add = |site: Address, cost: i64, calls: Option<i64>| {
        if adviser.matters(cost)
            && adviser.is_frequent(calls)
            && copies_to_top_of_stack(site, &adviser)
        {
            let (times, share) = (adviser.many(calls, "times"), adviser.share(cost));
            let remedy = match adviser.toolchain(site).language {
                Language::C => "Pass a `const` pointer to it.",
                Language::Cpp => "Pass it by `const &`.",
                _ => return,
            };
            let detail = format!("A large argument is copied {times}, which takes {share}.");
            adviser.add(
                Finding::new("repeated_copy", site, cost)
                    .detail(detail)
                    .remedy(remedy),
            );
        }
    };
    functions.par_iter().for_each(|instructions| {
        let steps = adviser.steps(instructions);
        for (position, step) in steps.iter().enumerate() {
            if step.behaviour.is_repeated && step.instruction.is_load() {
                let following = steps
                    .get(position + 1)
                    .filter(|_| step.executions.is_none());
                let cost = step
                    .cost
                    .saturating_add(following.map_or(0, |next| next.cost));
                add(step.address(), cost, step.executions);
            }
        }
    });
    for work in adviser.library_work_by_site() {
        let copies = work
            .iter()
            .filter(|part| part.activities == Activities::COPYING);
        let cost = total(copies.map(|part| part.cost));
        if adviser.matters(cost) {
            let site = work[0].site;
            add(
                site,
                cost,
                adviser.call_site(site).and_then(|site| site.executions),
            );
        }
    }
}

/// The stack pointer may point at a local array too, but then no call follows on the same line.
fn copies_to_top_of_stack(copy: Address, adviser: &Adviser) -> bool {
    let binary = adviser.binary();
    let [destination, ..] = binary.isa().argument_registers();
    let [stack_pointer, _] = binary.isa().stack_registers();
    let before = adviser.code_before(copy);
    let mut effects = before.iter().map(|instruction| binary.effect(instruction));
    let setter = effects.find(|effect| effect.writes(destination));
    let is_top = setter.is_some_and(|effect| {
        matches!(effect.operation, Operation::Copy { from, .. } if from == Place::Register(stack_pointer))
    });

    let code = adviser
        .function_at(copy)
        .map(|function| adviser.decoded.code_of(function));
    let next_call = code.as_ref().and_then(|code| {
        let after = code[code.position_of(copy)? + 1..].iter();
        after
            .take_while(|one| !one.flow().ends_block())
            .find(|one| one.flow().is_call())
    });
    is_top
        && next_call.is_some_and(|call| adviser.own_line(call.address()) == adviser.own_line(copy))
}
