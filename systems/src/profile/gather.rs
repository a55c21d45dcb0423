//! Reads many profile files into one set of records.
//!
//! Each core adds up a batch of consecutive files, and then the batches are added up.

use std::mem;

use rayon::prelude::*;

use super::ReadOptions;
use super::combine::require_alike;
use super::formats::{self, ReadContext};
use super::model::paths::RecordedPaths;
use super::model::{Record, RecordKey, Source, Spaces};
use super::notes::RecordingNotes;
use super::sums::Sums;
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};

/// With this many files to each core, splitting a file over the cores gains nothing.
const MANY_FILES: usize = 4;

/// A file to read. Files of one group, format and period become one source.
pub struct GroupedFile {
    pub group: usize,
    pub input: Input,
}

/// A source, and the group of the files that it sums.
pub struct GroupedSource {
    pub group: usize,
    pub source: Source,
}

/// The sum of the files.
pub struct GatheredFiles {
    pub sources: Vec<GroupedSource>,
    pub spaces: Spaces,
    pub records: Vec<Record>,
    pub paths: RecordedPaths,
    pub diagnostics: Vec<Diagnostic>,
    pub notes: RecordingNotes,
}

pub fn read_files(files: &[GroupedFile], options: &ReadOptions) -> Result<GatheredFiles> {
    let threads = rayon::current_num_threads();
    let batch_size = files.len().div_ceil(threads).max(1);
    let cores_per_file = if batch_size >= MANY_FILES { 1 } else { threads };

    let batches: Vec<FileBatch> = files
        .par_chunks(batch_size)
        .map(|batch_files| {
            let mut batch = FileBatch::new(RecordAccumulator::for_files(files.len()));
            batch.failure = batch.read(batch_files, options, cores_per_file).err();
            batch
        })
        .collect();
    add_up_batches(batches)
}

/// Checks the files in their given order, so that an error does not depend on where a batch ends.
fn add_up_batches(batches: Vec<FileBatch>) -> Result<GatheredFiles> {
    let mut sources = Vec::new();
    let mut diagnostics = Vec::new();
    let mut notes = RecordingNotes::default();
    let mut total: Option<RecordAccumulator> = None;
    for mut batch in batches {
        let source_ids = batch.add_sources_to(&mut sources)?;
        if let Some(failure) = batch.failure {
            return Err(failure);
        }
        diagnostics.extend(batch.diagnostics);
        notes.add(batch.notes);

        match &mut total {
            // The sources of the first batch keep their ids.
            None => total = Some(batch.accumulator),
            Some(total) => {
                let (spaces, mut records, paths) = batch.accumulator.finish();
                total.add(spaces, &mut records, paths, &source_ids);
            }
        }
    }

    let (spaces, records, paths) = total.map(RecordAccumulator::finish).unwrap_or_default();
    Ok(GatheredFiles {
        sources,
        spaces,
        records,
        paths,
        diagnostics,
        notes,
    })
}

/// Returns the id of the source with the same group, format and period, adding one if there is
/// none.
fn add_source(sources: &mut Vec<GroupedSource>, group: usize, source: Source) -> u32 {
    let position = sources.iter().position(|known| {
        known.group == group
            && known.source.format == source.format
            && known.source.period == source.period
    });
    let Some(id) = position else {
        sources.push(GroupedSource { group, source });
        return sources.len() as u32 - 1;
    };

    let known = &mut sources[id].source;
    known.kind = known.kind.or(source.kind);
    known.event = known.event.take().or(source.event);
    known.has_mispredicts = match (known.has_mispredicts, source.has_mispredicts) {
        (Some(earlier), Some(later)) => Some(earlier && later),
        (earlier, later) => earlier.or(later),
    };
    known.ending = known.ending.max(source.ending);
    known.is_carried |= source.is_carried;
    known.mapped_files.extend(source.mapped_files);
    id as u32
}

/// The sum of consecutive files, as far as the first that cannot be read.
struct FileBatch {
    sources: Vec<GroupedSource>,
    /// One for each recording, in the order of the files.
    declarations: Vec<DeclaredSource>,
    accumulator: RecordAccumulator,
    diagnostics: Vec<Diagnostic>,
    notes: RecordingNotes,
    failure: Option<Error>,
}

