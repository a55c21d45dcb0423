//! The code of one loop, and which of its values stay the same from turn to turn.

use std::iter::successors;

use crate::analysis::advice::{Finding, Step, Work};
use crate::analysis::loops::Loops;
use crate::core::counts::total;
use crate::isa::RegisterSet;

/// How many copies and loads are followed back from a value.
const LONGEST_CHAIN: usize = 4;

/// With that of its inner loops.
pub struct LoopCode<'a>(pub Vec<&'a Step>);

impl<'a> LoopCode<'a> {
    pub fn of(steps: &[&'a Step], loops: &Loops, position: usize) -> Self {
        let is_inside = |step: &&Step| {
            let mut around = successors(step.in_loop, |inner| loops[*inner].parent);
            around.any(|other| other == position)
        };
        Self(steps.iter().copied().filter(is_inside).collect())
    }

    pub fn cost(&self) -> i64 {
        total(self.0.iter().map(|step| step.cost))
    }

    /// Whether the registers hold the same on every turn when they reach `reader`.
    pub fn is_invariant(&self, registers: RegisterSet, reader: &Step) -> bool {
        self.follow(registers, reader, LONGEST_CHAIN)
    }

    /// Whether what an instruction loads is at a fixed place, which the loop does not name in a store.
    pub fn loads_invariant(&self, load: &Step) -> bool {
        self.follow_load(load, LONGEST_CHAIN)
    }

    fn follow(&self, registers: RegisterSet, reader: &Step, hops: usize) -> bool {
        registers.each().all(|register| {
            let writes = |step: &&&Step| step.behaviour.written.meets(register);
            let is_before =
                |step: &&&Step| step.block == reader.block && step.address() < reader.address();
            let writers: Vec<&&Step> = self.0.iter().filter(writes).collect();
            let writer = match (writers.iter().copied().rfind(is_before), &writers[..]) {
                (_, []) => return true,
                (Some(nearest), _) => nearest,
                (None, [only]) => only,
                (None, _) => return false,
            };
            let is_copy = writer.work() == Work::Move && hops > 0;
            is_copy
                && match writer.behaviour.access {
                    Some(_) => self.follow_load(writer, hops - 1),
                    None => self.follow(writer.behaviour.read, writer, hops - 1),
                }
        })
    }

    fn follow_load(&self, load: &Step, hops: usize) -> bool {
        let Some(access) = load.behaviour.access else {
            return false;
        };
        let is_stored = self.0.iter().any(|step| {
            let stored = step
                .behaviour
                .access
                .filter(|_| step.instruction.is_store());
            stored.is_some_and(|stored| stored.memory == access.memory)
        });
        let address = RegisterSet::of_address(access.memory);
        !is_stored && (load.is_stack || self.follow(address, load, hops))
    }
}

/// A finding at the slow instruction at `position`, which takes `time` more than others, in instructions.
/// Samples show that by themselves, mostly on the instructions just after it.
pub fn slow_instruction(
    kind: &'static str,
    steps: &[&Step],
    position: usize,
    time: i64,
    code: &LoopCode,
) -> Finding {
    const SKID: usize = 2;
    const SAVED_SHARE: f64 = 0.7;

    let step = steps[position];
    match step.executions.map(|count| count.saturating_mul(time)) {
        Some(time) => {
            Finding::new(kind, step.address(), code.cost().min(time)).hidden_time(time as f64)
        }
        None => {
            let sampled = total(
                steps[position..]
                    .iter()
                    .take(1 + SKID)
                    .map(|step| step.cost),
            );
            Finding::new(kind, step.address(), sampled).saving(sampled as f64 * SAVED_SHARE)
        }
    }
}
