//! Moves back the code that callgrind files under the wrong binary.
//!
//! When code pops its own return address, as `vfork` does, callgrind takes the function to have
//! returned. It files the remaining instructions under the caller, at the callee's addresses. They
//! are known by this: nothing leads to them in the caller's binary, while in another an instruction
//! that ran is followed by one that has no count. A library function that a retpoline jumps to is
//! misfiled whole, and is known by where it starts.

use dynoscope_schemas::{Address, Flow, RecordKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::BinariesBySpace;
use crate::binary::Binary;
use crate::profile::{Location, Profile};

const LONGEST_INSTRUCTION: u64 = 15;

pub(super) fn move_back(profile: &mut Profile, binaries: &BinariesBySpace) {
    let executed: FxHashSet<Location> = (profile.records.iter())
        .filter(|record| record.kind == RecordKind::Instruction)
        .map(|record| record.from)
        .collect();
    let targets: FxHashSet<Location> = (profile.records.iter())
        .filter(|record| record.kind == RecordKind::Branch)
        .map(|record| record.to)
        .collect();

    let mut true_spaces: FxHashMap<Location, u32> = FxHashMap::default();
    for &start in &executed {
        if targets.contains(&start) || preceding(start).any(|before| executed.contains(&before)) {
            continue;
        }
        if let Some((space, binary)) = true_binary(start, &executed, binaries) {
            let misfiled = rest_of_function(binary, start, &executed);
            true_spaces.extend(misfiled.into_iter().map(|location| (location, space)));
        }
    }

    for record in &mut profile.records {
        let Some(&space) = true_spaces.get(&record.from) else {
            continue;
        };
        record.from.space = space;
        record.origin = record.from;
        // What leaves the misfiled code has the right target already.
        if true_spaces.contains_key(&record.to) {
            record.to.space = space;
        }
    }
}

/// The other binary that the code at `start` belongs to, if any.
fn true_binary<'a>(
    start: Location,
    executed: &FxHashSet<Location>,
    binaries: &BinariesBySpace<'a>,
) -> Option<(u32, &'a Binary)> {
    let others = || binaries.iter().filter(|(space, _)| *space != start.space);
    let is_left_off = |(space, _): &(u32, &Binary)| {
        runs_into(
            Location {
                space: *space,
                ..start
            },
            executed,
            binaries,
        )
    };
    if let Some(left_off) = others().find(is_left_off) {
        return Some(left_off);
    }

    let address = Address(start.offset);
    if binaries.get(start.space)?.function_at(address).is_some() {
        return None;
    }
    let mut starting = others().filter(|(_, binary)| {
        binary
            .function_at(address)
            .is_some_and(|function| function.address == address)
    });
    starting.next().filter(|_| starting.next().is_none())
}

/// The places where an instruction that ends at `location` can start.
fn preceding(location: Location) -> impl Iterator<Item = Location> {
    (1..=LONGEST_INSTRUCTION).map(move |size| Location {
        offset: location.offset.wrapping_sub(size),
        ..location
    })
}

/// Whether an instruction that ran must have gone on to this place.
fn runs_into(
    location: Location,
    executed: &FxHashSet<Location>,
    binaries: &BinariesBySpace,
) -> bool {
    let mut ran_before = preceding(location).filter(|before| executed.contains(before));
    ran_before.any(|before| {
        binaries.decode(before).is_some_and(|(_, instruction)| {
            instruction.end().0 == location.offset
                && matches!(instruction.flow(), Flow::Next | Flow::SystemCall)
        })
    })
}

/// The executed places that follow from `start`, when its address is read as one of `binary`.
fn rest_of_function(
    binary: &Binary,
    start: Location,
    executed: &FxHashSet<Location>,
) -> FxHashSet<Location> {
    let mut reached = FxHashSet::default();
    let mut pending = vec![Address(start.offset)];
    while let Some(address) = pending.pop() {
        let location = Location {
            offset: address.0,
            ..start
        };
        if executed.contains(&location)
            && reached.insert(location)
            && let Some(instruction) = binary.decode_at(address)
        {
            if instruction.flow().continues() {
                pending.push(instruction.end());
            }
            if !instruction.flow().is_call() {
                pending.extend(instruction.target());
            }
        }
    }
    reached
}
