//! Finds the call instructions of sampled stacks, which name only the last byte of each.

use std::cell::LazyCell;

use dynoscope_schemas::{Address, Function, Instruction};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::{PathFunction, Site};
use crate::binary::Binary;
use crate::code::Code;

/// In bytes.
const LONGEST_INSTRUCTION: u64 = 15;

/// For each site that lies in an instruction, the start of that.
pub(super) fn instruction_starts(
    sites: FxHashSet<Site>,
    functions: &[PathFunction],
) -> FxHashMap<Site, Address> {
    let mut sites = Vec::from_iter(sites);
    sites.par_sort_unstable();
    let of_one_function = |sites: &[Site]| match &functions[sites[0].function].code {
        Some((binary, function)) => starts_in(binary, function, sites),
        None => Vec::new(),
    };
    (sites.par_chunk_by(|one, next| one.function == next.function))
        .flat_map_iter(of_one_function)
        .collect()
}

fn starts_in(binary: &Binary, function: &Function, sites: &[Site]) -> Vec<(Site, Address)> {
    let code = LazyCell::new(|| Code::decode(binary, function.id));
    let start_of = |byte: Address| {
        plain_call_ending_at(binary, byte).or_else(|| {
            (0..=LONGEST_INSTRUCTION)
                .map(|distance| Address(byte.0.wrapping_sub(distance)))
                .find(|start| code.position_of(*start).is_some())
        })
    };
    let with_start = |site: &Site| Some((*site, start_of(site.address?)?));
    sites.iter().filter_map(with_start).collect()
}

/// Most calls lead to a function's very start or through a slot of the GOT, and bytes that do so are
/// such a call. That saves decoding the caller. A prefix would be part of the call, so one that may
/// have any does not count.
fn plain_call_ending_at(binary: &Binary, last_byte: Address) -> Option<Address> {
    const PREFIXES: [u8; 6] = [0x2e, 0x3e, 0x48, 0x66, 0x67, 0xf2];

    let call_of_size = |size: u64| {
        let before = Address(last_byte.0.checked_sub(size)?);
        let call = binary.decode_at(before + 1)?;
        let may_have_prefix =
            binary.is_x86() && PREFIXES.contains(binary.bytes_at(before).first()?);
        let is_call = call.flow().is_call() && call.end() == last_byte + 1;
        (is_call && !may_have_prefix).then_some(call)
    };
    let is_to_function = |call: &Instruction| {
        let callee = call.target().and_then(|target| binary.function_at(target));
        callee.is_some_and(|callee| Some(callee.address) == call.target())
    };
    let is_through_got =
        |call: &Instruction| call.reference().is_some_and(|slot| binary.is_got(slot));

    let call = if binary.is_x86() {
        (call_of_size(5).filter(is_to_function)).or_else(|| call_of_size(6).filter(is_through_got))
    } else {
        call_of_size(4).filter(is_to_function)
    };
    call.map(|call| call.address())
}
