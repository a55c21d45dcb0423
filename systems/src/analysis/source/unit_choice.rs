//! Spares addr2line the compilation units that hold none of the wanted code.
//!
//! It reads the abbreviations and the files of every unit first, and the C library has 2,000. It
//! passes over a unit whose first entry it cannot read, so such a unit is given no abbreviations.

use std::collections::BTreeSet;
use std::sync::Arc;

use dynoscope_schemas::Address;
use gimli::{DebugAbbrevOffset, DebugInfoOffset, Dwarf, Reader};
use rustc_hash::{FxHashMap, FxHashSet};

/// The tables of abbreviations that only such units use.
#[derive(Default)]
pub struct UnwantedUnits(Vec<DebugAbbrevOffset>);

impl UnwantedUnits {
    /// `wanted` has the start of each function. If anything is in doubt, no unit is unwanted.
    pub fn find(dwarf: &Dwarf<impl Reader<Offset = usize>>, wanted: &BTreeSet<Address>) -> Self {
        Self(
            unwanted_tables(dwarf, wanted)
                .ok()
                .flatten()
                .unwrap_or_default(),
        )
    }

    pub fn hide_in<R: Reader<Offset = usize>>(&self, dwarf: &mut Dwarf<R>) {
        let none = Arc::new(gimli::Abbreviations::default());
        for offset in &self.0 {
            dwarf.abbreviations_cache.set::<R>(*offset, none.clone());
        }
    }
}

/// `None` if a wanted unit may refer to others, as after link-time optimisation.
fn unwanted_tables(
    dwarf: &Dwarf<impl Reader<Offset = usize>>,
    wanted: &BTreeSet<Address>,
) -> gimli::Result<Option<Vec<DebugAbbrevOffset>>> {
    let holds_wanted = units_with_ranges(dwarf, wanted)?;
    let mut needed = FxHashSet::default();
    let mut unwanted = Vec::new();
    let mut units = dwarf.units();
    while let Some(unit) = units.next()? {
        let table = unit.debug_abbrev_offset();
        let is_wanted = unit
            .debug_info_offset()
            .and_then(|offset| holds_wanted.get(&offset));
        match is_wanted {
            Some(false) => unwanted.push(table),
            _ => _ = needed.insert(table),
        }
    }
    unwanted.retain(|table| !needed.contains(table));
    if unwanted.is_empty() {
        return Ok(None);
    }

    for table in needed {
        let abbreviations = dwarf.debug_abbrev.abbreviations(table)?;
        let all = (1..).map_while(|code| abbreviations.get(code));
        let mut forms = all
            .flat_map(|abbreviation| abbreviation.attributes())
            .map(|attribute| attribute.form());
        if forms.any(|form| form == gimli::DW_FORM_ref_addr) {
            return Ok(None);
        }
    }
    Ok(Some(unwanted))
}

/// For each unit that `.debug_aranges` lists, whether it holds any of the wanted code.
fn units_with_ranges(
    dwarf: &Dwarf<impl Reader<Offset = usize>>,
    wanted: &BTreeSet<Address>,
) -> gimli::Result<FxHashMap<DebugInfoOffset, bool>> {
    let mut holds_wanted = FxHashMap::default();
    let mut headers = dwarf.debug_aranges.headers();
    while let Some(header) = headers.next()? {
        let holds = holds_wanted
            .entry(header.debug_info_offset())
            .or_insert(false);
        let mut ranges = header.entries();
        while let Some(range) = ranges.next()? {
            let next = wanted.range(Address(range.address())..).next();
            *holds |= next.is_some_and(|start| start.0 < range.range().end);
        }
    }
    Ok(holds_wanted)
}
