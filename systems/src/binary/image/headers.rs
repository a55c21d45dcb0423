//! Reads the section and program headers of an ELF file, and checks them against its size.

use std::ops::Range;

use dynoscope_schemas::Address;
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, elf};

use super::{Section, Segment};
use crate::core::file::hex;
use crate::core::limits;

type ElfFileHeader = elf::FileHeader64<LE>;
type ElfProgramHeader = elf::ProgramHeader64<LE>;

/// Longer section names are cut to this many bytes.
const SECTION_NAME_LENGTH: usize = 256;
/// Longer build ids are cut to this many bytes.
const BUILD_ID_LENGTH: usize = 64;
/// A segment must end at least this many bytes before the end of the address space.
const ADDRESS_SPACE_MARGIN: u64 = 64;

pub struct ElfHeaders {
    pub entry: Address,
    pub is_position_independent: bool,
    pub build_id: Option<String>,
    pub sections: Vec<Section>,
    pub segments: Vec<Segment>,
    pub eh_frame_hdr: Option<Address>,
}

/// Why the headers cannot be trusted.
#[derive(Debug, thiserror::Error)]
pub enum HeaderDamage {
    #[error(transparent)]
    Malformed(#[from] object::Error),
    #[error("it claims more than {} sections", limits::SECTIONS)]
    TooManySections,
    #[error("section {0} ends past the end of the file")]
    SectionPastEnd(String),
    #[error("a segment ends past the end of the file")]
    SegmentPastEnd,
    #[error("a segment wraps around the address space")]
    SegmentWraps,
}

pub fn read(file: &[u8]) -> Result<ElfHeaders, HeaderDamage> {
    let header = ElfFileHeader::parse(file)?;
    let section_table = header.sections(LE, file)?;
    let sections = read_sections(file, &section_table)?;
    let program_headers = header.program_headers(LE, file)?;

    // A debug file keeps the program headers of code that it does not hold.
    let holds_code = sections.is_empty() || sections.iter().any(Section::is_code);
    let segments = if holds_code {
        read_loaded_segments(file, program_headers)?
    } else {
        Vec::new()
    };

    let eh_frame_hdr = program_headers
        .iter()
        .rfind(|segment| segment.p_type(LE) == elf::PT_GNU_EH_FRAME)
        .map(|segment| Address(segment.p_vaddr(LE)));
    Ok(ElfHeaders {
        entry: Address(header.e_entry(LE)),
        is_position_independent: header.e_type(LE) == elf::ET_DYN,
        build_id: find_build_id(file, &section_table, program_headers),
        sections,
        segments,
        eh_frame_hdr,
    })
}

fn read_sections(
    file: &[u8],
    table: &SectionTable<ElfFileHeader>,
) -> Result<Vec<Section>, HeaderDamage> {
    if table.len() > limits::SECTIONS {
        return Err(HeaderDamage::TooManySections);
    }

    let mut sections = Vec::new();
    for header in table.iter() {
        let name = table.section_name(LE, header)?;
        let name = &name[..name.len().min(SECTION_NAME_LENGTH)];
        let name = String::from_utf8_lossy(name).into_owned();

        let (offset, size) = header.file_range(LE).unwrap_or_default();
        let Some(in_file) = range_in_file(file, offset, size) else {
            return Err(HeaderDamage::SectionPastEnd(name));
        };
        sections.push(Section {
            name,
            kind: header.sh_type(LE),
            flags: header.sh_flags(LE),
            address: Address(header.sh_addr(LE)),
            size: header.sh_size(LE),
            in_file,
            link: header.sh_link(LE) as usize,
        });
    }
    Ok(sections)
}

/// Returns the executable segments first, since most look-ups are for code.
fn read_loaded_segments(
    file: &[u8],
    program_headers: &[ElfProgramHeader],
) -> Result<Vec<Segment>, HeaderDamage> {
    let mut segments = Vec::new();
    for header in program_headers {
        if header.p_type(LE) != elf::PT_LOAD {
            continue;
        }

        let address = header.p_vaddr(LE);
        let (offset, size) = header.file_range(LE);
        let in_file = range_in_file(file, offset, size).ok_or(HeaderDamage::SegmentPastEnd)?;
        if address.checked_add(size + ADDRESS_SPACE_MARGIN).is_none() {
            return Err(HeaderDamage::SegmentWraps);
        }
        segments.push(Segment {
            address: Address(address),
            in_file,
            is_executable: header.p_flags(LE).contains(elf::PF_X),
        });
    }
    segments.sort_by_key(|segment| !segment.is_executable);
    Ok(segments)
}

/// Returns `None` if the range ends past the end of the file. An empty range may be anywhere.
fn range_in_file(file: &[u8], offset: u64, size: u64) -> Option<Range<usize>> {
    if size == 0 {
        return Some(0..0);
    }
    let end = offset.checked_add(size)?;
    (end <= file.len() as u64).then_some(offset as usize..end as usize)
}

/// Looks in the note sections, and then in the note segments.
fn find_build_id(
    file: &[u8],
    sections: &SectionTable<ElfFileHeader>,
    segments: &[ElfProgramHeader],
) -> Option<String> {
    let section_notes = sections
        .iter()
        .filter_map(|section| section.notes(LE, file).ok()?);
    let segment_notes = segments
        .iter()
        .filter_map(|segment| segment.notes(LE, file).ok()?);
    section_notes.chain(segment_notes).find_map(build_id_in)
}

fn build_id_in(mut notes: NoteIterator<ElfFileHeader>) -> Option<String> {
    while let Ok(Some(note)) = notes.next() {
        let is_build_id = note.name() == b"GNU" && note.n_type(LE) == elf::NT_GNU_BUILD_ID;
        let id = note.desc();
        if is_build_id && !id.is_empty() {
            return Some(hex(&id[..id.len().min(BUILD_ID_LENGTH)]));
        }
    }
    None
}
