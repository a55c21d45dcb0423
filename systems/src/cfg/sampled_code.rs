//! Finds the code that sampled branch stacks pass through, which is all that their sums need.
//!
//! An instruction counts as often as the runs that cover it, so the bytes between runs need not be
//! decoded. But decoding can only start where an instruction surely does. So it passes over a gap
//! only where recorded jumps, and nothing else, lead to the gap's end. Any other gap is decoded, as
//! a whole function would be.

use dynoscope_schemas::{Address, Basis, BranchRecord, Function, RecordKind};

use super::blocks::RecordedBranch;
use crate::binary::Binary;
use crate::code::Extent;

/// In bytes. A shorter gap is decoded sooner than its jumps are checked, and may even lie inside
/// the instruction before it.
const LEAST_GAP: u64 = 24;

/// The extents to decode, in address order. `branches` are those of the `records` that end in the
/// function.
///
/// `None` if a record is not from a branch stack, a run leaves its part, or there is no run.
pub fn extents<'a>(
    binary: &Binary,
    function: &Function,
    records: impl Iterator<Item = &'a BranchRecord>,
    branches: &mut [RecordedBranch],
) -> Option<Vec<Extent>> {
    let parts = binary.parts(function.id);
    let part_of = |address: Address| parts.clone().find(|part| part.contains(address));

    let mut needed: Vec<(Address, Address)> = vec![(function.address, function.address)];
    needed.extend(branches.iter().map(|branch| (branch.to, branch.to)));
    let mut has_run = false;
    for record in records {
        if record.basis != Basis::Stacks {
            return None;
        }
        if record.kind == RecordKind::Run {
            let (first, last) = (record.from.here()?, record.to.here()?);
            part_of(first).filter(|part| part.contains(last))?;
            needed.push((first.min(last), first.max(last)));
            has_run = true;
        } else if let Some(from) = record.from.here().filter(|from| part_of(*from).is_some()) {
            needed.push((from, from));
        }
    }
    // A function that was only entered is followed from there, as far as its code is straight.
    if !has_run {
        return None;
    }
    needed.sort_unstable_by_key(|(first, _)| *first);
    branches.sort_unstable_by_key(|branch| branch.to);

    let mut extents: Vec<Extent> = Vec::new();
    for (first, last) in needed {
        let part = part_of(first)?;
        let Some(open) = extents
            .last_mut()
            .filter(|open| part.contains(*open.start()))
        else {
            extents.push(part.address..=last);
            continue;
        };
        if first > *open.end() + LEAST_GAP && is_only_jumped_to(binary, part, first, branches) {
            extents.push(first..=last);
        } else {
            *open = *open.start()..=last.max(*open.end());
        }
    }
    Some(extents)
}

/// One of the jumps must come earlier in the part, so that it is decoded already. A return would
/// need the call before its target.
fn is_only_jumped_to(
    binary: &Binary,
    part: &Function,
    target: Address,
    branches: &[RecordedBranch],
) -> bool {
    let later = &branches[branches.partition_point(|branch| branch.to < target)..];
    let arriving = later.iter().take_while(|branch| branch.to == target);
    let mut sources = arriving.map(|branch| branch.from);

    let is_earlier = |from: Address| (part.address..target).contains(&from);
    let is_jump = |from: Address| {
        (binary.decode_at(from))
            .is_some_and(|jump| jump.flow().ends_block() && jump.target() == Some(target))
    };
    sources.clone().flatten().any(is_earlier) && sources.all(|from| from.is_some_and(is_jump))
}
