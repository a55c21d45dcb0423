//! Spawns a promoted copy of each function with a promoted site, and adds up what they change.
//!
//! The copies are disabled entities, so that other systems see only the binary as it is.

use std::collections::BTreeMap;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{Blocks, CountSteps, DynoStats, Edges, FunctionId};
use rayon::prelude::*;

use super::options::Options;
use super::original::OriginalFunctions;
use super::plan::{Plan, PlannedSite};
use super::rewrite::{RewrittenFunction, rewrite};
use crate::analysis::dyno::{Totals, with_replacement};
use crate::binary::{Binary, FunctionEntities};
use crate::core::parallel;

/// A function as it would be after promotion, less the blocks that never ran.
#[derive(Component)]
pub struct Promoted {
    /// The function that it is a copy of.
    pub original: FunctionId,
}

pub fn spawn_promoted_functions(
    binary: Res<Binary>,
    options: Res<Options>,
    plan: Res<Plan>,
    originals: OriginalFunctions,
    mut commands: Commands,
) {
    let copies: Vec<(FunctionId, RewrittenFunction)> = promoted_sites_by_function(&plan)
        .into_par_iter()
        .filter_map(|(id, sites)| {
            let original = originals.gather(id)?;
            Some((id, rewrite(&binary, &options, &original, &sites)))
        })
        .collect();

    commands.queue(|world: &mut World| {
        for (original, copy) in copies {
            spawn_copy(world, original, copy);
        }
    });
}

fn promoted_sites_by_function(plan: &Plan) -> BTreeMap<FunctionId, Vec<&PlannedSite>> {
    let mut by_function: BTreeMap<FunctionId, Vec<&PlannedSite>> = BTreeMap::new();
    for planned in &plan.sites {
        if planned.decision.is_promoted() {
            let function = planned.site.function;
            by_function.entry(function).or_default().push(planned);
        }
    }
    by_function
}

fn spawn_copy(world: &mut World, original: FunctionId, copy: RewrittenFunction) {
    let sizes = [copy.blocks.len()];
    let bundles = copy
        .blocks
        .into_iter()
        .map(|block| (block.role, block.shape, block.counts, Disabled));
    let members = parallel::spawn_families(world, &sizes, bundles).remove(0);

    // The copy's blocks are cut wherever the count changes, so it has no steps.
    world.spawn((
        Promoted { original },
        Blocks(members),
        Edges(copy.edges),
        CountSteps::default(),
        Disabled,
    ));
}

/// Works out [`Plan::after`]: the totals, with each copy's counters in place of its original's.
pub fn add_up(
    copies: Query<(&Promoted, &DynoStats), Allow<Disabled>>,
    originals: Query<&DynoStats>,
    entities: Res<FunctionEntities>,
    totals: Res<Totals>,
    mut plan: ResMut<Plan>,
) {
    plan.after = totals.0.clone();
    for (promoted, copy_stats) in &copies {
        if let Ok(original_stats) = originals.get(entities.get(promoted.original))
            && let Some(before) = original_stats.get()
            && let Some(after) = copy_stats.get()
        {
            plan.after = with_replacement(&plan.after, before, after);
        }
    }
}
