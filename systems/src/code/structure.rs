//! What is known of a function's control flow besides its blocks and edges.

use bevy_ecs::prelude::*;

use super::JumpTable;

/// What a function's blocks and edges do not show. Numbers are positions in its [`Code`].
#[derive(Component, Default)]
pub struct Structure {
    /// In the order of their jumps.
    pub tables: Vec<JumpTable>,
    /// Each call that can throw to a landing pad of this function, with the pad.
    pub landing_pads: Vec<(u32, u32)>,
    /// Calls that never return, sorted.
    pub dead_ends: Vec<u32>,
}

impl Structure {
    pub fn tables_of(&self, jump: usize) -> &[JumpTable] {
        let rest = &self.tables[self.tables.partition_point(|table| table.jump < jump)..];
        &rest[..rest.iter().take_while(|table| table.jump == jump).count()]
    }
}
