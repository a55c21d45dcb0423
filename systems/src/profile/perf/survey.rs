//! The first pass over the records, which gathers what must be known before any sample can be
//! counted.

use std::hint::black_box;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::CHUNK_SIZE;
use super::container::Container;
use super::counters::CounterState;
use super::losses::Losses;
use super::maps::MapsBuilder;
use super::threads::ThreadNames;
use super::wire::{self, Cursor, PerfRecord, kind};
use crate::core::file::Bytes;

/// How many records ahead the pass prefetches.
const PREFETCH_DISTANCE: usize = 8;
/// For prefetching, a larger record counts as having this size.
const LARGEST_PREFETCH_STRIDE: usize = 1 << 12;

#[derive(Default)]
pub struct Survey {
    pub mappings: MapsBuilder,
    pub thread_names: ThreadNames,
    /// How many samples each event has. Events that are declared after the last sample have no
    /// entry.
    pub samples_by_event: Vec<u64>,
    /// Consecutive ranges of whole records, for the second pass to share out.
    pub chunks: Vec<RecordChunk>,
    pub losses: Losses,
    /// The time of the earliest sample.
    pub start: Option<u64>,
    /// By cookie, where the user's part of a call chain is that came after its samples.
    pub deferred_chains: FxHashMap<u64, Range<usize>>,
    counters: CounterState,
    pub has_hardware_trace: bool,
    /// Whether a cut-off or malformed record ended the pass early.
    pub is_cut: bool,
}

pub struct RecordChunk {
    pub range: Range<usize>,
    /// The counters as they stood before it.
    pub counters: CounterState,
}

impl Survey {
    /// Reads every record. Those that stand in for the header in pipe mode go to `container`.
    pub fn take(bytes: &Bytes, container: &mut Container) -> Self {
        let mut survey = Self::default();
        let mut chunk = container.data.start..container.data.start;
        let mut counters = CounterState::default();

        for record in wire::records(bytes, container.data.clone()) {
            survey.add(&record, container);
            prefetch_after(&record, bytes);

            chunk.end = record.range.end;
            if chunk.len() >= CHUNK_SIZE {
                survey.chunks.push(RecordChunk {
                    range: chunk.clone(),
                    counters,
                });
                counters = survey.counters.clone();
                bytes.release(chunk.clone());
                chunk.start = chunk.end;
            }
        }

        survey.is_cut = chunk.end < container.data.end;
        survey.chunks.push(RecordChunk {
            range: chunk,
            counters,
        });
        survey
    }

    #[inline]
    fn add(&mut self, record: &PerfRecord, container: &mut Container) {
        match record.kind {
            kind::SAMPLE => self.add_sample(record.body, container),
            kind::MMAP | kind::MMAP2 => self.mappings.add(record, container.time_of(record)),
            kind::COMM | kind::FORK => {
                self.mappings.add(record, container.time_of(record));
                self.thread_names.add(record, container.time_of(record));
            }
            kind::LOST | kind::LOST_SAMPLES | kind::THROTTLE | kind::UNTHROTTLE => {
                self.losses.add(record.kind, record.misc, record.body);
            }
            kind::CALLCHAIN_DEFERRED => _ = self.add_deferred_chain(record),
            kind::AUXTRACE => self.has_hardware_trace = true,
            _ => container.add_header_record(record),
        }
    }

    /// After its header, the record has a cookie, a count and the addresses.
    fn add_deferred_chain(&mut self, record: &PerfRecord) -> Option<()> {
        const ADDRESSES: usize = 24;

        let mut body = Cursor(record.body);
        let (cookie, count) = (body.u64()?, body.u64()?);
        let start = record.range.start + ADDRESSES;
        self.deferred_chains
            .insert(cookie, start..start + body.words(count)?.len());
        Some(())
    }

    #[inline]
    fn add_sample(&mut self, body: &[u8], container: &Container) {
        self.samples_by_event.resize(container.events.len(), 0);
        let Some(index) = container.event_of_sample(body) else {
            return;
        };
        let event = &container.events[index];
        if let Some(time) = event.time_of_sample(body) {
            self.start = Some(self.start.map_or(time, |start| start.min(time)));
        }
        if !event.reads_counters() {
            self.samples_by_event[index] += 1;
        } else if let Some(sample) = event.parse_sample(body) {
            for step in self.counters.advance(container, event, &sample) {
                self.samples_by_event[step.event] += 1;
            }
        }
    }
}

/// Each record's header says where the next is, so each would wait for memory. Samples are mostly
/// of one size, which makes it possible to guess where a later header lies and load it early.
#[inline]
fn prefetch_after(record: &PerfRecord, bytes: &[u8]) {
    let stride = record.range.len().min(LARGEST_PREFETCH_STRIDE);
    let guess = record.range.end + PREFETCH_DISTANCE * stride;
    black_box(bytes.get(guess).copied());
}
