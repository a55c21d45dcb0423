//! Reads the frame description entries (FDEs) of `.eh_frame`.

use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Pointer, UnwindSection,
};

use crate::binary::image::{Image, POINTER_SIZE};

/// What one FDE says about a range of code.
pub struct UnwindEntry {
    pub range: Range<Address>,
    /// The language-specific data area, which holds the exception table.
    pub lsda: Option<Address>,
    /// Whether the code moves the stack frame or saves a register.
    pub has_instructions: bool,
}

/// Returns the entries in address order. A damaged table yields those before the damage.
pub fn read_entries(image: &Image) -> Vec<UnwindEntry> {
    let Some((address, bytes)) = find_eh_frame(image) else {
        return Vec::new();
    };
    let eh_frame = EhFrame::new(bytes, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(address.0);

    let mut entries = Vec::new();
    let mut records = eh_frame.entries(&bases);
    while let Ok(Some(record)) = records.next() {
        if let CieOrFde::Fde(partial) = record
            && let Ok(fde) = partial.parse(EhFrame::cie_from_offset)
        {
            entries.push(summarize(&fde, &eh_frame, &bases));
        }
    }
    entries.sort_by_key(|entry| entry.range.start);
    entries
}

/// Returns the address and the bytes of `.eh_frame`. Without such a section, `.eh_frame_hdr` points
/// to them.
pub fn find_eh_frame(image: &Image) -> Option<(Address, &[u8])> {
    if let Some(section) = image.section(".eh_frame") {
        return Some((section.address, image.data(section)));
    }

    let header_address = image.eh_frame_hdr?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_address.0);
    let header = EhFrameHdr::new(image.bytes_at(header_address), LittleEndian)
        .parse(&bases, POINTER_SIZE)
        .ok()?;
    let address = Address(header.eh_frame_ptr().direct().ok()?);
    Some((address, image.bytes_at(address)))
}

fn summarize<'a>(
    fde: &FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>,
    eh_frame: &EhFrame<EndianSlice<'a, LittleEndian>>,
    bases: &BaseAddresses,
) -> UnwindEntry {
    let start = fde.initial_address();
    let end = start.saturating_add(fde.len());
    let lsda = match fde.lsda() {
        Some(Pointer::Direct(address)) if address != 0 => Some(Address(address)),
        _ => None,
    };
    let first_instruction = fde.instructions(eh_frame, bases).next();
    let is_empty = matches!(
        first_instruction,
        Ok(None | Some(CallFrameInstruction::Nop))
    );

    UnwindEntry {
        range: Address(start)..Address(end),
        lsda,
        has_instructions: !is_empty,
    }
}
