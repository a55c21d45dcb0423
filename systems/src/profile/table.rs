//! A `branch_records` table as a profile, also after another engine has filtered, summed and retyped it.

use std::path::Path;

use dynoscope_schemas::{AddressSpace, Basis, ProfileKind, RecordKind};
use rustc_hash::FxHashMap;

use super::combine::event_family;
use super::model::{Location, Object, Record, Spaces, saturate};
use super::{ReadOptions, Recording};
use crate::core::file::Bytes;
use crate::core::{Error, Result};
use crate::tables::stored::{Numbers, StoredTable, Texts};

pub fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PAR1") || bytes.starts_with(b"ARROW1")
}

/// A recording for each combination of kind, event, period and basis in the table.
pub fn read(path: &Path, bytes: Bytes, options: &ReadOptions) -> Result<Vec<Recording>> {
    let table = StoredTable::from_bytes(path, bytes, None)?;
    let (kinds, counts) = (table.texts("kind")?, table.numbers("executions")?);
    let (from, to) = (table.numbers("from_address")?, table.numbers("to_address")?);
    let texts = |name| {
        if table.has(name) {
            table.texts(name)
        } else {
            Ok(Texts::nulls(table.rows()))
        }
    };
    let numbers = |name| {
        if table.has(name) {
            table.numbers(name)
        } else {
            Ok(Numbers::nulls(table.rows()))
        }
    };
    let (mispredicts, periods) = (numbers("mispredicts")?, numbers("period")?);
    let (ids, to_ids) = (texts("binary_id")?, texts("to_binary_id")?);
    let (spaces, to_spaces) = (texts("address_space")?, texts("to_address_space")?);
    let (profile_kinds, events, bases) = (texts("profile_kind")?, texts("event")?, texts("basis")?);
    // Hive partitioning moves a column into the name of a folder.
    let folder_id = path
        .iter()
        .rev()
        .find_map(|part| part.to_str()?.strip_prefix("binary_id="));
    let has_targets = table.has("to_binary_id");
    let mut recordings: Vec<(_, Recording, Known)> = Vec::new();
    for row in 0..table.rows() {
        let bad = |column: &str| {
            let cause = format!("row {}: column `{column}` holds no valid value", row + 1);
            Error::in_file(path, cause, "see `dynoscope schema branch_records`")
        };
        if options
            .event
            .as_deref()
            .zip(events.get(row))
            .is_some_and(|(a, b)| event_family(a) != event_family(b))
        {
            continue;
        }
        let group = (
            profile_kinds.get(row),
            events.get(row),
            periods.get(row),
            bases.get(row),
        );
        let at = recordings
            .iter()
            .position(|(known, ..)| *known == group)
            .unwrap_or(recordings.len());
        if at == recordings.len() {
            let mut recording = Recording::default();
            (recording.source.path, recording.source.format) =
                (path.display().to_string(), "branch_records".to_owned());
            recording.source.kind = group
                .0
                .map(|it| ProfileKind::from_label(it).ok_or_else(|| bad("profile_kind")))
                .transpose()?;
            recording.source.event = group.1.map(str::to_owned);
            recording.source.period = periods.int(row).filter(|period| *period > 0);
            recordings.push((group, recording, Known::default()));
        }
        let (_, recording, known) = &mut recordings[at];
        let id = ids.get(row).or(folder_id);
        let to_id = if has_targets { to_ids.get(row) } else { id };
        let space = |label: Option<&str>| {
            AddressSpace::from_label(label.unwrap_or("link")).ok_or_else(|| bad("address_space"))
        };
        let (from_space, to_space) = (
            space(spaces.get(row))?,
            space(to_spaces.get(row).or(spaces.get(row)))?,
        );
        let kind = kinds
            .get(row)
            .and_then(RecordKind::from_label)
            .ok_or_else(|| bad("kind"))?;
        let from = locate(&mut recording.spaces, known, id, from_space, from.get(row));
        let to = match kind {
            RecordKind::Sample | RecordKind::Instruction => from,
            _ => locate(
                &mut recording.spaces,
                known,
                to_id,
                to_space,
                to.get(row).filter(|_| to_id.is_some() || id.is_none()),
            ),
        };
        let count = |value: i128, column| match u64::try_from(value.min(i64::MAX.into())) {
            Ok(value) => Ok(saturate(value)),
            Err(_) => Err(bad(column)),
        };
        let record = Record::new(
            kind,
            from,
            to,
            count(
                counts.get(row).ok_or_else(|| bad("executions"))?,
                "executions",
            )?,
        );
        recording.records.push(Record {
            mispredicts: count(mispredicts.get(row).unwrap_or(0), "mispredicts")?,
            ..record
        });
    }
    let finish = |((.., basis), mut recording, _): ((_, _, _, Option<&str>), Recording, _)| {
        match basis.and_then(Basis::from_label) {
            Some(basis) => recording.set_basis(basis),
            None => recording.derive_basis(),
        }
        recording
    };
    Ok(recordings.into_iter().map(finish).collect())
}

type Known<'a> = FxHashMap<(&'a str, AddressSpace), u32>;

fn locate<'a>(
    spaces: &mut Spaces,
    known: &mut Known<'a>,
    id: Option<&'a str>,
    addresses: AddressSpace,
    address: Option<i128>,
) -> Location {
    // An engine without unsigned integers holds a high address as a negative number.
    let Some(offset) = address.map(|address| address as u64) else {
        return Location::OUTSIDE;
    };
    let Some(id) = id else {
        return Location::link(offset);
    };
    let space = *known.entry((id, addresses)).or_insert_with(|| {
        match id.strip_prefix(Object::PATH_PREFIX) {
            Some(path) => spaces.object(path, None, addresses),
            None => spaces.object("", Some(id.to_owned()), addresses),
        }
    });
    Location { space, offset }
}
