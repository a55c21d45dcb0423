//! Recognizes the veneers that AArch64 linkers insert for branches that cannot reach their target.

use dynoscope_schemas::{Address, Architecture};

use super::candidates::{FunctionCandidate, NameSource};
use crate::binary::image::Image;
use crate::binary::symbols::Symbols;

const INSTRUCTION_SIZE: u8 = 4;
/// Bytes in a veneer's three instructions and their padding.
const MAX_VENEER_SIZE: u64 = 16;

/// `adrp x16, <page>`, and the bits that do not depend on the page.
const ADRP_X16: u64 = 0x9000_0010;
const ADRP_MASK: u64 = 0x9f00_001f;
/// `add x16, x16, <offset>`, and the bits that do not depend on the offset.
const ADD_X16_X16: u64 = 0x9100_0210;
const ADD_MASK: u64 = 0xffc0_03ff;
/// `br x16`.
const BR_X16: u64 = 0xd61f_0200;

pub fn is_veneer(image: &Image, symbols: &Symbols, candidate: &FunctionCandidate) -> bool {
    if image.architecture != Architecture::Aarch64 {
        return false;
    }
    if let NameSource::Symbol(index) = candidate.name
        && is_veneer_name(symbols.name(&symbols.all()[index as usize]))
    {
        return true;
    }
    candidate.size <= MAX_VENEER_SIZE && has_veneer_code(image, candidate.start)
}

fn is_veneer_name(name: &[u8]) -> bool {
    let is_from_gnu_ld = name.starts_with(b"__") && name.ends_with(b"_veneer");
    let is_from_lld =
        name.starts_with(b"__AArch64") && memchr::memmem::find(name, b"Thunk_").is_some();
    is_from_gnu_ld || is_from_lld
}

fn has_veneer_code(image: &Image, start: Address) -> bool {
    let instruction = |index: u64| {
        let address = start + index * u64::from(INSTRUCTION_SIZE);
        image.read(address, INSTRUCTION_SIZE).unwrap_or(0)
    };
    instruction(0) & ADRP_MASK == ADRP_X16
        && instruction(1) & ADD_MASK == ADD_X16_X16
        && instruction(2) == BR_X16
}
