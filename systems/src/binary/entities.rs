//! An entity for every function of the binary.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{FunctionId, FunctionState, Hits};

use super::Binary;
use crate::core::{Engine, Stage};

/// Spawns an entity for every function of the binary.
pub fn plugin(engine: &mut Engine) {
    engine.add_systems(Stage::Load, spawn_functions);
}

pub(crate) fn spawn_functions(world: &mut World) {
    let binary = world.resource::<Binary>().clone();
    let entities = world
        .spawn_batch(
            binary
                .functions()
                .iter()
                .map(|function| (*function, Hits::new(None, FunctionState::Unknown))),
        )
        .collect();
    world.insert_resource(FunctionEntities(entities));
}

/// Finds the entity of a function from its id.
#[derive(Resource)]
pub struct FunctionEntities(Vec<Entity>);

impl FunctionEntities {
    /// The entity of the function with this id.
    #[inline]
    pub fn get(&self, id: FunctionId) -> Entity {
        self.0[id.index()]
    }
}
