//! Chooses the functions to decode.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Blocks, BranchRecord, Endpoint, Function, FunctionId, FunctionKind, RecordKind,
};
use rayon::prelude::*;

use super::blocks::{Recorded, RecordedBranch};
use super::sparse::{MayPassOver, PassedOver, SeenFunction};
use crate::binary::{Binary, FunctionEntities};
use crate::core::counts::total;
use crate::core::{Diagnostics, Scheduled};
use crate::resolve::records::{FunctionRecords, Inputs};

/// What to decode besides the functions that have records, or are on sampled stacks.
#[derive(Resource, Clone, Copy, Default)]
pub enum DecodeOptions {
    /// Nothing, unless there is no profile. Then every function.
    #[default]
    Profiled,
    All,
    Also(FunctionId),
}

/// Leaves out the blocks that no record reaches, which are nearly half of a function that ran.
///
/// It is for a run that wants only sums of counts. Whatever lists blocks or instructions, or
/// follows edges, needs them all. Estimates from plain samples do, so it has no effect on them.
#[derive(Resource)]
pub struct OnlyReachedBlocks;

pub struct SelectedFunction {
    pub function: Function,
    pub has_records: bool,
    pub recorded: Recorded,
}

/// The functions to decode, in address order. A cold part is decoded with its parent.
pub fn select_functions(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    options: Res<DecodeOptions>,
    only_reached: Option<Res<OnlyReachedBlocks>>,
    may_pass_over: Option<Res<MayPassOver>>,
    mut passed_over: ResMut<PassedOver>,
    diagnostics: Res<Diagnostics>,
    scheduled: Res<Scheduled>,
    entities: Res<FunctionEntities>,
    function_records: Query<&FunctionRecords>,
    records: Query<&BranchRecord>,
) -> Vec<SelectedFunction> {
    let wants_blocks = scheduled.provides::<Blocks>();
    let only_reached = only_reached.is_some() && !inputs.bound.profile.has_plain_samples();
    let on_stacks = inputs.bound.functions_on_stacks(inputs.binary);
    let is_asked_for = |function: &Function| match *options {
        DecodeOptions::Profiled => !inputs.has_profile(),
        DecodeOptions::All => true,
        DecodeOptions::Also(id) => id == function.id,
    };
    let select = |function: &Function| {
        let records_of_function = function_records.get(entities.get(function.id)).ok();
        let is_seen = records_of_function.is_some() || on_stacks.contains(&function.id);
        if !is_seen && !is_asked_for(function) {
            return None;
        }
        let recorded = match records_of_function {
            Some(FunctionRecords { leaving, arriving }) if wants_blocks => {
                let touching = records.iter_many(leaving.iter().chain(arriving)).matched();
                recorded_in(&binary, &inputs, function, touching, only_reached)
            }
            _ => Recorded::default(),
        };
        Some(SelectedFunction {
            function: *function,
            has_records: records_of_function.is_some(),
            recorded,
        })
    };
    let mut selected: Vec<SelectedFunction> = binary
        .functions()
        .par_iter()
        .filter(|function| function.kind != FunctionKind::ColdPart)
        .filter_map(select)
        .collect();

    if may_pass_over.is_some() && !inputs.bound.profile.counts_executions() {
        let seen = |SelectedFunction { function, .. }: &SelectedFunction| {
            let own = function_records.get(entities.get(function.id)).ok();
            let leaving = own
                .into_iter()
                .flat_map(|own| records.iter_many(&own.leaving).matched());
            SeenFunction {
                id: function.id,
                size: binary
                    .parts(function.id)
                    .map(|part| u64::from(part.size))
                    .sum(),
                samples: total(leaving.map(|record| record.count)) as u64,
            }
        };
        *passed_over = PassedOver::among(selected.iter().map(seen).collect());
        selected.retain(|selected| !passed_over.0.contains(&selected.function.id));
        passed_over
            .note(&binary.file_name())
            .into_iter()
            .for_each(|note| diagnostics.add(note));
    }
    selected
}

fn recorded_in<'a>(
    binary: &Binary,
    inputs: &Inputs,
    function: &Function,
    records: impl Iterator<Item = &'a BranchRecord>,
    only_reached: bool,
) -> Recorded {
    let parts = binary.parts(function.id);
    let inside = |end: Endpoint| {
        end.here()
            .filter(|address| parts.clone().any(|part| part.contains(*address)))
    };

    let mut recorded = Recorded {
        branches: Vec::new(),
        addresses: only_reached.then(Vec::new),
    };
    for record in records {
        let to = inside(record.to);
        if record.kind == RecordKind::Branch
            && !inputs.bound.is_kernel(record.from)
            && let Some(to) = to
        {
            let from = record.from.here();
            recorded.branches.push(RecordedBranch { from, to });
        }
        if let Some(addresses) = &mut recorded.addresses {
            addresses.extend(inside(record.from));
            addresses.extend(to);
        }
    }
    recorded
}
