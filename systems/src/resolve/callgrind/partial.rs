//! Cuts branch counts down to what ran while callgrind was collecting.
//!
//! With `--toggle-collect` or its client requests, callgrind counts instructions only in the chosen
//! part of the run, but calls and jumps in all of it.

use dynoscope_schemas::{Address, Flow, Instruction, RecordKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stubs::StubCalls;
use super::{BinariesBySpace, is_same_site, reported_executions};
use crate::binary::Binary;
use crate::core::Diagnostic;
use crate::core::counts::apportion;
use crate::profile::callgrind::{FORMAT, PARTIAL_COLLECTION};
use crate::profile::{Location, Profile, Record, weight};

/// The records must be sorted by source, and then by where they start.
pub(super) fn limit_branches(profile: &mut Profile, binaries: &BinariesBySpace) {
    for records in profile
        .records
        .chunk_by_mut(|left, right| left.source == right.source)
    {
        let source = &profile.sources[records[0].source as usize];
        let has_excess = |site: &[Record]| was_taken_uncounted(site, binaries);
        if source.format != FORMAT || !records.chunk_by(is_same_site).any(has_excess) {
            continue;
        }

        let collected = CollectedCode::of(records);
        for site in records.chunk_by_mut(is_same_site) {
            let limit = match binaries.decode(site[0].from) {
                Some((binary, instruction)) => collected.most_branches(binary, &instruction, site),
                None => reported_executions(site),
            };
            scale_down(site, limit);
        }

        let message = format!(
            "{}: callgrind collected only part of the run. Instructions and direct calls are those \
             of that part, but the ways that its branches went may be those of the whole",
            source.path
        );
        profile
            .diagnostics
            .push(Diagnostic::warning(PARTIAL_COLLECTION, message));
    }
}

/// Whether an instruction branched without being counted. A call that is in progress at a dump
/// shows in the next dump too, so a mere excess tells only at a conditional branch.
fn was_taken_uncounted(site: &[Record], binaries: &BinariesBySpace) -> bool {
    let taken = weight(branches(site));
    let counted = reported_executions(site);
    if taken <= counted {
        return false;
    }
    let Some((_, instruction)) = binaries.decode(site[0].from) else {
        return false;
    };
    counted == 0 || (instruction.flow() == Flow::Conditional && taken - counted > 1)
}

/// The branches to callees and jump targets. A lazy call's second branch is none.
fn branches(site: &[Record]) -> impl Iterator<Item = &Record> {
    site.iter().filter(|record| is_branch(record))
}

fn is_branch(record: &Record) -> bool {
    record.kind == RecordKind::Branch && record.to != Location::OUTSIDE
}

fn scale_down(site: &mut [Record], limit: i64) {
    let counts: Vec<i64> = branches(site).map(|record| record.count).collect();
    if weight(branches(site)) <= limit {
        return;
    }
    let recorded = site.iter_mut().filter(|record| is_branch(record));
    for (record, count) in recorded.zip(apportion(limit, &counts)) {
        record.count = count;
    }
}

struct CollectedCode {
    executions: FxHashMap<Location, i64>,
    targets: FxHashSet<Location>,
}

impl CollectedCode {
    fn of(records: &[Record]) -> Self {
        let instructions = records
            .iter()
            .filter(|record| record.kind == RecordKind::Instruction);
        Self {
            executions: instructions
                .map(|record| (record.from, record.count))
                .collect(),
            targets: branches(records).map(|record| record.to).collect(),
        }
    }

    fn executions_at(&self, location: Location) -> i64 {
        self.executions.get(&location).copied().unwrap_or(0)
    }

    /// How often an instruction can have branched, by the counts of the instructions around it.
    fn most_branches(&self, binary: &Binary, instruction: &Instruction, site: &[Record]) -> i64 {
        let reported = reported_executions(site);
        let here = |offset| Location {
            offset,
            ..site[0].from
        };

        if let Some(stub) = instruction.target().filter(|target| binary.is_plt(*target))
            && let Some(calls) = StubCalls::find(binary, here(stub.0), site)
        {
            return (reported - calls.binding_instructions()).max(0) / (1 + calls.stub_length());
        }

        let next = here(instruction.end().0);
        match (instruction.flow(), instruction.target()) {
            // The count of a call may include that of a stub, so it does not show a fall-through.
            (Flow::Conditional, _) if !self.targets.contains(&next) && is_plain(binary, next) => {
                (reported - self.executions_at(next)).max(0)
            }
            (Flow::Conditional, Some(target)) => reported.min(self.executions_at(here(target.0))),
            _ => reported,
        }
    }
}

fn is_plain(binary: &Binary, location: Location) -> bool {
    let instruction = binary.decode_at(Address(location.offset));
    instruction.is_some_and(|instruction| {
        !instruction
            .target()
            .is_some_and(|target| binary.is_plt(target))
    })
}
