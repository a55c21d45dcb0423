//! Writes BOLT's pre-aggregated text: branches, runs and samples at link-time addresses.

use std::fmt::{self, Write};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Basis, BranchRecord, Endpoint, RecordKind, RecordStatus, RunEntry};

use super::runs::{RunFinder, StraightRun};
use super::{PendingFile, verbatim, weighted_count};
use crate::core::counts::CarryingRounder;
use crate::core::{Engine, Stage};
use crate::count::instructions::InstructionSystems;
use crate::profile::model::{Location, Record, Space, Spaces, sum};
use crate::profile::preagg::OUTSIDE;
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::Inputs;

pub fn plugin(engine: &mut Engine) {
    engine.provides::<Preagg>().add_pass(
        Stage::Infer,
        PreaggSystems,
        convert.before(InstructionSystems),
    );
}

/// Inserts the [`Preagg`], in [`Stage::Infer`], while the functions still have their `Code`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PreaggSystems;

/// The records that fit the binary. A profile without runs gets them from its counts.
#[derive(Resource)]
pub struct Preagg {
    event: Option<String>,
    records: Vec<Record>,
}

impl Preagg {
    pub fn contents(&self) -> PendingFile<'static> {
        let event = self.event.as_deref();
        verbatim(to_text(event, &Spaces::default(), &self.records))
    }
}

fn convert(
    inputs: Res<Inputs>,
    recorded: Query<(&BranchRecord, &RecordStatus, &Attachment)>,
    run_finder: RunFinder,
    mut commands: Commands,
) {
    let lacks_runs = recorded
        .iter()
        .any(|(record, ..)| matches!(record.basis, Basis::Flow | Basis::Instructions));

    let mut rounder = CarryingRounder::new(inputs.bound.profile.period().unwrap_or(1));
    let mut records = Vec::new();
    for (record, status, attachment) in &recorded {
        // The runs from the counts cover these, which would otherwise count twice.
        let is_replaced = attachment.role() == BranchRole::FallThrough
            || (lacks_runs && record.kind == RecordKind::Run);
        if *status == RecordStatus::Attached && !is_replaced {
            let count = weighted_count(record, &mut rounder);
            records.push(Record {
                count,
                ..from_branch_record(record)
            });
        }
    }
    if lacks_runs {
        records.extend(run_finder.find().into_iter().map(from_run));
    }
    records.retain(|record| record.count > 0);
    sum(&mut records);

    let event = inputs.bound.profile.event().map(str::to_owned);
    commands.insert_resource(Preagg { event, records });
}

fn from_branch_record(record: &BranchRecord) -> Record {
    let from = location_of(record.from);
    let origin = if record.entry == RunEntry::Inside {
        from
    } else {
        Location::OUTSIDE
    };
    Record {
        origin,
        mispredicts: record.mispredicts,
        ..Record::new(record.kind, from, location_of(record.to), record.count)
    }
}

fn location_of(endpoint: Endpoint) -> Location {
    match endpoint.here() {
        Some(address) => Location::link(address.0),
        None => Location::OUTSIDE,
    }
}

fn from_run(run: StraightRun) -> Record {
    let first = Location::link(run.first.0);
    let last = Location::link(run.last.0);
    Record::new(RecordKind::Run, first, last, run.count)
}

/// The text of records whose locations are link-time addresses.
pub(super) fn to_text(event: Option<&str>, spaces: &Spaces, records: &[Record]) -> String {
    let mut text = match event {
        Some(event) => format!("E {}\n", event.replace(' ', "_")),
        None => String::new(),
    };
    for record in records {
        // Writing to a string cannot fail.
        let _ = write_line(&mut text, spaces, record);
    }
    text
}

fn write_line(text: &mut String, spaces: &Spaces, record: &Record) -> fmt::Result {
    let from = format_location(spaces, record.from);
    let to = format_location(spaces, record.to);
    let count = record.count;
    let is_entered_from_outside = record.origin.space != record.from.space;
    match record.kind {
        RecordKind::Branch => writeln!(text, "B {from} {to} {count} {}", record.mispredicts),
        RecordKind::Run if is_entered_from_outside => writeln!(text, "f {from} {to} {count}"),
        RecordKind::Run => writeln!(text, "F {from} {to} {count}"),
        RecordKind::Sample => writeln!(text, "S {from} {count}"),
        // The format has no line for the other kinds.
        _ => Ok(()),
    }
}

fn format_location(spaces: &Spaces, location: Location) -> String {
    match spaces.get(location.space) {
        Space::Link => format!("{:x}", location.offset),
        Space::Object(object) => format!("{}:{:x}", object.label(), location.offset),
        _ => OUTSIDE.to_owned(),
    }
}
