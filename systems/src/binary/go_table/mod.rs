//! A Go program's `.gopclntab`, which its runtime needs and `strip` leaves.
//!
//! The layouts are those of `runtime.pcHeader` and `runtime._func`, from Go 1.18 on.

mod place;

use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::{EndianSlice, LittleEndian, leb128};

pub use self::place::TablePlace;
use super::elf_tables::string_at;
use super::image::Image;

const MAGIC_OF_1_18: u32 = 0xffff_fff0;
const MAGIC_OF_1_20: u32 = 0xffff_fff1;

/// Offsets of the header's fields.
mod header {
    pub const INSTRUCTION_SIZE: usize = 6;
    pub const FUNCTION_COUNT: usize = 8;
    pub const TEXT_START: usize = 24;
    pub const NAMES: usize = 32;
    pub const VALUES: usize = 56;
    pub const FUNCTIONS: usize = 64;

    /// After the magic come two zeros, the size of the shortest instruction and that of a pointer.
    pub fn is_plausible(bytes: &[u8]) -> bool {
        matches!(bytes, [_, _, _, _, 0, 0, 1 | 4, 8, ..])
    }
}

/// Offsets of the fields of a function's description.
mod field {
    pub const NAME: usize = 4;
    pub const FRAME_SIZES: usize = 16;
    pub const FLAGS_IN_1_18: usize = 37;
    pub const FLAGS_IN_1_20: usize = 41;
}

/// An entry holds a function's offset in the text, and then the offset of its description. One
/// more entry ends the last function.
const ENTRY_SIZE: usize = 8;

const IS_OUTERMOST: u8 = 1;
const SWITCHES_STACK: u8 = 2;

pub struct GoTable<'a> {
    bytes: &'a [u8],
    functions: &'a [u8],
    names: &'a [u8],
    text: Address,
    flags_field: usize,
    pub count: usize,
    /// The offsets in the file of what [`GoFunction::name_offset`] counts in.
    pub names_in_file: Range<usize>,
}

pub struct GoFunction<'a> {
    pub extent: Range<Address>,
    pub name: &'a [u8],
    pub name_offset: u32,
    flags: u8,
    frame_sizes: u32,
}

impl<'a> GoTable<'a> {
    pub fn at(image: &'a Image, place: &TablePlace) -> Option<Self> {
        let bytes = &image.bytes[place.in_file.clone()];
        let flags_field = match u32_at(bytes, 0)? {
            MAGIC_OF_1_18 => field::FLAGS_IN_1_18,
            MAGIC_OF_1_20 => field::FLAGS_IN_1_20,
            _ => return None,
        };

        let names_offset = u64_at(bytes, header::NAMES)? as usize;
        Some(Self {
            bytes,
            functions: bytes.get(u64_at(bytes, header::FUNCTIONS)? as usize..)?,
            names: bytes.get(names_offset..)?,
            text: place.text,
            flags_field,
            count: u64_at(bytes, header::FUNCTION_COUNT)? as usize,
            names_in_file: place.in_file.start + names_offset..place.in_file.end,
        })
    }

    pub fn function(&self, index: usize) -> Option<GoFunction<'a>> {
        let entry = index.checked_mul(ENTRY_SIZE)?;
        let start = self.text + u64::from(u32_at(self.functions, entry)?);
        let end = self.text + u64::from(u32_at(self.functions, entry + ENTRY_SIZE)?);
        let description = u32_at(self.functions, entry + size_of::<u32>())? as usize;
        let description = self.functions.get(description..)?;
        let name_offset = u32_at(description, field::NAME)?;
        Some(GoFunction {
            extent: start..end,
            name: string_at(self.names, name_offset),
            name_offset,
            flags: *description.get(self.flags_field)?,
            frame_sizes: u32_at(description, field::FRAME_SIZES)?,
        })
    }

    pub fn function_at(&self, address: Address) -> Option<GoFunction<'a>> {
        let offset = address.0.checked_sub(self.text.0)?;
        let entries = self.functions.as_chunks::<ENTRY_SIZE>().0;
        let following = entries
            .get(..self.count)?
            .partition_point(|entry| u32_at(entry, 0).is_some_and(|start| offset >= start.into()));
        let function = self.function(following.checked_sub(1)?)?;
        function.extent.contains(&address).then_some(function)
    }

    /// How far the stack pointer has moved since the function's entry. `None` for the C functions
    /// that Go's own linker lists.
    pub fn frame_size(&self, function: &GoFunction, address: Address) -> Option<u64> {
        if function.frame_sizes == 0 {
            return None;
        }
        let values = self
            .bytes
            .get(u64_at(self.bytes, header::VALUES)? as usize..)?;
        let steps = values.get(function.frame_sizes as usize..)?;
        let steps = &mut EndianSlice::new(steps, LittleEndian);
        let instruction_size = u64::from(*self.bytes.get(header::INSTRUCTION_SIZE)?);

        // Each step is a change of the size, with its sign in the lowest bit, and then a length.
        let mut size = -1_i64;
        let mut end = function.extent.start;
        while end <= address {
            let change = leb128::read::unsigned(steps)
                .ok()
                .filter(|change| *change != 0)?;
            size = size.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            let length = leb128::read::unsigned(steps).ok()?;
            end = Address(end.0.checked_add(length.checked_mul(instruction_size)?)?);
        }
        size.try_into().ok()
    }
}

impl GoFunction<'_> {
    /// `mcall` leaves its goroutine for good, which may then run on another thread.
    pub fn is_outermost(&self) -> bool {
        self.flags & IS_OUTERMOST != 0 || self.name == b"runtime.mcall"
    }

    pub fn switches_stack(&self) -> bool {
        self.flags & SWITCHES_STACK != 0
    }
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
