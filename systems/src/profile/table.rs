//! Reads a `branch_records` table as a profile, also after another engine has filtered, summed and
//! retyped it.

use std::path::Path;

use dynoscope_schemas::{AddressSpace, Basis, ProfileKind, RecordKind};
use rustc_hash::FxHashMap;

use super::ReadOptions;
use super::event_name::is_same_event;
use super::model::{Location, Object, Record, Recording, Source};
use crate::core::file::Bytes;
use crate::core::{Error, Result};
use crate::tables::stored::{Numbers, StoredTable, Texts};

/// Returns a recording for each combination of kind, event, period and basis in the table.
pub fn read(path: &Path, bytes: Bytes, options: &ReadOptions) -> Result<Vec<Recording>> {
    let table = StoredTable::from_bytes(path, bytes, None)?;
    let columns = RecordColumns::load(&table)?;

    let mut groups = Vec::new();
    for row in 0..table.rows() {
        if let Some(wanted) = &options.event
            && let Some(event) = columns.event.get(row)
            && !is_same_event(wanted, event)
        {
            continue;
        }
        if let Err(InvalidColumn(column)) = add_row(&mut groups, &columns, row, path) {
            let cause = format!("row {}: column `{column}` holds no valid value", row + 1);
            return Err(Error::in_file(
                path,
                cause,
                "see `dynoscope schema branch_records`",
            ));
        }
    }
    Ok(groups.into_iter().map(AlikeRows::finish).collect())
}

/// Adds a row to the group of rows like it, starting that group if there is none.
fn add_row<'a>(
    groups: &mut Vec<AlikeRows<'a>>,
    columns: &RecordColumns<'a>,
    row: usize,
    path: &Path,
) -> Result<(), InvalidColumn> {
    let key = columns.recording_key(row);
    let index = match groups.iter().position(|group| group.key == key) {
        Some(index) => index,
        None => {
            groups.push(AlikeRows::new(key, columns.source(row, path)?));
            groups.len() - 1
        }
    };
    groups[index].add(columns, row)
}

/// The name of a column whose value in the current row cannot be used.
struct InvalidColumn(&'static str);

/// The columns of the table. One that is optional and absent is all nulls.
struct RecordColumns<'a> {
    kind: Texts<'a>,
    executions: Numbers,
    from_address: Numbers,
    to_address: Numbers,
    mispredicts: Numbers,
    period: Numbers,
    sample_weights: Vec<Option<f64>>,
    is_bolted: Numbers,
    is_carried: Numbers,
    has_mispredicts: Numbers,
    binary_id: Texts<'a>,
    to_binary_id: Texts<'a>,
    address_space: Texts<'a>,
    to_address_space: Texts<'a>,
    profile_kind: Texts<'a>,
    event: Texts<'a>,
    basis: Texts<'a>,
    has_to_binary_id: bool,
}

impl<'a> RecordColumns<'a> {
    fn load(table: &'a StoredTable) -> Result<Self> {
        Ok(Self {
            kind: table.texts("kind")?,
            executions: table.numbers("executions")?,
            from_address: table.numbers("from_address")?,
            to_address: table.numbers("to_address")?,
            mispredicts: table.optional_numbers("mispredicts")?,
            period: table.optional_numbers("period")?,
            sample_weights: if table.has("sample_weight") {
                table.floats("sample_weight")?
            } else {
                vec![None; table.rows()]
            },
            is_bolted: table.optional_numbers("is_bolted")?,
            is_carried: table.optional_numbers("is_carried")?,
            has_mispredicts: table.optional_numbers("has_mispredicts")?,
            binary_id: table.optional_texts("binary_id")?,
            to_binary_id: table.optional_texts("to_binary_id")?,
            address_space: table.optional_texts("address_space")?,
            to_address_space: table.optional_texts("to_address_space")?,
            profile_kind: table.optional_texts("profile_kind")?,
            event: table.optional_texts("event")?,
            basis: table.optional_texts("basis")?,
            has_to_binary_id: table.has("to_binary_id"),
        })
    }

