//! Reads DWARF through gimli, a compilation unit at a time, wherever the unit's parts are.

mod claims;
mod declaration;
mod line_table;
mod scopes;
mod sections;
mod split;
mod units;

use std::io;
use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::UnitRef;
use rayon::prelude::*;

pub use self::claims::Sharing;
use self::declaration::Entries;
pub use self::line_table::{FileName, LineTable, Row, file_of};
pub use self::scopes::{Placement, Scope, UnitCode};
pub use self::sections::Reader;
use self::sections::Sections;
use self::split::{SplitUnits, with_split_units};
pub use self::units::EntryId;
use self::units::Units;
use crate::binary::Binary;
use crate::binary::debug_file::{self, Absence, DebugRole, MissingFile};

/// What was read of each unit, and what could not be.
pub struct Reading<T> {
    pub units: Vec<T>,
    pub gaps: Vec<Gap>,
}

/// Code whose debug information is incomplete.
pub struct Gap {
    pub missing: MissingFile,
    pub code: Vec<Range<Address>>,
}

/// Calls `read` for each unit that holds any of the `wanted` code, with the positions of what it
/// holds. `wanted` is sorted, and no two of its ranges overlap.
pub fn read_units<T: Send>(
    binary: &Binary,
    wanted: &[Range<Address>],
    sharing: Sharing,
    read: impl Fn(&UnitCode, &[usize]) -> T + Sync,
) -> io::Result<Reading<T>> {
    let gap = |missing, positions: &[usize]| Gap {
        missing,
        code: positions.iter().map(|at| wanted[*at].clone()).collect(),
    };
    let damaged = |error: gimli::Error| {
        let path = &binary.debug_image().path;
        DebugRole::Main.missing(path, Absence::Damaged(error.to_string()))
    };

    with_units(binary, |units, missing_supplement| {
        let claims = claims::find(units, wanted, sharing);
        let read_one = |split_units: &SplitUnits, (index, positions): &(usize, Vec<usize>)| {
            let outcome = read_unit(units, *index, split_units, |code| read(code, positions));
            let (result, missing) = match outcome {
                Ok((result, Lack::Nothing)) => (Some(result), missing_supplement.clone()),
                Ok((result, Lack::File(missing))) => (Some(result), Some(missing)),
                Ok((result, Lack::Entries(error))) => (Some(result), Some(damaged(error))),
                Err(error) => (None, Some(damaged(error))),
            };
            (result, missing.map(|missing| gap(missing, positions)))
        };
        let (units, gaps): (Vec<_>, Vec<_>) = with_split_units(binary, |split_units| {
            let claimed = claims.by_unit.par_iter();
            claimed.map(|claim| read_one(split_units, claim)).unzip()
        });

        let unclaimed = claims
            .damage
            .map(|error| gap(damaged(error), &claims.unclaimed));
        Reading {
            units: units.into_iter().flatten().collect(),
            gaps: gaps.into_iter().chain([unclaimed]).flatten().collect(),
        }
    })
}

/// Calls `read` for every unit that has a line table.
pub fn read_line_tables<T: Send>(
    binary: &Binary,
    read: impl Fn(UnitRef<Reader>, &LineTable) -> T + Sync,
) -> io::Result<Vec<T>> {
    with_units(binary, |units, _| {
        let read_one = |index| {
            let unit = units.parse(index).ok()?;
            let lines = LineTable::read(&unit).ok()?;
            Some(read(unit.unit_ref(&units.dwarf), &lines))
        };
        let indices = (0..units.count()).into_par_iter();
        indices.filter_map(read_one).collect()
    })
}

/// `work` also gets the supplement that the units refer to, if that is missing.
fn with_units<T>(
    binary: &Binary,
    work: impl FnOnce(&Units, Option<MissingFile>) -> T,
) -> io::Result<T> {
    let sections = Sections::load(binary.debug_image())?;
    let supplement = debug_file::supplement(binary);
    let supplement_sections = supplement.as_ref().map(|found| {
        let image = found.as_ref().map_err(Clone::clone)?;
        Sections::load(image).map_err(|error| {
            DebugRole::Supplement.missing(&image.path, Absence::Damaged(error.to_string()))
        })
    });
    let (supplement_sections, missing) = match supplement_sections.transpose() {
        Ok(sections) => (sections, None),
        Err(missing) => (None, Some(missing)),
    };
    let supplement = supplement_sections.as_ref().map(Sections::dwarf);
    Ok(work(&Units::new(sections.dwarf(), supplement), missing))
}

/// Why a unit has only its line table.
enum Lack {
    Nothing,
    File(MissingFile),
    Entries(gimli::Error),
}

fn read_unit<T>(
    units: &Units,
    index: usize,
    split_units: &SplitUnits,
    read: impl Fn(&UnitCode) -> T,
) -> gimli::Result<(T, Lack)> {
    let unit = units.parse(index)?;
    let entries = Entries::new(units, &unit);
    let (lines, functions) = rayon::join(
        || LineTable::read(&unit),
        || scopes::find_functions(entries.unit),
    );
    let lines = lines?;

    let mut lack = Lack::Nothing;
    if unit.dwo_id.is_some() {
        let read_split = |entries: Entries| {
            let functions = scopes::find_functions(entries.unit)?;
            Ok(read(&UnitCode::new(entries, &lines, functions, true)))
        };
        match split_units.read(entries.unit, read_split) {
            Ok(result) => return Ok((result, lack)),
            Err(missing) => lack = Lack::File(missing),
        }
    }
    // A skeleton may have the inlined calls too, and even a line table alone is worth having.
    let functions = functions.unwrap_or_else(|error| {
        lack = Lack::Entries(error);
        Vec::new()
    });
    let is_whole = matches!(lack, Lack::Nothing);
    let code = UnitCode::new(entries, &lines, functions, is_whole);
    Ok((read(&code), lack))
}
