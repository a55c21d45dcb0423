//! The functions that ran, with their blocks and edges, gathered from their entities.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, CountSteps, Edges, Evidence, Function, FunctionKind,
    Hits,
};
use rayon::prelude::*;

pub struct CountedFunction<'a> {
    pub entity: Entity,
    pub function: &'a Function,
    pub hits: &'a Hits,
    pub blocks: Vec<CountedBlock<'a>>,
    pub edges: &'a Edges,
    pub steps: &'a CountSteps,
}

#[derive(Clone, Copy)]
pub struct CountedBlock<'a> {
    pub block: &'a Block,
    pub shape: &'a BlockShape,
    pub counts: &'a BlockCounts,
}

impl CountedBlock<'_> {
    /// Control can also enter a block in the middle, as `longjmp` does.
    pub fn has_run(&self) -> bool {
        self.counts.executions > 0 || self.counts.completions > 0
    }
}

#[derive(SystemParam)]
pub struct CountedFunctions<'w, 's> {
    functions: Query<
        'w,
        's,
        (
            Entity,
            &'static Function,
            &'static Hits,
            &'static Blocks,
            &'static Edges,
            &'static CountSteps,
        ),
    >,
    blocks: Query<'w, 's, (&'static Block, &'static BlockShape, &'static BlockCounts)>,
}

impl CountedFunctions<'_, '_> {
    /// Maps each function that ran and has known counts, in parallel, with the results in address
    /// order. PLT stubs and veneers are the linker's to place, and are left out.
    pub fn par_map<T: Send>(&self, map: impl Fn(&CountedFunction) -> T + Sync) -> Vec<T> {
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.retain(|(_, function, ..)| function.kind == FunctionKind::Function);
        functions.sort_unstable_by_key(|(_, function, ..)| function.id);

        functions
            .into_par_iter()
            .filter_map(|(entity, function, hits, members, edges, steps)| {
                let blocks = self.blocks_if_run(members)?;
                Some(map(&CountedFunction {
                    entity,
                    function,
                    hits,
                    blocks,
                    edges,
                    steps,
                }))
            })
            .collect()
    }

    fn blocks_if_run(&self, members: &Blocks) -> Option<Vec<CountedBlock<'_>>> {
        let mut blocks = Vec::with_capacity(members.len());
        for (block, shape, counts) in self.blocks.iter_many(members.iter()).matched() {
            if counts.evidence == Evidence::Unknown {
                return None;
            }
            blocks.push(CountedBlock {
                block,
                shape,
                counts,
            });
        }
        blocks.iter().any(CountedBlock::has_run).then_some(blocks)
    }
}
