//! Finds the reaching definitions of a register or stack slot.

use std::collections::VecDeque;

use super::effects::EffectCache;
use crate::code::predecessors::Predecessors;
use crate::isa::{Effect, Operation, Place};

const BASE_STEPS: usize = 10_000;
const STEPS_PER_INSTRUCTION: usize = 1000;

/// The state that all searches in one function share.
pub struct DefinitionSearch {
    /// The number of the current search.
    generation: u32,
    /// For each position, the search that last visited it. So nothing is cleared between searches.
    last_visited: Vec<u32>,
    /// This budget keeps the cost of all searches in proportion to the function's size.
    steps_left: usize,
}

impl DefinitionSearch {
    pub fn new(instruction_count: usize) -> Self {
        Self {
            generation: 0,
            last_visited: vec![0; instruction_count],
            steps_left: BASE_STEPS + STEPS_PER_INSTRUCTION * instruction_count,
        }
    }

    /// The positions of the instructions whose write to `place` reaches `position`, nearest first.
    pub fn find(
        &mut self,
        place: Place,
        position: usize,
        predecessors: &Predecessors,
        effects: &mut EffectCache,
    ) -> Vec<usize> {
        self.generation += 1;
        let mut pending: VecDeque<usize> = predecessors.of(position).collect();
        let mut definitions = Vec::new();

        while self.steps_left > 0
            && let Some(candidate) = pending.pop_front()
        {
            self.steps_left -= 1;
            if self.last_visited[candidate] == self.generation {
                continue;
            }
            self.last_visited[candidate] = self.generation;

            if defines(&effects.get(candidate), place) {
                definitions.push(candidate);
            } else {
                pending.extend(predecessors.of(candidate));
            }
        }
        definitions
    }
}

fn defines(effect: &Effect, place: Place) -> bool {
    match place {
        Place::Register(register) => effect.writes(register),
        Place::Memory(slot) => {
            matches!(effect.operation, Operation::Store { to, .. } if to == slot)
        }
    }
}
