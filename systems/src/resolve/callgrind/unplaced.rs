//! Moves the code that callgrind attributes to no file into the binaries that hold it.
//!
//! Such *unplaced* code has run-time addresses. A direct call into it gives away where the caller's
//! binary was loaded: the recorded target is the run-time form of the link-time address in the call
//! instruction. Without such a call, the targets in unplaced code may still match the binary's
//! functions outside `.text`, such as `_init` and `_fini`.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::{Address, FunctionKind, Instruction, RecordKind};

use super::BinariesBySpace;
use crate::binary::Binary;
use crate::profile::Profile;
use crate::profile::callgrind::UNPLACED;
use crate::profile::model::Location;

const PAGE_SIZE: u64 = 4096;

/// How many of a binary's functions outside `.text` are looked for among the targets.
const MOST_STARTS_MATCHED: usize = 256;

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
    let mut loaded = find_load_positions(profile, binaries);
    add_matching_positions(profile, binaries, &mut loaded);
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

fn add_matching_positions<'a>(
    profile: &Profile,
    binaries: &BinariesBySpace<'a>,
    loaded: &mut LoadedBinaries<'a>,
) {
    let mut targets_by_space: BTreeMap<u32, BTreeSet<u64>> = BTreeMap::new();
    for record in &profile.records {
        if record.kind == RecordKind::Branch && is_unplaced(profile, record.to.space) {
            targets_by_space
                .entry(record.to.space)
                .or_default()
                .insert(record.to.offset);
        }
    }

    for (space, binary) in binaries
        .iter()
        .filter(|(space, _)| profile.spaces.as_object(*space).is_some())
    {
        let starts = starts_outside_text(binary);
        for (unplaced, targets) in &targets_by_space {
            let positions = loaded.entry(*unplaced).or_default();
            if positions.keys().all(|position| position.space != space)
                && let Some(bias) = only_matching_bias(binary, &starts, targets)
            {
                positions.insert(LoadPosition { space, bias }, binary);
            }
        }
    }
}

fn starts_outside_text(binary: &Binary) -> Vec<u64> {
    let Some(text) = binary.image().section(".text") else {
        return Vec::new();
    };
    let functions = binary.functions().iter();
    functions
        .filter(|function| {
            function.kind == FunctionKind::Function && !text.range().contains(&function.address)
        })
        .map(|function| function.address.0)
        .take(MOST_STARTS_MATCHED)
        .collect()
}

/// The bias that makes more of `starts` targets than any other does. One match could be chance.
fn only_matching_bias(binary: &Binary, starts: &[u64], targets: &BTreeSet<u64>) -> Option<u64> {
    let mut matches_by_bias: BTreeMap<u64, usize> = BTreeMap::new();
    for target in targets {
        for start in starts {
            let bias = target.wrapping_sub(*start);
            let is_possible = if binary.image().is_position_independent {
                bias.is_multiple_of(PAGE_SIZE)
            } else {
                bias == 0
            };
            if is_possible {
                *matches_by_bias.entry(bias).or_default() += 1;
            }
        }
    }

    let most = *matches_by_bias.values().max()?;
    matches_by_bias.retain(|_, matches| *matches == most);
    let (bias, _) = matches_by_bias.pop_first()?;
    (most > 1 && matches_by_bias.is_empty()).then_some(bias)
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
