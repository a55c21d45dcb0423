//! The keys of the `functions` table, which `matching` provides.

use bevy_ecs::prelude::*;
use dynoscope_schemas::FunctionId;

/// Spells each key only when it is asked for, since most are as long as their symbols.
#[derive(Resource)]
pub struct FunctionKeys(Box<dyn Fn(FunctionId) -> Option<String> + Send + Sync>);

impl FunctionKeys {
    pub fn new(key_of: impl Fn(FunctionId) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Box::new(key_of))
    }

    /// `None` for a function without a symbol.
    pub fn get(&self, function: FunctionId) -> Option<String> {
        (self.0)(function)
    }
}
