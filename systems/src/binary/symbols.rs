//! The symbol table, by address and by name. Names stay in the mapped file.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use dynoscope_schemas::{Address, Architecture};
use object::{LittleEndian as LE, elf};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::Image;
use super::name_index::NameIndex;
use crate::core::{Error, Result, limits};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    /// No type, as in hand-written assembly.
    Label,
    Data,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: Address,
    pub size: u64,
    name_start: u32,
    name_length: u32,
    /// Its position in the table, which orders aliases.
    position: u32,
    /// The position of the file symbol that a local follows; 0 if there is none.
    pub file: u32,
    pub kind: SymbolKind,
    pub is_local: bool,
}

pub struct Symbols {
    /// The binary or its debug file.
    source: Arc<Image>,
    entries: Range<usize>,
    strings: Range<usize>,
    by_address: Vec<Symbol>,
    by_name: OnceLock<NameIndex>,
    /// Data inside code, sorted: AArch64's `$d` ranges, and data symbols.
    data_in_code: Vec<Range<Address>>,
    pub is_dynamic_only: bool,
}

impl Symbols {
    pub fn read(image: &Arc<Image>, debug: Option<&Arc<Image>>) -> Result<Self> {
        let table_of = |source: &Arc<Image>, kind| {
            let table = source
                .sections
                .iter()
                .find(|section| section.kind == kind && !section.in_file.is_empty())?;
            Some((
                source.clone(),
                table.in_file.clone(),
                source.sections.get(table.link)?.in_file.clone(),
            ))
        };
        let full = debug
            .and_then(|debug| table_of(debug, elf::SHT_SYMTAB))
            .or_else(|| table_of(image, elf::SHT_SYMTAB));
        let is_dynamic_only = full.is_none();
        let (source, entries, strings) = full
            .or_else(|| table_of(image, elf::SHT_DYNSYM))
            .unwrap_or_else(|| (image.clone(), 0..0, 0..0));
        let (by_address, by_name, data_in_code) = Default::default();
        let mut symbols = Self {
            source,
            entries,
            strings,
            by_address,
            by_name,
            data_in_code,
            is_dynamic_only,
        };
        if symbols.raw().len() > limits::SYMBOLS {
            let cause = format!("it has more than {} symbols", limits::SYMBOLS);
            return Err(Error::in_file(
                &symbols.source.path,
                cause,
                "strip its local symbols with `strip -x`",
            ));
        }
        let mut all = symbols.convert();
        all.par_sort_unstable_by_key(|symbol| (symbol.address, symbol.kind, symbol.position));
        let is_arm = image.architecture == Architecture::Aarch64;
        let marks = all
            .extract_if(.., |symbol| {
                is_arm && is_mapping_symbol(symbols.name(symbol))
            })
            .collect::<Vec<_>>();
        symbols.by_address = all;
        symbols.data_in_code = symbols.find_data_in_code(image, &marks);
        Ok(symbols)
    }

    /// In address order; at one address, functions first and then in the table's order.
    #[inline]
    pub fn all(&self) -> &[Symbol] {
        &self.by_address
    }

    pub fn within(&self, range: Range<Address>) -> &[Symbol] {
        let rest = &self.by_address[self
            .by_address
            .partition_point(|symbol| symbol.address < range.start)..];
        &rest[..rest
            .iter()
            .take_while(|symbol| symbol.address < range.end)
            .count()]
    }

    pub fn at(&self, address: Address) -> &[Symbol] {
        self.within(address..address + 1)
    }

    /// The data symbol that covers an address.
    pub fn data_at(&self, address: Address) -> Option<&Symbol> {
        let before = &self.by_address[..self
            .by_address
            .partition_point(|symbol| symbol.address <= address)];
        let covers = |symbol: &&Symbol| {
            symbol.kind == SymbolKind::Data && address - symbol.address < symbol.size
        };
        before.iter().rev().take(16).find(covers)
    }

    /// The address of the first symbol after this one.
    pub fn next_after(&self, address: Address) -> Option<Address> {
        let next = self
            .by_address
            .partition_point(|symbol| symbol.address <= address);
        self.by_address.get(next).map(|symbol| symbol.address)
    }

    /// The symbols of one name, in address order.
    pub fn named<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a Symbol> + Clone {
        let candidates = self
            .name_index()
            .with_hash(hash(name))
            .map(|at| &self.by_address[at]);
        candidates.filter(move |symbol| self.name(symbol) == name)
    }

    /// Call this before using [`Self::named`] from parallel code: building the index is parallel itself.
    pub fn index_names(&self) {
        self.name_index();
    }

