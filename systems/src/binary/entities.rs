//! An entity for every function of the binary.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Function, FunctionId, FunctionState, Hits};

use super::Binary;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Function>()
        .provides::<FunctionEntities>()
        .add_pass(Stage::Load, FunctionSystems, spawn_functions);
}

/// Spawns the function entities, in [`Stage::Load`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionSystems;

/// Finds the entity of a function from its id.
#[derive(Resource, Clone)]
pub struct FunctionEntities(pub(crate) Arc<[Entity]>);

impl FunctionEntities {
    /// The entity of the function with this id.
    #[inline]
    pub fn get(&self, id: FunctionId) -> Entity {
        self.0[id.index()]
    }
}

fn spawn_functions(binary: Res<Binary>, mut commands: Commands) {
    let binary = binary.clone();
    commands.queue(move |world: &mut World| {
        let no_profile = Hits::new(None, FunctionState::Unknown);
        let functions = binary.functions().iter();
        let bundles = functions.map(|function| (*function, no_profile));
        let entities = world.spawn_batch(bundles).collect();
        world.insert_resource(FunctionEntities(entities));
    });
}
