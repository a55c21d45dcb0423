//! Reads the call-site table of a language-specific data area (LSDA), in the format that gcc, clang
//! and rustc all write.

use std::ops::Range;

use dynoscope_schemas::Address;
use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};

use crate::binary::image::Image;

type LsdaReader<'a> = EndianSlice<'a, LittleEndian>;

/// Calls in `range` that throw resume at `landing_pad`.
pub struct CallSite {
    pub range: Range<Address>,
    pub landing_pad: Address,
}

/// Adds to `sites` each call site that has a landing pad.
pub fn read_call_sites(
    image: &Image,
    lsda: Address,
    function_start: Address,
    sites: &mut Vec<CallSite>,
) -> gimli::Result<()> {
    let mut header = LsdaReader::new(image.bytes_at(lsda), LittleEndian);
    let landing_pad_base = read_landing_pad_base(&mut header, lsda)?.unwrap_or(function_start);
    let type_table_encoding = DwEhPe(header.read_u8()?);
    if !type_table_encoding.is_absent() {
        let _type_table_offset = header.read_uleb128()?;
    }
    let encoding = DwEhPe(header.read_u8()?);
    let table_length = header.read_uleb128()?;

    let mut table = header.split(table_length as usize)?;
    while !table.is_empty() {
        let start = function_start + read_encoded(&mut table, encoding)?;
        let size = read_encoded(&mut table, encoding)?;
        let landing_pad_offset = read_encoded(&mut table, encoding)?;
        let _action = table.read_uleb128()?;
        if landing_pad_offset != 0 {
            sites.push(CallSite {
                range: start..start + size,
                landing_pad: landing_pad_base + landing_pad_offset,
            });
        }
    }
    Ok(())
}

/// Reads `LPStart`, the first field of the LSDA, which may be omitted.
fn read_landing_pad_base(header: &mut LsdaReader, lsda: Address) -> gimli::Result<Option<Address>> {
    let encoding = DwEhPe(header.read_u8()?);
    if encoding.is_absent() {
        return Ok(None);
    }

    let value = read_encoded(header, encoding)?;
    if encoding.application() == gimli::DW_EH_PE_pcrel {
        // The value is relative to where it is stored, which is after the byte of its encoding.
        let value_address = lsda + 1;
        return Ok(Some(value_address + value));
    }
    Ok(Some(Address(value)))
}

fn read_encoded(reader: &mut LsdaReader, encoding: DwEhPe) -> gimli::Result<u64> {
    match encoding.format() {
        gimli::DW_EH_PE_uleb128 => reader.read_uleb128(),
        gimli::DW_EH_PE_udata2 => reader.read_u16().map(u64::from),
        gimli::DW_EH_PE_udata4 => reader.read_u32().map(u64::from),
        gimli::DW_EH_PE_sleb128 => reader.read_sleb128().map(|value| value as u64),
        gimli::DW_EH_PE_sdata2 => reader.read_i16().map(|value| value as u64),
        gimli::DW_EH_PE_sdata4 => reader.read_i32().map(|value| value as u64),
        _ => reader.read_u64(),
    }
}
