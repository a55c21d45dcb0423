//! Spawns a laid-out copy of each function that ran, and adds up what the copies change.
//!
//! The copies are disabled entities, so that other systems see only the binary as it is.

use std::ops::Range;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{Blocks, CountSteps, Counter, Counters, DynoStats, FunctionId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::counted::{CountedFunction, CountedFunctions};
use super::footprint::{self, Footprint};
use super::rewrite::{RewrittenFunction, rewrite};
use super::{BlockLayout, FunctionLayout};
use crate::analysis::dyno::{Totals, with_replacement};
use crate::binary::{Binary, FunctionEntities};
use crate::core::parallel;

/// What the proposed layout would save.
#[derive(Resource, Default)]
pub struct LayoutGain {
    /// The binary's counters with every function laid out.
    pub after: Counters,
    pub footprint_before: Footprint,
    /// With the functions in order and each left as it is, which a linker can do.
    pub footprint_after_function_order: Footprint,
    pub footprint_after: Footprint,
    /// In address order.
    pub functions: Vec<FunctionGain>,
}

pub struct FunctionGain {
    pub id: FunctionId,
    pub branches_taken: Change,
    pub unconditional_branches: Change,
    pub cache_lines: Change,
    /// The size of its blocks that never ran.
    pub cold_bytes: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub before: i64,
    pub after: i64,
}

impl Change {
    pub fn saved(self) -> i64 {
        self.before.saturating_sub(self.after)
    }
}

/// A function as it would be after layout, less the blocks that are split off.
#[derive(Component)]
pub struct LaidOut {
    original: FunctionId,
    /// The addresses of the original's blocks that ran.
    code_that_ran: Vec<Range<u64>>,
    hot_bytes: u64,
    cold_bytes: u64,
}

pub fn spawn_laid_out_functions(
    binary: Res<Binary>,
    functions: CountedFunctions,
    layouts: Query<&BlockLayout>,
    mut commands: Commands,
) {
    let copies = functions.par_map(|function| {
        let layout = layouts.get(function.entity).ok()?;
        let copy = rewrite(function, layout.hot(), binary.architecture());
        Some((describe(function, layout, &copy), copy))
    });
    commands.queue(|world: &mut World| spawn_copies(world, copies.into_iter().flatten().collect()));
}

fn describe(function: &CountedFunction, layout: &BlockLayout, copy: &RewrittenFunction) -> LaidOut {
    let range_of = |position: &u32| {
        let block = function.blocks[*position as usize].block;
        block.address.0..block.address.0.saturating_add(block.size.into())
    };
    let cold_ranges = layout.cold().iter().map(range_of);
    LaidOut {
        original: function.function.id,
        code_that_ran: layout.hot().iter().map(range_of).collect(),
        hot_bytes: copy.size,
        cold_bytes: cold_ranges.map(|range| range.end - range.start).sum(),
    }
}

fn spawn_copies(world: &mut World, copies: Vec<(LaidOut, RewrittenFunction)>) {
    let sizes: Vec<usize> = copies.iter().map(|(_, copy)| copy.blocks.len()).collect();
    let blocks = copies.iter().flat_map(|(_, copy)| &copy.blocks);
    let bundles = blocks.map(|(shape, counts)| (*shape, *counts, Disabled));
    let families = parallel::spawn_families(world, &sizes, bundles);

    for ((laid_out, copy), members) in copies.into_iter().zip(families) {
        world.spawn((laid_out, Blocks(members), CountSteps(copy.steps), Disabled));
    }
}

pub fn add_up(
    binary: Res<Binary>,
    order: Res<FunctionLayout>,
    copies: Query<(&LaidOut, &DynoStats), Allow<Disabled>>,
    originals: Query<&DynoStats>,
    entities: Res<FunctionEntities>,
    totals: Res<Totals>,
    mut gain: ResMut<LayoutGain>,
) {
    gain.after = totals.0.clone();
    for (copy, copy_stats) in &copies {
        if let Ok(original_stats) = originals.get(entities.get(copy.original))
            && let Some(before) = original_stats.get()
            && let Some(after) = copy_stats.get()
        {
            gain.after = with_replacement(&gain.after, before, after);
            gain.functions.push(function_gain(copy, before, after));
        }
    }
    gain.functions.sort_unstable_by_key(|function| function.id);

    let mut code_that_ran = Vec::new();
    let mut hot_bytes = FxHashMap::default();
    for (copy, _) in &copies {
        code_that_ran.extend_from_slice(&copy.code_that_ran);
        hot_bytes.insert(copy.original, copy.hot_bytes);
    }
    let hot_sizes = order.iter().filter_map(|id| hot_bytes.get(id).copied());
    gain.footprint_after = Footprint::of(footprint::packed(hot_sizes));
    gain.footprint_after_function_order =
        Footprint::of(footprint::moved(&binary, &order, &code_that_ran));
    gain.footprint_before = Footprint::of(code_that_ran);
}

fn function_gain(copy: &LaidOut, before: &Counters, after: &Counters) -> FunctionGain {
    let hot_part = footprint::packed([copy.hot_bytes].into_iter());
    let change_of = |counter| Change {
        before: before[counter],
        after: after[counter],
    };
    FunctionGain {
        id: copy.original,
        branches_taken: change_of(Counter::BranchesTaken),
        unconditional_branches: change_of(Counter::UnconditionalBranches),
        cache_lines: Change {
            before: Footprint::of(copy.code_that_ran.clone()).cache_lines,
            after: Footprint::of(hot_part).cache_lines,
        },
        cold_bytes: copy.cold_bytes,
    }
}
