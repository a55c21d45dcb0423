//! Sums the records that touch one binary, and spawns them as entities.

use std::iter;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Basis, BranchRecord, Endpoint, Function, FunctionId, RecordKind, RecordStatus,
};
use rayon::prelude::*;

use super::BoundProfile;
use super::attachment::Attachment;
use super::endpoints::{self, ResolvedRecord, address_order};
use crate::binary::{Binary, FunctionEntities};
use crate::code::idioms::function_run_into;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<BranchRecord>()
        .provides::<FunctionRecords>()
        .provides::<RecordEntities>()
        .add_pass(Stage::Load, RecordSystems, load_records);
}

/// Spawns the branch record entities, in [`Stage::Load`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordSystems;

/// The run's profile, and which of its binaries this world is of.
#[derive(Resource)]
pub struct Inputs {
    pub bound: Arc<BoundProfile>,
    pub binary: usize,
}

/// The same, in the world of the whole run.
#[derive(Resource)]
pub struct RunInputs {
    pub bound: Arc<BoundProfile>,
}

impl Inputs {
    pub fn has_profile(&self) -> bool {
        !self.bound.profile.sources.is_empty()
    }
}

/// The record entities that concern a function or its cold parts. A function with none lacks this
/// component, unless hand-written code may run on into it.
#[derive(Component)]
#[non_exhaustive]
pub struct FunctionRecords {
    /// The records that start in it, in address order.
    pub leaving: Vec<Entity>,
    /// The branches and runs that end in it and start elsewhere.
    pub arriving: Vec<Entity>,
}

/// The record entities in address order.
#[derive(Resource)]
pub struct RecordEntities {
    pub all: Vec<Entity>,
}

/// What each source added to each record. It is removed once the fit of the sources is judged.
#[derive(Resource)]
pub struct Contributions(pub Vec<Contribution>);

/// One profile's part in a summed record.
pub struct Contribution {
    pub source: u32,
    /// An index into [`RecordEntities::all`].
    pub record: u32,
    pub count: i64,
}

fn load_records(
    binary: Res<Binary>,
    functions: Res<FunctionEntities>,
    mut inputs: ResMut<Inputs>,
    mut commands: Commands,
) {
    let mut records = endpoints::resolve(&inputs.bound, inputs.binary);
    let contributions = sum_equal_records(&mut records);
    // The entities replace the profile's own records, unless anything else still reads those.
    if let Some(bound) = Arc::get_mut(&mut inputs.bound)
        && bound.binaries.len() == 1
    {
        bound.profile.records = Vec::new();
    }

    let binary = binary.clone();
    let functions = functions.clone();
    commands.queue(move |world: &mut World| {
        let bundles = records.iter().map(|resolved| {
            (
                resolved.record,
                RecordStatus::Attached,
                Attachment::default(),
            )
        });
        let (all, positions): (Vec<Entity>, _) = rayon::join(
            || world.spawn_batch(bundles).collect(),
            || positions_by_function(&binary, &records),
        );
        world.insert_batch(function_records(positions, &all, &functions));
        world.insert_resource(RecordEntities { all });
        world.insert_resource(Contributions(contributions));
    });
}

/// Merges the records that differ only in count and source, and returns what each one added.
fn sum_equal_records(records: &mut Vec<ResolvedRecord>) -> Vec<Contribution> {
    let key = |ResolvedRecord { record, .. }: &ResolvedRecord| {
        (
            record.from,
            record.to,
            record.kind,
            record.basis,
            record.entry,
        )
    };
    // They are sorted by source address already.
    records
        .par_chunk_by_mut(|a, b| address_order(a.record.from) == address_order(b.record.from))
        .for_each(|same_source| same_source.sort_unstable_by_key(key));

    let mut contributions = Vec::with_capacity(records.len());
    let mut distinct = 0;
    for position in 0..records.len() {
        let next = records[position];
        if distinct > 0 && key(&records[distinct - 1]) == key(&next) {
            let sum = &mut records[distinct - 1].record;
            sum.count = sum.count.saturating_add(next.record.count);
            sum.mispredicts = sum.mispredicts.saturating_add(next.record.mispredicts);
            sum.cost = sum.cost.saturating_add(next.record.cost);
        } else {
            records[distinct] = next;
            distinct += 1;
        }
        contributions.push(Contribution {
            source: next.source,
            record: distinct as u32 - 1,
            count: next.record.count,
        });
    }
    records.truncate(distinct);
    contributions
}

/// [`FunctionRecords`] as positions in the list of records, which can be worked out while the
/// entities are spawned.
#[derive(Clone, Default)]
struct RecordPositions {
    leaving: Vec<u32>,
    arriving: Vec<u32>,
    /// Whether the function before it may run on into it.
    is_run_into: bool,
}

impl RecordPositions {
    fn may_have_run(&self) -> bool {
        !self.leaving.is_empty() || !self.arriving.is_empty() || self.is_run_into
    }
}

fn positions_by_function(binary: &Binary, records: &[ResolvedRecord]) -> Vec<RecordPositions> {
    let owner_of = |endpoint: Endpoint| Some(binary.function_before(endpoint.here()?)?.owner);
    let mut by_function = vec![RecordPositions::default(); binary.functions().len()];
    for (ResolvedRecord { record, .. }, position) in records.iter().zip(0..) {
        let source = owner_of(record.from);
        if let Some(source) = source {
            by_function[source.index()].leaving.push(position);
        }
        if matches!(record.kind, RecordKind::Branch | RecordKind::Run)
            && let Some(target) = owner_of(record.to)
            && Some(target) != source
        {
            by_function[target.index()].arriving.push(position);
        }
    }
    if records
        .iter()
        .any(|resolved| resolved.record.basis == Basis::Flow)
    {
        mark_functions_run_into(binary, &mut by_function);
    }
    by_function
}

/// A profile of taken branches has no record of control that runs from one function into the next.
fn mark_functions_run_into(binary: &Binary, by_function: &mut [RecordPositions]) {
    let pages = binary.image().pages();
    let next_without_records = |function: &&Function| {
        if by_function.get(function.id.index() + 1)?.may_have_run() {
            return None;
        }
        pages.have_read(function.size as usize);
        function_run_into(binary, function)
    };
    let run_into: Vec<&Function> = (binary.functions().par_iter())
        .filter(|function| by_function[function.id.index()].may_have_run())
        .flat_map_iter(|function| iter::successors(Some(function), next_without_records).skip(1))
        .collect();
    for function in run_into {
        by_function[function.id.index()].is_run_into = true;
    }
}

fn function_records(
    by_function: Vec<RecordPositions>,
    records: &[Entity],
    functions: &FunctionEntities,
) -> Vec<(Entity, FunctionRecords)> {
    let entities_at = |positions: Vec<u32>| {
        positions
            .into_iter()
            .map(|position| records[position as usize])
            .collect()
    };
    by_function
        .into_par_iter()
        .enumerate()
        .filter(|(_, positions)| positions.may_have_run())
        .map(|(index, positions)| {
            let component = FunctionRecords {
                leaving: entities_at(positions.leaving),
                arriving: entities_at(positions.arriving),
            };
            (functions.get(FunctionId(index as u32)), component)
        })
        .collect()
}
