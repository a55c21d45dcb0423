//! Dyno stats: how many instructions of each kind ran, by function and for the whole binary.

mod table;

use std::ops::Deref;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::DynoStatRow;
use dynoscope_schemas::{
    BlockCounts, BlockShape, Blocks, CountSteps, Counters, DynoStats, Evidence, Function,
};
use rayon::prelude::*;

use self::table::write_dyno_stats;
use crate::cfg::OnlySums;
use crate::core::counts::saturated;
use crate::core::{Diagnostics, Engine, Stage};
pub(crate) use crate::count::dyno_rules::{add_block, executed, with_replacement, with_totals};

pub fn plugin(engine: &mut Engine) {
    // Without blocks, counting has given each function its stats already.
    let from_blocks = count_functions::<Function>.run_if(not(resource_exists::<OnlySums>));
    engine
        .provides::<DynoStats>()
        .provides::<Totals>()
        .insert_resource(Totals::default())
        .add_pass(Stage::Analyze, DynoSystems, (from_blocks, add_up).chain())
        .add_table::<DynoStatRow>(write_dyno_stats);
}

/// Gives each decoded function its `DynoStats` and fills in [`Totals`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DynoSystems;

/// The counters of the whole binary: the sum over the functions whose counts are known.
#[derive(Resource, Default)]
pub struct Totals(#[doc(hidden)] pub Counters);

impl Deref for Totals {
    type Target = Counters;

    fn deref(&self) -> &Counters {
        &self.0
    }
}

/// Counts the entities that have a `Marker`: the binary's functions, or their rewritten copies,
/// which are disabled.
pub(crate) fn count_functions<Marker: Component>(
    functions: Query<(Entity, &Blocks, &CountSteps), (With<Marker>, Allow<Disabled>)>,
    blocks: Query<(&BlockShape, &BlockCounts), Allow<Disabled>>,
    mut commands: Commands,
) {
    let functions: Vec<_> = functions.iter().collect();
    let stats: Vec<(Entity, DynoStats)> = functions
        .into_par_iter()
        .map(|(entity, members, steps)| {
            let blocks = blocks.iter_many(members.iter()).matched();
            (entity, count_function(blocks, steps))
        })
        .collect();
    commands.insert_batch(stats);
}

fn count_function<'a>(
    blocks: impl Iterator<Item = (&'a BlockShape, &'a BlockCounts)>,
    steps: &CountSteps,
) -> DynoStats {
    let mut counters = Counters::default();
    for (position, (shape, counts)) in blocks.enumerate() {
        if counts.evidence == Evidence::Unknown {
            return DynoStats::UNKNOWN;
        }
        let steps = steps.of_block(position);
        if counts.executions > 0 || counts.mispredicts > 0 || !steps.is_empty() {
            add_block(&mut counters, shape, counts, steps);
        }
    }
    DynoStats::known(with_totals(counters))
}

fn add_up(
    functions: Query<&DynoStats, With<Function>>,
    mut totals: ResMut<Totals>,
    diagnostics: Res<Diagnostics>,
) {
    *totals = Totals(functions.iter().filter_map(DynoStats::get).sum());
    if totals.iter().any(|(_, value)| value == i64::MAX) {
        diagnostics.add(saturated());
    }
}
