//! An ELF file whose headers have been checked, and its bytes by section and by address.

mod debug_sections;
mod headers;
mod supported;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use dynoscope_schemas::{Address, Architecture, FileOffset};
use object::elf;
use xxhash_rust::xxh3::Xxh3Default;

use self::headers::HeaderDamage;
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result};

/// Bytes in a pointer, on every supported architecture.
pub const POINTER_SIZE: u8 = 8;

pub struct Image {
    pub path: PathBuf,
    pub bytes: Bytes,
    pub architecture: Architecture,
    pub entry: Address,
    pub is_position_independent: bool,
    pub build_id: Option<String>,
    pub sections: Vec<Section>,
    /// The loaded segments, executable ones first.
    segments: Vec<Segment>,
    /// The index of the unwind tables, which is the only way to them in a file without sections.
    pub eh_frame_hdr: Option<Address>,
    /// By name, debug sections that were decompressed ahead of their first use.
    expanded: Mutex<BTreeMap<&'static str, Vec<u8>>>,
    /// The id is computed on first use, since that may hash the whole file.
    id: OnceLock<String>,
}

pub struct Section {
    pub name: String,
    pub kind: elf::SectionType,
    flags: elf::SectionFlags,
    pub address: Address,
    pub size: u64,
    /// This is empty for a section that takes no room in the file.
    pub in_file: Range<usize>,
    /// The index of a related section, such as the string table of a symbol table.
    pub link: usize,
}

struct Segment {
    address: Address,
    in_file: Range<usize>,
    is_executable: bool,
}

/// An executable section, or an executable segment of a file without sections.
pub struct ExecutableRegion<'a> {
    pub range: Range<Address>,
    pub section: Option<&'a Section>,
}

impl Section {
    pub fn range(&self) -> Range<Address> {
        self.address..Address(self.address.0.saturating_add(self.size))
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_writable(&self) -> bool {
        self.flags.contains(elf::SHF_WRITE)
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags.contains(elf::SHF_EXECINSTR) && !self.in_file.is_empty()
    }
}

impl Image {
    pub fn open(input: &Input) -> Result<Self> {
        let bytes = input.open()?;
        let architecture = supported::architecture(&input.path, &bytes)?;
        Self::with_headers(input, bytes, architecture).map_err(|damage| {
            let cause = format!("this ELF file is cut off or damaged ({damage})");
            Error::in_file(&input.path, cause, "copy or build it again")
        })
    }

    /// A file that only holds debug information, and so may be an object file for any machine. The
    /// error says what is wrong with it.
    pub fn open_debug_part(input: &Input) -> Result<Self, String> {
        let bytes = input.open().map_err(|_| "it cannot be opened")?;
        Self::with_headers(input, bytes, Architecture::X86_64).map_err(|damage| damage.to_string())
    }

    fn with_headers(
        input: &Input,
        bytes: Bytes,
        architecture: Architecture,
    ) -> Result<Self, HeaderDamage> {
        let headers = headers::read(&bytes)?;
        Ok(Self {
            path: input.path.clone(),
            bytes,
            architecture,
            entry: headers.entry,
            is_position_independent: headers.is_position_independent,
            build_id: headers.build_id,
            sections: headers.sections,
            segments: headers.segments,
            eh_frame_hdr: headers.eh_frame_hdr,
            expanded: Mutex::default(),
            id: OnceLock::new(),
        })
    }

    pub fn require_code(&self) -> Result<()> {
        if self.executable_regions().is_empty() {
            return Err(Error::in_file(
                &self.path,
                "this ELF file holds no code, as a separate debug file does",
                "name the program itself, and give a debug file with --debug-file",
            ));
        }
        Ok(())
    }

    /// The build id, or else a hash of the file. BOLT's outputs are always hashed, because it gives
    /// all of them the build id of its input, give or take a bit.
    pub fn id(&self) -> &str {
        self.id.get_or_init(|| match &self.build_id {
            Some(build_id) if !self.is_bolt_output() => build_id.clone(),
            _ => format!("{:032x}", self.hash()),
        })
    }

