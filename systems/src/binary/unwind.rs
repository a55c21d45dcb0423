//! The unwind tables: where functions are, and where their exceptions land.

use std::ops::Range;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, Function};
use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Pointer, Reader,
    UnwindSection,
};

use super::Image;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// One entry of `.eh_frame`.
pub struct Frame {
    pub range: Range<Address>,
    exception_table: Option<Address>,
    /// It moves the frame or saves a register.
    pub has_instructions: bool,
}

/// Calls in `range` that throw resume at `landing_pad`.
pub struct CallSite {
    pub range: Range<Address>,
    pub landing_pad: Address,
}

/// Most binaries with symbols and without exceptions never need them, and read them on first use.
pub struct Frames {
    all: OnceLock<Vec<Frame>>,
    has_exception_tables: bool,
}

impl Frames {
    pub fn new(image: &Image) -> Self {
        let is_named = image
            .sections
            .iter()
            .any(|section| section.name.contains("except_table"));
        let frames = Self {
            all: OnceLock::new(),
            has_exception_tables: is_named || image.sections.is_empty(),
        };
        if frames.has_exception_tables {
            // Every core would wait for them at its first function.
            frames.all(image);
        }
        frames
    }

    /// In address order. A damaged table yields the entries before the damage.
    pub fn all(&self, image: &Image) -> &[Frame] {
        self.all
            .get_or_init(|| read_frames(image).unwrap_or_default())
    }

    pub fn call_sites(&self, image: &Image, part: &Function) -> Vec<CallSite> {
        let mut sites = Vec::new();
        if self.has_exception_tables {
            for frame in self.starting_in(image, part.address..part.end()) {
                // A damaged table yields the sites before the damage.
                let _ = frame
                    .exception_table
                    .map(|table| read_call_sites(image, table, frame.range.start, &mut sites));
            }
        }
        sites
    }

    pub fn starting_in(
        &self,
        image: &Image,
        range: Range<Address>,
    ) -> impl Iterator<Item = &Frame> {
        let all = self.all(image);
        let rest = all[all.partition_point(|frame| frame.range.start < range.start)..].iter();
        rest.take_while(move |frame| frame.range.start < range.end)
    }
}

fn read_frames(image: &Image) -> Option<Vec<Frame>> {
    let (address, bytes) = match image.section(".eh_frame") {
        Some(section) => (section.address, image.data(section)),
        None => {
            let at = image.frame_header?;
            let bases = BaseAddresses::default().set_eh_frame_hdr(at.0);
            let header = EhFrameHdr::new(image.bytes_at(at), LittleEndian)
                .parse(&bases, 8)
                .ok()?;
            let address = Address(header.eh_frame_ptr().direct().ok()?);
            (address, image.bytes_at(address))
        }
    };
    let (table, bases) = (
        EhFrame::new(bytes, LittleEndian),
        BaseAddresses::default().set_eh_frame(address.0),
    );
    let (mut entries, mut frames) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else {
            continue;
        };
        let Ok(entry) = partial.parse(EhFrame::cie_from_offset) else {
            continue;
        };
        let first_instruction = entry.instructions(&table, &bases).next();
        frames.push(Frame {
            range: Address(entry.initial_address())
                ..Address(entry.initial_address().saturating_add(entry.len())),
            exception_table: match entry.lsda() {
                Some(Pointer::Direct(address)) if address != 0 => Some(Address(address)),
                _ => None,
            },
            has_instructions: !matches!(
                first_instruction,
                Ok(None | Some(gimli::CallFrameInstruction::Nop))
            ),
        });
    }
    frames.sort_by_key(|frame| frame.range.start);
    Some(frames)
}

/// The language-specific data area that gcc, clang and rustc all write, as far as its table of call sites.
fn read_call_sites(
    image: &Image,
    table: Address,
    start: Address,
    sites: &mut Vec<CallSite>,
) -> gimli::Result<()> {
    const OMITTED: u8 = 0xff;
    const RELATIVE_TO_FIELD: u8 = 0x10;
    let mut reader = Slice::new(image.bytes_at(table), LittleEndian);
    let pad_base = match reader.read_u8()? {
        OMITTED => start,
        encoding if encoding & 0x70 == RELATIVE_TO_FIELD => {
            table + 1 + read_encoded(&mut reader, encoding)?
        }
        encoding => Address(read_encoded(&mut reader, encoding)?),
    };
    if reader.read_u8()? != OMITTED {
        reader.read_uleb128()?;
    }
    let encoding = reader.read_u8()?;
    let length = reader.read_uleb128()?;
    let mut reader = reader.split(length as usize)?;
    while !reader.is_empty() {
        let first = start + read_encoded(&mut reader, encoding)?;
        let (size, pad) = (
            read_encoded(&mut reader, encoding)?,
            read_encoded(&mut reader, encoding)?,
        );
        reader.read_uleb128()?;
        if pad != 0 {
            sites.push(CallSite {
                range: first..first + size,
                landing_pad: pad_base + pad,
            });
        }
    }
    Ok(())
}

fn read_encoded(reader: &mut Slice, encoding: u8) -> gimli::Result<u64> {
    match encoding & 0x0f {
        0x01 => reader.read_uleb128(),
        0x02 => reader.read_u16().map(u64::from),
        0x03 => reader.read_u32().map(u64::from),
        0x09 => reader.read_sleb128().map(|value| value as u64),
        0x0a => reader.read_i16().map(|value| value as u64),
        0x0b => reader.read_i32().map(|value| value as u64),
        _ => reader.read_u64(),
    }
}
