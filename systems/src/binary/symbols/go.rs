//! The functions in a Go program's `.gopclntab`, which its runtime needs and `strip` leaves.
//!
//! The layout is that of `runtime.pcHeader`, from Go 1.18 on.

use std::sync::Arc;

use dynoscope_schemas::Address;

use super::table::{ElfSymbolTable, Symbol};
use crate::binary::elf_tables::string_at;
use crate::binary::image::Image;

/// Go 1.18 and 1.20 have these.
const MAGIC_NUMBERS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// Offsets of the header's fields.
mod header {
    pub const FUNCTION_COUNT: usize = 8;
    pub const TEXT_START: usize = 24;
    pub const NAMES: usize = 32;
    pub const FUNCTIONS: usize = 64;
}

/// An entry holds a function's offset in the text, and then the offset of its description. One
/// more entry ends the last function.
const ENTRY_SIZE: usize = 8;

/// Where a description has the offset of the function's name.
const NAME_FIELD: usize = 4;

pub fn read(image: &Arc<Image>) -> Option<(ElfSymbolTable, Vec<Symbol>)> {
    let mut sections = image.sections.iter();
    let section = sections.find(|section| section.name.ends_with(".gopclntab"))?;
    let table = image.data(section);
    if !MAGIC_NUMBERS.contains(&u32_at(table, 0)?) {
        return None;
    }

    let names_offset = u64_at(table, header::NAMES)? as usize;
    let names = table.get(names_offset..)?;
    let functions = table.get(u64_at(table, header::FUNCTIONS)? as usize..)?;
    // Some linkers leave the start to a relocation.
    let text = match u64_at(table, header::TEXT_START)? {
        0 => image.section(".text")?.address,
        start => Address(start),
    };

    let mut symbols = Vec::new();
    for index in 0..u64_at(table, header::FUNCTION_COUNT)? as usize {
        let entry = index * ENTRY_SIZE;
        let start = text + u64::from(u32_at(functions, entry)?);
        let end = text + u64::from(u32_at(functions, entry + ENTRY_SIZE)?);
        let description = u32_at(functions, entry + size_of::<u32>())? as usize;
        let name_offset = u32_at(functions, description + NAME_FIELD)?;

        let name = string_at(names, name_offset);
        if start < end && !name.is_empty() {
            symbols.push(Symbol::function(start..end, name_offset, name.len()));
        }
    }

    let names_in_file = section.in_file.start + names_offset..section.in_file.end;
    Some((ElfSymbolTable::of_strings(image, names_in_file), symbols))
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
