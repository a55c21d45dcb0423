//! Finds Go's function table in a file, and the start of the text that its offsets count from.
//!
//! An external linker may merge the table into `.data.rel.ro`, put C code before Go's in `.text`,
//! and leave pointers to relocations. From Go 1.26 on, the table does not hold the start at all. So
//! both come from `runtime.moduledata`, which points to the table, as they do for the runtime.

use std::ops::Range;

use dynoscope_schemas::{Address, FileOffset};
use memchr::memmem;

use super::{GoTable, MAGIC_OF_1_18, MAGIC_OF_1_20, header};
use crate::binary::image::{Image, Section};
use crate::binary::relocations::Relocations;

/// Offsets of the fields of `runtime.moduledata`.
mod module {
    pub const TABLE: u64 = 0;
    /// The length of the list of entries, and then its capacity.
    pub const ENTRY_COUNTS: usize = 136;
    pub const FIRST_FUNCTION: u64 = 160;
    pub const TEXT_START: u64 = 176;
}

/// How many lookalikes of a table or a module are examined. An embedded Go program has one of each.
const MOST_CANDIDATES: usize = 64;

pub struct TablePlace {
    /// From the table's header to the end of the section that holds it.
    pub(super) in_file: Range<usize>,
    pub(super) text: Address,
}

impl TablePlace {
    /// `None` also if nothing states the start, since a guess would misname every function.
    pub fn find(image: &Image) -> Option<Self> {
        let finder = Finder {
            image,
            relocations: Relocations::default(),
        };
        let mut sections = image.sections.iter();
        if let Some(section) = sections.find(|section| section.name.ends_with(".gopclntab")) {
            return finder.in_own_section(section);
        }
        let may_be_go = image.sections.is_empty() || image.sections.iter().any(is_of_go);
        if !may_be_go {
            return None;
        }
        finder.by_content()
    }
}

fn is_of_go(section: &Section) -> bool {
    section.name.starts_with(".go.") || section.name.starts_with(".note.go.")
}

struct Finder<'a> {
    image: &'a Image,
    relocations: Relocations,
}

impl Finder<'_> {
    fn in_own_section(&self, section: &Section) -> Option<TablePlace> {
        if let Some(place) = self.confirmed_by_module(section.in_file.clone()) {
            return Some(place);
        }
        let text = self.pointer_at(section.address + header::TEXT_START as u64)?;
        Some(TablePlace {
            in_file: section.in_file.clone(),
            text,
        })
    }

    fn by_content(&self) -> Option<TablePlace> {
        [MAGIC_OF_1_20, MAGIC_OF_1_18].iter().find_map(|magic| {
            let tables = self.occurrences(magic.to_le_bytes().to_vec(), |_| true);
            tables
                .filter(|in_file| header::is_plausible(&self.image.bytes[in_file.clone()]))
                .take(MOST_CANDIDATES)
                .find_map(|in_file| self.confirmed_by_module(in_file))
        })
    }

    /// A module is looked for by its count of entries, which no relocation hides.
    fn confirmed_by_module(&self, in_file: Range<usize>) -> Option<TablePlace> {
        let table_address = self.address_of(in_file.start)?;
        let unplaced = TablePlace {
            in_file,
            text: Address(0),
        };
        let table = GoTable::at(self.image, &unplaced)?;
        let first_offset = table.function(0)?.extent.start.0;
        let entry_count = (table.count as u64).checked_add(1)?;

        let counts = entry_count.to_le_bytes().repeat(2);
        let text = self
            .occurrences(counts, Section::is_writable)
            .take(MOST_CANDIDATES)
            .filter_map(|found| self.address_of(found.start.checked_sub(module::ENTRY_COUNTS)?))
            .find_map(|module| self.text_in_module(module, table_address, first_offset))?;
        Some(TablePlace { text, ..unplaced })
    }

    /// `None` unless this is the module of that table, and agrees with it on the first function.
    fn text_in_module(
        &self,
        module: Address,
        table: Address,
        first_offset: u64,
    ) -> Option<Address> {
        let text = self.pointer_at(module + module::TEXT_START)?;
        let agrees = self.pointer_at(module + module::TABLE)? == table
            && self.pointer_at(module + module::FIRST_FUNCTION)? == text + first_offset;
        agrees.then_some(text)
    }

    /// Where some bytes lie in the data of the file, each up to the end of its section.
    fn occurrences(
        &self,
        bytes: Vec<u8>,
        is_searched: fn(&Section) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let image = self.image;
        let sections = image
            .sections
            .iter()
            .filter(move |section| {
                section.is_loaded() && !section.is_code() && is_searched(section)
            })
            .map(|section| section.in_file.clone());
        let whole_file = image.sections.is_empty().then(|| 0..image.bytes.len());
        sections.chain(whole_file).flat_map(move |range| {
            let found = memmem::find_iter(&image.bytes[range.clone()], &bytes).into_owned();
            found.map(move |offset| range.start + offset..range.end)
        })
    }

    fn address_of(&self, offset: usize) -> Option<Address> {
        self.image.link_address(FileOffset(offset as u64))
    }

    /// `None` for a null pointer.
    fn pointer_at(&self, slot: Address) -> Option<Address> {
        let pointer = self.relocations.slot(self.image, slot)?.address()?;
        (pointer.0 != 0).then_some(pointer)
    }
}