    fn hash(&self) -> u128 {
        const PIECE: usize = 4 << 20;

        let mut hasher = Xxh3Default::new();
        for (start, piece) in (0..).step_by(PIECE).zip(self.bytes.chunks(PIECE)) {
            hasher.update(piece);
            self.bytes.release(start..start + piece.len());
        }
        hasher.digest128()
    }

    pub fn is_bolt_output(&self) -> bool {
        self.section(".note.bolt_info").is_some()
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The loaded section that holds an address. Where several do, one with contents is preferred.
    pub fn section_at(&self, address: Address) -> Option<&Section> {
        self.sections
            .iter()
            .filter(|section| section.is_loaded() && section.range().contains(&address))
            .max_by_key(|section| !section.in_file.is_empty())
    }

    pub fn data(&self, section: &Section) -> &[u8] {
        &self.bytes[section.in_file.clone()]
    }

    /// Where the code is. The regions are disjoint, in address order, and backed by the file.
    pub fn executable_regions(&self) -> Vec<ExecutableRegion<'_>> {
        let mut regions = Vec::new();
        if self.sections.is_empty() {
            for segment in self.segments.iter().filter(|segment| segment.is_executable) {
                let size = self.bytes_at(segment.address).len() as u64;
                regions.push(ExecutableRegion {
                    range: segment.address..segment.address + size,
                    section: None,
                });
            }
        } else {
            for section in self.sections.iter().filter(|section| section.is_code()) {
                let backed_size = self.bytes_at(section.address).len() as u64;
                regions.push(ExecutableRegion {
                    range: section.address..section.address + section.size.min(backed_size),
                    section: Some(section),
                });
            }
        }

        regions.retain(|region| !region.range.is_empty());
        regions.sort_by_key(|region| region.range.start);
        regions.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        regions
    }

    /// The bytes from an address to the end of its segment; empty if the file has none there.
    #[inline]
    pub fn bytes_at(&self, address: Address) -> &[u8] {
        for segment in &self.segments {
            let offset = address - segment.address;
            if offset < segment.in_file.len() as u64 {
                return &self.bytes[segment.in_file.clone()][offset as usize..];
            }
        }
        &[]
    }

    /// The bytes of a range, or fewer if its segment ends first.
    pub fn bytes_in(&self, range: Range<Address>) -> &[u8] {
        let bytes = self.bytes_at(range.start);
        let size = range.end.0.saturating_sub(range.start.0) as usize;
        &bytes[..size.min(bytes.len())]
    }

    /// Reads a little-endian number of up to eight bytes.
    pub fn read(&self, address: Address, size: u8) -> Option<u64> {
        let bytes = self.bytes_at(address).get(..usize::from(size))?;
        let mut value = 0;
        for byte in bytes.iter().rev() {
            value = value << 8 | u64::from(*byte);
        }
        Some(value)
    }

    /// The address that a byte of the file is loaded at. Several segments can share a page of the
    /// file, but never a byte, so the exact offset decides.
    pub fn link_address(&self, offset: FileOffset) -> Option<Address> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.in_file.contains(&(offset.0 as usize)))?;
        Some(segment.address + (offset.0 - segment.in_file.start as u64))
    }

    pub fn pages(&self) -> PageReleaser<'_> {
        PageReleaser {
            image: self,
            bytes_read: AtomicUsize::new(0),
        }
    }

    /// Gives back the memory of all pages read so far.
    pub fn release_all(&self) {
        self.bytes.release(0..self.bytes.len());
    }
}

/// Gives back a file's pages every so often, while code is read from all over it.
pub struct PageReleaser<'a> {
    image: &'a Image,
    bytes_read: AtomicUsize,
}

impl PageReleaser<'_> {
    const BYTES_BETWEEN_RELEASES: usize = 1 << 20;

    pub fn have_read(&self, bytes: usize) {
        let before = self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
        if before % Self::BYTES_BETWEEN_RELEASES + bytes >= Self::BYTES_BETWEEN_RELEASES {
            self.image.release_all();
        }
    }
}
