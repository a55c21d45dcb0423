//! The `code` table: the bytes of the functions that ran.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::CodeRow;
use dynoscope_schemas::{Function, Hits};

use crate::binary::{Binary, FunctionEntities};
use crate::cfg::PassedOver;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

/// When batches are cut, this much code weighs as one row.
const BYTES_PER_ROW: usize = 16;

pub fn write_code(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: Query<(&Function, &Hits)>,
    entities: Res<FunctionEntities>,
    passed_over: Res<PassedOver>,
    tables: Res<Tables>,
) {
    let on_stacks = inputs.bound.functions_on_stacks(inputs.binary);
    let mut parts = Vec::new();
    for (part, _) in &functions {
        // A cold part that never ran is still listed with its function.
        let has_run = functions
            .get(entities.get(part.owner))
            .is_ok_and(|(_, hits)| hits.has_run());
        let is_wanted = has_run || tables.focus().is_some() || on_stacks.contains(&part.owner);
        if is_wanted && !passed_over.0.contains(&part.owner) {
            parts.push((part, binary.image().bytes_in(part.address..part.end())));
        }
    }
    tables.write_by_function(
        parts,
        |bytes| bytes.len().div_ceil(BYTES_PER_ROW),
        |part, bytes, rows| {
            rows.push(&CodeRow {
                address: part.address,
                function_address: binary.function(part.owner).address,
                bytes,
            });
        },
    );
}
