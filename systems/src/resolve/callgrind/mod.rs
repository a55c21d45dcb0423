//! Undoes, with the binaries at hand, what callgrind reports otherwise than the CPU ran it:
//! code outside `.text` has run-time addresses, PLT stubs are folded into their callers, and `rep` counts each pass.

use std::collections::BTreeMap;

use dynoscope_schemas::{Address, Basis, Flow, Instruction, RecordKind};

use crate::binary::Binary;
use crate::profile::Profile;
use crate::profile::callgrind::{FORMAT, UNPLACED};
use crate::profile::model::{Location, Record, sum, weight};

pub fn restore(profile: &mut Profile, binaries: &[Binary], owners: &[Option<usize>]) {
    if profile.sources.iter().all(|source| source.format != FORMAT) {
        return;
    }
    let binary_at =
        |location: Location| owners[location.space as usize].map(|owner| &binaries[owner]);
    let decode = |location: Location| {
        Some((
            binary_at(location)?,
            binary_at(location)?.decode_at(Address(location.offset))?,
        ))
    };
    place_unplaced(profile, &decode);
    sum(&mut profile.records);
    let mut restored = Vec::with_capacity(profile.records.len());
    profile.records.sort_by_key(|record| record.source);
    for site in profile
        .records
        .chunk_by_mut(|a, b| (a.source, a.from) == (b.source, b.from))
    {
        let is_callgrind = profile.sources[site[0].source as usize].format == FORMAT;
        match (site.len() > 1 && is_callgrind)
            .then(|| decode(site[0].from))
            .flatten()
        {
            Some((_, instruction)) if instruction.flow() == Flow::Next => drop_repeats(site),
            Some((binary, instruction)) => unfold_stub(binary, &instruction, site, &mut restored),
            None => {}
        }
        restored.extend(site.iter().filter(|record| record.count > 0));
    }
    sum(&mut restored);
    profile.records = restored;
}

/// A direct call into unplaced code gives away where its binary was loaded.
fn place_unplaced<'a>(
    profile: &mut Profile,
    decode: &impl Fn(Location) -> Option<(&'a Binary, Instruction)>,
) {
    let is_unplaced = |space| {
        profile
            .spaces
            .as_object(space)
            .is_some_and(|object| object.path.starts_with(UNPLACED))
    };
    let mut loaded: BTreeMap<u32, BTreeMap<(u32, u64), &Binary>> = BTreeMap::new();
    for record in profile
        .records
        .iter()
        .filter(|it| it.kind == RecordKind::Branch && is_unplaced(it.to.space))
    {
        let Some((binary, instruction)) = decode(record.from) else {
            continue;
        };
        let bias = match instruction.target() {
            _ if !binary.image().is_position_independent => Some(0),
            target => target
                .map(|target| Address(record.to.offset) - target)
                .filter(|bias| bias % 4096 == 0),
        };
        loaded
            .entry(record.to.space)
            .or_default()
            .extend(bias.map(|bias| ((record.from.space, bias), binary)));
    }
    let place = |location: Location| {
        let in_binary = |(&(space, bias), binary): (&(u32, u64), &&Binary)| {
            let offset = location.offset.wrapping_sub(bias);
            binary
                .function_at(Address(offset))
                .map(|_| Location { space, offset })
        };
        loaded
            .get(&location.space)
            .and_then(|binaries| binaries.iter().find_map(in_binary))
            .unwrap_or(location)
    };
    profile
        .records
        .iter_mut()
        .for_each(|record| record.relocate(place));
}

/// Each further pass of a `rep` instruction shows as a jump to itself.
fn drop_repeats(site: &mut [Record]) {
    let is_repeat = |record: &Record| record.kind == RecordKind::Branch && record.from == record.to;
    let repeats = weight(site.iter().filter(|record| is_repeat(record)));
    for record in site.iter_mut().filter(|_| repeats > 0) {
        record.count = if record.kind == RecordKind::Instruction {
            (record.count - repeats).max(0)
        } else {
            0
        };
        record.mispredicts = 0;
    }
}

/// Turns "the site called the callee, and ran more instructions than it has" into the path through the stub.
fn unfold_stub(
    binary: &Binary,
    instruction: &Instruction,
    site: &mut [Record],
    out: &mut Vec<Record>,
) {
    let Some(stub) = instruction
        .target()
        .filter(|target| binary.is_plt(*target) && !binary.is_plt(instruction.address()))
    else {
        return;
    };
    let first = site[0];
    let here = |address: Address| Location {
        offset: address.0,
        ..first.from
    };
    let is_folded = |record: &Record| record.kind == RecordKind::Branch && record.to != here(stub);
    let mut lazy = weight(
        site.iter()
            .filter(|record| is_folded(record) && record.to == Location::OUTSIDE),
    );
    let calls = weight(
        site.iter()
            .filter(|record| is_folded(record) && record.to != Location::OUTSIDE),
    )
    .max(lazy);
    let path = walk(binary, stub);
    let Some(jump) = path.last().filter(|_| calls > 0) else {
        return;
    };
    // Until it is bound, a stub's slot points at its own second half, or at the PLT's header.
    let unbound = jump
        .reference()
        .and_then(|slot| binary.image().read(slot, 8))
        .map(Address);
    let lazy_path = unbound
        .filter(|start| binary.is_plt(*start))
        .map(|start| walk(binary, start))
        .unwrap_or_default();
    let mut emit = |record: Record| {
        out.extend((record.count > 0).then_some(Record {
            basis: Basis::Instructions,
            source: first.source,
            ..record
        }))
    };
    emit(Record::branch(first.from, here(stub), calls, 0));
    path.iter().for_each(|step| {
        emit(Record::at(
            RecordKind::Instruction,
            here(step.address()),
            calls,
        ))
    });
    let mut previous = jump;
    for step in &lazy_path {
        if previous.flow() != Flow::Next {
            emit(Record::branch(
                here(previous.address()),
                here(step.address()),
                lazy,
                0,
            ));
        }
        emit(Record::at(
            RecordKind::Instruction,
            here(step.address()),
            lazy,
        ));
        previous = step;
    }
    emit(Record::branch(
        here(previous.address()),
        Location::OUTSIDE,
        lazy,
        0,
    ));
    let folded = calls
        .saturating_mul(path.len() as i64)
        .saturating_add(lazy.saturating_mul(lazy_path.len() as i64));
    for record in site {
        if record.kind == RecordKind::Instruction {
            let is_conditional = instruction.flow() == Flow::Conditional;
            record.count = if is_conditional {
                record.count.saturating_sub(folded).max(calls)
            } else {
                calls
            };
        } else if is_folded(record) {
            if record.to != Location::OUTSIDE {
                let through_loader = lazy.min(record.count);
                lazy -= through_loader;
                emit(Record::branch(
                    Location::OUTSIDE,
                    record.to,
                    through_loader,
                    0,
                ));
                emit(Record::branch(
                    here(jump.address()),
                    record.to,
                    record.count - through_loader,
                    record.mispredicts,
                ));
            }
            record.count = 0;
        }
    }
}

/// The instructions from an address to the next indirect jump, following direct jumps.
fn walk(binary: &Binary, start: Address) -> Vec<Instruction> {
    let next = |step: &Instruction| match step.flow() {
        Flow::Next => binary.decode_at(step.end()),
        Flow::Jump => binary.decode_at(step.target()?),
        _ => None,
    };
    std::iter::successors(binary.decode_at(start), next)
        .take(16)
        .collect()
}
