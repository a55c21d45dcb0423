//! Reads many profiles into one. Each core adds up its share of the files, and then the shares are added up.

use rayon::prelude::*;

use super::combine::require_alike;
use super::model::{Key, Record, Source, Spaces};
use super::open::{self, Scratch};
use super::sums::Sums;
use super::{Profile, ReadOptions};
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};

/// With this many files to each core, splitting a file over the cores gains nothing.
const MANY_FILES: usize = 4;

/// Files of one group, format and period become one source. Returns the group of each source too.
pub fn gather(files: &[(usize, Input)], options: &ReadOptions) -> Result<(Profile, Vec<usize>)> {
    let threads = rayon::current_num_threads();
    let length = files.len().div_ceil(threads).max(1);
    let cores = if length >= MANY_FILES { 1 } else { threads };
    let read = |own: &[(usize, Input)]| Share::read(own, options, cores, files.len() > 1);
    let (mut sources, mut diagnostics, mut all) = (Sources::default(), Vec::new(), None::<Summed>);
    for mut share in files.par_chunks(length).map(read).collect::<Vec<_>>() {
        // In the order of the files, so that an error does not depend on where a share ends.
        let mut ids = vec![0; share.sources.0.len()];
        for (own_id, source) in share.recordings {
            sources
                .0
                .iter()
                .try_for_each(|(_, earlier)| require_alike(earlier, &source))?;
            ids[own_id as usize] = sources.add(share.sources.0[own_id as usize].0, source);
        }
        share.failure.map_or(Ok(()), Err)?;
        diagnostics.extend(share.diagnostics);
        match &mut all {
            None => all = Some(share.summed),
            Some(all) => {
                let mut records = share.summed.take_records();
                all.add(share.summed.spaces, &mut records, &ids);
            }
        }
    }
    let (mut all, (groups, sources)) = (all.unwrap_or_default(), sources.0.into_iter().unzip());
    Ok((
        Profile {
            sources,
            records: all.take_records(),
            spaces: all.spaces,
            diagnostics,
        },
        groups,
    ))
}

/// Each with its group.
#[derive(Default)]
struct Sources(Vec<(usize, Source)>);

impl Sources {
    fn add(&mut self, group: usize, source: Source) -> u32 {
        let is_same = |(own, known): &(usize, Source)| {
            (*own, &known.format, known.period) == (group, &source.format, source.period)
        };
        let id = self.0.iter().position(is_same).unwrap_or(self.0.len());
        match self.0.get_mut(id) {
            Some((_, known)) => {
                (known.kind, known.event) = (
                    known.kind.or(source.kind),
                    known.event.take().or(source.event),
                )
            }
            None => self.0.push((group, source)),
        }
        id as u32
    }
}

/// Consecutive files, as far as the first that cannot be read.
#[derive(Default)]
struct Share {
    sources: Sources,
    /// What each said of itself, and which of `sources` it went to.
    recordings: Vec<(u32, Source)>,
    summed: Summed,
    diagnostics: Vec<Diagnostic>,
    failure: Option<Error>,
}

impl Share {
    fn read(files: &[(usize, Input)], options: &ReadOptions, cores: usize, adds_up: bool) -> Self {
        let (mut share, mut buffer) = (Self::default(), Vec::new());
        share.summed.sums = adds_up.then(Sums::default);
        let read_file = |(group, file): &(usize, Input)| {
            let scratch = Scratch {
                spaces: &mut share.summed.spaces,
                records: &mut buffer,
                cores,
            };
            for recording in open::read(file, options, scratch)? {
                let id = share.sources.add(*group, recording.source.clone());
                share.recordings.push((id, recording.source));
                share.diagnostics.extend(recording.diagnostics);
                buffer = recording.records;
                share.summed.add(recording.spaces, &mut buffer, &[id]);
            }
            Ok(())
        };
        share.failure = files.iter().try_for_each(read_file).err();
        share
    }
}

#[derive(Default)]
struct Summed {
    spaces: Spaces,
    /// Where the records go if there are several files.
    sums: Option<Sums<Key>>,
    records: Vec<Record>,
}

impl Summed {
    /// Empties `records`, which refer to these spaces and, by position, to these sources.
    fn add(&mut self, spaces: Spaces, records: &mut Vec<Record>, sources: &[u32]) {
        self.spaces.adopt(spaces, records);
        if sources != [0] {
            records
                .iter_mut()
                .for_each(|record| record.source = sources[record.source as usize]);
        }
        match &mut self.sums {
            Some(sums) => records
                .drain(..)
                .for_each(|record| sums.add(record.key(), record.count, record.mispredicts)),
            None if self.records.is_empty() => std::mem::swap(&mut self.records, records),
            None => self.records.append(records),
        }
    }

    fn take_records(&mut self) -> Vec<Record> {
        match self.sums.take() {
            Some(sums) => sums.into_sums().map(Record::from_sum).collect(),
            None => std::mem::take(&mut self.records),
        }
    }
}
