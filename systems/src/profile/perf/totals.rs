//! The running totals of a recording's samples, and the records that they become.

use dynoscope_schemas::{Basis, ProfileKind, RecordKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::event::PerfSample;
use super::maps::{AddressTranslator, is_kernel};
use crate::core::counts::total;
use crate::profile::model::paths::{RecordedPaths, RecordedThread};
use crate::profile::model::timeline::{Entry, Spot, ThreadId};
use crate::profile::model::{Location, Record, RecordCounts, Recording, rescale, sum};
use crate::profile::sums::Sums;

#[derive(Default)]
pub struct SampleTotals {
    /// Until they become records, these count events: each sample adds its period.
    branches: Sums<BranchAndRun>,
    /// The samples at each instruction. They are of use only in a recording without branch stacks.
    instruction_samples: FxHashMap<Location, RecordCounts>,
    accesses: FxHashMap<SampledAccess, i64>,
    /// Its stacks and its timeline.
    pub paths: RecordedPaths,
    /// By process id and thread id.
    pub threads: FxHashMap<(u32, u32), RecordCounts>,
    pub samples: u64,
    period_sum: u128,
    pub malformed_samples: usize,
    /// Whether any branch says how it was predicted.
    pub has_predictions: bool,
}

impl SampleTotals {
    /// `period` is 0 if it is not known.
    #[inline]
    pub fn add_sample(
        &mut self,
        sample: &PerfSample,
        period: i64,
        translator: &mut AddressTranslator,
    ) {
        self.count_period(period);
        if let Some(ip) = sample.ip
            && !self.has_branches()
        {
            let counts = self
                .instruction_samples
                .entry(translator.locate(ip))
                .or_default();
            counts.add(RecordCounts::of_sample(period));
        }
        let thread = self.threads.entry((sample.pid, sample.tid)).or_default();
        thread.add(RecordCounts::of_sample(period.max(1)));
        self.add_branch_stack(sample, period.max(1), translator);
    }

    #[inline]
    pub fn count_period(&mut self, period: i64) {
        self.samples += 1;
        self.period_sum += period as u128;
    }

    /// For a cost that is no sample of perf's.
    pub fn add_cost(&mut self, location: Location, thread: ThreadId, cost: i64) {
        let counts = RecordCounts::of_sample(cost);
        self.instruction_samples
            .entry(location)
            .or_default()
            .add(counts);
        self.threads.entry(thread).or_default().add(counts);
    }

    /// Says where a sample was and, if it has a `time`, when.
    #[inline]
    pub fn place(&mut self, spot: Spot, thread: ThreadId, time: Option<u64>, cost: i64) {
        if let Spot::Stack(leaf) = spot {
            self.paths.stacks.value_mut(leaf).add(thread, cost);
        }
        if let Some(time) = time {
            self.paths.timeline.add(Entry {
                time,
                thread,
                spot,
                samples: 1,
                amount: cost,
            });
        }
    }

    /// The space of each location that it has counted, perhaps several times.
    pub fn spaces(&self) -> impl Iterator<Item = u32> {
        let of_branches = self.branches.keys().flat_map(|key| key.unpack());
        let locations = self.instruction_samples.keys().copied().chain(of_branches);
        locations.map(|location| location.space)
    }

    /// That of all plain samples.
    pub fn cost(&self) -> i64 {
        total(self.instruction_samples.values().map(|counts| counts.cost))
    }

    /// `names` are by thread id. The recording has its period already.
    pub fn store_in(mut self, recording: &mut Recording, names: &FxHashMap<u32, String>) {
        recording.paths = std::mem::take(&mut self.paths);
        for ((pid, tid), samples) in self.threads.drain() {
            let name = names.get(&tid).cloned();
            recording
                .paths
                .threads
                .insert((pid, tid), RecordedThread { name, samples });
        }

        recording.source.has_mispredicts = Some(self.has_predictions);
        let (kind, basis) = if self.has_branches() {
            (ProfileKind::BranchSamples, Basis::Stacks)
        } else {
            (ProfileKind::PlainSamples, Basis::Samples)
        };
        recording.source.kind = Some(kind);
        recording.records = self.into_records(basis);
    }

    /// The code from one branch's target to the next branch's source ran straight through. The
    /// stack lists the newest branch first, so each entry's run ends at the source of the entry
    /// before it.
    #[inline]
    fn add_branch_stack(
        &mut self,
        sample: &PerfSample,
        weight: i64,
        translator: &mut AddressTranslator,
    ) {
        let mut newer_source = Location::OUTSIDE;
        for branch in sample.branches() {
            if branch.is_on_wrong_path() {
                continue;
            }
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
            let mispredicts = weight * i64::from(branch.is_mispredicted());
            self.branches
                .add(key, RecordCounts::of_branches(weight, mispredicts));
            self.has_predictions |= branch.has_prediction();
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
        for (key, counts) in other.branches.into_totals() {
            self.branches.add(key, counts);
        }
        for (instruction, counts) in other.instruction_samples {
            self.instruction_samples
                .entry(instruction)
                .or_default()
                .add(counts);
        }
        for (access, count) in other.accesses {
            *self.accesses.entry(access).or_default() += count;
        }
        for (ids, counts) in other.threads {
            self.threads.entry(ids).or_default().add(counts);
        }
        self.paths.add(other.paths);
        self.samples += other.samples;
        self.period_sum += other.period_sum;
        self.malformed_samples += other.malformed_samples;
        self.has_predictions |= other.has_predictions;
        self
    }

    pub fn has_branches(&self) -> bool {
        self.branches.len() > 0
    }

    pub fn mean_period(&self) -> Option<i64> {
        let mean = self.period_sum.checked_div(self.samples.into())?;
        i64::try_from(mean).ok().filter(|mean| *mean > 0)
    }

    /// Branches and runs come out in units of the mean period.
    fn into_records(self, basis: Basis) -> Vec<Record> {
        let unit = self.mean_period().unwrap_or(1);
        let mut records = Vec::new();
        if self.has_branches() {
            records = branches_and_runs(self.branches);
            restate_in_periods(&mut records, unit);
        } else {
            for (instruction, RecordCounts { count, cost, .. }) in self.instruction_samples {
                records.push(Record {
                    cost,
                    ..Record::at(RecordKind::Sample, instruction, count)
                });
            }
        }

        for (SampledAccess { instruction, data }, count) in self.accesses {
            records.push(Record::new(RecordKind::Memory, instruction, data, count));
        }
        for record in &mut records {
            record.basis = basis;
        }
        records
    }
}

fn branches_and_runs(sums: Sums<BranchAndRun>) -> Vec<Record> {
    let mut records = Vec::with_capacity(sums.len() * 2);
    for (
        key,
        RecordCounts {
            count, mispredicts, ..
        },
    ) in sums.into_totals()
    {
        let [source, target, run_end] = key.unpack();
        records.push(Record::branch(source, target, count, mispredicts));
        if run_end != Location::OUTSIDE {
            records.push(Record {
                origin: source,
                ..Record::new(RecordKind::Run, target, run_end, count)
            });
        }
    }
    records
}

fn restate_in_periods(records: &mut Vec<Record>, period: i64) {
    // With one period for all samples nothing is rounded, and the order does not matter.
    let is_whole = |record: &Record| record.count % period == 0 && record.mispredicts % period == 0;
    if records.par_iter().all(is_whole) {
        records.par_iter_mut().for_each(|record| {
            record.count /= period;
            record.mispredicts /= period;
        });
    } else {
        sum(records);
        rescale(records.iter_mut(), 1, period);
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
