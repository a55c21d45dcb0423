//! The headers of an ELF file, checked once, and its bytes by address.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use dynoscope_schemas::{Address, Architecture, FileOffset};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use xxhash_rust::xxh3::xxh3_128;

use super::identify;
use crate::core::file::{Bytes, Input, hex};
use crate::core::{Error, Result, limits};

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
    /// Where the index of the unwind tables is; the only way to them in a file without sections.
    pub frame_header: Option<Address>,
}

pub struct Section {
    pub name: String,
    pub kind: elf::SectionType,
    flags: elf::SectionFlags,
    pub address: Address,
    pub size: u64,
    /// Empty for a section that takes no room in the file.
    pub in_file: Range<usize>,
    pub link: usize,
}

struct Segment {
    address: Address,
    in_file: Range<usize>,
    is_executable: bool,
}

impl Section {
    pub fn range(&self) -> Range<Address> {
        self.address..Address(self.address.0.saturating_add(self.size))
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.0 & elf::SHF_ALLOC.0 != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags.0 & elf::SHF_WRITE.0 != 0
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags.0 & elf::SHF_EXECINSTR.0 != 0 && !self.in_file.is_empty()
    }
}

impl Image {
    pub fn open(input: &Input) -> Result<Self> {
        let (path, bytes) = (&input.path, input.open()?);
        let architecture = check_identity(path, &bytes)?;
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::in_file(
                path,
                format_args!("this ELF file is cut off or damaged ({cause})"),
                "copy or build it again",
            )
        };
        let unreadable = |error: object::Error| damaged(&error);
        let in_file = |(offset, size): (u64, u64), what: &str| match offset.checked_add(size) {
            _ if size == 0 => Ok(0..0),
            Some(end) if end <= bytes.len() as u64 => Ok(offset as usize..end as usize),
            _ => Err(damaged(&format_args!(
                "{what} ends past the end of the file"
            ))),
        };
        let header = elf::FileHeader64::<LE>::parse(&*bytes).map_err(unreadable)?;
        let (mut segments, mut build_id, mut frame_header) = (Vec::new(), None, None);
        let table = header.sections(LE, &*bytes).map_err(unreadable)?;
        if table.len() > limits::SECTIONS {
            return Err(damaged(&format_args!(
                "it claims more than {} sections",
                limits::SECTIONS
            )));
        }
        let mut sections = Vec::new();
        for section in table.iter() {
            let name = table.section_name(LE, section).map_err(unreadable)?;
            let name = String::from_utf8_lossy(&name[..name.len().min(256)]).into_owned();
            build_id = build_id.or_else(|| find_build_id(section.notes(LE, &*bytes).ok()??));
            sections.push(Section {
                kind: section.sh_type(LE),
                flags: section.sh_flags(LE),
                address: Address(section.sh_addr(LE)),
                size: section.sh_size(LE),
                in_file: in_file(
                    section.file_range(LE).unwrap_or_default(),
                    &format!("section {name}"),
                )?,
                link: section.sh_link(LE) as usize,
                name,
            });
        }
        // A debug file keeps the program headers of code that it does not hold.
        let holds_code = sections.is_empty() || sections.iter().any(Section::is_code);
        for segment in header.program_headers(LE, &*bytes).map_err(unreadable)? {
            let address = Address(segment.p_vaddr(LE));
            match segment.p_type(LE) {
                elf::PT_LOAD if holds_code => {
                    let in_file = in_file(segment.file_range(LE), "a segment")?;
                    if address.0.checked_add(in_file.len() as u64 + 64).is_none() {
                        return Err(damaged(&"a segment wraps around the address space"));
                    }
                    segments.push(Segment {
                        address,
                        in_file,
                        is_executable: segment.p_flags(LE).0 & elf::PF_X.0 != 0,
                    });
                }
                elf::PT_GNU_EH_FRAME => frame_header = Some(address),
                _ => {
                    build_id = build_id.or_else(|| find_build_id(segment.notes(LE, &*bytes).ok()??))
                }
            }
        }
        segments.sort_by_key(|segment| !segment.is_executable);
        Ok(Self {
            path: path.clone(),
            architecture,
            entry: Address(header.e_entry(LE)),
            is_position_independent: header.e_type(LE) == elf::ET_DYN,
            build_id,
            sections,
            segments,
            frame_header,
            bytes,
        })
    }

    pub fn require_code(&self) -> Result<()> {
        let cause = "this ELF file holds no code, as a separate debug file does";
        let remedy = "name the program itself, and give a debug file with --debug-file";
        if self.code_ranges().is_empty() {
            Err(Error::in_file(&self.path, cause, remedy))
        } else {
            Ok(())
        }
    }

    /// BOLT gives all its outputs the build id of its input, give or take a bit.
    pub fn id(&self) -> String {
        match &self.build_id {
            Some(id) if self.section(".note.bolt_info").is_none() => id.clone(),
            _ => format!("{:032x}", xxh3_128(&self.bytes)),
        }
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn section_at(&self, address: Address) -> Option<&Section> {
        let holds = |section: &&Section| section.is_loaded() && section.range().contains(&address);
        self.sections
            .iter()
            .filter(holds)
            .max_by_key(|section| !section.in_file.is_empty())
    }

    pub fn data(&self, section: &Section) -> &[u8] {
        &self.bytes[section.in_file.clone()]
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info")
            .or_else(|| self.section(".zdebug_info"))
            .is_some_and(|info| !info.in_file.is_empty())
    }

    /// A debug section's contents, decompressed; empty if there is no such section.
    pub fn debug_section(&self, name: &str) -> std::io::Result<Cow<'_, [u8]>> {
        let (section, is_gnu) = match (
            self.section(name),
            self.section(&name.replacen('.', ".z", 1)),
        ) {
            (Some(section), _) => (section, false),
            (None, Some(section)) => (section, true),
            (None, None) => return Ok(Cow::Borrowed(&[])),
        };
        let data = self.data(section);
        if !is_gnu && section.flags.0 & elf::SHF_COMPRESSED.0 == 0 {
            return Ok(Cow::Borrowed(data));
        }
        let packed = data.get(if is_gnu { 12 } else { 24 }..).unwrap_or_default();
        let is_zstd = !is_gnu && data.first() == Some(&2);
        let decoder: Box<dyn Read> = if is_zstd {
            Box::new(zstd::Decoder::new(packed)?)
        } else {
            Box::new(flate2::read::ZlibDecoder::new(packed))
        };
        let mut expanded = Vec::new();
        decoder
            .take(limits::expansion(packed.len()))
            .read_to_end(&mut expanded)?;
        Ok(Cow::Owned(expanded))
    }

    /// The executable sections, or segments if there are no sections: disjoint, in address order, and backed by the file.
    pub fn code_ranges(&self) -> Vec<(Range<Address>, Option<&Section>)> {
        let backed =
            |start: Address, size: u64| start..start + size.min(self.bytes_at(start).len() as u64);
        let mut ranges: Vec<_> = if self.sections.is_empty() {
            let executable = self.segments.iter().filter(|segment| segment.is_executable);
            executable
                .map(|segment| (backed(segment.address, u64::MAX), None))
                .collect()
        } else {
            let code = self.sections.iter().filter(|section| section.is_code());
            code.map(|section| (backed(section.address, section.size), Some(section)))
                .collect()
        };
        ranges.retain(|(range, _)| !range.is_empty());
        ranges.sort_by_key(|(range, _)| range.start);
        ranges.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
        ranges
    }

    /// The bytes from an address to the end of its segment; empty if the file has none there.
    #[inline]
    pub fn bytes_at(&self, address: Address) -> &[u8] {
        let segment = self
            .segments
            .iter()
            .find(|segment| address - segment.address < segment.in_file.len() as u64);
        segment.map_or(&[], |segment| {
            &self.bytes[segment.in_file.clone()][(address - segment.address) as usize..]
        })
    }

    /// At most the bytes of a range.
    pub fn bytes_in(&self, range: Range<Address>) -> &[u8] {
        let bytes = self.bytes_at(range.start);
        &bytes[..bytes
            .len()
            .min(range.end.0.saturating_sub(range.start.0) as usize)]
    }

    /// A little-endian number of up to eight bytes.
    pub fn read(&self, address: Address, bytes: u8) -> Option<u64> {
        let bytes = self.bytes_at(address).get(..usize::from(bytes))?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, byte| value << 8 | u64::from(*byte)),
        )
    }

    /// Several segments can share a page of the file, but never a byte, so the exact offset decides.
    pub fn link_address(&self, offset: FileOffset) -> Option<Address> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.in_file.contains(&(offset.0 as usize)))?;
        Some(segment.address + (offset.0 - segment.in_file.start as u64))
    }

    pub fn pages(&self) -> Pages<'_> {
        Pages {
            image: self,
            read: 0,
        }
    }

    /// Gives back the memory of all pages read so far.
    pub fn release_all(&self) {
        self.bytes.release(0..self.bytes.len());
    }
}

