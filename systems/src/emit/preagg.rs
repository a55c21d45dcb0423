//! Writes BOLT's pre-aggregated text.

use std::fmt::Write;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Basis, BranchRecord, Endpoint, RecordKind, RecordStatus, RunEntry};

use super::runs::runs_from_counts;
use super::{PendingFile, verbatim};
use crate::profile::model::{Location, Record, Space, Spaces, sum};
use crate::profile::preagg::OUTSIDE;

/// The text of records whose locations are link-time addresses.
pub(super) fn write(event: Option<&str>, spaces: &Spaces, records: &[Record]) -> String {
    let mut out = event
        .map(|event| format!("E {}\n", event.replace(' ', "_")))
        .unwrap_or_default();
    let show = |location: Location| match spaces.get(location.space) {
        Space::Link => format!("{:x}", location.offset),
        Space::Object(object) => format!("{}:{:x}", object.label(), location.offset),
        _ => OUTSIDE.to_owned(),
    };
    for record in records {
        let (from, to, count) = (show(record.from), show(record.to), record.count);
        let run_letter = if record.origin.space == record.from.space {
            'F'
        } else {
            'f'
        };
        // Writing to a string cannot fail.
        let _ = match record.kind {
            RecordKind::Branch => writeln!(out, "B {from} {to} {count} {}", record.mispredicts),
            RecordKind::Run => writeln!(out, "{run_letter} {from} {to} {count}"),
            RecordKind::Sample => writeln!(out, "S {from} {count}"),
            _ => Ok(()),
        };
    }
    out
}

/// The attached records of a finished run as pre-aggregated text. A profile without runs gets them from its counts.
pub fn convert(world: &mut World, event: Option<&str>) -> PendingFile<'static> {
    let locate = |end: Endpoint| {
        end.here()
            .map_or(Location::OUTSIDE, |address| Location::link(address.0))
    };
    let mut query = world.query::<(
        &BranchRecord,
        &RecordStatus,
        &crate::resolve::attachment::Attachment,
    )>();
    let lacks_runs = query
        .iter(world)
        .any(|(record, ..)| matches!(record.basis, Basis::Flow | Basis::Instructions));
    let mut records = Vec::new();
    for (record, status, attachment) in query.iter(world) {
        let is_replaced = attachment.role == crate::resolve::attachment::BranchRole::FallThrough
            || (lacks_runs && record.kind == RecordKind::Run);
        if *status == RecordStatus::Attached && !is_replaced {
            let plain = Record::new(
                record.kind,
                locate(record.from),
                locate(record.to),
                record.count,
            );
            let origin = if record.entry == RunEntry::Inside {
                plain.from
            } else {
                Location::OUTSIDE
            };
            records.push(Record {
                origin,
                mispredicts: record.mispredicts,
                ..plain
            });
        }
    }
    if lacks_runs {
        let link = |address: dynoscope_schemas::Address| Location::link(address.0);
        let runs = runs_from_counts(world).into_iter();
        records.extend(runs.map(|(first, last, count)| {
            Record::new(RecordKind::Run, link(first), link(last), count)
        }));
    }
    sum(&mut records);
    verbatim(write(event, &Spaces::default(), &records))
}
