//! The tables about the inputs: binaries, profiles, records and diagnostics.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{BinaryRow, BranchRecordRow, DiagnosticRow, ProfileRow};
use dynoscope_schemas::{
    Address, AddressSpace, BranchRecord, Endpoint, ProfileKind, RecordKind, RecordStatus,
};

use crate::binary::Binary;
use crate::core::diagnostics::plural;
use crate::core::{Diagnostic, Diagnostics, Result};
use crate::count::{Fit, Quality, SAMPLE_SCALE, Tally};
use crate::profile::{Location, Record, sum, weight};
use crate::resolve::BoundProfile;
use crate::resolve::records::{Inputs, RecordEntities};
use crate::tables::{BATCH_ROWS, Output, Tables};

type Identity = Option<(String, AddressSpace)>;

/// By space: the `binary_id` of each that is a mapped object.
pub fn identities(bound: &BoundProfile) -> Vec<Identity> {
    let spaces = &bound.profile.spaces;
    (0..spaces.all().len() as u32)
        .map(|space| spaces.as_object(space).and_then(|_| bound.identity(space)))
        .collect()
}

pub fn inputs(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    fit: Res<Fit>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write([BinaryRow {
        path: &binary.path().to_string_lossy(),
        architecture: Some(binary.architecture().label()),
        analyzed: true,
        build_id: binary.image().build_id.as_deref(),
        stripped: Some(binary.is_stripped()),
        debug_file: binary.debug_file().map(|path| path.display().to_string()),
    }]);
    let profile = &inputs.bound.profile;
    let mut read = vec![Tally::default(); profile.sources.len()];
    profile
        .records
        .iter()
        .for_each(|record| read[record.source as usize].add(record.count));
    tables.write(profile.sources.iter().zip(read).zip(&fit.by_source).map(
        |((source, read), fit)| ProfileRow {
            path: &source.path,
            format: &source.format,
            kind: quality.kind.unwrap_or(ProfileKind::Exact).label(),
            event: source.event.as_deref(),
            period: source.period,
            scale: if quality.kind == Some(ProfileKind::PlainSamples) {
                SAMPLE_SCALE
            } else {
                1
            },
            records_read: read.records as i64,
            records_attached: fit.attached.records as i64,
            weight_read: read.weight,
            weight_attached: fit.attached.weight,
            attached_share: fit.share(),
            flow_imbalance: quality.flow_imbalance,
            sample_density: quality.sample_density,
        },
    ));
}

/// One end of a record: its binary, its address there, and what kind of address that is.
type End<'a> = (Option<&'a str>, Option<Address>, AddressSpace);

fn record_row<'a>(
    bound: &'a BoundProfile,
    kind: ProfileKind,
    record: &BranchRecord,
    status: RecordStatus,
    from: End,
    to: End<'a>,
) -> BranchRecordRow<'a> {
    let has_target = !matches!(record.kind, RecordKind::Sample | RecordKind::Instruction);
    BranchRecordRow {
        kind: record.kind.label(),
        from_address: from.1,
        to_address: to.1.filter(|_| has_target),
        executions: record.count,
        mispredicts: record.mispredicts,
        status: status.label(),
        to_binary_id: to.0.filter(|_| has_target),
        profile_kind: kind.label(),
        event: bound.profile.event(),
        period: bound.profile.period(),
        address_space: from.2.label(),
        to_address_space: to.2.label(),
        basis: record.basis.label(),
    }
}

fn end_in(identity: &Identity, offset: u64) -> End<'_> {
    identity
        .as_ref()
        .map_or((None, None, AddressSpace::Link), |(id, space)| {
            (Some(id), Some(Address(offset)), *space)
        })
}

