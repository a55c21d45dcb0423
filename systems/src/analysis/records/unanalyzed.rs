//! The records that touch no analysed binary. They are in no world, so the run writes them itself.

use std::collections::BTreeMap;

use dynoscope_schemas::{Address, ProfileKind, RecordStatus};

use super::identities::{BinaryAddress, Identities};
use super::table::{RecordFields, RowMaker};
use crate::binary::Binary;
use crate::core::diagnostics::plural;
use crate::core::{Diagnostic, Diagnostics};
use crate::profile::{Location, Record, sum, weight};
use crate::resolve::BoundProfile;
use crate::tables::Output;

pub struct UnanalyzedRecords {
    /// The `binary_id` under which to file what concerns the whole run.
    pub first_binary_id: String,
    identities: Identities,
    records: Vec<Record>,
}

impl UnanalyzedRecords {
    /// Sums them over all sources, and notes how many there are.
    pub fn collect(bound: &BoundProfile, diagnostics: &Diagnostics) -> Self {
        let is_analyzed = |location: Location| bound.owner(location.space).is_some();
        let mut records: Vec<Record> = bound
            .profile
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
            let note = Diagnostic::note(RecordStatus::OtherBinary.label(), message);
            diagnostics.add(note.about(records.len(), Some(weight(&records))));
        }

        for record in &mut records {
            record.source = 0;
            record.origin = record.from;
        }
        sum(&mut records);
        let mut collected = Self {
            first_binary_id: String::new(),
            identities: Identities::new(bound),
            records,
        };
        let of_records = || {
            collected
                .records
                .iter()
                .find_map(|record| collected.locate(record.from).binary_id)
        };
        let first = bound.binaries.first().map(Binary::id).or_else(of_records);
        collected.first_binary_id = first.unwrap_or_default().to_owned();
        collected
    }

    /// Adds them to `branch_records`, each under the binary of its source, or else of its target.
    pub fn write(
        &self,
        bound: &BoundProfile,
        output: &Output,
        kind: ProfileKind,
        diagnostics: &Diagnostics,
    ) {
        let first_binary_id = &self.first_binary_id;
        let mut by_binary: BTreeMap<&str, Vec<&Record>> = BTreeMap::new();
        for record in &self.records {
            let source = self.locate(record.from).binary_id;
            let target = self.locate(record.to).binary_id;
            let binary_id = source.or(target).unwrap_or(first_binary_id);
            by_binary.entry(binary_id).or_default().push(record);
        }

        let rows = RowMaker::new(bound, kind);
        let row = |record: &Record| {
            let fields = RecordFields {
                kind: record.kind,
                basis: record.basis,
                executions: record.count,
                mispredicts: record.mispredicts,
                cost: record.cost,
                status: RecordStatus::OtherBinary,
            };
            rows.row(fields, self.locate(record.from), self.locate(record.to))
        };
        for (binary_id, mut records) in by_binary {
            records.sort_by_key(|record| (self.locate(record.from), self.locate(record.to)));
            let tables = output.tables(binary_id, diagnostics);
            tables.write(records.into_iter().map(row));
        }
    }

    fn locate(&self, location: Location) -> BinaryAddress<'_> {
        if location == Location::link(location.offset) {
            // The profile gives link-time addresses, and does not say of which binary.
            BinaryAddress::link("", Address(location.offset))
        } else {
            self.identities.of_location(location)
        }
    }
}
