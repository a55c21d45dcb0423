//! The first pass over the records, which gathers what must be known before any sample can be
//! counted.

use std::hint::black_box;
use std::ops::Range;

use super::CHUNK_SIZE;
use super::container::Container;
use super::counters::CounterState;
use super::maps::MapsBuilder;
use super::threads::ThreadNames;
use super::wire::{self, Cursor, PerfRecord, kind};
use crate::core::file::Bytes;

/// How many records ahead the pass prefetches.
const PREFETCH_DISTANCE: usize = 8;
/// For prefetching, a larger record counts as having this size.
const LARGEST_PREFETCH_STRIDE: usize = 1 << 12;

/// The bit of a `LOST_SAMPLES` record's `misc` that says that the user's filter dropped them.
const MISC_FILTERED: u16 = 1 << 15;

#[derive(Default)]
pub struct Survey {
    pub mappings: MapsBuilder,
    pub thread_names: ThreadNames,
    /// How many samples each event has. Events that are declared after the last sample have no
    /// entry.
    pub samples_by_event: Vec<u64>,
    /// Consecutive ranges of whole records, for the second pass to share out.
    pub chunks: Vec<RecordChunk>,
    /// What the kernel dropped for lack of room, by its own notices.
    lost_records: u64,
    /// What the hardware dropped. Newer versions of perf also repeat `lost_records` here.
    lost_samples: u64,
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
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_samples)
    }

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
            kind::LOST => {
                // The count follows the event's id.
                let count = Cursor(record.body).u64_at(8).unwrap_or(0);
                self.lost_records = self.lost_records.saturating_add(count);
            }
            kind::LOST_SAMPLES if record.misc & MISC_FILTERED == 0 => {
                let count = Cursor(record.body).u64().unwrap_or(0);
                self.lost_samples = self.lost_samples.saturating_add(count);
            }
            kind::AUXTRACE => self.has_hardware_trace = true,
            _ => container.add_header_record(record),
        }
    }

    #[inline]
    fn add_sample(&mut self, body: &[u8], container: &Container) {
        self.samples_by_event.resize(container.events.len(), 0);
        let Some(index) = container.event_of_sample(body) else {
            return;
        };
        let event = &container.events[index];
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
