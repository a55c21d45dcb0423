//! Looks up a binary's symbols by address and by name.

mod data_in_code;
mod go;
mod mini_debug_info;
mod name_index;
mod table;

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use dynoscope_schemas::{Address, Architecture};
use object::elf;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use self::data_in_code::is_mapping_symbol;
use self::name_index::NameIndex;
use self::table::{ElfSymbolTable, symbols_within};
pub use self::table::{Symbol, SymbolKind};
use super::image::Image;
use crate::core::Result;

/// How many symbols before an address are searched for a data symbol that covers it.
const DATA_SEARCH_DEPTH: usize = 16;

pub struct Symbols {
    table: ElfSymbolTable,
    /// The names that a stripped binary still holds elsewhere.
    recovered_table: Option<ElfSymbolTable>,
    by_address: Vec<Symbol>,
    by_name: OnceLock<NameIndex>,
    /// The ranges of data inside executable sections, disjoint and in address order.
    data_in_code: Vec<Range<Address>>,
    /// Whether the binary is stripped, so that at most its dynamic symbols are known.
    pub is_dynamic_only: bool,
}

impl Symbols {
    /// Reads the best table there is: the debug file's, the binary's, or the dynamic one.
    pub fn read(image: &Arc<Image>, debug: Option<&Arc<Image>>) -> Result<Self> {
        let full_table = debug
            .and_then(|debug| ElfSymbolTable::find(debug, elf::SHT_SYMTAB))
            .or_else(|| ElfSymbolTable::find(image, elf::SHT_SYMTAB));
        let is_dynamic_only = full_table.is_none();
        let table = full_table
            .or_else(|| ElfSymbolTable::find(image, elf::SHT_DYNSYM))
            .unwrap_or_else(|| ElfSymbolTable::of_strings(image, 0..0));

        let mut by_address = table.read_sorted()?;
        let mapping_symbols = if image.architecture == Architecture::Aarch64 {
            by_address
                .extract_if(.., |symbol| is_mapping_symbol(table.name(symbol)))
                .collect()
        } else {
            Vec::new()
        };
        let data_in_code = data_in_code::find(image, &table, &by_address, &mapping_symbols);

        let mut recovered_table = None;
        if is_dynamic_only
            && let Some((names, symbols)) = go::read(image).or_else(|| mini_debug_info::read(image))
        {
            by_address.extend(symbols.into_iter().map(Symbol::into_recovered));
            by_address.sort_by_key(|symbol| (symbol.address, symbol.kind));
            recovered_table = Some(names);
        }

        Ok(Self {
            table,
            recovered_table,
            by_address,
            by_name: OnceLock::new(),
            data_in_code,
            is_dynamic_only,
        })
    }

    /// Every symbol, in address order. At one address functions come first, and then the order is
    /// that of the table.
    #[inline]
    pub fn all(&self) -> &[Symbol] {
        &self.by_address
    }

    pub fn within(&self, range: Range<Address>) -> &[Symbol] {
        symbols_within(&self.by_address, range)
    }

    pub fn at(&self, address: Address) -> &[Symbol] {
        self.within(address..address + 1)
    }

    /// The data symbol that covers an address.
    pub fn data_at(&self, address: Address) -> Option<&Symbol> {
        let preceding = &self.by_address[..self.first_index_after(address)];
        let mut nearest = preceding.iter().rev().take(DATA_SEARCH_DEPTH);
        nearest.find(|symbol| {
            symbol.kind == SymbolKind::Data && address - symbol.address < symbol.size
        })
    }

    /// The address of the first symbol after `address`.
    pub fn next_after(&self, address: Address) -> Option<Address> {
        let next = self.by_address.get(self.first_index_after(address))?;
        Some(next.address)
    }

    /// The symbols of one name, in address order.
    pub fn named<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a Symbol> + Clone {
        self.name_index()
            .with_hash(hash_name(name))
            .map(|index| &self.by_address[index])
            .filter(move |symbol| self.name(symbol) == name)
    }

    /// Call this before using [`Self::named`] from parallel code, since building the index is
    /// parallel itself.
    pub fn index_names(&self) {
        self.name_index();
    }

    #[inline]
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        self.table_of(symbol).name(symbol)
    }

    /// A symbol's name, with any invalid UTF-8 replaced.
    pub fn text(&self, symbol: &Symbol) -> Cow<'_, str> {
        name_to_str(self.name(symbol))
    }

    /// The name of the source file that a local symbol is listed under.
    pub fn file_of(&self, symbol: &Symbol) -> Option<&[u8]> {
        self.table_of(symbol).file_name(symbol)
    }

    /// The data ranges that overlap a range of code.
    pub fn data_in(&self, range: Range<Address>) -> &[Range<Address>] {
        let first = self
            .data_in_code
            .partition_point(|data| data.end <= range.start);
        let rest = &self.data_in_code[first..];
        let count = rest
            .iter()
            .take_while(|data| data.start < range.end)
            .count();
        &rest[..count]
    }

    #[inline]
    fn table_of(&self, symbol: &Symbol) -> &ElfSymbolTable {
        match &self.recovered_table {
            Some(table) if symbol.is_recovered => table,
            _ => &self.table,
        }
    }

    fn first_index_after(&self, address: Address) -> usize {
        self.by_address
            .partition_point(|symbol| symbol.address <= address)
    }

    fn name_index(&self) -> &NameIndex {
        if let Some(index) = self.by_name.get() {
            return index;
        }
        // The hashing stays outside `get_or_init`: a rayon job that ran inside it could ask for the
        // index again, and deadlock.
        let hashes: Vec<u32> = self
            .by_address
            .par_iter()
            .map(|symbol| hash_name(self.name(symbol)))
            .collect();
        self.by_name.get_or_init(|| NameIndex::new(&hashes))
    }
}

/// Gives the same result as [`String::from_utf8_lossy`]. The strict check is several times faster,
/// and nearly always passes for a name.
pub fn name_to_str(name: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(name) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => String::from_utf8_lossy(name),
    }
}

fn hash_name(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}
