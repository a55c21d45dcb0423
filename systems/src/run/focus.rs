//! Narrows the tables about code to the functions that a question is about.

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;

use crate::analysis::opcodes::{Histogram, OpcodeOptions};
use crate::analysis::promotion::Plan;
use crate::analysis::source::SourceSystems;
use crate::binary::Binary;
use crate::cfg::DecodeOptions;
use crate::core::{Engine, Stage};
use crate::tables::Tables;

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct FocusSystems;

/// A lone function is decoded even if it did not run.
pub fn on_functions(engine: &mut Engine, functions: Vec<FunctionId>) {
    if let [only] = functions[..] {
        engine.insert_resource(DecodeOptions::Also(only));
    }
    engine
        .world_mut()
        .resource_mut::<Tables>()
        .focus_on(functions);
}

/// The functions that hold the `places` hottest instructions of any opcode.
pub fn on_hottest_places(engine: &mut Engine, places: usize) {
    let narrow = |binary: Res<Binary>, histogram: Res<Histogram>, mut tables: ResMut<Tables>| {
        let places = histogram
            .ranked()
            .into_iter()
            .flat_map(|opcode| &opcode.places);
        tables.focus_on(places.filter_map(|place| Some(binary.function_at(place.address)?.owner)));
    };
    engine
        .insert_resource(OpcodeOptions { places })
        .add_systems(Stage::Analyze, narrow);
}

/// The functions that hold the first `top` promoted sites, and the first `top` rejected ones.
pub fn on_first_sites(engine: &mut Engine, top: usize) {
    let narrow = move |plan: Res<Plan>, mut tables: ResMut<Tables>| {
        let (promoted, rejected) = plan.sites.split_at(plan.promoted().len());
        let first = promoted.iter().take(top).chain(rejected.iter().take(top));
        tables.focus_on(first.map(|planned| planned.site.function));
    };
    let narrow = narrow.before(SourceSystems);
    engine.add_pass(Stage::Analyze, FocusSystems, narrow);
}
