//! Reads a `branch_records` table as a profile, also after another engine has filtered, summed and
//! retyped it.

mod columns;

use std::path::Path;

use dynoscope_schemas::{AddressSpace, Basis, RecordKind};
use rustc_hash::FxHashMap;

use self::columns::{InvalidColumn, RecordColumns, RecordingKey, RowEnd, checked_count};
use super::ReadOptions;
use super::event_name::is_same_event;
use super::model::{Location, Record, Recording, sum};
use super::stored::{METADATA_KEY, StoredRecording};
use crate::core::file::Bytes;
use crate::core::{Error, Result};
use crate::tables::folder::is_output_folder;
use crate::tables::stored::{StoredTable, TableFile};

pub const FORMAT: &str = "branch_records";

/// A recording's records are first added up when there are this many.
const RECORDS_BEFORE_SUMMING: usize = 1 << 19;

/// Returns a recording for each combination of kind, event, period and basis in the table.
pub fn read(path: &Path, bytes: Bytes, options: &ReadOptions) -> Result<Vec<Recording>> {
    let path = path.to_owned();
    let file = TableFile::of_bytes(path, bytes);
    let stored = rest_of_recording(&file)?;
    let mut groups = Vec::new();
    let mut rows_before = 0;
    StoredTable::for_each_part(&file, |part| {
        let mut reader = PartReader {
            path: &file.path,
            columns: RecordColumns::load(part)?,
            stored: &stored,
            groups: &mut groups,
            space_ids: FxHashMap::default(),
        };
        for row in 0..part.rows() {
            reader
                .add_row(row, options)
                .map_err(|InvalidColumn(column)| {
                    let number = rows_before + row + 1;
                    let cause = format!("row {number}: column `{column}` holds no valid value");
                    Error::in_file(&file.path, cause, "see `dynoscope schema branch_records`")
                })?;
        }
        rows_before += part.rows();
        groups.iter_mut().for_each(AlikeRows::sum_if_doubled);
        Ok(())
    })?;
    let mut recordings: Vec<Recording> = groups.into_iter().map(AlikeRows::finish).collect();
    if let Some(first) = recordings.first_mut() {
        stored
            .add_to(first)
            .ok_or_else(|| damaged_metadata(&file))?;
    }
    if !options.filter.is_empty() {
        for recording in &mut recordings {
            options.filter.narrow(recording)?;
        }
    }
    Ok(recordings)
}

/// A table that another engine has written stands alone, since its rows may be any.
fn rest_of_recording(file: &TableFile) -> Result<StoredRecording> {
    if let Some(json) = file.metadata_value(METADATA_KEY) {
        return serde_json::from_str(&json).map_err(|_| damaged_metadata(file));
    }
    let is_folders_own = |folder: &&Path| {
        is_output_folder(folder)
            && file
                .recorded_name()
                .is_some_and(|name| file.path.file_stem() == Some(name.as_ref()))
    };
    match file.path.parent().filter(is_folders_own) {
        Some(folder) => StoredRecording::of_folder(folder),
        None => Ok(StoredRecording::default()),
    }
}

fn damaged_metadata(file: &TableFile) -> Error {
    Error::in_file(
        &file.path,
        "the stacks in its metadata are damaged",
        "merge its profiles again",
    )
}

/// Adds the rows of one part of the table to the groups of rows like them.
struct PartReader<'a> {
    path: &'a Path,
    columns: RecordColumns<'a>,
    stored: &'a StoredRecording,
    groups: &'a mut Vec<AlikeRows>,
    /// By group and binary id. Interning the space again for every row would allocate.
    space_ids: FxHashMap<(usize, &'a str, AddressSpace), u32>,
}

impl<'a> PartReader<'a> {
    fn add_row(&mut self, row: usize, options: &ReadOptions) -> Result<(), InvalidColumn> {
        if let Some(wanted) = &options.event
            && let Some(event) = self.columns.event.get(row)
            && !is_same_event(wanted, event)
        {
            return Ok(());
        }
        let group = self.group_of(row)?;

        let [from, to] = self.columns.ends(row)?;
        let kind = self.columns.kind.get(row).and_then(RecordKind::from_label);
        let kind = kind.ok_or(InvalidColumn("kind"))?;
        let from = self.locate(group, from);
        let to = match kind {
            RecordKind::Sample | RecordKind::Instruction => from,
            _ => self.locate(group, to),
        };

        let executions = self.columns.executions.get(row);
        let executions = executions.ok_or(InvalidColumn("executions"))?;
        let executions = checked_count(executions, "executions")?;
        let mispredicts = self.columns.mispredicts.get(row).unwrap_or(0);
        let cost = if kind == RecordKind::Sample {
            self.columns.cost(row, executions)
        } else {
            checked_count(
                self.columns.repetitions.get(row).unwrap_or(0),
                "repetitions",
            )?
        };
        self.groups[group].recording.records.push(Record {
            cost,
            mispredicts: checked_count(mispredicts, "mispredicts")?,
            ..Record::new(kind, from, to, executions)
        });
        Ok(())
    }

    /// Starts the group if there is none.
    fn group_of(&mut self, row: usize) -> Result<usize, InvalidColumn> {
        let key = self.columns.recording_key(row);
        if let Some(index) = self.groups.iter().position(|group| group.key == key) {
            return Ok(index);
        }
        self.groups.push(AlikeRows {
            key: key.into_owned(),
            recording: Recording {
                source: self.columns.source(row, self.path)?,
                ..Recording::default()
            },
            next_sum_at: RECORDS_BEFORE_SUMMING,
        });
        Ok(self.groups.len() - 1)
    }

    fn locate(&mut self, group: usize, end: RowEnd<'a>) -> Location {
        let Some(address) = end.address else {
            return Location::OUTSIDE;
        };
        // An engine without unsigned integers holds a high address as a negative number, which this
        // cast undoes.
        let offset = address as u64;
        let Some(binary_id) = end.binary_id else {
            return Location::link(offset);
        };

        let spaces = &mut self.groups[group].recording.spaces;
        let entry = self.space_ids.entry((group, binary_id, end.address_space));
        let space =
            *entry.or_insert_with(|| self.stored.space_in(spaces, binary_id, end.address_space));
        Location { space, offset }
    }
}

/// The rows with one key, as a recording.
struct AlikeRows {
    key: RecordingKey<'static>,
    recording: Recording,
    /// How many records there will be when they are next added up.
    next_sum_at: usize,
}

impl AlikeRows {
    /// The hosts of a fleet repeat each other's records, so memory need not grow with their number.
    fn sum_if_doubled(&mut self) {
        let records = &mut self.recording.records;
        if records.len() >= self.next_sum_at {
            sum(records);
            self.next_sum_at = RECORDS_BEFORE_SUMMING.max(2 * records.len());
        }
    }

    fn finish(mut self) -> Recording {
        match self.key.basis.as_deref().and_then(Basis::from_label) {
            Some(basis) => self.recording.set_basis(basis),
            None => self.recording.derive_basis(),
        }
        self.recording
    }
}