    fn recording_key(&self, row: usize) -> RecordingKey<'a> {
        RecordingKey {
            profile_kind: self.profile_kind.get(row),
            event: self.event.get(row),
            period: self.period.get(row),
            basis: self.basis.get(row),
            is_bolted: self.is_bolted.get(row),
            is_carried: self.is_carried.get(row),
            has_mispredicts: self.has_mispredicts.get(row),
        }
    }

    fn source(&self, row: usize, path: &Path) -> Result<Source, InvalidColumn> {
        let kind = match self.profile_kind.get(row) {
            Some(label) => {
                Some(ProfileKind::from_label(label).ok_or(InvalidColumn("profile_kind"))?)
            }
            None => None,
        };
        Ok(Source {
            path: path.display().to_string(),
            format: "branch_records".to_owned(),
            kind,
            event: self.event.get(row).map(str::to_owned),
            period: self.period.int(row).filter(|period| *period > 0),
            is_bolted: self.is_bolted.get(row) == Some(1),
            is_carried: self.is_carried.get(row) == Some(1),
            has_mispredicts: self.has_mispredicts.get(row).map(|flag| flag == 1),
            ..Source::default()
        })
    }

    /// The cost of a row of plain samples; 0 if they have no period.
    fn cost(&self, row: usize, samples: i64) -> i64 {
        let period = self.period.int(row).unwrap_or(0).max(0);
        match self.sample_weights[row] {
            Some(weight) if weight > 0.0 => {
                (samples as f64 * period as f64 * weight).round() as i64
            }
            _ => samples.saturating_mul(period),
        }
    }

    /// The `from` and `to` ends of a row.
    fn ends(&self, row: usize) -> Result<[RowEnd<'a>; 2], InvalidColumn> {
        let from = RowEnd {
            binary_id: self.binary_id.get(row),
            address_space: parse_address_space(self.address_space.get(row), AddressSpace::Link)?,
            address: self.from_address.get(row),
        };
        let mut to = RowEnd {
            binary_id: from.binary_id,
            address_space: parse_address_space(self.to_address_space.get(row), from.address_space)?,
            address: self.to_address.get(row),
        };

        if self.has_to_binary_id {
            to.binary_id = self.to_binary_id.get(row);
        }
        // In a row that names its binary, a target that names none is outside every binary.
        if from.binary_id.is_some() && to.binary_id.is_none() {
            to.address = None;
        }
        Ok([from, to])
    }
}

fn parse_address_space(
    label: Option<&str>,
    default: AddressSpace,
) -> Result<AddressSpace, InvalidColumn> {
    match label {
        Some(label) => AddressSpace::from_label(label).ok_or(InvalidColumn("address_space")),
        None => Ok(default),
    }
}

/// A count saturates, and must not be negative.
fn checked_count(value: i128, column: &'static str) -> Result<i64, InvalidColumn> {
    if value < 0 {
        return Err(InvalidColumn(column));
    }
    Ok(value.try_into().unwrap_or(i64::MAX))
}

/// One of the two addresses of a row.
struct RowEnd<'a> {
    binary_id: Option<&'a str>,
    address_space: AddressSpace,
    address: Option<i128>,
}

/// The values that rows must share to be one recording.
#[derive(PartialEq)]
struct RecordingKey<'a> {
    profile_kind: Option<&'a str>,
    event: Option<&'a str>,
    period: Option<i128>,
    basis: Option<&'a str>,
    is_bolted: Option<i128>,
    is_carried: Option<i128>,
    has_mispredicts: Option<i128>,
}

/// The rows with one key, as a recording.
struct AlikeRows<'a> {
    key: RecordingKey<'a>,
    recording: Recording,
    /// The space of each binary id met so far. Interning it again for every row would allocate.
    space_ids: FxHashMap<(&'a str, AddressSpace), u32>,
}

impl<'a> AlikeRows<'a> {
    fn new(key: RecordingKey<'a>, source: Source) -> Self {
        Self {
            key,
            recording: Recording {
                source,
                ..Recording::default()
            },
            space_ids: FxHashMap::default(),
        }
    }

    fn add(&mut self, columns: &RecordColumns<'a>, row: usize) -> Result<(), InvalidColumn> {
        let [from, to] = columns.ends(row)?;
        let kind = columns.kind.get(row).and_then(RecordKind::from_label);
        let kind = kind.ok_or(InvalidColumn("kind"))?;
        let from = self.locate(from);
        let to = match kind {
            RecordKind::Sample | RecordKind::Instruction => from,
            _ => self.locate(to),
        };

        let executions = columns
            .executions
            .get(row)
            .ok_or(InvalidColumn("executions"))?;
        let executions = checked_count(executions, "executions")?;
        let mispredicts = columns.mispredicts.get(row).unwrap_or(0);
        let cost = if kind == RecordKind::Sample {
            columns.cost(row, executions)
        } else {
            0
        };
        self.recording.records.push(Record {
            cost,
            mispredicts: checked_count(mispredicts, "mispredicts")?,
            ..Record::new(kind, from, to, executions)
        });
        Ok(())
    }

    fn locate(&mut self, end: RowEnd<'a>) -> Location {
        let Some(address) = end.address else {
            return Location::OUTSIDE;
        };
        // An engine without unsigned integers holds a high address as a negative number, which this
        // cast undoes.
        let offset = address as u64;
        let Some(binary_id) = end.binary_id else {
            return Location::link(offset);
        };

        let spaces = &mut self.recording.spaces;
        let entry = self.space_ids.entry((binary_id, end.address_space));
        let space = *entry.or_insert_with(|| match binary_id.strip_prefix(Object::PATH_PREFIX) {
            Some(path) => spaces.object(path, None, end.address_space),
            None => spaces.object("", Some(binary_id.to_owned()), end.address_space),
        });
        Location { space, offset }
    }

    fn finish(mut self) -> Recording {
        match self.key.basis.and_then(Basis::from_label) {
            Some(basis) => self.recording.set_basis(basis),
            None => self.recording.derive_basis(),
        }
        self.recording
    }
}
