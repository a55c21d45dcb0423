//! A function with its callers, blocks, instructions and edges, as JSON.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::ShownFunction;
use super::code::{ListedBlock, ListedEdge, ListedInstruction};
use crate::answers::naming::{FunctionKeys, with_keys};
use crate::results::FunctionExt;

impl Serialize for ShownFunction<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        function_json(self).serialize(serializer)
    }
}

fn function_json(shown: &ShownFunction) -> Value {
    let mut callers = Vec::new();
    for call in &shown.callers {
        let caller = json!({
            "address": call.address.0,
            "demangled": shown.functions.function_name(Some(call.address)),
            "executions": call.executions,
        });
        let keys = FunctionKeys::at(shown.functions, Some(call.address));
        callers.push(with_keys(caller, keys));
    }
    let blocks: Value = shown
        .listing
        .blocks
        .iter()
        .map(|block| block_json(shown, block))
        .collect();

    json!({
        "name": shown.function.name,
        "demangled": shown.function.plain_name(),
        "address": shown.function.address.0,
        "binary_id": &*shown.functions.binary.id,
        "function_address": shown.function.address.0,
        "size": shown.function.size,
        "state": shown.function.state.label(),
        "samples": shown.function.samples,
        "hit_count": shown.function.hit_count,
        "instructions": shown.executed(),
        "self_cost": shown.function.self_cost,
        "inclusive_cost": shown.function.inclusive_cost,
        "inclusive_evidence": shown.functions.inclusive_evidence().label(),
        "profile": shown.quality,
        "callers": callers,
        "blocks": blocks,
    })
}

fn block_json(function: &ShownFunction, block: &ListedBlock) -> Value {
    let instructions: Value = block
        .instructions
        .iter()
        .map(|instruction| instruction_json(function, instruction))
        .collect();
    let mut edges = Vec::new();
    for ListedEdge { row: edge, .. } in &block.edges {
        edges.push(json!({
            "to_address": edge.to_address.0,
            "kind": edge.kind.label(),
            "executions": edge.executions,
            "mispredicts": edge.mispredicts,
        }));
    }

    json!({
        "address": block.row.address.0,
        "executions": block.row.executions,
        "evidence": block.row.evidence.label(),
        "loop_depth": block.row.loop_depth,
        "taken": block.row.taken,
        "instructions": instructions,
        "edges": edges,
    })
}

fn instruction_json(function: &ShownFunction, shown: &ListedInstruction) -> Value {
    let address = shown.address;
    let frame = function.frame_at(address);
    let calls = function.listing.calls_at(address).iter().map(|call| {
        let counts = json!({"executions": call.executions, "mispredicts": call.mispredicts});
        with_keys(
            counts,
            FunctionKeys::at(function.functions, function.callee_of(call)),
        )
    });
    let is_sampled = function.quality.sample_columns.is_some();
    json!({
        "address": address.0,
        "text": shown.text,
        "executions": shown.executions,
        "sampled_cost": is_sampled.then(|| function.listing.samples_in(address..=address).cost),
        "file": frame.map(|frame| frame.file),
        "line": frame.and_then(|frame| frame.line),
        "calls": calls.collect::<Value>(),
    })
}
