//! Adds up callgrind's costs by instruction and by branch, and turns the totals into records.

use std::collections::BTreeMap;
use std::mem;

use dynoscope_schemas::RecordKind;
use rustc_hash::FxHashMap;

use crate::core::counts::apportion;
use crate::profile::model::{Location, Record, RecordCounts};

#[derive(Default)]
pub struct CallgrindCosts {
    /// The executions and mispredictions of each instruction.
    instructions: FxHashMap<Location, RecordCounts>,
    /// How often each call or jump was taken, by its source and target.
    branches: BTreeMap<(Location, Location), i64>,
}

struct BranchTotal {
    from: Location,
    to: Location,
    count: i64,
}

impl CallgrindCosts {
    pub fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    pub fn instruction_mut(&mut self, location: Location) -> &mut RecordCounts {
        self.instructions.entry(location).or_default()
    }

    pub fn add_branch(&mut self, from: Location, to: Location, count: i64) {
        let total = self.branches.entry((from, to)).or_default();
        *total = total.saturating_add(count);
    }

    /// Appends a record for each branch that was taken, and then one for each instruction.
    pub fn append_records(mut self, records: &mut Vec<Record>) {
        let taken: Vec<BranchTotal> = mem::take(&mut self.branches)
            .into_iter()
            .map(|((from, to), count)| BranchTotal { from, to, count })
            .filter(|branch| branch.count > 0)
            .collect();
        for branches in taken.chunk_by(|left, right| left.from == right.from) {
            self.append_site(branches, records);
        }

        let instructions = self.instructions.into_iter();
        records.extend(instructions.map(|(location, counts)| Record {
            mispredicts: counts.mispredicts,
            ..Record::at(RecordKind::Instruction, location, counts.count)
        }));
    }

    /// Appends the branches of one instruction, and moves its mispredictions to them.
    ///
    /// callgrind knows a site's mispredictions but not each target's, so they are shared out by
    /// count.
    fn append_site(&mut self, branches: &[BranchTotal], records: &mut Vec<Record>) {
        let site_mispredicts = match self.instructions.get_mut(&branches[0].from) {
            Some(counts) => mem::take(&mut counts.mispredicts),
            None => 0,
        };
        let counts: Vec<i64> = branches.iter().map(|branch| branch.count).collect();
        for (branch, mispredicts) in branches.iter().zip(apportion(site_mispredicts, &counts)) {
            records.push(Record::branch(
                branch.from,
                branch.to,
                branch.count,
                mispredicts,
            ));
        }
    }
}
