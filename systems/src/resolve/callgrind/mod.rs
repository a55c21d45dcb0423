//! Corrects, with the binaries at hand, what callgrind reports differently from how the CPU ran it.
//!
//! - Code outside `.text` has run-time addresses and no file. [`unplaced`] finds its binary.
//! - The instructions of a PLT stub are charged to its caller. [`stubs`] restores the path through
//!   the stub.
//!   [`pointers`] does so for a call through a pointer to a stub.
//! - Code that moves the stack pointer, as `vfork` does, can be filed under its caller's binary.
//!   [`misfiled`] moves it back.
//! - A retpoline's jump is taken for a return, and has no record. [`retpolines`] adds it.
//! - Branches are counted even while collection is off. [`partial`] cuts them down.
//! - A `rep` instruction counts once for each repetition. [`drop_repetitions`] makes that once for
//!   each execution, and keeps the rest as cost.

mod misfiled;
mod partial;
mod pointers;
mod retpolines;
mod stubs;
mod unplaced;

use dynoscope_schemas::{Address, Flow, Instruction, RecordKind};

use self::pointers::PointerStubs;
use crate::binary::Binary;
use crate::profile::Profile;
use crate::profile::callgrind::FORMAT;
use crate::profile::model::{Location, Record, sum, weight};

/// Corrects the records that came from callgrind. `owners` has, for each space, the index of its
/// binary.
pub fn restore(profile: &mut Profile, binaries: &[Binary], owners: &[Option<usize>]) {
    if profile.sources.iter().all(|source| source.format != FORMAT) {
        return;
    }
    let binaries = BinariesBySpace { binaries, owners };
    unplaced::place(profile, &binaries);

    sum(&mut profile.records);
    misfiled::move_back(profile, &binaries);

    // The second sort is stable, so each source's records stay sorted by where they start.
    sum(&mut profile.records);
    profile.records.sort_by_key(|record| record.source);
    partial::limit_branches(profile, &binaries);

    let pointer_stubs = PointerStubs::find(&binaries);
    let mut restored = Vec::with_capacity(profile.records.len());
    let sites = profile.records.chunk_by_mut(is_same_site);
    for site in sites {
        // Only an instruction with both a count and a branch can need correcting.
        if site.len() > 1 && profile.sources[site[0].source as usize].format == FORMAT {
            correct_site(site, &binaries, &pointer_stubs, &mut restored);
        }
        restored.extend(site.iter().filter(|record| record.count > 0));
    }
    sum(&mut restored);
    profile.records = restored;
    retpolines::add_jumps(profile, &binaries);
}

struct BinariesBySpace<'a> {
    binaries: &'a [Binary],
    owners: &'a [Option<usize>],
}

impl<'a> BinariesBySpace<'a> {
    fn get(&self, space: u32) -> Option<&'a Binary> {
        Some(&self.binaries[self.owners[space as usize]?])
    }

    /// Each space that belongs to a binary, with that binary.
    fn iter(&self) -> impl Iterator<Item = (u32, &'a Binary)> {
        (0..self.owners.len() as u32).filter_map(|space| Some((space, self.get(space)?)))
    }

    /// The instruction at a location, and the binary that it is in.
    fn decode(&self, location: Location) -> Option<(&'a Binary, Instruction)> {
        let binary = self.get(location.space)?;
        let instruction = binary.decode_at(Address(location.offset))?;
        Some((binary, instruction))
    }
}

/// Corrects the records that start at one instruction. A record that should go gets a count of 0,
/// and new ones are pushed to `added`.
fn correct_site(
    site: &mut [Record],
    binaries: &BinariesBySpace,
    pointer_stubs: &PointerStubs,
    added: &mut Vec<Record>,
) {
    let Some((binary, instruction)) = binaries.decode(site[0].from) else {
        return;
    };
    match instruction.flow() {
        Flow::Next => drop_repetitions(site),
        Flow::IndirectCall | Flow::IndirectJump if !binary.is_plt(instruction.address()) => {
            pointer_stubs.unfold(binaries, &instruction, site, added);
        }
        _ => stubs::unfold(binary, &instruction, site, added),
    }
}

/// The count that callgrind gives the instruction whose records these are.
fn reported_executions(site: &[Record]) -> i64 {
    weight(
        site.iter()
            .filter(|record| record.kind == RecordKind::Instruction),
    )
}

/// The records of one source that start at one instruction make a *site*.
fn is_same_site(left: &Record, right: &Record) -> bool {
    left.source == right.source && left.from == right.from
}

/// Each repetition of a `rep` instruction after the first shows as a jump to itself.
fn drop_repetitions(site: &mut [Record]) {
    let self_jumps = site
        .iter()
        .filter(|record| record.kind == RecordKind::Branch && record.from == record.to);
    let repetitions = weight(self_jumps);
    if repetitions <= 0 {
        return;
    }

    for record in site {
        if record.kind == RecordKind::Instruction {
            record.cost = repetitions.min(record.count);
            record.count -= record.cost;
        } else {
            record.count = 0;
        }
        record.mispredicts = 0;
    }
}
