//! What is left of an engine after its run.

use bevy_ecs::prelude::*;

/// A finished world, for the writers of other tools' formats. It shows resources, and no entities.
pub struct Finished(pub(crate) World);

impl Finished {
    /// A resource that the engine was told that it [needs](super::Engine::needs).
    pub fn get<T: Resource>(&self) -> &T {
        self.0.resource()
    }

    /// For tests of the engine, which look at entities.
    pub fn into_world(self) -> World {
        self.0
    }
}
