//! Natural loops, their nesting, and how often they turned.

mod dominators;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{BlockCounts, BlockShape, Blocks, CountSteps, Edges};
use rayon::prelude::*;

use self::dominators::{Adjacency, Dominators};
use crate::analysis::dyno;
use crate::core::{Engine, Stage};
use crate::count;

pub fn plugin(engine: &mut Engine) {
    engine
        .require(count::plugin)
        .accompany::<Blocks, Loops>()
        .add_systems(Stage::Analyze, find_loops);
}

#[derive(Component, Default)]
pub struct Loops {
    /// Inner loops come before the loops around them.
    pub all: Box<[Loop]>,
    /// By block; empty if there are no loops.
    depths: Box<[u32]>,
}

pub struct Loop {
    /// The header's position among the function's blocks.
    pub header: usize,
    /// An index into [`Loops::all`].
    pub parent: Option<usize>,
    pub depth: u32,
    /// Passes along its back edges.
    pub repeats: i64,
    pub instructions: i64,
}

impl Loops {
    pub fn depth_of(&self, block: usize) -> u32 {
        self.depths.get(block).copied().unwrap_or(0)
    }
}

fn find_loops(
    mut functions: Query<(&Blocks, &Edges, &CountSteps, &mut Loops)>,
    counts: Query<(&BlockShape, &BlockCounts)>,
) {
    let functions: Vec<_> = functions
        .iter_mut()
        .filter(|(_, edges, ..)| edges.iter().any(|edge| edge.to <= edge.from))
        .collect();
    functions
        .into_par_iter()
        .for_each(|(blocks, edges, steps, mut loops)| {
            let (mut all, innermost) = nest(blocks.len(), edges);
            if all.is_empty() {
                return;
            }
            for (index, entity) in blocks.iter().enumerate() {
                if let Some(inner) = innermost[index]
                    && let Ok((shape, counts)) = counts.get(entity)
                {
                    let total = &mut all[inner as usize].instructions;
                    *total = total.saturating_add(dyno::executed(
                        shape,
                        counts,
                        steps.of_block(index),
                        |mix| mix.instructions,
                    ));
                }
            }
            for inner in 0..all.len() {
                if let Some(outer) = all[inner].parent {
                    all[outer].instructions = all[outer]
                        .instructions
                        .saturating_add(all[inner].instructions);
                }
            }
            let depths = innermost
                .iter()
                .map(|inner| inner.map_or(0, |inner| all[inner as usize].depth))
                .collect();
            *loops = Loops {
                all: all.into(),
                depths,
            };
        });
}

/// The loops, and for each block the innermost that holds it.
fn nest(blocks: usize, edges: &Edges) -> (Vec<Loop>, Vec<Option<u32>>) {
    // One more node stands for the outside, which enters at the first block and at any that has no predecessor.
    let (outside, pairs) = (blocks as u32, edges.iter().map(|edge| (edge.from, edge.to)));
    let predecessors = Adjacency::new(blocks + 1, pairs.clone().map(|(from, to)| (to, from)));
    let roots = (0..outside)
        .filter(|block| *block == 0 || predecessors.of(*block).is_empty())
        .map(|block| (outside, block));
    let all = pairs.chain(roots);
    let entered_from = Adjacency::new(blocks + 1, all.clone().map(|(from, to)| (to, from)));
    let dominators = Dominators::new(outside, &Adjacency::new(blocks + 1, all), &entered_from);
    let (mut loops, mut innermost) = (Vec::<Loop>::new(), vec![None; blocks]);
    // Each finished loop collapses into its header, so that every block is visited once.
    let mut collapsed_into: Vec<u32> = (0..outside).collect();
    for &header in dominators
        .order
        .iter()
        .rev()
        .filter(|block| **block != outside)
    {
        let is_inside = |block: &&u32| dominators.dominates(header, **block);
        let mut pending: Vec<u32> = predecessors
            .of(header)
            .iter()
            .filter(is_inside)
            .copied()
            .collect();
        if pending.is_empty() {
            continue;
        }
        let index = loops.len();
        loops.push(Loop {
            header: header as usize,
            parent: None,
            depth: 1,
            repeats: 0,
            instructions: 0,
        });
        innermost[header as usize] = Some(index as u32);
        while let Some(mut block) = pending.pop() {
            while collapsed_into[block as usize] != block {
                collapsed_into[block as usize] =
                    collapsed_into[collapsed_into[block as usize] as usize];
                block = collapsed_into[block as usize];
            }
            if block != header {
                match innermost[block as usize] {
                    Some(inner) => loops[inner as usize].parent = Some(index),
                    None => innermost[block as usize] = Some(index as u32),
                }
                collapsed_into[block as usize] = header;
                pending.extend(predecessors.of(block).iter().filter(is_inside));
            }
        }
    }
    for edge in edges
        .iter()
        .filter(|edge| dominators.dominates(edge.to, edge.from))
    {
        if let Some(own) = innermost[edge.to as usize].map(|index| &mut loops[index as usize]) {
            own.repeats = own.repeats.saturating_add(edge.executions);
        }
    }
    for index in (0..loops.len()).rev() {
        loops[index].depth = loops[index]
            .parent
            .map_or(1, |outer| loops[outer].depth + 1);
    }
    (loops, innermost)
}
