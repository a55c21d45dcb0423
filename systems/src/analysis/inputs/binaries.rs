//! The `binaries` table.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Counter;
use dynoscope_schemas::tables::BinaryRow;
use dynoscope_schemas::{Function, FunctionKind, Hits};

use crate::analysis::dyno::Totals;
use crate::binary::Binary;
use crate::core::Diagnostics;
use crate::count::Quality;
use crate::profile::model::Object;
use crate::resolve::records::Inputs;
use crate::resolve::{BoundProfile, Spending};
use crate::tables::{Output, Tables};

pub fn write_binary(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    totals: Res<Totals>,
    quality: Res<Quality>,
    functions: Query<(&Function, &Hits)>,
    tables: Res<Tables>,
) {
    let mut function_count = 0;
    let mut run_count = 0;
    for (function, hits) in functions {
        if function.kind == FunctionKind::Function {
            function_count += 1;
            run_count += i64::from(hits.has_run());
        }
    }

    let spending = inputs.bound.costs.by_binary[inputs.binary];
    tables.write([BinaryRow {
        path: &binary.path().to_string_lossy(),
        architecture: Some(binary.architecture()),
        analyzed: true,
        build_id: binary.image().build_id.as_deref(),
        stripped: Some(binary.is_stripped()),
        debug_file: binary.debug_file().map(|path| path.display().to_string()),
        self_cost: binary_cost(&inputs, &totals),
        observations: spending.observations,
        observed_cost: spending.cost,
        unknown_functions: Some(quality.unknown_functions as i64),
        keeps_relocations: Some(binary.keeps_relocations()),
        functions: Some(function_count),
        functions_run: inputs.has_profile().then_some(run_count),
    }]);
}

/// The self cost of a world's binary; `None` without a profile.
fn binary_cost(inputs: &Inputs, totals: &Totals) -> Option<i64> {
    if !inputs.has_profile() {
        None
    } else if inputs.bound.profile.has_plain_samples() {
        Some(inputs.bound.costs.by_binary[inputs.binary].cost)
    } else {
        let repetitions = inputs.bound.costs.by_binary[inputs.binary].repetitions();
        Some(totals[Counter::Instructions].saturating_add(repetitions))
    }
}

/// For each space of the profile, whether a record starts or ends in it.
pub fn spaces_with_records(bound: &BoundProfile) -> Vec<bool> {
    let mut has_records = vec![false; bound.profile.spaces.all().len()];
    for record in &bound.profile.records {
        has_records[record.from.space as usize] = true;
        has_records[record.to.space as usize] = true;
    }
    has_records
}

/// Adds a row for each object that a record names and that was not analysed, and one for the
/// code that the profile places in no object.
pub fn write_unanalyzed_binaries(
    bound: &BoundProfile,
    has_records: &[bool],
    output: &Output,
    diagnostics: &Diagnostics,
) {
    let spaces = &bound.profile.spaces;
    let mut by_binary_id = BTreeMap::new();
    for (space, &has_records) in (0..).zip(has_records) {
        if has_records
            && bound.owner(space).is_none()
            && let Some(object) = spaces.as_object(space)
        {
            by_binary_id.insert(object.binary_id(), object);
        }
    }

    let elsewhere = &bound.costs.elsewhere;
    for (binary_id, object) in by_binary_id {
        let place = elsewhere
            .iter()
            .find(|place| place.binary_id.as_ref() == Some(&binary_id));
        let spending = place.map(|place| place.spending).unwrap_or_default();
        let row = unanalyzed_row(&object.path, object.id.as_deref(), spending);
        output.tables(&binary_id, diagnostics).write([row]);
    }
    if let Some(outside) = elsewhere.iter().find(|place| place.binary_id.is_none()) {
        let binary_id = format!("{}{}", Object::PATH_PREFIX, outside.name);
        let row = unanalyzed_row(&outside.name, None, outside.spending);
        output.tables(&binary_id, diagnostics).write([row]);
    }
}

fn unanalyzed_row<'a>(
    path: &'a str,
    build_id: Option<&'a str>,
    spending: Spending,
) -> BinaryRow<'a> {
    BinaryRow {
        path,
        architecture: None,
        analyzed: false,
        build_id,
        stripped: None,
        debug_file: None,
        self_cost: spending.known_cost(),
        observations: spending.observations,
        observed_cost: spending.cost,
        unknown_functions: None,
        keeps_relocations: None,
        functions: None,
        functions_run: None,
    }
}
