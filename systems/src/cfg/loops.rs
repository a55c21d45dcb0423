//! Natural loops, their nesting, and how often they turned.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{BlockCounts, Blocks, Edges, Shape, Steps};
use rayon::prelude::*;

use super::dominators::{Adjacency, Dominators};
use crate::{Engine, Stage, count, dyno};

pub fn plugin(engine: &mut Engine) {
    engine.require(count::plugin).accompany::<Blocks, Loops>().add_systems(Stage::Analyze, find_loops);
}

#[derive(Component, Default)]
pub struct Loops {
    /// Inner loops come before the loops around them.
    pub all: Vec<Loop>,
    /// By block; empty if there are no loops.
    innermost: Vec<Option<u32>>,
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
        self.innermost.get(block).copied().flatten().map_or(0, |index| self.all[index as usize].depth)
    }
}

fn find_loops(mut functions: Query<(&Blocks, &Edges, &Steps, &mut Loops)>, counts: Query<(&Shape, &BlockCounts)>) {
    let functions: Vec<_> =
        functions.iter_mut().filter(|(_, edges, ..)| edges.iter().any(|edge| edge.to <= edge.from)).collect();
    functions.into_par_iter().for_each(|(blocks, edges, steps, mut loops)| {
        let mut found = nest(blocks.len(), edges);
        for (index, entity) in blocks.iter().enumerate() {
            if let (Some(Some(inner)), Ok((shape, counts))) = (found.innermost.get(index), counts.get(entity)) {
                let total = &mut found.all[*inner as usize].instructions;
                *total =
                    total.saturating_add(dyno::executed(shape, counts, steps.of_block(index), |mix| mix.instructions));
            }
        }
        for inner in 0..found.all.len() {
            if let Some(outer) = found.all[inner].parent {
                found.all[outer].instructions =
                    found.all[outer].instructions.saturating_add(found.all[inner].instructions);
            }
        }
        *loops = found;
    });
}

fn nest(blocks: usize, edges: &Edges) -> Loops {
    // One more node stands for the outside, which enters at the first block and at any that has no predecessor.
    let (outside, pairs) = (blocks as u32, edges.iter().map(|edge| (edge.from, edge.to)));
    let predecessors = Adjacency::new(blocks + 1, pairs.clone().map(|(from, to)| (to, from)));
    let roots =
        (0..outside).filter(|block| *block == 0 || predecessors.of(*block).is_empty()).map(|block| (outside, block));
    let all = pairs.chain(roots);
    let entered_from = Adjacency::new(blocks + 1, all.clone().map(|(from, to)| (to, from)));
    let dominators = Dominators::new(outside, &Adjacency::new(blocks + 1, all), &entered_from);
    let mut loops = Loops { all: Vec::new(), innermost: vec![None; blocks] };
    // Each finished loop collapses into its header, so that every block is visited once.
    let mut collapsed_into: Vec<u32> = (0..outside).collect();
    for &header in dominators.order.iter().rev().filter(|block| **block != outside) {
        let is_inside = |block: &&u32| dominators.dominates(header, **block);
        let mut pending: Vec<u32> = predecessors.of(header).iter().filter(is_inside).copied().collect();
        if pending.is_empty() {
            continue;
        }
        let index = loops.all.len();
        loops.all.push(Loop { header: header as usize, parent: None, depth: 1, repeats: 0, instructions: 0 });
        loops.innermost[header as usize] = Some(index as u32);
        while let Some(mut block) = pending.pop() {
            while collapsed_into[block as usize] != block {
                collapsed_into[block as usize] = collapsed_into[collapsed_into[block as usize] as usize];
                block = collapsed_into[block as usize];
            }
            if block != header {
                match loops.innermost[block as usize] {
                    Some(inner) => loops.all[inner as usize].parent = Some(index),
                    None => loops.innermost[block as usize] = Some(index as u32),
                }
                collapsed_into[block as usize] = header;
                pending.extend(predecessors.of(block).iter().filter(is_inside));
            }
        }
    }
    for edge in edges.iter().filter(|edge| dominators.dominates(edge.to, edge.from)) {
        if let Some(own) = loops.innermost[edge.to as usize].map(|index| &mut loops.all[index as usize]) {
            own.repeats = own.repeats.saturating_add(edge.executions);
        }
    }
    for index in (0..loops.all.len()).rev() {
        loops.all[index].depth = loops.all[index].parent.map_or(1, |outer| loops.all[outer].depth + 1);
    }
    if loops.all.is_empty() { Loops::default() } else { loops }
}
