//! The JSON of `layout`.

use bevy_ecs::world::World;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::layout::{Footprint, LayoutGain};
use dynoscope_systems::binary::Binary;
use serde_json::{Value, json};

use super::advice::Advice;
use super::savings::{FunctionSaving, Savings};
use crate::render::counters_json;
use crate::render::quality::ProfileQuality;

pub fn layout(world: &World, savings: &Savings, advice: &Advice) -> Value {
    let quality = ProfileQuality::of(world);
    let gain = world.resource::<LayoutGain>();
    let listed = savings.listed.iter();
    let functions: Vec<Value> = listed
        .map(|saving| function(world.resource(), saving))
        .collect();
    json!({
        "profile": quality,
        "before": counters_json(quality.known(world.resource::<Totals>())),
        "after": counters_json(quality.known(&gain.after)),
        "footprint": {
            "before": footprint(gain.footprint_before),
            "function_order_alone": footprint(gain.footprint_after_function_order),
            "after": footprint(gain.footprint_after),
        },
        "branches_saved": savings.branches_saved,
        "branches_saved_beyond_bolt": savings.branches_beyond_bolt,
        "functions": functions,
        "apply": advice,
    })
}

fn footprint(footprint: Footprint) -> Value {
    json!({"pages": footprint.pages, "cache_lines": footprint.cache_lines})
}

fn function(binary: &Binary, saving: &FunctionSaving) -> Value {
    let gain = saving.gain;
    json!({
        "address": binary.function(gain.id).address.0,
        "name": binary.name(gain.id),
        "demangled": binary.demangled(gain.id),
        "branches_taken": gain.branches_taken,
        "unconditional_branches": gain.unconditional_branches,
        "cache_lines": gain.cache_lines,
        "cold_bytes": gain.cold_bytes,
        "bolt_obstacle": saving.bolt_obstacle,
    })
}
