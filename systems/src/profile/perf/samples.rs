//! The second pass over the records, which adds up the samples. Each core takes the next unread
//! chunk of the file.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::container::Container;
use super::event::PerfSample;
use super::maps::{ProcessMaps, WindowCache};
use super::totals::SampleTotals;
use super::wire::{self, PerfRecord, kind};
use crate::core::file::Bytes;
use crate::profile::ReadOptions;

pub struct SamplePass<'a> {
    pub bytes: &'a Bytes,
    pub container: &'a Container,
    pub maps: &'a ProcessMaps,
    pub options: &'a ReadOptions,
    /// For each event, whether its samples are counted.
    pub is_counted: &'a [bool],
}

impl SamplePass<'_> {
    pub fn sum(&self, chunks: &[Range<usize>]) -> SampleTotals {
        let next_chunk = AtomicUsize::new(0);
        (0..rayon::current_num_threads())
            .into_par_iter()
            .map(|_| self.sum_on_one_core(chunks, &next_chunk))
            .reduce_with(SampleTotals::merge)
            .unwrap_or_default()
    }

    fn sum_on_one_core(&self, chunks: &[Range<usize>], next_chunk: &AtomicUsize) -> SampleTotals {
        let mut totals = SampleTotals::default();
        while let Some(chunk) = chunks.get(next_chunk.fetch_add(1, Ordering::Relaxed)) {
            self.add_chunk(chunk.clone(), &mut totals);
            self.bytes.release(chunk.clone());
        }
        totals
    }

    fn add_chunk(&self, chunk: Range<usize>, totals: &mut SampleTotals) {
        let mut windows = WindowCache::new(self.maps);
        let has_times = self.container.has_times();

        let records = wire::records(self.bytes, chunk);
        for record in records.filter(|record| record.kind == kind::SAMPLE) {
            let Some((event, sample)) = self.parse(&record) else {
                totals.malformed_samples += 1;
                continue;
            };
            if !self.is_wanted(&sample) {
                continue;
            }

            // Without timestamps the mappings are ordered by their offsets in the file, so the
            // sample must be too.
            let time = if has_times {
                sample.time.unwrap_or(u64::MAX)
            } else {
                record.range.start as u64
            };
            let mut translator = windows.translator(sample.pid, time);
            if let (Some(ip), Some(data_address)) = (sample.ip, sample.data_address)
                && self.container.events[event].is_memory()
            {
                totals.add_access(translator.locate(ip), translator.locate(data_address));
            }
            if self.is_counted[event] {
                totals.add_sample(&sample, &mut translator);
            }
        }
    }

    /// Returns the index of the sample's event, and the sample.
    #[inline]
    fn parse<'a>(&self, record: &PerfRecord<'a>) -> Option<(usize, PerfSample<'a>)> {
        let event = self.container.event_of_sample(record.body)?;
        let sample = self.container.events[event].parse_sample(record.body)?;
        Some((event, sample))
    }

    /// Whether `--pid` and `--tid` let a sample through.
    #[inline]
    fn is_wanted(&self, sample: &PerfSample) -> bool {
        let allows = |wanted: &[u32], id| wanted.is_empty() || wanted.contains(&id);
        allows(&self.options.pids, sample.pid) && allows(&self.options.tids, sample.tid)
    }
}
