//! The second pass over the records, which adds up the samples. Each core takes the next unread
//! chunk of the file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dynoscope_schemas::RuntimeAddress;
use rayon::prelude::*;

use super::container::Container;
use super::counters::CounterState;
use super::event::{Event, PerfSample};
use super::maps::{AddressTranslator, ProcessMaps, WindowCache, is_kernel};
use super::stacks::{Labels, MappedFiles, StackReader};
use super::survey::{RecordChunk, Survey};
use super::totals::SampleTotals;
use super::wire::{self, PerfRecord, kind};
use crate::core::file::Bytes;
use crate::profile::ReadOptions;
use crate::profile::model::paths::StackFrame;
use crate::profile::model::saturate;
use crate::profile::model::timeline::Spot;

pub struct SamplePass<'a> {
    pub bytes: &'a Bytes,
    pub container: &'a Container,
    pub maps: &'a ProcessMaps,
    pub options: &'a ReadOptions,
    pub survey: &'a Survey,
    pub files: Arc<MappedFiles>,
    pub labels: &'a Labels,
    /// For each event, whether its samples are counted.
    pub is_counted: &'a [bool],
}

impl SamplePass<'_> {
    pub fn sum(&self) -> SampleTotals {
        let chunks = &self.survey.chunks;
        let next_chunk = AtomicUsize::new(0);
        (0..rayon::current_num_threads())
            .into_par_iter()
            .map(|_| self.sum_on_one_core(chunks, &next_chunk))
            .reduce_with(SampleTotals::merge)
            .unwrap_or_default()
    }

    fn sum_on_one_core(&self, chunks: &[RecordChunk], next_chunk: &AtomicUsize) -> SampleTotals {
        let mut totals = SampleTotals::default();
        let mut stacks = StackReader::new(self.files.clone());
        while let Some(chunk) = chunks.get(next_chunk.fetch_add(1, Ordering::Relaxed)) {
            self.add_chunk(chunk, &mut stacks, &mut totals);
            self.bytes.release(chunk.range.clone());
        }
        totals
    }

    fn add_chunk(&self, chunk: &RecordChunk, stacks: &mut StackReader, totals: &mut SampleTotals) {
        let mut windows = WindowCache::default();
        let mut counters = chunk.counters.clone();

        let records = wire::records(self.bytes, chunk.range.clone());
        for record in records.filter(|record| record.kind == kind::SAMPLE) {
            let Some((event, sample)) = self.parse(&record) else {
                totals.malformed_samples += 1;
                continue;
            };
            // The counters move on even if this sample is not wanted.
            let period = self.counted_period(event, &sample, &mut counters);
            if !self.is_wanted(&sample) {
                continue;
            }

            let event = &self.container.events[event];
            let mut translator = if is_in_guest(&record) {
                windows.guest_translator(self.maps)
            } else {
                windows.translator(self.maps, sample.pid, self.time_of(&sample, &record))
            };
            if let (Some(ip), Some(data_address)) = (sample.ip, sample.data_address)
                && event.is_memory()
            {
                totals.add_access(translator.locate(ip), translator.locate(data_address));
            }
            if let Some(period) = period {
                totals.add_sample(&sample, period, &mut translator);
                self.place(
                    event,
                    &sample,
                    period.max(1),
                    stacks,
                    &mut translator,
                    totals,
                );
            }
        }
    }

    #[inline]
    fn place(
        &self,
        event: &Event,
        sample: &PerfSample,
        cost: i64,
        stacks: &mut StackReader,
        translator: &mut AddressTranslator,
        totals: &mut SampleTotals,
    ) {
        let Some(sampled) = sample.ip else {
            return;
        };
        // The cost of a branch stack is known only once the code has been decoded.
        let time = self
            .since_start(sample)
            .filter(|_| sample.branches().next().is_none());
        let spot = if event.has_callers() {
            let deferred = |cookie| {
                self.bytes
                    .get(self.survey.deferred_chains.get(&cookie)?.clone())
            };
            let chain = sample.user_chain(deferred);
            stacks.read_sample(event, sample, sampled, chain, None, translator);
            let frame_at = |address| self.frame_at(address, sample.pid, translator);
            Spot::Stack(stacks.add_to(&mut totals.paths.stacks, frame_at))
        } else if time.is_some() {
            totals.paths.timeline.spot_at(translator.locate(sampled))
        } else {
            return;
        };
        totals.place(spot, (sample.pid, sample.tid), time, cost);
    }

    #[inline]
    fn frame_at(
        &self,
        address: RuntimeAddress,
        pid: u32,
        translator: &mut AddressTranslator,
    ) -> StackFrame {
        let location = translator.locate(address);
        let label = if is_kernel(address) {
            self.labels.of_kernel(address)
        } else if self.files.is_generated(location) {
            self.labels.of_generated(self.maps.lineage(pid), address)
        } else {
            None
        };
        StackFrame { location, label }
    }

    #[inline]
    fn since_start(&self, sample: &PerfSample) -> Option<u64> {
        Some(sample.time?.saturating_sub(self.survey.start?))
    }

    /// How much of the chosen event a sample stands for. It is `None` for a sample of another
    /// event, and 0 if the recording does not say.
    #[inline]
    fn counted_period(
        &self,
        index: usize,
        sample: &PerfSample,
        counters: &mut CounterState,
    ) -> Option<i64> {
        let event = &self.container.events[index];
        if event.reads_counters() {
            let steps = counters.advance(self.container, event, sample);
            let step = steps.iter().find(|step| self.is_counted[step.event])?;
            return Some(saturate(step.period));
        }
        if !self.is_counted[index] {
            return None;
        }
        match sample.period {
            0 => Some(event.fixed_period().unwrap_or(0)),
            period => Some(saturate(period)),
        }
    }

    /// Without timestamps the mappings are ordered by their offsets in the file, so a sample must
    /// be too.
    #[inline]
    fn time_of(&self, sample: &PerfSample, record: &PerfRecord) -> u64 {
        if self.container.has_times() {
            sample.time.unwrap_or(u64::MAX)
        } else {
            record.range.start as u64
        }
    }

    /// Returns the index of the sample's event, and the sample.
    #[inline]
    fn parse<'a>(&self, record: &PerfRecord<'a>) -> Option<(usize, PerfSample<'a>)> {
        let event = self.container.event_of_sample(record.body)?;
        let sample = self.container.events[event].parse_sample(record.body)?;
        Some((event, sample))
    }

    #[inline]
    fn is_wanted(&self, sample: &PerfSample) -> bool {
        let filter = &self.options.filter;
        filter.allows_thread((sample.pid, sample.tid))
            && filter.allows_time(self.since_start(sample))
    }
}

/// The address of a sample in a virtual machine means nothing in the process that hosts it.
fn is_in_guest(record: &PerfRecord) -> bool {
    const MODE_MASK: u16 = 0b111;
    const GUEST_KERNEL: u16 = 4;
    const GUEST_USER: u16 = 5;
    matches!(record.misc & MODE_MASK, GUEST_KERNEL | GUEST_USER)
}
