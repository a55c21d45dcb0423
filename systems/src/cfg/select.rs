//! Chooses the functions to decode.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Blocks, BranchRecord, Function, FunctionId, FunctionKind, RecordKind};
use rayon::prelude::*;

use super::blocks::RecordedBranch;
use super::only_sums::OnlySums;
use super::sampled_code;
use super::sparse::{MayPassOver, PassedOver, SeenFunction};
use crate::binary::{Binary, FunctionEntities};
use crate::code::Extent;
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

pub struct SelectedFunction {
    pub function: Function,
    pub has_records: bool,
    /// The recorded branches into it.
    pub branches: Vec<RecordedBranch>,
    /// The only code that its sums need, if that is known.
    pub extents: Option<Vec<Extent>>,
}

/// The functions to decode, in address order. A cold part is decoded with its parent.
pub fn select_functions(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    options: Res<DecodeOptions>,
    only_sums: Option<Res<OnlySums>>,
    may_pass_over: Option<Res<MayPassOver>>,
    mut passed_over: ResMut<PassedOver>,
    diagnostics: Res<Diagnostics>,
    scheduled: Res<Scheduled>,
    entities: Res<FunctionEntities>,
    function_records: Query<&FunctionRecords>,
    records: Query<&BranchRecord>,
) -> Vec<SelectedFunction> {
    let wants_blocks = scheduled.provides::<Blocks>();
    // The records of a binary that BOLT rewrote name only the starts of blocks.
    let may_leave_gaps = only_sums.is_some() && !inputs.bound.profile.is_bolted();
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
        let mut selected = SelectedFunction {
            function: *function,
            has_records: records_of_function.is_some(),
            branches: Vec::new(),
            extents: None,
        };
        if wants_blocks && let Some(FunctionRecords { leaving, arriving }) = records_of_function {
            let touching = || records.iter_many(leaving.iter().chain(arriving)).matched();
            selected.branches = branches_into(&binary, &inputs, function, touching());
            if may_leave_gaps {
                selected.extents =
                    sampled_code::extents(&binary, function, touching(), &mut selected.branches);
            }
        }
        Some(selected)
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

fn branches_into<'a>(
    binary: &Binary,
    inputs: &Inputs,
    function: &Function,
    records: impl Iterator<Item = &'a BranchRecord>,
) -> Vec<RecordedBranch> {
    let parts = binary.parts(function.id);
    let branch_of = |record: &BranchRecord| {
        let to = record.to.here()?;
        let is_inside = parts.clone().any(|part| part.contains(to));
        is_inside.then(|| RecordedBranch {
            from: record.from.here(),
            to,
        })
    };
    records
        .filter(|record| record.kind == RecordKind::Branch && !inputs.bound.is_kernel(record.from))
        .filter_map(branch_of)
        .collect()
}
