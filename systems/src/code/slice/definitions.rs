//! Finds the reaching definitions of a register or stack slot.

use std::collections::VecDeque;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::effects::EffectCache;
use crate::code::predecessors::Predecessors;
use crate::isa::{Effect, Operation, Place};

const BASE_STEPS: usize = 10_000;
const STEPS_PER_INSTRUCTION: usize = 1000;
/// What one jump may take of them. A jump through a function pointer would take them all.
const STEPS_PER_INSTRUCTION_AND_JUMP: usize = 16;
const POSITIONS_CLEARED_PER_STEP: usize = 1024;

/// The state that all searches in one function share.
pub struct DefinitionSearch {
    instruction_count: usize,
    /// The budget of the current jump.
    steps_left: usize,
    /// That of the later jumps. It keeps their cost in proportion to the function's size.
    steps_in_reserve: usize,
}

/// Where searches have looked for each place. Those that share it find no definition twice, and so
/// take one pass over the function between them.
#[derive(Default)]
pub struct Visited(FxHashMap<Place, FixedBitSet>);

impl DefinitionSearch {
    pub fn new(instruction_count: usize) -> Self {
        Self {
            instruction_count,
            steps_left: 0,
            steps_in_reserve: BASE_STEPS + STEPS_PER_INSTRUCTION * instruction_count,
        }
    }

    pub fn start_jump(&mut self) {
        let allowed = BASE_STEPS + STEPS_PER_INSTRUCTION_AND_JUMP * self.instruction_count;
        self.steps_in_reserve += self.steps_left;
        self.steps_left = allowed.min(self.steps_in_reserve);
        self.steps_in_reserve -= self.steps_left;
    }

    /// The positions of the instructions whose write to `place` reaches `position`, nearest first.
    pub fn find(
        &mut self,
        place: Place,
        position: usize,
        visited: &mut Visited,
        predecessors: &Predecessors,
        effects: &mut EffectCache,
    ) -> Vec<usize> {
        if self.steps_left == 0 {
            return Vec::new();
        }
        let visited = visited.0.entry(place).or_insert_with(|| {
            let clearing = self.instruction_count / POSITIONS_CLEARED_PER_STEP;
            self.steps_left = self.steps_left.saturating_sub(clearing);
            FixedBitSet::with_capacity(self.instruction_count)
        });
        let mut pending: VecDeque<usize> = predecessors.of(position).collect();
        let mut definitions = Vec::new();

        while self.steps_left > 0
            && let Some(candidate) = pending.pop_front()
        {
            self.steps_left -= 1;
            if visited.put(candidate) {
                continue;
            }
            if defines(effects.get(candidate), place) {
                definitions.push(candidate);
            } else {
                predecessors
                    .of(candidate)
                    .for_each(|next| pending.push_back(next));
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
