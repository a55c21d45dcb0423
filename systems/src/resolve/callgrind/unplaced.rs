//! Moves the code that callgrind attributes to no file into the binaries that hold it.
//!
//! Such *unplaced* code has run-time addresses. A direct call into it gives away where the caller's
//! binary was loaded: the recorded target is the run-time form of the link-time address in the call
//! instruction.

use std::collections::BTreeMap;

use dynoscope_schemas::{Address, Instruction, RecordKind};

use super::BinariesBySpace;
use crate::binary::Binary;
use crate::profile::Profile;
use crate::profile::callgrind::UNPLACED;
use crate::profile::model::Location;

const PAGE_SIZE: u64 = 4096;

/// Where a binary may have been loaded.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LoadPosition {
    /// The binary's space.
    space: u32,
    /// The difference between its run-time and its link-time addresses.
    bias: u64,
}

/// For each space of unplaced code, the binaries that branch into it.
type LoadedBinaries<'a> = BTreeMap<u32, BTreeMap<LoadPosition, &'a Binary>>;

pub(super) fn place(profile: &mut Profile, binaries: &BinariesBySpace) {
    let loaded = find_load_positions(profile, binaries);
    for record in &mut profile.records {
        record.relocate(|location| location_in_binary(location, &loaded).unwrap_or(location));
    }
}

fn find_load_positions<'a>(
    profile: &Profile,
    binaries: &BinariesBySpace<'a>,
) -> LoadedBinaries<'a> {
    let mut loaded = LoadedBinaries::new();
    for record in &profile.records {
        if record.kind == RecordKind::Branch
            && is_unplaced(profile, record.to.space)
            && let Some((binary, branch)) = binaries.decode(record.from)
            && let Some(bias) = load_bias(binary, &branch, record.to.offset)
        {
            let space = record.from.space;
            let positions = loaded.entry(record.to.space).or_default();
            positions.insert(LoadPosition { space, bias }, binary);
        }
    }
    loaded
}

fn is_unplaced(profile: &Profile, space: u32) -> bool {
    let object = profile.spaces.as_object(space);
    object.is_some_and(|object| object.path.starts_with(UNPLACED))
}

/// The bias of a binary, given that one of its branches went to `runtime_target`.
fn load_bias(binary: &Binary, branch: &Instruction, runtime_target: u64) -> Option<u64> {
    if !binary.image().is_position_independent {
        return Some(0);
    }
    let bias = Address(runtime_target) - branch.target()?;
    bias.is_multiple_of(PAGE_SIZE).then_some(bias)
}

/// Converts a location in unplaced code by the first load position that puts it inside a function.
fn location_in_binary(location: Location, loaded: &LoadedBinaries) -> Option<Location> {
    for (position, binary) in loaded.get(&location.space)? {
        let offset = location.offset.wrapping_sub(position.bias);
        if binary.function_at(Address(offset)).is_some() {
            return Some(Location {
                space: position.space,
                offset,
            });
        }
    }
    None
}
