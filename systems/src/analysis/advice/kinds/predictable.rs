//! Promotion's plan in the terms of the source: an indirect call or a switch that nearly always goes one
//! way.
//!
//! A CPU predicts such a jump well, so testing for that way first saves little by itself. For a call,
//! the gain is that a small callee can then be inlined.

use bevy_ecs::prelude::*;
use dynoscope_schemas::Address;

use super::small_function::{Callees, TIME_OF_CALL};
use crate::analysis::advice::{Adviser, Finding, Language};
use crate::analysis::promotion::{Plan, Site, SiteKind, Target};
use crate::core::diagnostics::{percent, some_of};

/// Of a site's transfers, what its favourite must take.
const FAVOURITE_SHARE: f64 = 0.8;
/// Loading the target and jumping to it, less the test that replaces them, in the time of instructions.
const SAVED_ON_CALL: f64 = 1.0;
const SAVED_ON_SWITCH: f64 = 3.0;
/// Loading the target, the call and the return.
const INSTRUCTIONS_OF_CALL: f64 = 3.0;
/// The bounds check, the load from the table and the jump.
const INSTRUCTIONS_OF_SWITCH: i64 = 5;

const TAKE_TEMPLATE: &str =
    "Take the callable as a template parameter, and not as a `std::function`";

/// The sites that matter, each with its favourite target and where that is.
fn favourites<'a>(
    plan: &'a Plan,
    adviser: &'a Adviser,
) -> impl Iterator<Item = (&'a Site, &'a Target, Address)> {
    let promoted = plan.promoted().iter().filter(|_| adviser.has_counts());
    promoted.filter_map(|planned| {
        let (site, target) = (&planned.site, planned.decision.promoted_targets().first()?);
        let is_favourite = target.count as f64 >= FAVOURITE_SHARE * site.total() as f64;
        let is_notable = adviser.matters(target.count.saturating_mul(INSTRUCTIONS_OF_SWITCH));
        (is_favourite && is_notable && adviser.is_frequent(Some(target.count))).then_some((
            site,
            target,
            target.address?,
        ))
    })
}

pub fn find_calls(plan: Res<Plan>, callees: Callees, adviser: Adviser) {
    for (site, target, address) in favourites(&plan, &adviser) {
        let Some(callee) = adviser.function_at(address) else {
            continue;
        };
        let wrappers: Vec<&str> = adviser.inlined_from_libraries(site.address).collect();
        let is_std_function = wrappers.iter().any(|name| name.contains("function<"));
        // Rust calls a closure through `Fn`.
        let is_users_call = wrappers.iter().all(|name| name.contains("ops::function"));
        let is_users_callee = adviser.own_line(address).is_some();
        if site.kind == SiteKind::JumpTable
            || !(is_std_function || (is_users_call && is_users_callee))
        {
            continue;
        }

        let (whom, remedy) = if is_std_function {
            ("one callable".to_owned(), TAKE_TEMPLATE.to_owned())
        } else {
            let name = adviser.name(callee);
            let language = adviser.toolchain(site.address).language;
            (format!("`{name}`"), call_directly(&name, language))
        };
        let inlined = callees.instructions_if_small(callee, &adviser);
        let cost = target.count as f64 * (INSTRUCTIONS_OF_CALL + inlined.unwrap_or(0.0));
        let saving = target.count as f64 * inlined.map_or(SAVED_ON_CALL, |_| TIME_OF_CALL);
        let calls = adviser.many(Some(site.total()), "calls");
        let share = percent(target.count, site.total());
        let found = Finding::new("predictable_indirect_call", site.address, cost as i64)
            .saving(saving.min(cost))
            .detail(format!("The line makes {calls}, {share} to {whom}."))
            .remedy(format!("{remedy}, so that it can be inlined."));
        adviser.add(found);
    }
}

fn call_directly(name: &str, language: Language) -> String {
    let is_method = name
        .trim_start_matches("(anonymous namespace)::")
        .contains("::");
    match language {
        Language::Cpp if is_method => {
            format!(
                "Test for that class first, by a tag or `typeid`, and call `{name}` on it directly"
            )
        }
        Language::Rust => {
            format!(
                "Make the caller generic, or use an enum in place of `dyn`, and call `{name}` directly"
            )
        }
        Language::Go => format!("Assert the concrete type first and call `{name}` directly"),
        _ => format!("Compare the pointer with `{name}` first and call that directly"),
    }
}

pub fn find_switches(plan: Res<Plan>, adviser: Adviser) {
    for (site, target, address) in favourites(&plan, &adviser) {
        if site.kind != SiteKind::JumpTable || !adviser.is_written_by_user(site.address) {
            continue;
        }
        let values = some_of(target.case_values.iter().map(i64::to_string));
        let line = adviser.own_line(address).and_then(|frame| frame.line());
        let language = adviser.toolchain(site.address).language;
        // Rust's values are those of the enum's layout, which its source does not show.
        let case = match (line, values.is_empty() || language == Language::Rust) {
            (Some(line), true) => format!("the case at line {line}"),
            (Some(line), false) => format!("case {values} at line {line}"),
            (None, false) => format!("case {values}"),
            (None, true) => continue,
        };
        let remedy = match language {
            Language::Rust => format!("Handle {case} in an `if let` before the `match`."),
            Language::C | Language::Cpp => {
                format!("Handle {case} in an `if (__builtin_expect(..., 1))` before the `switch`.")
            }
            _ => format!("Handle {case} in an `if` before the `switch`."),
        };
        let (jumps, share) = (
            adviser.many(Some(site.total()), "jumps"),
            percent(target.count, site.total()),
        );
        let cost = site.total().saturating_mul(INSTRUCTIONS_OF_SWITCH);
        let found = Finding::new("predictable_switch", site.address, cost)
            .saving(target.count as f64 * SAVED_ON_SWITCH)
            .detail(format!(
                "The switch makes {jumps} through a table, {share} to {case}."
            ))
            .remedy(remedy);
        adviser.add(found);
    }
}