/// Gives back a file's pages every so often, while code is read from all over it.
pub struct Pages<'a> {
    image: &'a Image,
    read: usize,
}

impl Pages<'_> {
    pub fn have_read(&mut self, bytes: usize) {
        self.read += bytes;
        if self.read >= 1 << 20 {
            self.image.release_all();
            self.read = 0;
        }
    }
}

fn find_build_id(
    mut notes: object::read::elf::NoteIterator<'_, elf::FileHeader64<LE>>,
) -> Option<String> {
    std::iter::from_fn(|| notes.next().ok().flatten())
        .find(|note| {
            note.name() == b"GNU"
                && note.n_type(LE) == elf::NT_GNU_BUILD_ID
                && !note.desc().is_empty()
        })
        .map(|note| hex(&note.desc()[..note.desc().len().min(64)]))
}

fn check_identity(path: &Path, bytes: &[u8]) -> Result<Architecture> {
    const SUPPORTED: &str =
        "dynoscope reads 64-bit little-endian ELF programs and libraries for x86-64 and AArch64";
    let refuse = |what: &dyn std::fmt::Display, remedy| {
        Err(Error::in_file(path, format_args!("this is {what}"), remedy))
    };
    if !bytes.starts_with(b"\x7fELF") {
        let what = identify::describe(bytes).unwrap_or("data of an unknown kind");
        let remedy = match what {
            "a script" => "name the program that the script runs",
            _ if ["profile", "recording", "table", "text"]
                .iter()
                .any(|word| what.contains(word)) =>
            {
                "the binary comes first, and a profile after -p"
            }
            _ => SUPPORTED,
        };
        return refuse(&format_args!("{what}, not an ELF binary"), remedy);
    }
    let Some(header) = bytes.first_chunk::<20>() else {
        return refuse(&"an ELF file that is cut off", "copy it again");
    };
    let is_big_endian = header[5] == 2;
    let half = |at: usize| {
        let pair = [header[at], header[at + 1]];
        if is_big_endian {
            u16::from_be_bytes(pair)
        } else {
            u16::from_le_bytes(pair)
        }
    };
    let machine = identify::machine_name(half(18));
    match (header[4], is_big_endian, half(16), half(18)) {
        (1, ..) => refuse(&format_args!("a 32-bit ELF file for {machine}"), SUPPORTED),
        (_, true, ..) => refuse(
            &format_args!("a big-endian ELF file for {machine}"),
            SUPPORTED,
        ),
        (_, _, 1, _) => refuse(
            &"an object file, which has no addresses yet",
            "name the linked program or library",
        ),
        (_, _, 4, _) => refuse(&"a core dump", "name the program that it came from"),
        (.., 62) => Ok(Architecture::X86_64),
        (.., 183) => Ok(Architecture::Aarch64),
        _ => refuse(
            &format_args!("an ELF file for another architecture, {machine}"),
            SUPPORTED,
        ),
    }
}
