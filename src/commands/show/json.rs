//! A function with its callers, blocks, instructions and edges, as JSON.

use dynoscope_systems::analysis::listing::{ListedBlock, ListedInstruction};
use dynoscope_systems::analysis::source::SourceFrame;
use serde_json::{Value, json};

use super::function::ShownFunction;
use crate::render::function_name;

pub fn function(shown: &ShownFunction) -> Value {
    let mut callers = Vec::new();
    for call in &shown.listing.callers {
        callers.push(json!({
            "address": call.address.0,
            "demangled": function_name(shown.binary, Some(call.address)),
            "executions": call.executions,
        }));
    }
    let blocks: Value = shown
        .listing
        .blocks
        .iter()
        .map(|block| block_json(shown, block))
        .collect();

    json!({
        "name": shown.binary.name(shown.function.id),
        "demangled": shown.demangled(),
        "address": shown.function.address.0,
        "hit_count": shown.hits.count,
        "instructions": shown.executed,
        "self_cost": shown.self_cost,
        "inclusive_cost": shown.inclusive_cost(),
        "inclusive_evidence": shown.inclusive.evidence().label(),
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
    for edge in &block.edges {
        edges.push(json!({
            "to_address": function.target_of(edge).0,
            "kind": edge.kind.label(),
            "executions": edge.evidence.if_known(edge.executions),
        }));
    }

    json!({
        "address": block.address.0,
        "executions": block.counts.known_executions(),
        "evidence": block.counts.evidence.label(),
        "instructions": instructions,
        "edges": edges,
    })
}

fn instruction_json(function: &ShownFunction, shown: &ListedInstruction) -> Value {
    let address = shown.instruction.address();
    let frame = function.frame_at(address);
    json!({
        "address": address.0,
        "text": shown.text,
        "executions": shown.executions,
        "file": frame.map(SourceFrame::file),
        "line": frame.and_then(SourceFrame::line),
    })
}
