//! The parts of the JSON that both views share.

use dynoscope_schemas::KnownCounters;
use dynoscope_systems::analysis::dyno::FunctionCounters;
use dynoscope_systems::analysis::opcodes::Histogram;
use dynoscope_systems::binary::Binary;
use serde_json::{Value, json};

use super::selection::Scale;
use crate::render::counters_json;

pub fn functions(
    ranked: &[FunctionCounters],
    binary: &Binary,
    scale: Scale,
    has_mispredicts: bool,
) -> Value {
    let mut functions = Vec::new();
    for FunctionCounters { id, counters } in ranked {
        let counters = &scale.counters(counters);
        functions.push(json!({
            "name": binary.name(*id),
            "demangled": binary.demangled(*id),
            "address": binary.function(*id).address.0,
            "counters": counters_json(KnownCounters { counters, has_mispredicts }),
        }));
    }
    Value::Array(functions)
}

pub fn opcodes(histogram: &Histogram, scale: Scale) -> Value {
    let mut opcodes = Vec::new();
    for opcode in histogram.ranked() {
        let mut places = Vec::new();
        for place in &opcode.places {
            let executions = scale.count(place.executions);
            places.push(json!({"address": place.address.0, "executions": executions}));
        }
        opcodes.push(json!({
            "mnemonic": opcode.mnemonic,
            "executions": scale.count(opcode.executions),
            "places": places,
        }));
    }
    Value::Array(opcodes)
}
