//! What is known of a function's control flow besides its blocks and edges.

use bevy_ecs::prelude::*;

use super::jump_tables::JumpTable;
use super::predecessors::InstructionEdge;

/// A function's jump tables, landing pads and calls that never return. All numbers are positions
/// in the function's [`Code`](super::Code).
#[derive(Component, Default)]
#[component(storage = "SparseSet")]
pub struct Structure {
    /// The jump tables, sorted by the position of their jump.
    pub tables: Vec<JumpTable>,
    /// From each call to the landing pad in this function to which it can throw, sorted.
    pub throws: Vec<InstructionEdge>,
    /// From the start of each `try` whose exceptions jump to its handler, sorted. Such a handler
    /// is a landing pad too.
    pub tries: Vec<InstructionEdge>,
    /// The calls that never return, sorted.
    pub dead_ends: Vec<u32>,
    /// The indirect jumps that have no table and may yet stay in the function, sorted.
    pub unresolved_jumps: Vec<u32>,
    /// The direct jumps and conditional branches to the function's first instruction.
    pub jumps_to_entry: Vec<u32>,
}

impl Structure {
    /// The handler of each `try`.
    pub fn handlers(&self) -> impl Iterator<Item = usize> {
        self.tries.iter().map(|entered| entered.target as usize)
    }

    /// Whether the call at a position never returns.
    #[inline]
    pub fn is_dead_end(&self, call: usize) -> bool {
        self.dead_ends.binary_search(&(call as u32)).is_ok()
    }

    pub fn is_unresolved(&self, jump: usize) -> bool {
        self.unresolved_jumps.binary_search(&(jump as u32)).is_ok()
    }

    /// The indirect jumps that may stay in the function, with or without a table.
    pub fn inner_indirect_jumps(&self) -> impl Iterator<Item = usize> {
        let unresolved = self.unresolved_jumps.iter().map(|&jump| jump as usize);
        self.tables.iter().map(|table| table.jump).chain(unresolved)
    }

    /// The tables through which the indirect jump at a position can go.
    pub fn tables_of(&self, jump: usize) -> &[JumpTable] {
        let first = self.tables.partition_point(|table| table.jump < jump);
        let rest = &self.tables[first..];
        let count = rest.iter().take_while(|table| table.jump == jump).count();
        &rest[..count]
    }
}
