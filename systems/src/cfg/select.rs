//! Chooses the functions to decode.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Blocks, BranchRecord, Function, FunctionId, FunctionKind, RecordKind};
use rayon::prelude::*;

use super::blocks::RecordedBranch;
use crate::binary::{Binary, FunctionEntities};
use crate::core::Scheduled;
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
    /// The profile's branches into it, each of which starts a block.
    pub recorded_branches: Vec<RecordedBranch>,
}

/// The functions to decode, in address order. A cold part is decoded with its parent.
pub fn select_functions(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    options: Res<DecodeOptions>,
    scheduled: Res<Scheduled>,
    entities: Res<FunctionEntities>,
    function_records: Query<&FunctionRecords>,
    records: Query<&BranchRecord>,
) -> Vec<SelectedFunction> {
    let wants_blocks = scheduled.provides::<Blocks>();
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
        let recorded_branches = match records_of_function {
            Some(FunctionRecords { leaving, arriving }) if wants_blocks => {
                let touching = records.iter_many(leaving.iter().chain(arriving)).matched();
                branches_into(&binary, &inputs, function, touching)
            }
            _ => Vec::new(),
        };
        Some(SelectedFunction {
            function: *function,
            has_records: records_of_function.is_some(),
            recorded_branches,
        })
    };
    binary
        .functions()
        .par_iter()
        .filter(|function| function.kind != FunctionKind::ColdPart)
        .filter_map(select)
        .collect()
}

fn branches_into<'a>(
    binary: &Binary,
    inputs: &Inputs,
    function: &Function,
    records: impl Iterator<Item = &'a BranchRecord>,
) -> Vec<RecordedBranch> {
    let mut branches = Vec::new();
    for record in records {
        if record.kind == RecordKind::Branch
            && !inputs.bound.is_kernel(record.from)
            && let Some(to) = record.to.here()
            && binary.parts(function.id).any(|part| part.contains(to))
        {
            let from = record.from.here();
            branches.push(RecordedBranch { from, to });
        }
    }
    branches
}
