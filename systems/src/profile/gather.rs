//! Reads many profiles into one. Each core adds up its share of the files, and then the shares are added up.

use rayon::prelude::*;

use super::combine::require_alike;
use super::model::{Key, Record, Source, Spaces};
use super::open::{self, Scratch};
use super::sums::Sums;
use super::{Profile, ReadOptions};
use crate::file::Input;
use crate::{Diagnostic, Result};

/// With this many files to each core, splitting a file over the cores gains nothing.
const MANY_FILES: usize = 4;

/// Files of one group, format and period become one source. Returns the group of each source too.
pub fn gather(files: &[(usize, Input)], options: &ReadOptions) -> Result<(Profile, Vec<usize>)> {
    let threads = rayon::current_num_threads();
    let share = files.len().div_ceil(threads).max(1);
    let (cores, shares_sources) =
        (if share >= MANY_FILES { 1 } else { threads }, files.windows(2).any(|pair| pair[0].0 == pair[1].0));
    let read_share = |files: &[(usize, Input)]| {
        let mut gathered = Gathered { sums: shares_sources.then(Sums::default), ..Gathered::default() };
        let mut buffer = Vec::new();
        for (group, file) in files {
            let scratch = Scratch { spaces: &mut gathered.spaces, records: &mut buffer, cores };
            for recording in open::read(file, options, scratch)? {
                buffer = gathered.add(vec![(*group, recording.source)], recording.spaces, recording.records)?;
                gathered.diagnostics.extend(recording.diagnostics);
            }
        }
        Ok(gathered)
    };
    let mut shares = files.par_chunks(share).map(read_share).collect::<Vec<Result<_>>>().into_iter();
    let mut all = shares.next().transpose()?.unwrap_or_default();
    for share in shares {
        let mut share = share?;
        let records = share.take_records();
        all.add(share.sources, share.spaces, records)?;
        all.diagnostics.extend(share.diagnostics);
    }
    let records = all.take_records();
    let (groups, sources) = all.sources.into_iter().unzip();
    Ok((Profile { sources, spaces: all.spaces, records, diagnostics: all.diagnostics }, groups))
}

#[derive(Default)]
struct Gathered {
    /// Each with its group.
    sources: Vec<(usize, Source)>,
    spaces: Spaces,
    /// Where the records go if several files can hold the same one.
    sums: Option<Sums<Key>>,
    records: Vec<Record>,
    diagnostics: Vec<Diagnostic>,
}

impl Gathered {
    /// Takes in records with the sources and spaces that they refer to, and returns their emptied buffer.
    fn add(&mut self, sources: Vec<(usize, Source)>, spaces: Spaces, mut records: Vec<Record>) -> Result<Vec<Record>> {
        let ids =
            sources.into_iter().map(|(group, source)| self.add_source(group, source)).collect::<Result<Vec<_>>>()?;
        self.spaces.adopt(spaces, &mut records);
        if !ids.iter().copied().eq(0..ids.len() as u32) {
            records.iter_mut().for_each(|record| record.source = ids[record.source as usize]);
        }
        match &mut self.sums {
            Some(sums) => records.drain(..).for_each(|record| sums.add(record.key(), record.count, record.mispredicts)),
            None if self.records.is_empty() => std::mem::swap(&mut self.records, &mut records),
            None => self.records.append(&mut records),
        }
        Ok(records)
    }

    fn add_source(&mut self, group: usize, source: Source) -> Result<u32> {
        self.sources.iter().try_for_each(|(_, earlier)| require_alike(earlier, &source))?;
        let is_same = |(own, known): &(usize, Source)| {
            (*own, &known.format, known.period) == (group, &source.format, source.period)
        };
        let id = self.sources.iter().position(is_same).unwrap_or(self.sources.len());
        match self.sources.get_mut(id) {
            Some((_, known)) => {
                (known.kind, known.event) = (known.kind.or(source.kind), known.event.take().or(source.event))
            }
            None => self.sources.push((group, source)),
        }
        Ok(id as u32)
    }

    fn take_records(&mut self) -> Vec<Record> {
        match self.sums.take() {
            Some(sums) => sums.into_sums().map(Record::from_sum).collect(),
            None => std::mem::take(&mut self.records),
        }
    }
}
