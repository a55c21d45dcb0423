//! Works out straight runs from the counts, for a profile that recorded none.
//!
//! Walking through a function, runs start wherever the count rises and end wherever it falls. A run
//! thus spans blocks as far as fall-throughs carry it, but always ends at a call.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, CountSteps, EdgeKind, Edges, Function,
};

use crate::code::Code;

/// Instructions that ran in a row, from `first` up to and including `last`.
pub struct StraightRun {
    pub first: Address,
    pub last: Address,
    pub count: i64,
}

#[derive(SystemParam)]
pub struct RunFinder<'w, 's> {
    functions: Query<
        'w,
        's,
        (
            &'static Code,
            &'static Blocks,
            &'static Edges,
            &'static CountSteps,
        ),
        With<Function>,
    >,
    blocks: Query<'w, 's, (&'static Block, &'static BlockCounts)>,
}

impl RunFinder<'_, '_> {
    /// Runs that add up to the count of each instruction.
    pub fn find(&self) -> Vec<StraightRun> {
        let mut runs = Vec::new();
        for (code, members, edges, steps) in &self.functions {
            // A function without records keeps no code.
            if !code.is_empty() {
                self.find_in_function(code, members, edges, steps, &mut runs);
            }
        }
        runs
    }

    fn find_in_function(
        &self,
        code: &Code,
        members: &Blocks,
        edges: &Edges,
        steps: &CountSteps,
        runs: &mut Vec<StraightRun>,
    ) {
        let mut open = OpenRuns::default();
        for (position, entity) in members.iter().enumerate() {
            let Ok((block, counts)) = self.blocks.get(entity) else {
                continue;
            };
            let executions_at = |index| steps.executions_at(position, counts, index).unwrap_or(0);

            for index in block.instructions() {
                let instruction = &code[index];
                let continuing = if instruction.flow().is_call() {
                    0
                } else if index + 1 == block.instructions().end {
                    fall_through_count(edges, position)
                } else {
                    executions_at(index + 1)
                };
                open.raise_to(executions_at(index), instruction.address());
                open.lower_to(continuing, instruction.address(), runs);
            }
        }
    }
}

fn fall_through_count(edges: &Edges, block: usize) -> i64 {
    edges
        .leaving(block)
        .iter()
        .find(|edge| edge.kind == EdgeKind::FallThrough)
        .map_or(0, |edge| edge.executions)
}

/// The runs that have started and not yet ended, the latest on top.
#[derive(Default)]
struct OpenRuns {
    stack: Vec<OpenRun>,
    /// The sum of their counts.
    total: i64,
}

struct OpenRun {
    first: Address,
    count: i64,
}

impl OpenRuns {
    /// Starts a run at `first`, if fewer than `total` are open.
    fn raise_to(&mut self, total: i64, first: Address) {
        if total > self.total {
            let count = total - self.total;
            self.stack.push(OpenRun { first, count });
            self.total = total;
        }
    }

    /// Ends the latest runs at `last`, until no more than `total` are open.
    fn lower_to(&mut self, total: i64, last: Address, ended: &mut Vec<StraightRun>) {
        while self.total > total
            && let Some(latest) = self.stack.last_mut()
        {
            let count = (self.total - total).min(latest.count);
            ended.push(StraightRun {
                first: latest.first,
                last,
                count,
            });
            self.total -= count;
            latest.count -= count;
            if latest.count == 0 {
                self.stack.pop();
            }
        }
    }
}
