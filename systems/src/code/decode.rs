//! Decodes a function or cold part, avoiding the data that may lie among its instructions.
//!
//! A linear sweep skips the data that symbols mark. On x86-64, unmarked data can also throw the
//! sweep off the instruction boundaries. Such a part is decoded again by following control flow.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use dynoscope_schemas::{Address, Flow, Function, Instruction, Traits};

use super::positions::Positions;
use crate::binary::{Binary, SymbolKind};

/// From the address of a first instruction to that of a last, in one part.
pub type Extent = RangeInclusive<Address>;

/// Appends the part's instructions to `code`, and returns their positions.
pub fn decode_part(binary: &Binary, part: &Function, code: &mut Vec<Instruction>) -> Positions {
    let first_position = code.len();
    sweep_around_data(binary, part.address..part.end(), code);
    let positions = Positions::new(part, code, first_position);

    let has_swept_data = binary.is_x86()
        && code[first_position..]
            .iter()
            .any(|instruction| suggests_data(instruction, part, &positions, code));
    if !has_swept_data {
        return positions;
    }

    code.truncate(first_position);
    decode_by_control_flow(binary, part, code);
    Positions::new(part, code, first_position)
}

/// Appends the instructions from the first of an extent to its last.
pub fn decode_extent(
    binary: &Binary,
    part: &Function,
    extent: &Extent,
    code: &mut Vec<Instruction>,
) {
    let last = *extent.end();
    sweep(binary, *extent.start()..last, code);
    code.extend(
        binary
            .isa()
            .decode(binary.image().bytes_in(last..part.end()), last),
    );
}

fn sweep_around_data(binary: &Binary, range: Range<Address>, code: &mut Vec<Instruction>) {
    let mut start = range.start;
    for data in binary.symbols().data_in(range.clone()).iter() {
        sweep(binary, start..data.start, code);
        start = data.end;
    }
    sweep(binary, start..range.end, code);
}

fn sweep(binary: &Binary, range: Range<Address>, code: &mut Vec<Instruction>) {
    let start = range.start;
    let bytes = binary.image().bytes_in(range);
    binary.isa().sweep(bytes, start, code);
}

/// Whether this instruction is a sign that the sweep ran through data.
#[inline]
fn suggests_data(
    instruction: &Instruction,
    part: &Function,
    positions: &Positions,
    code: &[Instruction],
) -> bool {
    // Every real instruction decodes, and a sweep through data soon meets bytes that do not.
    if instruction.has(Traits::UNDECODED) {
        return true;
    }

    // Data may decode by chance. The usual way past it is a forward jump or call, whose target then
    // lies inside what the sweep took for an instruction.
    let Some(target) = instruction.target() else {
        return false;
    };
    let skips_forward = instruction.flow() != Flow::Conditional && target > instruction.end();
    skips_forward && part.contains(target) && positions.find(code, target).is_none()
}

/// Takes the reachable instructions as they are, and sweeps only the gaps between them.
fn decode_by_control_flow(binary: &Binary, part: &Function, code: &mut Vec<Instruction>) {
    let mut decoded_end = part.address;
    for instruction in reachable_instructions(binary, part).into_values() {
        if instruction.address() >= decoded_end {
            sweep_around_data(binary, decoded_end..instruction.address(), code);
            code.push(instruction);
            decoded_end = instruction.end();
        }
    }
    sweep_around_data(binary, decoded_end..part.end(), code);
}

/// The instructions that direct control flow reaches from the part's entry points.
fn reachable_instructions(binary: &Binary, part: &Function) -> BTreeMap<Address, Instruction> {
    let mut pending = entry_points(binary, part);
    let mut reached = BTreeMap::new();
    while let Some(address) = pending.pop() {
        if !part.contains(address) || reached.contains_key(&address) {
            continue;
        }
        let bytes = binary.image().bytes_in(address..part.end());
        let Some(instruction) = binary.isa().decode(bytes, address) else {
            continue;
        };
        if instruction.has(Traits::UNDECODED) {
            continue;
        }

        if let Some(target) = instruction.target() {
            pending.push(target);
        }
        if instruction.flow().continues() {
            pending.push(instruction.end());
        }
        reached.insert(address, instruction);
    }
    reached
}

/// The part's function symbols, its landing pads and its start.
fn entry_points(binary: &Binary, part: &Function) -> Vec<Address> {
    let symbols = binary
        .symbols_in(part)
        .iter()
        .filter(|symbol| symbol.kind == SymbolKind::Function)
        .map(|symbol| symbol.address);
    let landing_pads = binary
        .call_sites(part)
        .into_iter()
        .map(|site| site.landing_pad);
    symbols.chain(landing_pads).chain([part.address]).collect()
}
