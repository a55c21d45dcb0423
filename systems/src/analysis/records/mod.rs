//! The `branch_records` table: the summed input, which is itself a profile.

mod identities;
mod table;
mod unanalyzed;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::BranchRecordRow;
use dynoscope_schemas::{BranchRecord, Endpoint, ProfileKind, RecordStatus};

pub(crate) use self::identities::Identities;
use self::table::{RecordFields, RowMaker};
pub(crate) use self::unanalyzed::UnanalyzedRecords;
use crate::binary::Binary;
use crate::core::Engine;
use crate::count::Quality;
use crate::resolve::records::{Inputs, RecordEntities};
use crate::tables::{BATCH_ROWS, Tables};

pub fn plugin(engine: &mut Engine) {
    engine.add_table::<BranchRecordRow>(write_branch_records);
}

type RecordWithStatus<'a> = (&'a BranchRecord, &'a RecordStatus);

/// A record is filed under the binary of its source. Those from another analysed binary are that
/// one's to write.
fn write_branch_records(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    quality: Res<Quality>,
    entities: Res<RecordEntities>,
    records: Query<RecordWithStatus>,
    tables: Res<Tables>,
) {
    let bound = &*inputs.bound;
    let identities = Identities::new(bound);
    let rows = RowMaker::new(bound, quality.kind.unwrap_or(ProfileKind::Exact));
    let locate = |endpoint: Endpoint| identities.of_endpoint(&binary, endpoint);
    let filed_under = |record: &BranchRecord| locate(record.from).binary_id.unwrap_or(binary.id());
    let is_written_elsewhere = |record: &BranchRecord| match record.from {
        Endpoint::Other { space, .. } => bound.owner(space).is_some(),
        _ => false,
    };

    let is_in_focus = |record: &BranchRecord| {
        let holder = || binary.function_at(record.from.here()?);
        tables
            .focus()
            .is_none_or(|focus| holder().is_some_and(|part| focus.contains(&part.owner)))
    };
    let to_write: Vec<RecordWithStatus> = records
        .iter_many(&entities.all)
        .matched()
        .filter(|(record, _)| !is_written_elsewhere(record) && is_in_focus(record))
        .collect();
    // Nearly all start here, and need no comparison of ids.
    let by_binary = to_write.chunk_by(|(a, _), (b, _)| {
        (a.from.here().is_some() && b.from.here().is_some()) || filed_under(a) == filed_under(b)
    });
    for group in by_binary {
        let by_row: Vec<_> = group.chunk_by(|(a, _), (b, _)| is_same_row(a, b)).collect();
        let batches: Vec<_> = by_row.chunks(BATCH_ROWS).collect();
        let (first, _) = group[0];
        let tables = tables.of_binary(filed_under(first));
        tables.write_batches(&batches, |batch, out| {
            out.reserve(batch.len());
            for equal_records in *batch {
                let (record, _) = equal_records[0];
                let fields = summed(equal_records);
                out.push(&rows.row(fields, locate(record.from), locate(record.to)));
            }
        });
    }
}

/// Runs that differ only in how they were entered make one row.
fn is_same_row(a: &BranchRecord, b: &BranchRecord) -> bool {
    a.from == b.from && a.to == b.to && a.kind == b.kind && a.basis == b.basis
}

fn summed(equal_records: &[RecordWithStatus]) -> RecordFields {
    let (first, status) = equal_records[0];
    let counts = equal_records.iter().map(|(record, _)| record.count);
    RecordFields {
        kind: first.kind,
        basis: first.basis,
        executions: counts.fold(0, i64::saturating_add),
        mispredicts: first.mispredicts,
        cost: first.cost,
        status: *status,
    }
}