/// A record is filed under the binary of its source. Those from another analysed binary are that one's to write.
pub fn branch_records(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    quality: Res<Quality>,
    entities: Res<RecordEntities>,
    records: Query<(&BranchRecord, &RecordStatus)>,
    tables: Res<Tables>,
) {
    let (bound, identities) = (&*inputs.bound, identities(&inputs.bound));
    let end = |end: Endpoint| match end {
        Endpoint::Here(address) => (Some(binary.id()), Some(address), AddressSpace::Link),
        Endpoint::Other { space, offset, .. } => end_in(&identities[space as usize], offset),
        _ => (None, None, AddressSpace::Link),
    };
    let mut all: Vec<_> = entities
        .all
        .iter()
        .filter_map(|entity| records.get(*entity).ok())
        .collect();
    all.retain(|(record, _)| !matches!(record.from, Endpoint::Other { space, .. } if bound.owner(space).is_some()));
    let kind = quality.kind.unwrap_or(ProfileKind::Exact);
    let id_of = |record: &BranchRecord| end(record.from).0.unwrap_or(binary.id());
    let is_same_binary = |a: &BranchRecord, b: &BranchRecord| {
        (a.from.here().is_some() && b.from.here().is_some()) || id_of(a) == id_of(b)
    };
    for group in all.chunk_by(|a, b| is_same_binary(a.0, b.0)) {
        // Runs that differ only in how they were entered are one row.
        let key = |record: &BranchRecord| (record.from, record.to, record.kind, record.basis);
        let equals: Vec<_> = group.chunk_by(|a, b| key(a.0) == key(b.0)).collect();
        let row = |equals: &&[(&BranchRecord, &RecordStatus)]| {
            let (record, status) = equals[0];
            let executions = equals
                .iter()
                .map(|(record, _)| record.count)
                .fold(0, i64::saturating_add);
            BranchRecordRow {
                executions,
                ..record_row(
                    bound,
                    kind,
                    record,
                    *status,
                    end(record.from),
                    end(record.to),
                )
            }
        };
        let batches: Vec<_> = equals.chunks(BATCH_ROWS).collect();
        tables
            .of_binary(id_of(group[0].0))
            .write_batches(&batches, |batch, rows| {
                rows.reserve(batch.len());
                rows.extend(batch.iter().map(row));
            });
    }
}

/// Writes the records that touch no analysed binary, and a `binaries` row for each other object.
/// Returns the `binary_id` under which to file what concerns the whole run.
pub fn unanalyzed(
    bound: &BoundProfile,
    output: &Output,
    kind: ProfileKind,
    diagnostics: &Diagnostics,
) -> String {
    let (profile, identities) = (&bound.profile, identities(bound));
    let is_analyzed = |location: Location| bound.owner(location.space).is_some();
    let mut records: Vec<Record> = profile
        .records
        .iter()
        .filter(|record| !record.belongs(is_analyzed))
        .copied()
        .collect();
    if !records.is_empty() {
        let message = format!(
            "{} lie wholly in binaries that were not analysed",
            plural(records.len(), "record")
        );
        diagnostics.add(
            Diagnostic::note(RecordStatus::OtherBinary.label(), message)
                .about(records.len(), Some(weight(&records))),
        );
    }
    records
        .iter_mut()
        .for_each(|record| (record.source, record.origin) = (0, record.from));
    sum(&mut records);
    let end = |location: Location| match &identities[location.space as usize] {
        None if location.space == Location::link(0).space => {
            (Some(""), Some(Address(location.offset)), AddressSpace::Link)
        }
        identity => end_in(identity, location.offset),
    };
    let first_id = bound
        .binaries
        .first()
        .map(Binary::id)
        .or_else(|| records.iter().find_map(|record| end(record.from).0))
        .unwrap_or_default();
    let mut by_binary: BTreeMap<&str, Vec<&Record>> = BTreeMap::new();
    records.iter().for_each(|record| {
        by_binary
            .entry(end(record.from).0.or(end(record.to).0).unwrap_or(first_id))
            .or_default()
            .push(record)
    });
    for (id, mut records) in by_binary {
        records.sort_by_key(|record| (end(record.from), end(record.to)));
        output
            .tables(id, diagnostics)
            .write(records.into_iter().map(|it| {
                let mut record = BranchRecord::new(
                    it.kind,
                    it.basis,
                    Endpoint::Outside,
                    Endpoint::Outside,
                    it.count,
                );
                record.mispredicts = it.mispredicts;
                record_row(
                    bound,
                    kind,
                    &record,
                    RecordStatus::OtherBinary,
                    end(it.from),
                    end(it.to),
                )
            }));
    }
    let mut is_used = vec![false; identities.len()];
    profile
        .records
        .iter()
        .flat_map(|record| [record.from, record.to])
        .for_each(|end| is_used[end.space as usize] = true);
    let others = (0..identities.len() as u32)
        .filter(|space| is_used[*space as usize] && bound.owner(*space).is_none());
    let others: BTreeMap<_, _> = others
        .filter_map(|space| profile.spaces.as_object(space))
        .map(|object| (object.binary_id(), object))
        .collect();
    for (id, object) in others {
        let row = BinaryRow {
            path: &object.path,
            architecture: None,
            analyzed: false,
            build_id: object.id.as_deref(),
            stripped: None,
            debug_file: None,
        };
        output.tables(&id, diagnostics).write([row]);
    }
    first_id.to_owned()
}

/// Writes what has been reported, and returns it.
pub fn diagnostics(tables: &Tables, diagnostics: &Diagnostics) -> Result<Vec<Diagnostic>> {
    let all = diagnostics.sorted();
    tables.write(all.iter().map(|it| DiagnosticRow {
        severity: it.severity.label(),
        code: it.code,
        records: it.records,
        weight: it.weight,
        message: &it.message,
    }));
    diagnostics.failure().map_or(Ok(all), Err)
}
