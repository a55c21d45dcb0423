//! What the loader writes into pointer slots. The file itself may hold zeros there.

use std::sync::OnceLock;

use dynoscope_schemas::{Address, Architecture};
use object::{LittleEndian as LE, elf};

use super::Image;
use super::symbols::{entries, string_at};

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
    /// Where it points, unless another binary overrides the symbol.
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Address(address) => Some(address),
            Self::Symbol(_, address) => address,
            Self::Resolver(_) => None,
        }
    }
}

/// Each dynamic relocation as its address, its section and its position there, sorted.
#[derive(Default)]
pub struct Relocations(OnceLock<Vec<(Address, u32, u32)>>);

impl Relocations {
    pub fn slot<'a>(&self, image: &'a Image, address: Address) -> Option<Slot<'a>> {
        let index = self.0.get_or_init(|| index(image));
        let Ok(found) = index.binary_search_by_key(&address, |(address, ..)| *address) else {
            return image
                .read(address, 8)
                .map(|value| Slot::Address(Address(value)));
        };
        let section = &image.sections[index[found].1 as usize];
        let relocation = &entries::<elf::Rela64<LE>>(image.data(section))[index[found].2 as usize];
        let addend = relocation.r_addend.get(LE) as u64;
        let ifunc = if image.architecture == Architecture::X86_64 {
            elf::R_X86_64_IRELATIVE
        } else {
            elf::R_AARCH64_IRELATIVE
        };
        match relocation.r_sym(LE, false) {
            0 if relocation.r_type(LE, false) == ifunc => Some(Slot::Resolver(Address(addend))),
            0 => Some(Slot::Address(Address(addend))),
            number => {
                let table = image.sections.get(section.link)?;
                let symbol = entries::<elf::Sym64<LE>>(image.data(table)).get(number as usize)?;
                let name = string_at(
                    image.data(image.sections.get(table.link)?),
                    symbol.st_name.get(LE),
                );
                let is_defined = symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
                Some(Slot::Symbol(
                    name,
                    is_defined.then(|| Address(symbol.st_value.get(LE)) + addend),
                ))
            }
        }
    }
}

fn index(image: &Image) -> Vec<(Address, u32, u32)> {
    let mut index = Vec::new();
    let dynamic = image.sections.iter().enumerate();
    // A real file has one table for data and one or two for the PLT.
    for (number, section) in dynamic
        .filter(|(_, section)| section.kind == elf::SHT_RELA && section.is_loaded())
        .take(8)
    {
        let relocations = entries::<elf::Rela64<LE>>(image.data(section))
            .iter()
            .zip(0..);
        index.extend(
            relocations
                .map(|(relocation, at)| (Address(relocation.r_offset.get(LE)), number as u32, at)),
        );
    }
    index.sort();
    index
}
