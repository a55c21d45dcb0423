//! Sums the samples of a recording, each core taking the next stretch of the file.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use dynoscope_schemas::{Basis, RecordKind, RuntimeAddress};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::container::Container;
use super::event::Sample;
use super::maps::{Maps, View, Window, is_kernel};
use super::wire::{self, Cursor, kind};
use crate::core::file::Bytes;
use crate::profile::ReadOptions;
use crate::profile::model::{Location, Record};
use crate::profile::sums::Sums;

pub struct Job<'a> {
    pub bytes: &'a Bytes,
    pub container: &'a Container,
    pub maps: &'a Maps,
    pub options: &'a ReadOptions,
    /// By event: whether it is the chosen one.
    pub counted: &'a [bool],
}

/// A taken branch and the end of the run that it started, packed so that the table stays in cache longer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Trace {
    offsets: [u64; 3],
    spaces: u64,
}

impl Trace {
    #[inline]
    fn new(locations: [Location; 3]) -> Self {
        let spaces = locations.iter().fold(0, |packed, location| {
            packed << 16 | u64::from(location.space)
        });
        Self {
            offsets: locations.map(|location| location.offset),
            spaces,
        }
    }

    fn locations(self) -> [Location; 3] {
        [0, 1, 2].map(|at| Location {
            space: (self.spaces >> (32 - 16 * at) & 0xffff) as u32,
            offset: self.offsets[at],
        })
    }
}

#[derive(Default)]
pub struct Totals {
    traces: Sums<Trace>,
    addresses: FxHashMap<Location, i64>,
    accesses: FxHashMap<(Location, Location), i64>,
    pub samples: u64,
    periods: u128,
    pub malformed: usize,
}

impl Job<'_> {
    pub fn sum(&self, stretches: &[Range<usize>]) -> Totals {
        let next = AtomicUsize::new(0);
        let work = |_| {
            let mut totals = Totals::default();
            while let Some(stretch) = stretches.get(next.fetch_add(1, Ordering::Relaxed)) {
                self.add_stretch(stretch.clone(), &mut totals);
                self.bytes.release(stretch.clone());
            }
            totals
        };
        (0..rayon::current_num_threads())
            .into_par_iter()
            .map(work)
            .reduce_with(Totals::merge)
            .unwrap_or_default()
    }

    fn add_stretch(&self, stretch: Range<usize>, totals: &mut Totals) {
        let mut known_windows: FxHashMap<Option<View>, Vec<Window>> = FxHashMap::default();
        let has_times = self.container.has_times();
        for record in
            wire::records(self.bytes, stretch).filter(|record| record.kind == kind::SAMPLE)
        {
            let parse =
                |index: usize| Some((index, self.container.events[index].sample(record.body)?));
            let Some((event, sample)) = self.container.event_of_sample(record.body).and_then(parse)
            else {
                totals.malformed += 1;
                continue;
            };
            let allows = |wanted: &[u32], id| wanted.is_empty() || wanted.contains(&id);
            if !allows(&self.options.pids, sample.pid) || !allows(&self.options.tids, sample.tid) {
                continue;
            }
            let time = if has_times {
                sample.time.unwrap_or(u64::MAX)
            } else {
                record.range.start as u64
            };
            let view = self.maps.view(sample.pid, time);
            let windows = known_windows.entry(view).or_default();
            let mut locate = |address: RuntimeAddress| {
                windows
                    .iter()
                    .find_map(|window| window.translate(address))
                    .unwrap_or_else(|| {
                        windows.push(self.maps.window(view, address));
                        windows[windows.len() - 1]
                            .translate(address)
                            .unwrap_or(Location::OUTSIDE)
                    })
            };
            if let (Some(ip), Some(data), true) = (
                sample.ip,
                sample.data_address,
                self.container.events[event].is_memory(),
            ) {
                let (ip, data) = (locate(RuntimeAddress(ip)), locate(RuntimeAddress(data)));
                // Only a binary's own data is of use, and heap addresses have no bound.
                *totals
                    .accesses
                    .entry((
                        ip,
                        if data.space == ip.space {
                            data
                        } else {
                            Location::OUTSIDE
                        },
                    ))
                    .or_default() += 1;
            }
            if self.counted[event] {
                totals.add(&sample, locate);
            }
        }
    }
}

impl Totals {
    #[inline]
    fn add(&mut self, sample: &Sample, mut locate: impl FnMut(RuntimeAddress) -> Location) {
        self.samples += 1;
        self.periods += u128::from(sample.period);
        if let Some(ip) = sample.ip.filter(|_| !self.has_branches()) {
            *self
                .addresses
                .entry(locate(RuntimeAddress(ip)))
                .or_default() += 1;
        }
        let mut run_end = Location::OUTSIDE;
        for entry in sample.branches {
            let [from, to, flags] =
                [0, 8, 16].map(|offset| Cursor(entry).u64_at(offset).unwrap_or(0));
            if from == 0 && to == 0 {
                run_end = Location::OUTSIDE;
                continue;
            }
            let (from, to) = (RuntimeAddress(from), RuntimeAddress(to));
            let (source, target) = (locate(from), locate(to));
            // A trip through the kernel resumes where it left, so the run around it is one run.
            let in_user_code = !is_kernel(from) && !is_kernel(to);
            let end = if in_user_code {
                std::mem::replace(&mut run_end, source)
            } else {
                Location::OUTSIDE
            };
            self.traces
                .add(Trace::new([source, target, end]), 1, flags as i64 & 1);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        other
            .traces
            .into_sums()
            .for_each(|(trace, count, mispredicts)| self.traces.add(trace, count, mispredicts));
        other
            .addresses
            .into_iter()
            .for_each(|(at, count)| *self.addresses.entry(at).or_default() += count);
        other
            .accesses
            .into_iter()
            .for_each(|(ends, count)| *self.accesses.entry(ends).or_default() += count);
        self.samples += other.samples;
        self.periods += other.periods;
        self.malformed += other.malformed;
        self
    }

    pub fn has_branches(&self) -> bool {
        self.traces.len() > 0
    }

    pub fn mean_period(&self) -> Option<i64> {
        self.periods
            .checked_div(self.samples.into())?
            .try_into()
            .ok()
            .filter(|period| *period > 0)
    }

    pub fn into_records(self, basis: Basis) -> Vec<Record> {
        let mut records = Vec::with_capacity(self.traces.len() * 2);
        let mut add = |record| records.push(Record { basis, ..record });
        if !self.has_branches() {
            self.addresses
                .into_iter()
                .for_each(|(at, count)| add(Record::at(RecordKind::Sample, at, count)));
        }
        for (trace, count, mispredicts) in self.traces.into_sums() {
            let [from, to, end] = trace.locations();
            add(Record::branch(from, to, count, mispredicts));
            if end != Location::OUTSIDE {
                add(Record {
                    origin: from,
                    ..Record::new(RecordKind::Run, to, end, count)
                });
            }
        }
        self.accesses
            .into_iter()
            .for_each(|((ip, data), count)| add(Record::new(RecordKind::Memory, ip, data, count)));
        records
    }
}
