//! The columns of a `branch_records` table, and what a row's values mean.

use std::borrow::Cow;
use std::path::Path;

use dynoscope_schemas::{AddressSpace, ProfileKind};

use crate::core::Result;
use crate::profile::model::Source;
use crate::tables::stored::{Numbers, StoredTable, Texts};

/// The name of a column whose value in the current row cannot be used.
pub struct InvalidColumn(pub &'static str);

/// The columns of the table. One that is optional and absent is all nulls.
pub struct RecordColumns<'a> {
    pub kind: Texts<'a>,
    pub executions: Numbers,
    from_address: Numbers,
    to_address: Numbers,
    pub mispredicts: Numbers,
    period: Numbers,
    pub repetitions: Numbers,
    sample_weights: Vec<Option<f64>>,
    is_bolted: Numbers,
    is_carried: Numbers,
    has_mispredicts: Numbers,
    binary_id: Texts<'a>,
    to_binary_id: Texts<'a>,
    address_space: Texts<'a>,
    to_address_space: Texts<'a>,
    profile_kind: Texts<'a>,
    pub event: Texts<'a>,
    basis: Texts<'a>,
    has_to_binary_id: bool,
}

impl<'a> RecordColumns<'a> {
    pub fn load(table: &'a StoredTable) -> Result<Self> {
        Ok(Self {
            kind: table.texts("kind")?,
            executions: table.numbers("executions")?,
            from_address: table.numbers("from_address")?,
            to_address: table.numbers("to_address")?,
            mispredicts: table.optional_numbers("mispredicts")?,
            repetitions: table.optional_numbers("repetitions")?,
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

    pub fn recording_key(&self, row: usize) -> RecordingKey<'a> {
        RecordingKey {
            profile_kind: self.profile_kind.get(row).map(Cow::from),
            event: self.event.get(row).map(Cow::from),
            period: self.period.get(row),
            basis: self.basis.get(row).map(Cow::from),
            is_bolted: self.is_bolted.get(row),
            is_carried: self.is_carried.get(row),
            has_mispredicts: self.has_mispredicts.get(row),
        }
    }

    pub fn source(&self, row: usize, path: &Path) -> Result<Source, InvalidColumn> {
        let kind = match self.profile_kind.get(row) {
            Some(label) => {
                Some(ProfileKind::from_label(label).ok_or(InvalidColumn("profile_kind"))?)
            }
            None => None,
        };
        Ok(Source {
            path: path.display().to_string(),
            format: super::FORMAT.to_owned(),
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
    pub fn cost(&self, row: usize, samples: i64) -> i64 {
        let period = self.period.int(row).unwrap_or(0).max(0);
        match self.sample_weights[row] {
            Some(weight) if weight > 0.0 => {
                (samples as f64 * period as f64 * weight).round() as i64
            }
            _ => samples.saturating_mul(period),
        }
    }

    /// The `from` and `to` ends of a row.
    pub fn ends(&self, row: usize) -> Result<[RowEnd<'a>; 2], InvalidColumn> {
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
pub fn checked_count(value: i128, column: &'static str) -> Result<i64, InvalidColumn> {
    if value < 0 {
        return Err(InvalidColumn(column));
    }
    Ok(value.try_into().unwrap_or(i64::MAX))
}

/// One of the two addresses of a row.
pub struct RowEnd<'a> {
    pub binary_id: Option<&'a str>,
    pub address_space: AddressSpace,
    pub address: Option<i128>,
}

/// The values that rows must share to be one recording.
#[derive(PartialEq)]
pub struct RecordingKey<'a> {
    profile_kind: Option<Cow<'a, str>>,
    event: Option<Cow<'a, str>>,
    period: Option<i128>,
    pub basis: Option<Cow<'a, str>>,
    is_bolted: Option<i128>,
    is_carried: Option<i128>,
    has_mispredicts: Option<i128>,
}

impl RecordingKey<'_> {
    pub fn into_owned(self) -> RecordingKey<'static> {
        let owned = |text: Cow<str>| Cow::Owned(text.into_owned());
        RecordingKey {
            profile_kind: self.profile_kind.map(owned),
            event: self.event.map(owned),
            period: self.period,
            basis: self.basis.map(owned),
            is_bolted: self.is_bolted,
            is_carried: self.is_carried,
            has_mispredicts: self.has_mispredicts,
        }
    }
}