    fn name_index(&self) -> &NameIndex {
        self.by_name.get().unwrap_or_else(|| {
            let hashes: Vec<u32> = self
                .by_address
                .par_iter()
                .map(|symbol| hash(self.name(symbol)))
                .collect();
            self.by_name.get_or_init(|| NameIndex::new(&hashes))
        })
    }

    #[inline]
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        &self.source.bytes[self.strings.start + symbol.name_start as usize..]
            [..symbol.name_length as usize]
    }

    pub fn text(&self, symbol: &Symbol) -> Cow<'_, str> {
        let name = self.name(symbol);
        // The strict check is several times faster, and nearly always passes.
        str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed)
    }

    pub fn file_of(&self, symbol: &Symbol) -> Option<&[u8]> {
        let file = self
            .raw()
            .get(symbol.file as usize)
            .filter(|_| symbol.file != 0)?;
        Some(self.raw_name(file)).filter(|name| !name.is_empty())
    }

    /// The data ranges that overlap a range of code.
    pub fn data_in(&self, range: Range<Address>) -> &[Range<Address>] {
        let rest = &self.data_in_code[self
            .data_in_code
            .partition_point(|data| data.end <= range.start)..];
        &rest[..rest
            .iter()
            .take_while(|data| data.start < range.end)
            .count()]
    }

    fn raw(&self) -> &[elf::Sym64<LE>] {
        entries(&self.source.bytes[self.entries.clone()])
    }

    fn raw_name(&self, symbol: &elf::Sym64<LE>) -> &[u8] {
        string_at(
            &self.source.bytes[self.strings.clone()],
            symbol.st_name.get(LE),
        )
    }

    fn convert(&self) -> Vec<Symbol> {
        let is_file = |(_, symbol): &(usize, &elf::Sym64<LE>)| symbol.st_type() == elf::STT_FILE;
        let files: Vec<usize> = self
            .raw()
            .iter()
            .enumerate()
            .filter(is_file)
            .map(|(position, _)| position)
            .collect();
        let convert = |(position, symbol): (usize, &elf::Sym64<LE>)| {
            let kind = match symbol.st_type() {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
                elf::STT_NOTYPE => SymbolKind::Label,
                elf::STT_OBJECT => SymbolKind::Data,
                _ => return None,
            };
            let (name, is_local) = (self.raw_name(symbol), symbol.st_bind() == elf::STB_LOCAL);
            let is_defined = !matches!(symbol.st_shndx.get(LE), elf::SHN_UNDEF | elf::SHN_ABS);
            let is_temporary = kind == SymbolKind::Label && name.starts_with(b".L");
            let file = files[..files.partition_point(|file| *file < position)]
                .last()
                .filter(|_| is_local);
            (is_defined && !name.is_empty() && !is_temporary).then(|| Symbol {
                address: Address(symbol.st_value.get(LE)),
                size: symbol.st_size.get(LE),
                name_start: symbol.st_name.get(LE),
                name_length: name.len() as u32,
                position: position as u32,
                file: file.map_or(0, |file| *file as u32),
                kind,
                is_local,
            })
        };
        self.raw()
            .par_iter()
            .enumerate()
            .filter_map(convert)
            .collect()
    }

    fn find_data_in_code(&self, image: &Image, marks: &[Symbol]) -> Vec<Range<Address>> {
        let mut found = Vec::new();
        for (code, _) in image.code_ranges() {
            let marks: Vec<&Symbol> = marks
                .iter()
                .filter(|mark| code.contains(&mark.address))
                .collect();
            for (index, mark) in marks
                .iter()
                .enumerate()
                .filter(|(_, mark)| self.name(mark).starts_with(b"$d"))
            {
                found
                    .push(mark.address..marks.get(index + 1).map_or(code.end, |next| next.address));
            }
            let objects = self
                .within(code.clone())
                .iter()
                .filter(|symbol| symbol.kind == SymbolKind::Data);
            found.extend(
                objects.map(|data| {
                    data.address..data.address + data.size.min(code.end - data.address)
                }),
            );
        }
        found.retain(|range| !range.is_empty());
        found.sort_by_key(|range| range.start);
        found.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches {
                earlier.end.max(later.end)
            } else {
                earlier.end
            };
            touches
        });
        found
    }
}

/// As many whole entries as a table's bytes hold.
pub fn entries<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>())
        .map_or(&[], |(entries, _)| entries)
}

/// The string at an offset in a string table; empty if the offset is out of range.
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(limits::NAME_LENGTH)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

fn is_mapping_symbol(name: &[u8]) -> bool {
    matches!(name, [b'$', b'x' | b'd'] | [b'$', b'x' | b'd', b'.', ..])
}

fn hash(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}
