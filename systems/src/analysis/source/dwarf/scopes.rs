//! Places addresses in a unit's functions, in the calls that are inlined into them, and on lines.

use std::iter;
use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::{Abbreviation, DebuggingInformationEntry, UnitOffset, UnitRef};

use super::declaration::{Entries, referred_to};
use super::line_table::{LineTable, Row, is_discarded};
use super::sections::Reader;
use super::units::EntryId;
use crate::core::limits;

/// Frames read from one inline chain.
const MAX_INLINE_DEPTH: usize = 8 * limits::NESTING;

/// What one unit says of its code.
pub struct UnitCode<'u, 'a> {
    pub entries: Entries<'u, 'a>,
    pub lines: &'u LineTable,
    functions: Vec<FunctionEntry>,
    /// False if its entries are missing or damaged, so that code in no scope may still be inlined.
    pub is_whole: bool,
}

/// One range of a function.
pub struct FunctionEntry {
    code: Range<u64>,
    offset: UnitOffset,
}

/// Where each of some addresses is.
#[derive(Default)]
pub struct Placement {
    /// Those that hold any of the addresses. Each comes after its caller.
    pub scopes: Vec<Scope>,
    /// By address, the position of its innermost scope.
    pub innermost: Vec<Option<usize>>,
    /// By address.
    pub rows: Vec<Option<Row>>,
}

/// A function, or one inlined copy of it.
pub struct Scope {
    /// The way to its declaration.
    pub entry: EntryId,
    /// One of its instructions.
    pub address: Address,
    /// The position of the scope that it is inlined in, and the place of the call there.
    pub call: Option<(usize, Row)>,
}

/// Every range of every function, in address order.
pub fn find_functions(unit: UnitRef<Reader>) -> gimli::Result<Vec<FunctionEntry>> {
    let has_code = |abbreviation: &Abbreviation| {
        let mut names = abbreviation.attributes().iter().map(|spec| spec.name());
        names.any(|name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges)
    };

    let mut functions = Vec::new();
    let mut entry = DebuggingInformationEntry::null();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else {
            continue;
        };
        if abbreviation.tag() != gimli::DW_TAG_subprogram || !has_code(abbreviation) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
        functions.extend(ranges_of(unit, &entry).map(|code| FunctionEntry { code, offset }));
    }
    functions.sort_by_key(|function| function.code.start);
    Ok(functions)
}

impl<'u, 'a> UnitCode<'u, 'a> {
    pub(super) fn new(
        entries: Entries<'u, 'a>,
        lines: &'u LineTable,
        functions: Vec<FunctionEntry>,
        is_whole: bool,
    ) -> Self {
        Self {
            entries,
            lines,
            functions,
            is_whole,
        }
    }

    /// The addresses are sorted.
    pub fn place(&self, addresses: &[Address]) -> Placement {
        let mut placement = Placement {
            scopes: Vec::new(),
            innermost: vec![None; addresses.len()],
            rows: self.rows_at(addresses),
        };
        let mut latest = None;
        for (position, address) in addresses.iter().enumerate() {
            if placement.innermost[position].is_none()
                && let Some(offset) = self.function_at(*address)
                && latest.replace(offset) != Some(offset)
            {
                // `find_functions` has read past these entries, so they are sound.
                _ = self.place_in_function(offset, addresses, &mut placement);
            }
        }
        placement
    }

    fn function_at(&self, address: Address) -> Option<UnitOffset> {
        let following = self
            .functions
            .partition_point(|function| function.code.start <= address.0);
        let function = self.functions[..following].last()?;
        (address.0 < function.code.end).then_some(function.offset)
    }

    fn rows_at(&self, addresses: &[Address]) -> Vec<Option<Row>> {
        // The next instruction is mostly in the same row, or in one of the next.
        const NEAR: u64 = 64;

        let mut rest: Option<(&[Row], u64)> = None;
        let mut previous = 0;
        let row_at = |address: &Address| {
            if rest.is_none_or(|(_, end)| address.0 >= end) || address.0 - previous > NEAR {
                rest = self.lines.rows_from(*address);
            }
            previous = address.0;
            let (rows, _) = rest.as_mut()?;
            while rows.get(1).is_some_and(|next| next.address <= address.0) {
                *rows = &rows[1..];
            }
            Some(rows[0])
        };
        addresses.iter().map(row_at).collect()
    }

    fn place_in_function(
        &self,
        start: UnitOffset,
        addresses: &[Address],
        placement: &mut Placement,
    ) -> gimli::Result<()> {
        // The depth of each entry whose children are being read, and its scope if it has one.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        let mut entry = DebuggingInformationEntry::null();
        let mut entries = self.entries.unit.entries_raw(Some(start))?;
        while !entries.is_empty() && (open.is_empty() || entries.next_depth() > 0) {
            let depth = entries.next_depth();
            entry.offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}

            let caller = open.last().and_then(|(_, scope)| *scope);
            let is_inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
            if depth == 0 || (is_inlined && caller.is_some() && open.len() < MAX_INLINE_DEPTH) {
                entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                open.push((depth, self.add_scope(&entry, caller, addresses, placement)));
                continue;
            }
            entries.skip_attributes(abbreviation.attributes())?;
            // A nested function stands by itself.
            if abbreviation.tag() == gimli::DW_TAG_subprogram {
                open.push((depth, None));
            }
        }
        Ok(())
    }

    /// `None` if the entry holds none of the addresses.
    fn add_scope(
        &self,
        entry: &DebuggingInformationEntry<Reader<'a>>,
        caller: Option<usize>,
        addresses: &[Address],
        placement: &mut Placement,
    ) -> Option<usize> {
        let unit = self.entries.unit;
        let scope = placement.scopes.len();
        let mut held = None;
        for code in ranges_of(unit, entry) {
            let first = addresses.partition_point(|address| address.0 < code.start);
            let inside = addresses[first..].iter().take_while(|at| at.0 < code.end);
            for (innermost, address) in iter::zip(&mut placement.innermost[first..], inside) {
                *innermost = Some(scope);
                held.get_or_insert(*address);
            }
        }

        let address = held?;
        let itself = EntryId {
            is_in_supplement: false,
            offset: unit.header.offset().0 + entry.offset.0,
        };
        // The copies of a function share their origin, so that its name is looked up once.
        let origin = caller
            .and_then(|_| entry.attr_value(gimli::DW_AT_abstract_origin))
            .and_then(|origin| referred_to(&unit, false, origin));
        placement.scopes.push(Scope {
            entry: origin.unwrap_or(itself),
            address,
            call: caller.map(|caller| (caller, call_site(entry))),
        });
        Some(scope)
    }
}

fn ranges_of<'a>(
    unit: UnitRef<Reader<'a>>,
    entry: &DebuggingInformationEntry<Reader<'a>>,
) -> impl Iterator<Item = Range<u64>> + use<'a> {
    let ranges = unit.die_ranges(entry).unwrap_or_default();
    let ranges = ranges.map_while(|range| range.map(|range| range.begin..range.end).ok());
    ranges.filter(|range| !is_discarded(range))
}

fn call_site(inlined: &DebuggingInformationEntry<Reader>) -> Row {
    let number = |name| {
        let value = inlined.attr(name).and_then(|value| value.udata_value());
        value.unwrap_or(0) as u32
    };
    Row {
        file: number(gimli::DW_AT_call_file),
        line: number(gimli::DW_AT_call_line),
        column: number(gimli::DW_AT_call_column),
        discriminator: number(gimli::DW_AT_GNU_discriminator),
        ..Row::default()
    }
}
