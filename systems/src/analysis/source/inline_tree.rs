//! Where instructions lie in the tree of inlined calls, in the terms of a compiler's profile:
//! linkage names, lines that count from a function's declaration, and discriminators.
//!
//! addr2line gives none of these, so this reads the DWARF itself.

use std::ops::Range;
use std::{io, iter};

use dynoscope_schemas::Address;
use gimli::{DebuggingInformationEntry, UnitRef};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::dwarf::{MAX_INLINE_DEPTH, Reader, Sections};
use super::units::{Declaration, Units, producer_of};
use crate::binary::Binary;

/// The part of the tree that one compilation unit describes.
#[derive(Default)]
pub struct InlineTree {
    pub producer: String,
    /// Each comes after its caller.
    pub scopes: Vec<Scope>,
    /// The innermost place of each instruction, by its position among those that were asked for.
    pub places: Vec<(usize, Place)>,
}

impl InlineTree {
    /// A scope, and then each that it is inlined in.
    pub fn chain(&self, scope: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(scope), |scope| Some(self.scopes[*scope].call?.scope))
    }
}

/// A function, or one inlined copy of it.
pub struct Scope {
    pub declaration: Declaration,
    /// One of its instructions.
    pub address: Address,
    /// `None` for a function that stands by itself.
    pub call: Option<Place>,
}

/// A line of a scope.
#[derive(Clone, Copy)]
pub struct Place {
    /// A position in [`InlineTree::scopes`].
    pub scope: usize,
    /// 0 for code that belongs to no line.
    pub line: u64,
    pub column: u64,
    /// Tells the blocks of one line apart, in an encoding of the compiler's own.
    pub discriminator: u64,
}

/// The trees that hold any of the sorted `addresses`. Where the linker folded functions, several
/// hold the same one.
pub fn read(binary: &Binary, addresses: &[Address]) -> io::Result<Vec<InlineTree>> {
    let sections = Sections::load(binary.debug_image())?;
    let units = Units::parse(&sections);
    let trees = units.all().into_par_iter().filter_map(|unit| {
        let reader = UnitReader {
            units: &units,
            unit,
            addresses,
            tree: InlineTree::default(),
            scope_of: FxHashMap::default(),
        };
        reader.read()
    });
    Ok(trees.collect())
}

struct UnitReader<'u, 'a> {
    units: &'u Units<'a>,
    unit: UnitRef<'u, Reader<'a>>,
    addresses: &'u [Address],
    tree: InlineTree,
    /// The innermost scope so far, by position in `addresses`.
    scope_of: FxHashMap<usize, usize>,
}

/// A function or inlined call whose children are being read.
struct OpenEntry {
    depth: isize,
    /// `None` if it holds none of the addresses, or cannot be read.
    scope: Option<usize>,
}

impl<'a> UnitReader<'_, 'a> {
    /// A unit that is damaged gives nothing, and its instructions stay without a place.
    fn read(mut self) -> Option<InlineTree> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        if self.positions_of(&root).is_empty() {
            return None;
        }
        self.read_scopes().ok()?;
        self.read_lines().ok()?;
        self.tree.producer = producer_of(self.unit).unwrap_or_default();
        Some(self.tree)
    }

    fn read_scopes(&mut self) -> gimli::Result<()> {
        let mut open: Vec<OpenEntry> = Vec::new();
        let mut entries = self.unit.unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let depth = entry.depth();
            while open.pop_if(|outer| outer.depth >= depth).is_some() {}

            let scope = match entry.tag() {
                gimli::DW_TAG_subprogram => self.add_scope(entry, None),
                gimli::DW_TAG_inlined_subroutine if open.len() < MAX_INLINE_DEPTH => open
                    .last()
                    .and_then(|outer| outer.scope)
                    .and_then(|caller| self.add_scope(entry, Some(call_place(entry, caller)))),
                _ => continue,
            };
            open.push(OpenEntry { depth, scope });
        }
        Ok(())
    }

    fn add_scope(
        &mut self,
        entry: &DebuggingInformationEntry<Reader<'a>>,
        call: Option<Place>,
    ) -> Option<usize> {
        let ranges = self.positions_of(entry);
        let address = self.addresses[ranges.first()?.start];
        let declaration = self.units.declaration(self.unit, entry.offset())?;
        let scope = self.tree.scopes.len();
        self.tree.scopes.push(Scope {
            declaration,
            address,
            call,
        });
        for position in ranges.into_iter().flatten() {
            self.scope_of.insert(position, scope);
        }
        Some(scope)
    }

    /// A row of the line table holds up to the address of the next.
    fn read_lines(&mut self) -> gimli::Result<()> {
        let Some(program) = self.unit.line_program.clone() else {
            return Ok(());
        };
        let mut previous: Option<gimli::LineRow> = None;
        let mut rows = program.rows();
        while let Some((_, next)) = rows.next_row()? {
            if let Some(row) = previous {
                self.place_row(&row, next.address());
            }
            previous = (!next.end_sequence()).then_some(*next);
        }
        Ok(())
    }

    fn place_row(&mut self, row: &gimli::LineRow, end: u64) {
        for position in self.positions_in(row.address()..end) {
            if let Some(scope) = self.scope_of.remove(&position) {
                let place = Place {
                    scope,
                    line: row.line().map_or(0, u64::from),
                    column: match row.column() {
                        gimli::ColumnType::LeftEdge => 0,
                        gimli::ColumnType::Column(column) => column.into(),
                    },
                    discriminator: row.discriminator(),
                };
                self.tree.places.push((position, place));
            }
        }
    }

    /// The positions of the addresses that an entry covers. No range is empty.
    fn positions_of(&self, entry: &DebuggingInformationEntry<Reader<'a>>) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let Ok(mut ranges) = self.unit.die_ranges(entry) else {
            return found;
        };
        while let Ok(Some(range)) = ranges.next() {
            let positions = self.positions_in(range.begin..range.end);
            // Linkers leave the code that they discard at address 0.
            if range.begin != 0 && !positions.is_empty() {
                found.push(positions);
            }
        }
        found
    }

    fn positions_in(&self, range: Range<u64>) -> Range<usize> {
        let position = |bound| self.addresses.partition_point(|address| address.0 < bound);
        position(range.start)..position(range.end)
    }
}

fn call_place(inlined: &DebuggingInformationEntry<Reader>, caller: usize) -> Place {
    let number = |name| inlined.attr(name).and_then(|value| value.udata_value());
    Place {
        scope: caller,
        line: number(gimli::DW_AT_call_line).unwrap_or(0),
        column: number(gimli::DW_AT_call_column).unwrap_or(0),
        discriminator: number(gimli::DW_AT_GNU_discriminator).unwrap_or(0),
    }
}
