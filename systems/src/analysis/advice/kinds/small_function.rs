//! A function of the user's that is so small that calling it costs about as much as its work.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Address, Counter, DynoStats, FunctionId, FunctionKind, Hits};

use crate::analysis::advice::{Adviser, Finding, Language};
use crate::analysis::calls::{Call, CallKind, Calls};
use crate::binary::FunctionEntities;
use crate::core::counts::total;
use crate::core::file::file_name;

/// The call, the return, and moving arguments and saved values about, in the time of instructions.
pub const TIME_OF_CALL: f64 = 5.0;
/// A callee is small if a call runs at most this many instructions, and it has at most that many.
const MOST_EXECUTED: f64 = 16.0;
const MOST_INSTRUCTIONS: usize = 48;

#[derive(SystemParam)]
pub struct Callees<'w, 's> {
    entities: Res<'w, FunctionEntities>,
    functions: Query<'w, 's, (&'static Hits, &'static DynoStats, &'static Calls)>,
}

impl Callees<'_, '_> {
    /// The instructions that a call to it runs on average, if it is small and hardly ever calls on.
    pub fn instructions_if_small(&self, function: FunctionId, adviser: &Adviser) -> Option<f64> {
        let (hits, stats, calls) = self.functions.get(self.entities.get(function)).ok()?;
        let entries = hits.count.filter(|count| *count > 0)?;
        let each = stats.get()?[Counter::Instructions] as f64 / entries as f64;
        let calls_on = total(calls.iter().map(|call| call.executions)) > entries / 10;
        let is_small =
            each <= MOST_EXECUTED && adviser.decoded.length_of(function) <= MOST_INSTRUCTIONS;
        (is_small && !calls_on).then_some(each)
    }
}

pub fn find(callers: Query<&Calls>, callees: Callees, adviser: Adviser) {
    if !adviser.has_counts() || !adviser.has_own_code() {
        return;
    }
    // A site with less is a negligible part of what a finding needs.
    let is_notable = |call: &&Call| {
        call.kind == CallKind::Direct && adviser.matters(call.executions.saturating_mul(100))
    };
    let mut by_callee: BTreeMap<Address, Vec<&Call>> = BTreeMap::new();
    for call in callers
        .iter()
        .flat_map(|calls| calls.iter().filter(is_notable))
    {
        if let Some(callee) = call
            .callee
            .here()
            .filter(|_| adviser.own_line(call.address).is_some())
        {
            by_callee.entry(callee).or_default().push(call);
        }
    }
    for (callee, calls) in by_callee {
        if let Some(finding) = judge(callee, &calls, &callees, &adviser) {
            adviser.add(finding);
        }
    }
}

fn judge(entry: Address, calls: &[&Call], callees: &Callees, adviser: &Adviser) -> Option<Finding> {
    let callee = adviser.binary().function_at(entry)?;
    let definition = adviser
        .frames(entry)
        .last()
        .filter(|frame| adviser.is_own(frame))?;
    let each = callees.instructions_if_small(callee.id, adviser)?;
    let count = total(calls.iter().map(|call| call.executions));
    let hottest = calls
        .iter()
        .max_by_key(|call| (call.executions, call.address))?;
    if callee.kind != FunctionKind::Function
        || callee.address != entry
        || !adviser.is_frequent(Some(count))
    {
        return None;
    }

    let name = adviser.name(callee.id);
    let file = file_name(definition.file());
    let is_same_unit = adviser.are_in_one_unit(hottest.address, entry);
    let remedy = match adviser.toolchain(entry).language {
        Language::Rust if is_same_unit => format!(
            "Mark `{name}` in {file} `#[inline(always)]`, and remove any `#[inline(never)]`."
        ),
        Language::Rust => {
            format!("Mark `{name}` in {file} `#[inline]`, or set `lto = true` in Cargo's profile.")
        }
        Language::C | Language::Cpp if is_same_unit => {
            format!(
                "Mark `{name}` in {file} `inline __attribute__((always_inline))`, and remove any `noinline`."
            )
        }
        Language::C | Language::Cpp => {
            format!(
                "Compile and link with -flto, or move `{name}` from {file} to a header as an inline function."
            )
        }
        Language::Go => {
            format!("Simplify `{name}` until `go build -gcflags=-m` says that it can be inlined.")
        }
        Language::Other => return None,
    };
    let calls = adviser.many(Some(count), "calls");
    let cost = (count as f64 * (each + 1.0)) as i64;
    let found = Finding::new("small_function_not_inlined", hottest.address, cost)
        .saving((count as f64 * TIME_OF_CALL).min(cost as f64))
        .detail(format!(
            "There are {calls} to `{name}`, which runs {each:.0} instructions each time."
        ))
        .remedy(remedy);
    Some(found)
}
