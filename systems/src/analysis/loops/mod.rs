//! Natural loops, their nesting, and how often they turned.

mod dominators;
mod nesting;
mod statement;
mod table;

use std::iter::successors;
use std::ops::Deref;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::LoopRow;
use dynoscope_schemas::{Address, Block, BlockCounts, BlockShape, Blocks, CountSteps, Edges, View};
use rayon::prelude::*;

use self::nesting::{NaturalLoop, Nesting};
pub(crate) use self::statement::statements;
use self::table::write_loops;
use crate::analysis::dyno;
use crate::core::{Engine, Stage};
use crate::count::Quality;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Loops>()
        .add_pass(Stage::Analyze, LoopSystems, find_loops)
        .add_table::<LoopRow>(write_loops)
        .add_view(View::new(
            "hot_loops",
            &["loops", "functions"],
            include_str!("hot_loops.sql"),
        ));
}

/// Gives each decoded function its [`Loops`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopSystems;

/// A decoded function's natural loops. An inner loop comes before the loops around it.
#[derive(Component, Debug, Default)]
#[component(storage = "SparseSet")]
pub struct Loops {
    loops: Box<[Loop]>,
    /// For each block, the position of the innermost loop that holds it. Empty if there are no
    /// loops.
    innermost: Box<[Option<u32>]>,
}

/// A natural loop: a header, and the blocks that it dominates and that lead back to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// Its header block.
    pub address: Address,
    /// The position in [`Loops`] of the loop around it.
    pub parent: Option<usize>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// How often it was entered from outside; `None` if the profile does not tell.
    pub entries: Option<i64>,
    /// Executions of its header.
    pub iterations: Option<i64>,
    /// Instructions executed in it, inner loops included and callees not.
    pub instructions: Option<i64>,
}

impl Loops {
    /// The innermost loop that holds the block at this position in the function's `Blocks`.
    pub fn around(&self, block: usize) -> Option<&Loop> {
        Some(&self.loops[self.position_around(block)?])
    }

    /// As [`Self::around`], as a position.
    pub fn position_around(&self, block: usize) -> Option<usize> {
        Some((*self.innermost.get(block)?)? as usize)
    }

    /// The innermost first.
    fn positions_around(&self, block: usize) -> impl Iterator<Item = usize> {
        successors(self.position_around(block), |inner| self[*inner].parent)
    }

    /// How many loops hold the block at this position.
    pub fn depth_of(&self, block: usize) -> u32 {
        self.around(block).map_or(0, |innermost| innermost.depth)
    }
}

impl Deref for Loops {
    type Target = [Loop];

    fn deref(&self) -> &[Loop] {
        &self.loops
    }
}

type CountedBlock<'a> = (&'a Block, &'a BlockShape, &'a BlockCounts);

fn find_loops(
    functions: Query<(Entity, &Blocks, &Edges, &CountSteps)>,
    blocks: Query<CountedBlock>,
    quality: Res<Quality>,
    mut commands: Commands,
) {
    let functions: Vec<_> = functions.iter().collect();
    let loops: Vec<(Entity, Loops)> = functions
        .into_par_iter()
        .map(|(entity, members, edges, steps)| {
            (entity, loops_of(members, edges, steps, &blocks, &quality))
        })
        .collect();
    commands.insert_batch(loops);
}

fn loops_of(
    members: &Blocks,
    edges: &Edges,
    steps: &CountSteps,
    blocks: &Query<CountedBlock>,
    quality: &Quality,
) -> Loops {
    // Every cycle has an edge that goes backwards, and most functions have none.
    if edges.iter().all(|edge| edge.to > edge.from) {
        return Loops::default();
    }
    let nesting = Nesting::new(members.len(), edges);
    if nesting.loops.is_empty() {
        return Loops::default();
    }

    let blocks: Vec<CountedBlock> = blocks.iter_many(members.iter()).matched().collect();
    let instructions = instructions_by_loop(&nesting, &blocks, steps);
    let loops = nesting
        .loops
        .iter()
        .zip(instructions)
        .map(|(natural, instructions)| {
            let (header, _, counts) = blocks[natural.header];
            count_loop(natural, header, counts, instructions, quality)
        });
    Loops {
        loops: loops.collect(),
        innermost: nesting.innermost.into(),
    }
}

fn instructions_by_loop(
    nesting: &Nesting,
    blocks: &[CountedBlock],
    steps: &CountSteps,
) -> Vec<i64> {
    let mut totals = vec![0_i64; nesting.loops.len()];
    for (position, (_, shape, counts)) in blocks.iter().enumerate() {
        if let Some(innermost) = nesting.innermost[position] {
            let executed = dyno::executed(shape, counts, steps.of_block(position), |mix| {
                mix.instructions
            });
            totals[innermost as usize] = totals[innermost as usize].saturating_add(executed);
        }
    }
    // Inner loops come first, so each is complete by the time that it is added to its parent.
    for (inner, natural) in nesting.loops.iter().enumerate() {
        if let Some(outer) = natural.parent {
            totals[outer] = totals[outer].saturating_add(totals[inner]);
        }
    }
    totals
}

fn count_loop(
    natural: &NaturalLoop,
    header: &Block,
    counts: &BlockCounts,
    instructions: i64,
    quality: &Quality,
) -> Loop {
    let iterations = quality.known_count(counts.known_executions());
    Loop {
        address: header.address,
        parent: natural.parent,
        depth: natural.depth,
        entries: iterations.and_then(|iterations| entries_of(natural, iterations, quality)),
        iterations,
        instructions: quality.known_count(counts.evidence.if_known(instructions)),
    }
}

fn entries_of(natural: &NaturalLoop, iterations: i64, quality: &Quality) -> Option<i64> {
    let entries = (iterations - natural.repeats).max(0);
    // A loop that turned was entered, even if no sample shows it.
    let is_unseen = entries == 0 && iterations > 0;
    (!is_unseen && !quality.is_rough).then_some(entries)
}
