//! What the loader writes into pointer slots. The file itself may hold zeros there.

use std::sync::OnceLock;

use dynoscope_schemas::{Address, Architecture};
use object::{LittleEndian as LE, elf};

use super::elf_tables::{entries, string_at};
use super::image::{Image, POINTER_SIZE, Section};

/// Relocation sections read. A real file has one for data and one or two for the PLT.
const MAX_SECTIONS: usize = 8;

/// The contents of a pointer-sized slot at run time.
#[derive(Clone, Copy)]
pub enum Slot<'a> {
    /// An address in this binary.
    Address(Address),
    /// A symbol that the loader looks up, with its address if this binary defines it.
    Symbol(&'a [u8], Option<Address>),
    /// Whatever the ifunc resolver at this address returns.
    Resolver(Address),
}

impl Slot<'_> {
    /// Where the slot points, unless another binary overrides the symbol.
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Address(address) => Some(address),
            Self::Symbol(_, address) => address,
            Self::Resolver(_) => None,
        }
    }
}

/// The dynamic relocations, sorted by address on first use.
#[derive(Default)]
pub struct Relocations {
    by_address: OnceLock<Vec<RelocationLocation>>,
}

/// Where in the file the relocation of an address is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RelocationLocation {
    address: Address,
    section_index: u32,
    entry_index: u32,
}

impl Relocations {
    pub fn slot<'a>(&self, image: &'a Image, address: Address) -> Option<Slot<'a>> {
        let locations = self.by_address.get_or_init(|| locate_relocations(image));
        match locations.binary_search_by_key(&address, |location| location.address) {
            Ok(index) => relocated_slot(image, locations[index]),
            Err(_) => {
                let stored = image.read(address, POINTER_SIZE)?;
                Some(Slot::Address(Address(stored)))
            }
        }
    }
}

fn locate_relocations(image: &Image) -> Vec<RelocationLocation> {
    let dynamic_sections = (0..)
        .zip(&image.sections)
        .filter(|(_, section)| section.kind == elf::SHT_RELA && section.is_loaded());

    let mut locations = Vec::new();
    for (section_index, section) in dynamic_sections.take(MAX_SECTIONS) {
        let relocations = relocations_in(image, section);
        locations.reserve(relocations.len());
        for (entry_index, relocation) in (0..).zip(relocations) {
            locations.push(RelocationLocation {
                address: Address(relocation.r_offset.get(LE)),
                section_index,
                entry_index,
            });
        }
    }
    locations.sort();
    locations
}

fn relocations_in<'a>(image: &'a Image, section: &Section) -> &'a [elf::Rela64<LE>] {
    entries(image.data(section))
}

fn relocated_slot(image: &Image, location: RelocationLocation) -> Option<Slot<'_>> {
    const IS_MIPS64EL: bool = false;

    let section = &image.sections[location.section_index as usize];
    let relocation = &relocations_in(image, section)[location.entry_index as usize];
    let addend = relocation.r_addend.get(LE) as u64;
    let symbol_index = relocation.r_sym(LE, IS_MIPS64EL);
    if symbol_index != 0 {
        let symbol_table = image.sections.get(section.link)?;
        return symbol_slot(image, symbol_table, symbol_index, addend);
    }

    let irelative = if image.architecture == Architecture::X86_64 {
        elf::R_X86_64_IRELATIVE
    } else {
        elf::R_AARCH64_IRELATIVE
    };
    if relocation.r_type(LE, IS_MIPS64EL) == irelative {
        Some(Slot::Resolver(Address(addend)))
    } else {
        Some(Slot::Address(Address(addend)))
    }
}

fn symbol_slot<'a>(
    image: &'a Image,
    symbol_table: &Section,
    symbol_index: u32,
    addend: u64,
) -> Option<Slot<'a>> {
    let symbols: &[elf::Sym64<LE>] = entries(image.data(symbol_table));
    let symbol = symbols.get(symbol_index as usize)?;
    let string_table = image.sections.get(symbol_table.link)?;
    let name = string_at(image.data(string_table), symbol.st_name.get(LE));

    let is_defined = symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
    let address = Address(symbol.st_value.get(LE)) + addend;
    Some(Slot::Symbol(name, is_defined.then_some(address)))
}

/// The PLT stubs whose addresses stand for their functions, as in a program that is not
/// position-independent. The dynamic symbol of such a function is undefined, but has a value.
pub fn canonical_stubs(image: &Image) -> Vec<Address> {
    let Some(table) = image
        .sections
        .iter()
        .find(|section| section.kind == elf::SHT_DYNSYM)
    else {
        return Vec::new();
    };
    let symbols: &[elf::Sym64<LE>] = entries(image.data(table));
    symbols
        .iter()
        .filter(|symbol| symbol.st_shndx.get(LE) == elf::SHN_UNDEF)
        .map(|symbol| Address(symbol.st_value.get(LE)))
        .filter(|address| address.0 != 0)
        .collect()
}
