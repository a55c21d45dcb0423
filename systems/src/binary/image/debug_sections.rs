//! The DWARF sections of an image, which may be compressed in ELF's way or in GNU's older one.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::read::ZlibDecoder;
use object::{LittleEndian as LE, elf};

use super::Image;
use crate::core::diagnostics::lock;
use crate::core::limits;

const ELF_HEADER_SIZE: usize = size_of::<elf::CompressionHeader64<LE>>();
/// A `.zdebug_` section starts with `ZLIB` and its expanded size in eight bytes.
const GNU_HEADER_SIZE: usize = 12;
const LARGEST_EXPANDED_AHEAD: usize = 8 << 20;

impl Image {
    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info")
            .or_else(|| self.section(".zdebug_info"))
            .is_some_and(|section| !section.in_file.is_empty())
    }

    /// Decompresses the largest of the sections that lines need, unless they would hold much memory.
    pub fn expand_debug_sections(&self) {
        for name in [
            ".debug_info",
            ".debug_abbrev",
            ".debug_line",
            ".debug_str",
            ".debug_rnglists",
        ] {
            let is_small = self
                .section(name)
                .is_some_and(|section| section.in_file.len() < LARGEST_EXPANDED_AHEAD);
            if is_small && let Ok(Cow::Owned(contents)) = self.debug_section(name) {
                lock(&self.expanded).insert(name, contents);
            }
        }
    }

    /// A debug section's contents, decompressed; empty if there is no such section.
    pub fn debug_section(&self, name: &str) -> io::Result<Cow<'_, [u8]>> {
        if let Some(contents) = lock(&self.expanded).remove(name) {
            return Ok(Cow::Owned(contents));
        }
        let gnu_name = name.replacen('.', ".z", 1);
        let mut contents = Cow::default();
        // In a `.dwo` file, each type unit can have a section of its own.
        for section in &self.sections {
            let data = self.data(section);
            let part = if section.name == gnu_name {
                Cow::Owned(decompress_gnu(data)?)
            } else if section.name != name {
                continue;
            } else if section.flags.contains(elf::SHF_COMPRESSED) {
                Cow::Owned(decompress_elf(data)?)
            } else {
                Cow::Borrowed(data)
            };
            if <[u8]>::is_empty(&contents) {
                contents = part;
            } else if (contents.len() + part.len()) as u64 <= limits::expansion(self.bytes.len()) {
                contents.to_mut().extend_from_slice(&part);
            }
        }
        Ok(contents)
    }
}

fn decompress_elf(data: &[u8]) -> io::Result<Vec<u8>> {
    let compressed = data.get(ELF_HEADER_SIZE..).unwrap_or_default();
    // The header starts with the algorithm, whose number fits in its first byte.
    let is_zstd = data.first() == Some(&(elf::ELFCOMPRESS_ZSTD.0 as u8));
    if is_zstd {
        read_within_limit(zstd::Decoder::new(compressed)?, compressed.len())
    } else {
        read_within_limit(ZlibDecoder::new(compressed), compressed.len())
    }
}

fn decompress_gnu(data: &[u8]) -> io::Result<Vec<u8>> {
    let compressed = data.get(GNU_HEADER_SIZE..).unwrap_or_default();
    read_within_limit(ZlibDecoder::new(compressed), compressed.len())
}

fn read_within_limit(decoder: impl Read, compressed_size: usize) -> io::Result<Vec<u8>> {
    let mut expanded = Vec::new();
    decoder
        .take(limits::expansion(compressed_size))
        .read_to_end(&mut expanded)?;
    Ok(expanded)
}
