//! Reads one ELF symbol table. Names stay in the mapped file.

use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::Address;
use object::{LittleEndian as LE, elf};
use rayon::prelude::*;

use crate::binary::elf_tables::{entries, string_at};
use crate::binary::image::Image;
use crate::core::{Error, Result, limits};

type ElfSymbol = elf::Sym64<LE>;

/// Of several symbols at one address, the kind that is listed first here is preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    /// A symbol without a type, as in hand-written assembly.
    Label,
    Data,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: Address,
    pub size: u64,
    name_offset: u32,
    name_length: u32,
    /// The symbol's index in the ELF table, which orders aliases.
    table_index: u32,
    /// The index of the `STT_FILE` symbol that a local symbol follows; 0 if there is none.
    file_index: u32,
    pub kind: SymbolKind,
    pub is_local: bool,
    /// Whether it comes from the table that stands in for a stripped one.
    pub(super) is_recovered: bool,
}

impl Symbol {
    /// A global function, whose name lies at an offset in the strings of its table.
    pub(super) fn function(range: Range<Address>, name_offset: u32, name_length: usize) -> Self {
        Self {
            address: range.start,
            size: range.end - range.start,
            name_offset,
            name_length: name_length as u32,
            table_index: 0,
            file_index: 0,
            kind: SymbolKind::Function,
            is_local: false,
            is_recovered: false,
        }
    }

    pub(super) fn into_recovered(self) -> Self {
        Self {
            is_recovered: true,
            ..self
        }
    }

    /// Whether both are local symbols that the table lists under one `STT_FILE` symbol.
    pub fn is_in_same_file_as(&self, other: &Self) -> bool {
        self.file_index != 0 && self.file_index == other.file_index
    }
}

pub struct ElfSymbolTable {
    /// The binary or its debug file.
    image: Arc<Image>,
    entries_in_file: Range<usize>,
    strings_in_file: Range<usize>,
}

impl ElfSymbolTable {
    /// Finds the first table of a type, `SHT_SYMTAB` or `SHT_DYNSYM`, that has contents.
    pub fn find(image: &Arc<Image>, section_type: elf::SectionType) -> Option<Self> {
        let table = image
            .sections
            .iter()
            .find(|section| section.kind == section_type && !section.in_file.is_empty())?;
        let strings = image.sections.get(table.link)?;
        Some(Self {
            image: image.clone(),
            entries_in_file: table.in_file.clone(),
            strings_in_file: strings.in_file.clone(),
        })
    }

    /// A table with names alone, for symbols that are read from elsewhere.
    pub fn of_strings(image: &Arc<Image>, strings_in_file: Range<usize>) -> Self {
        Self {
            image: image.clone(),
            entries_in_file: 0..0,
            strings_in_file,
        }
    }

    /// Reads the defined functions, labels and data, sorted by address, kind and table index.
    pub fn read_sorted(&self) -> Result<Vec<Symbol>> {
        let entries = self.entries();
        if entries.len() > limits::SYMBOLS {
            return Err(Error::in_file(
                &self.image.path,
                format_args!("it has more than {} symbols", limits::SYMBOLS),
                "strip its local symbols with `strip -x`",
            ));
        }

        let file_indices: Vec<usize> = (0..entries.len())
            .filter(|index| entries[*index].st_type() == elf::STT_FILE)
            .collect();
        let mut symbols: Vec<Symbol> = entries
            .par_iter()
            .enumerate()
            .filter_map(|(index, entry)| self.read_symbol(index, entry, &file_indices))
            .collect();
        symbols
            .par_sort_unstable_by_key(|symbol| (symbol.address, symbol.kind, symbol.table_index));
        Ok(symbols)
    }

    #[inline]
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        let start = self.strings_in_file.start + symbol.name_offset as usize;
        &self.image.bytes[start..start + symbol.name_length as usize]
    }

    /// The name of the source file that a local symbol is listed under.
    pub fn file_name(&self, symbol: &Symbol) -> Option<&[u8]> {
        if symbol.file_index == 0 {
            return None;
        }
        let file = self.entries().get(symbol.file_index as usize)?;
        let name = self.entry_name(file);
        (!name.is_empty()).then_some(name)
    }

    /// `file_indices` says where the `STT_FILE` symbols are.
    fn read_symbol(
        &self,
        index: usize,
        entry: &ElfSymbol,
        file_indices: &[usize],
    ) -> Option<Symbol> {
        let kind = match entry.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
            elf::STT_NOTYPE => SymbolKind::Label,
            elf::STT_OBJECT => SymbolKind::Data,
            _ => return None,
        };
        let name = self.entry_name(entry);
        let is_defined = !matches!(entry.st_shndx.get(LE), elf::SHN_UNDEF | elf::SHN_ABS);
        let is_temporary = kind == SymbolKind::Label && name.starts_with(b".L");
        if !is_defined || name.is_empty() || is_temporary {
            return None;
        }

        let is_local = entry.st_bind() == elf::STB_LOCAL;
        let file_index = if is_local {
            let earlier_files = file_indices.partition_point(|file_index| *file_index < index);
            file_indices[..earlier_files].last().copied().unwrap_or(0)
        } else {
            0
        };
        Some(Symbol {
            address: Address(entry.st_value.get(LE)),
            size: entry.st_size.get(LE),
            name_offset: entry.st_name.get(LE),
            name_length: name.len() as u32,
            table_index: index as u32,
            file_index: file_index as u32,
            kind,
            is_local,
            is_recovered: false,
        })
    }

    fn entries(&self) -> &[ElfSymbol] {
        entries(&self.image.bytes[self.entries_in_file.clone()])
    }

    fn entry_name(&self, entry: &ElfSymbol) -> &[u8] {
        let strings = &self.image.bytes[self.strings_in_file.clone()];
        string_at(strings, entry.st_name.get(LE))
    }
}

/// The symbols in a range of addresses, out of `symbols` in address order.
pub fn symbols_within(symbols: &[Symbol], range: Range<Address>) -> &[Symbol] {
    let first = symbols.partition_point(|symbol| symbol.address < range.start);
    let rest = &symbols[first..];
    let count = rest
        .iter()
        .take_while(|symbol| symbol.address < range.end)
        .count();
    &rest[..count]
}