/// What one recording said of itself, before it was added to a source of its batch.
struct DeclaredSource {
    source: Source,
    id_in_batch: usize,
}

impl FileBatch {
    fn new(accumulator: RecordAccumulator) -> Self {
        Self {
            sources: Vec::new(),
            declarations: Vec::new(),
            accumulator,
            diagnostics: Vec::new(),
            notes: RecordingNotes::default(),
            failure: None,
        }
    }

    fn read(&mut self, files: &[GroupedFile], options: &ReadOptions, cores: usize) -> Result<()> {
        let mut record_buffer = Vec::new();
        for file in files {
            let context = ReadContext {
                spaces: &mut self.accumulator.spaces,
                record_buffer: &mut record_buffer,
                cores,
            };
            for recording in formats::read(&file.input, options, context)? {
                let id = add_source(&mut self.sources, file.group, recording.source.clone());
                self.declarations.push(DeclaredSource {
                    source: recording.source,
                    id_in_batch: id as usize,
                });
                self.diagnostics.extend(recording.diagnostics);
                self.notes.add(recording.notes);

                record_buffer = recording.records;
                self.accumulator
                    .add(recording.spaces, &mut record_buffer, recording.paths, &[id]);
            }
        }
        Ok(())
    }

    /// Checks that each recording is like those before it. Returns the id in `sources` of each
    /// source of the batch.
    fn add_sources_to(&mut self, sources: &mut Vec<GroupedSource>) -> Result<Vec<u32>> {
        let mut ids = vec![0; self.sources.len()];
        for declared in mem::take(&mut self.declarations) {
            for earlier in sources.iter() {
                require_alike(&earlier.source, &declared.source)?;
            }
            let group = self.sources[declared.id_in_batch].group;
            ids[declared.id_in_batch] = add_source(sources, group, declared.source);
        }
        Ok(ids)
    }
}

/// Records from several recordings, renumbered to refer to one list of spaces.
struct RecordAccumulator {
    spaces: Spaces,
    store: RecordStore,
    paths: RecordedPaths,
}

enum RecordStore {
    /// The records of a lone file, as it gave them.
    Listed(Vec<Record>),
    /// The records of several files, added up as they come so that memory does not grow with the
    /// number of files.
    Summed(Sums<RecordKey>),
}

impl RecordAccumulator {
    fn for_files(file_count: usize) -> Self {
        let store = if file_count > 1 {
            RecordStore::Summed(Sums::default())
        } else {
            RecordStore::Listed(Vec::new())
        };
        Self {
            spaces: Spaces::default(),
            store,
            paths: RecordedPaths::default(),
        }
    }

    /// Empties `records`. Their locations refer to `spaces`, and their sources are indexes into
    /// `source_ids`.
    fn add(
        &mut self,
        spaces: Spaces,
        records: &mut Vec<Record>,
        mut paths: RecordedPaths,
        source_ids: &[u32],
    ) {
        self.spaces.adopt(spaces, records, &mut paths);
        self.paths.add(paths);
        let keeps_source_ids = source_ids == [0];
        if !keeps_source_ids {
            for record in records.iter_mut() {
                record.source = source_ids[record.source as usize];
            }
        }

        match &mut self.store {
            RecordStore::Listed(list) if list.is_empty() => mem::swap(list, records),
            RecordStore::Listed(list) => list.append(records),
            RecordStore::Summed(sums) => {
                for record in records.drain(..) {
                    sums.add(record.key(), record.counts());
                }
            }
        }
    }

    fn finish(self) -> (Spaces, Vec<Record>, RecordedPaths) {
        let records = match self.store {
            RecordStore::Listed(list) => list,
            RecordStore::Summed(sums) => {
                let totals = sums.into_totals();
                totals
                    .map(|(key, counts)| Record::from_key(key, counts))
                    .collect()
            }
        };
        (self.spaces, records, self.paths)
    }
}
