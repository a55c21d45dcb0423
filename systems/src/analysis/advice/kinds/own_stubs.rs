//! A shared library that calls its own functions through the PLT, since another library could replace
//! them. That costs a jump each time, and keeps the compiler from inlining them.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Function, FunctionId, FunctionKind};

use super::small_function::{Callees, TIME_OF_CALL};
use crate::analysis::advice::{Adviser, Finding, Language};
use crate::analysis::calls::{Call, Calls};
use crate::binary::{Binary, SymbolKind};
use crate::core::counts::total;
use crate::count::FunctionFit;

/// The stub's load and indirect jump, in the time of instructions.
const TIME_OF_STUB: f64 = 3.0;

const REMEDY: &str = "Compile the library with -fno-semantic-interposition and link it with \
    -Wl,-Bsymbolic-functions, unless its functions must be replaceable through LD_PRELOAD.";

pub fn find(
    callers: Query<&Calls>,
    sampled: Query<(&Function, &FunctionFit)>,
    callees: Callees,
    adviser: Adviser,
) {
    if !adviser.has_own_code() {
        return;
    }
    let binary = adviser.binary();
    let mut by_stub: BTreeMap<Address, Vec<&Call>> = BTreeMap::new();
    for call in callers.iter().flat_map(|calls| calls.iter()) {
        if let Some(stub) = call
            .callee
            .here()
            .filter(|callee| call.executions > 0 && binary.is_plt(*callee))
        {
            by_stub.entry(stub).or_default().push(call);
        }
    }
    let stub_samples = sampled
        .iter()
        .filter(|(function, _)| function.kind == FunctionKind::PltStub);
    let stub_samples: BTreeMap<Address, i64> = stub_samples
        .map(|(stub, fit)| (stub.address, fit.sampled_cost))
        .collect();

    let (mut count, mut cost, mut saving) = (0_i64, 0.0, 0.0);
    let mut hottest: Option<(i64, &Call, FunctionId)> = None;
    for (stub, calls) in by_stub {
        let Some(callee) = own_function_behind(stub, binary) else {
            continue;
        };
        let calls_to_stub = total(calls.iter().map(|call| call.executions));
        let weight = if adviser.has_counts() {
            let inlined = callees.instructions_if_small(callee, &adviser);
            cost += calls_to_stub as f64 * (TIME_OF_STUB + inlined.unwrap_or(0.0));
            saving += calls_to_stub as f64 * (TIME_OF_STUB + inlined.map_or(0.0, |_| TIME_OF_CALL));
            calls_to_stub
        } else {
            let sampled = stub_samples.get(&stub).copied().unwrap_or(0);
            cost += sampled as f64;
            saving += sampled as f64;
            sampled
        };
        count = count.saturating_add(calls_to_stub);
        let own_calls = calls
            .into_iter()
            .filter(|call| adviser.own_line(call.address).is_some());
        if let Some(call) = own_calls.max_by_key(|call| (call.executions, call.address))
            && hottest.is_none_or(|(most, ..)| weight > most)
        {
            hottest = Some((weight, call, callee));
        }
    }

    let count = adviser.has_counts().then_some(count);
    if let Some((_, call, callee)) = hottest
        && adviser.is_frequent(count)
        && matches!(
            adviser.toolchain(call.address).language,
            Language::C | Language::Cpp
        )
    {
        let (library, name) = (binary.file_name(), adviser.name(callee));
        let calls = adviser.many(count, "calls");
        let detail = format!(
            "{library} makes {calls} to its own functions through the PLT, most of all to `{name}`."
        );
        let found = Finding::new("own_function_through_plt", call.address, cost as i64);
        adviser.add(found.saving(saving.min(cost)).detail(detail).remedy(REMEDY));
    }
}

fn own_function_behind(stub: Address, binary: &Binary) -> Option<FunctionId> {
    let name = binary.name(binary.function_at(stub)?.id);
    let named = binary
        .symbols()
        .named(name.strip_suffix("@PLT")?.as_bytes());
    let mut defined = named
        .filter(|symbol| symbol.kind == SymbolKind::Function && !binary.is_plt(symbol.address));
    Some(binary.function_at(defined.next()?.address)?.id)
}
