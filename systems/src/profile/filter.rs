//! Narrows a recording to some of its threads, or to a stretch of its time.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use dynoscope_schemas::{Basis, RecordKind};
use rustc_hash::FxHashMap;

use super::model::paths::{RecordedPaths, RecordedThread};
use super::model::timeline::{Entry, NO_TIME, Spot, ThreadId};
use super::model::{Location, Record, RecordCounts, Recording};
use crate::core::{Error, Result};

#[derive(Clone, Default)]
pub struct SampleFilter {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    /// In nanoseconds from the start of the recording.
    pub time: Option<Range<u64>>,
}

impl SampleFilter {
    pub fn is_empty(&self) -> bool {
        self.flags().is_empty()
    }

    /// Those that were given, for a message.
    pub fn flags(&self) -> String {
        let flags = [
            (!self.pids.is_empty()).then_some("--pid"),
            (!self.tids.is_empty()).then_some("--tid"),
            self.time.as_ref().map(|_| "--time"),
        ];
        Vec::from_iter(flags.into_iter().flatten()).join(" and ")
    }

    #[inline]
    pub(super) fn allows_thread(&self, (pid, tid): ThreadId) -> bool {
        let allows = |wanted: &[u32], id| wanted.is_empty() || wanted.contains(&id);
        allows(&self.pids, pid) && allows(&self.tids, tid)
    }

    #[inline]
    pub(super) fn allows_time(&self, time: Option<u64>) -> bool {
        let wanted = self.time.as_ref();
        wanted.is_none_or(|wanted| time.is_some_and(|time| wanted.contains(&time)))
    }

    pub(super) fn nothing_left(&self, path: impl AsRef<Path>, remedy: &str) -> Error {
        Error::in_file(
            path,
            format_args!("no sample has that {}", self.flags()),
            remedy,
        )
    }

    /// A wait is cut to the part of it that is wanted.
    fn part_of(&self, mut entry: Entry) -> Option<Entry> {
        if let (Spot::Wait(_), Some(wanted)) = (entry.spot, &self.time) {
            let end = entry
                .time
                .saturating_add_signed(entry.amount)
                .min(wanted.end);
            entry.time = entry.time.max(wanted.start);
            entry.amount = end.checked_sub(entry.time).filter(|length| *length > 0)? as i64;
        }
        let time = Some(entry.time).filter(|time| *time != NO_TIME);
        (self.allows_thread(entry.thread) && self.allows_time(time)).then_some(entry)
    }

    /// Makes a stored recording again, from the entries of its timeline that are wanted.
    pub(super) fn narrow(&self, recording: &mut Recording) -> Result<()> {
        let old = std::mem::take(&mut recording.paths);
        let entries = old.timeline.entries();
        let timed = entries
            .iter()
            .map(|entry| i64::from(entry.samples))
            .sum::<i64>();
        let records = &recording.records;
        if entries.is_empty()
            || records
                .iter()
                .any(|record| record.kind != RecordKind::Sample)
            || timed != super::weight(records)
        {
            let cause = format_args!(
                "{} needs the table `samples`, which only plain samples with their times make",
                self.flags()
            );
            let remedy = "narrow the perf.data itself, or record with --event cpu-clock";
            return Err(Error::in_file(&recording.source.path, cause, remedy));
        }

        let mut narrowed = Narrowed::default();
        narrowed.paths.origin = old.origin;
        narrowed.paths.timeline.has_waits = old.timeline.has_waits;
        for entry in entries.iter().filter_map(|entry| self.part_of(*entry)) {
            narrowed.add(entry, &old);
        }
        if narrowed.paths.timeline.entries().is_empty() {
            let times = entries.iter().map(|entry| entry.time);
            let last = times.filter(|time| *time != NO_TIME).max().unwrap_or(0);
            let remedy = format!(
                "the last is at {:.3} s, and the table `threads` has the ids",
                Duration::from_nanos(last).as_secs_f64()
            );
            return Err(self.nothing_left(&recording.source.path, &remedy));
        }

        let record = |(location, counts): (Location, RecordCounts)| Record {
            basis: Basis::Samples,
            cost: counts.cost,
            ..Record::at(RecordKind::Sample, location, counts.count)
        };
        recording.records = narrowed.costs.into_iter().map(record).collect();
        recording.paths = narrowed.paths;
        Ok(())
    }
}

#[derive(Default)]
struct Narrowed {
    paths: RecordedPaths,
    costs: FxHashMap<Location, RecordCounts>,
    /// By node of the old stacks.
    new_ids: FxHashMap<u32, u32>,
}

impl Narrowed {
    fn add(&mut self, mut entry: Entry, old: &RecordedPaths) {
        let mut counts = RecordCounts {
            count: entry.samples.into(),
            mispredicts: 0,
            cost: entry.amount,
        };
        match entry.spot {
            Spot::Wait(id) => {
                entry.spot = Spot::Wait(self.copy_stack(id, old));
                counts = RecordCounts::default();
            }
            Spot::Stack(id) => {
                let leaf = self.copy_stack(id, old);
                entry.spot = Spot::Stack(leaf);
                self.paths
                    .stacks
                    .value_mut(leaf)
                    .add(entry.thread, entry.amount);
                self.costs
                    .entry(old.stacks[id as usize].key.location)
                    .or_default()
                    .add(counts);
            }
            Spot::Alone(id) => {
                let location = old.timeline.places[id as usize].key;
                entry.spot = self.paths.timeline.spot_at(location);
                self.costs.entry(location).or_default().add(counts);
            }
        }
        self.paths.timeline.add(entry);

        let unseen = || RecordedThread {
            name: old
                .threads
                .get(&entry.thread)
                .and_then(|known| known.name.clone()),
            samples: RecordCounts::default(),
        };
        let thread = self
            .paths
            .threads
            .entry(entry.thread)
            .or_insert_with(unseen);
        thread.samples.add(counts);
    }

    fn copy_stack(&mut self, id: u32, old: &RecordedPaths) -> u32 {
        *self.new_ids.entry(id).or_insert_with(|| {
            let frames: Vec<_> = old
                .stacks
                .path_up(id)
                .map(|node| node.key.clone())
                .collect();
            let leaf = self.paths.stacks.path(frames.into_iter().rev());
            leaf.expect("a node is on its own path")
        })
    }
}
