//! Fills the room that is left in the page with source files and code, the costliest first. The
//! page unpacks each when it is first shown.

mod code;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use dynoscope_schemas::Address;
use dynoscope_systems::core::counts::add_to;
use rayon::prelude::*;

use self::code::CodeChunk;
use super::data::Run;
use super::payload;
use crate::answers::listing::code::Listing;

/// The machine code in one chunk, unless a single function has more.
const CHUNK_BYTES: usize = 24_000;

/// A byte of machine code seldom takes less room than this.
const ROOM_PER_BYTE: usize = 2;

pub struct Attachments {
    pub markup: String,
    pub source_files: usize,
    room: usize,
}

impl Attachments {
    pub fn fill(run: &Run, room: usize) -> Result<Self> {
        let mut attachments = Self {
            markup: String::new(),
            source_files: 0,
            room,
        };
        attachments.add_sources(run)?;
        attachments.add_code(run)?;
        Ok(attachments)
    }

    /// They may take two thirds of the room. A file's id has the position of its path among the
    /// paths of all lines, sorted.
    fn add_sources(&mut self, run: &Run) -> Result<()> {
        let Some(costs) = run.lines.as_ref().map(|lines| &lines.costs) else {
            return Ok(());
        };
        let mut own_costs: BTreeMap<&str, i64> = BTreeMap::new();
        for line in &costs.lines {
            let cost = own_costs.entry(line.row.file).or_default();
            add_to(cost, line.row.own_cost);
        }
        let mut files: Vec<_> = own_costs.into_iter().enumerate().collect();
        files.sort_by_key(|(_, (_, cost))| Reverse(*cost));

        let room_for_code = self.room / 3;
        for (number, (path, _)) in files {
            if let Some(file) = costs.file(path) {
                let element = payload::element(&format!("source-{number}"), &file.text)?;
                if element.len() + room_for_code <= self.room {
                    self.add(&element);
                    self.source_files += 1;
                }
            }
        }
        Ok(())
    }

    /// Reads as much code at once as is likely to fit, since each reading goes through the tables.
    fn add_code(&mut self, run: &Run) -> Result<()> {
        if !run.quality.has_profile() {
            return Ok(());
        }
        let chunks = cut_into_chunks(run, CHUNK_BYTES.min(self.room / 32));
        let mut rest = &chunks[..];
        let mut room_per_chunk = ROOM_PER_BYTE * CHUNK_BYTES;
        while !rest.is_empty() {
            let likely_to_fit = (self.room / room_per_chunk).max(32);
            let (batch, later) = rest.split_at(likely_to_fit.min(rest.len()));
            let room_before = self.room;
            for element in pack(run, batch)? {
                if element.len() > self.room {
                    return Ok(());
                }
                self.add(&element);
            }
            // A third less than they took, so that the next reading is the last.
            room_per_chunk = ((room_before - self.room) / batch.len() * 2 / 3).max(1);
            rest = later;
        }
        Ok(())
    }

    fn add(&mut self, element: &str) {
        self.room -= element.len();
        self.markup += element;
    }
}

/// Ranges of the functions' numbers.
fn cut_into_chunks(run: &Run, chunk_bytes: usize) -> Vec<Range<usize>> {
    let mut chunks: Vec<Range<usize>> = Vec::new();
    let mut bytes = 0;
    for (number, listed) in run.functions().enumerate() {
        let size = listed.row.size as usize;
        match chunks.last_mut() {
            Some(chunk) if bytes + size <= chunk_bytes => {
                chunk.end += 1;
                bytes += size;
            }
            _ => {
                chunks.push(number..number + 1);
                bytes = size;
            }
        }
    }
    chunks
}

/// The markup of each of these consecutive chunks.
fn pack(run: &Run, chunks: &[Range<usize>]) -> Result<Vec<String>> {
    let mut wanted: Vec<Vec<Address>> = vec![Vec::new(); run.binaries.len()];
    for listed in chunks
        .iter()
        .cloned()
        .flatten()
        .map(|number| run.function(number))
    {
        wanted[listed.binary].push(listed.row.address);
    }
    let read: Vec<_> = (run.binaries.par_iter().zip(&wanted))
        .map(|(functions, addresses)| Listing::read(run.results, &run.facts, functions, addresses))
        .collect();
    // In order, so that the error does not depend on which core was first.
    let listings: Vec<BTreeMap<Address, Listing>> = read.into_iter().collect::<Result<_, _>>()?;

    let costs_are_counts = run.quality.sample_columns.is_none();
    let pack_chunk = |numbers: &Range<usize>| {
        let mut chunk = CodeChunk::new(costs_are_counts);
        for number in numbers.clone() {
            let listed = run.function(number);
            chunk.add(number, listings[listed.binary].get(&listed.row.address));
        }
        let id = format!("{}-{}", numbers.start, numbers.end);
        let code = payload::element(&format!("code-{id}"), &chunk)?;
        Ok(code + &payload::element(&format!("lines-{id}"), &chunk.functions_by_line)?)
    };
    chunks.par_iter().map(pack_chunk).collect()
}
