//! Which unit describes which code.

use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::{RangeIter, UnitType};
use rayon::prelude::*;

use super::line_table::{LineTable, is_discarded};
use super::sections::Reader;
use super::units::Units;

/// Who gets code that several units describe, as they do an inline function or a folded one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    First,
    Every,
}

pub struct Claims {
    /// The index of a unit, and the positions of its part of the wanted code.
    pub by_unit: Vec<(usize, Vec<usize>)>,
    pub unclaimed: Vec<usize>,
    /// Why some unit cannot tell what it describes.
    pub damage: Option<gimli::Error>,
}

pub fn find(units: &Units, wanted: &[Range<Address>], sharing: Sharing) -> Claims {
    let positions_in = |range: Range<u64>| {
        let first = wanted.partition_point(|code| code.end.0 <= range.start);
        first..wanted.partition_point(|code| code.start.0 < range.end)
    };
    let positions_of = |(index, mut ranges): (usize, Vec<Range<u64>>)| {
        if ranges.is_empty() {
            ranges = ranges_of_unit(units, index)?;
        }
        let kept = ranges.into_iter().filter(|range| !is_discarded(range));
        let mut positions: Vec<usize> = kept.flat_map(positions_in).collect();
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    };
    // The list is only a short cut, so a damaged one is no loss.
    let listed = listed_ranges(units).unwrap_or_else(|_| vec![Vec::new(); units.count()]);
    let held: Vec<gimli::Result<_>> = listed
        .into_par_iter()
        .enumerate()
        .map(positions_of)
        .collect();

    let mut is_claimed = vec![false; wanted.len()];
    let mut by_unit = Vec::new();
    let mut damage = units.damage;
    for (index, positions) in held.into_iter().enumerate() {
        let mut positions = positions.unwrap_or_else(|error| {
            damage = Some(error);
            Vec::new()
        });
        positions.retain(|at| sharing == Sharing::Every || !is_claimed[*at]);
        positions.iter().for_each(|at| is_claimed[*at] = true);
        if !positions.is_empty() {
            by_unit.push((index, positions));
        }
    }
    Claims {
        by_unit,
        unclaimed: (0..wanted.len()).filter(|at| !is_claimed[*at]).collect(),
        damage,
    }
}

/// By unit, from `.debug_aranges`, which not every compiler writes.
fn listed_ranges(units: &Units) -> gimli::Result<Vec<Vec<Range<u64>>>> {
    let mut by_unit = vec![Vec::new(); units.count()];
    let mut headers = units.dwarf.debug_aranges.headers();
    while let Some(header) = headers.next()? {
        let offset = header.debug_info_offset().0;
        let index = units.index_of(offset);
        let Some(index) = index.filter(|index| units.headers[*index].offset().0 == offset) else {
            continue;
        };
        let mut entries = header.entries();
        while let Some(entry) = entries.next()? {
            by_unit[index].push(entry.range().begin..entry.range().end);
        }
    }
    Ok(by_unit)
}

fn ranges_of_unit(units: &Units, index: usize) -> gimli::Result<Vec<Range<u64>>> {
    if matches!(
        units.headers[index].type_(),
        UnitType::Type { .. } | UnitType::Partial
    ) {
        return Ok(Vec::new());
    }
    let unit = units.parse(index)?;
    // A partial unit shares the line table of a whole one.
    if unit.entry(unit.header.root_offset())?.tag() == gimli::DW_TAG_partial_unit {
        return Ok(Vec::new());
    }
    let ranges = collect_ranges(units.dwarf.unit_ranges(&unit)?)?;
    if ranges.is_empty() {
        return Ok(LineTable::read(&unit)?.ranges().collect());
    }
    Ok(ranges)
}

fn collect_ranges(ranges: RangeIter<Reader>) -> gimli::Result<Vec<Range<u64>>> {
    ranges
        .map(|range| range.map(|range| range.begin..range.end))
        .collect()
}
