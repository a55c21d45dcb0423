//! The running totals of a recording's samples, and the records that they become.

use dynoscope_schemas::{Basis, RecordKind};
use rustc_hash::FxHashMap;

use super::event::PerfSample;
use super::maps::{AddressTranslator, is_kernel};
use crate::profile::model::{Location, Record};
use crate::profile::sums::Sums;

#[derive(Default)]
pub struct SampleTotals {
    branches: Sums<BranchAndRun>,
    /// The samples at each instruction. They are of use only in a recording without branch stacks.
    instruction_samples: FxHashMap<Location, i64>,
    accesses: FxHashMap<SampledAccess, i64>,
    pub samples: u64,
    period_sum: u128,
    pub malformed_samples: usize,
}

impl SampleTotals {
    #[inline]
    pub fn add_sample(&mut self, sample: &PerfSample, translator: &mut AddressTranslator) {
        self.samples += 1;
        self.period_sum += u128::from(sample.period);
        if let Some(ip) = sample.ip
            && !self.has_branches()
        {
            let instruction = translator.locate(ip);
            *self.instruction_samples.entry(instruction).or_default() += 1;
        }
        self.add_branch_stack(sample, translator);
    }

    /// The code from one branch's target to the next branch's source ran straight through. The
    /// stack lists the newest branch first, so each entry's run ends at the source of the entry
    /// before it.
    #[inline]
    fn add_branch_stack(&mut self, sample: &PerfSample, translator: &mut AddressTranslator) {
        let mut newer_source = Location::OUTSIDE;
        for branch in sample.branches() {
            if branch.is_blank() {
                newer_source = Location::OUTSIDE;
                continue;
            }
            let source = translator.locate(branch.from);
            let target = translator.locate(branch.to);

            // A trip through the kernel resumes where it left, so the run around it is one run.
            let mut run_end = Location::OUTSIDE;
            if !is_kernel(branch.from) && !is_kernel(branch.to) {
                run_end = newer_source;
                newer_source = source;
            }

            let key = BranchAndRun::pack(source, target, run_end);
            self.branches.add(key, 1, branch.is_mispredicted.into());
        }
    }

    #[inline]
    pub fn add_access(&mut self, instruction: Location, data: Location) {
        // Only a binary's own data is of use, and there is no limit to the number of heap
        // addresses.
        let data = if data.space == instruction.space {
            data
        } else {
            Location::OUTSIDE
        };
        let access = SampledAccess { instruction, data };
        *self.accesses.entry(access).or_default() += 1;
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (key, count, mispredicts) in other.branches.into_sums() {
            self.branches.add(key, count, mispredicts);
        }
        for (instruction, count) in other.instruction_samples {
            *self.instruction_samples.entry(instruction).or_default() += count;
        }
        for (access, count) in other.accesses {
            *self.accesses.entry(access).or_default() += count;
        }
        self.samples += other.samples;
        self.period_sum += other.period_sum;
        self.malformed_samples += other.malformed_samples;
        self
    }

    pub fn has_branches(&self) -> bool {
        self.branches.len() > 0
    }

    pub fn mean_period(&self) -> Option<i64> {
        let mean = self.period_sum.checked_div(self.samples.into())?;
        i64::try_from(mean).ok().filter(|mean| *mean > 0)
    }

    pub fn into_records(self, basis: Basis) -> Vec<Record> {
        let mut records = Vec::with_capacity(self.branches.len() * 2);
        let mut push = |record| records.push(Record { basis, ..record });

        if !self.has_branches() {
            for (instruction, count) in self.instruction_samples {
                push(Record::at(RecordKind::Sample, instruction, count));
            }
        }
        for (key, count, mispredicts) in self.branches.into_sums() {
            let [source, target, run_end] = key.unpack();
            push(Record::branch(source, target, count, mispredicts));
            if run_end != Location::OUTSIDE {
                push(Record {
                    origin: source,
                    ..Record::new(RecordKind::Run, target, run_end, count)
                });
            }
        }
        for (SampledAccess { instruction, data }, count) in self.accesses {
            push(Record::new(RecordKind::Memory, instruction, data, count));
        }
        records
    }
}

/// An instruction and the data that it accessed.
#[derive(PartialEq, Eq, Hash)]
struct SampledAccess {
    instruction: Location,
    data: Location,
}

/// The source and target of a taken branch, and the end of the run that it started, or `OUTSIDE` if
/// that is unknown.
///
/// The three locations are packed so that more of the table stays in cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BranchAndRun {
    offsets: [u64; 3],
    /// Each space has 16 bits, which the limit on mapped files makes enough.
    spaces: u64,
}

impl BranchAndRun {
    #[inline]
    fn pack(source: Location, target: Location, run_end: Location) -> Self {
        Self {
            offsets: [source.offset, target.offset, run_end.offset],
            spaces: u64::from(source.space) << 32
                | u64::from(target.space) << 16
                | u64::from(run_end.space),
        }
    }

    /// Returns the arguments of [`Self::pack`].
    fn unpack(self) -> [Location; 3] {
        let location = |space: u64, offset: u64| Location {
            space: u32::from(space as u16),
            offset,
        };
        let [source, target, run_end] = self.offsets;
        [
            location(self.spaces >> 32, source),
            location(self.spaces >> 16, target),
            location(self.spaces, run_end),
        ]
    }
}
