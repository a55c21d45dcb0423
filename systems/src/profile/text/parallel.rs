//! Parses a file whose lines are independent of each other on several cores.

use std::mem;
use std::ops::Range;

use rayon::prelude::*;

use super::fields::Fields;
use super::malformed::{Malformed, Parsed, check_length, reject};
use super::split::{line_end, lines};
use crate::core::Result;
use crate::core::file::Bytes;
use crate::profile::model::paths::RecordedPaths;
use crate::profile::model::{Record, Recording, Spaces};

/// The pages of each chunk are released once it is parsed, so the file is never in memory whole.
const CHUNK_SIZE: usize = 2 << 20;

/// What one core has made of its lines so far.
#[derive(Default)]
pub struct ParsedLines<'a> {
    pub spaces: Spaces,
    pub records: Vec<Record>,
    pub events: Vec<&'a [u8]>,
    /// Most lines repeat a name from the line before, and so need no lookup.
    pub recent: Option<RecentName<'a>>,
}

/// A name as the file spells it, and its space.
#[derive(Clone, Copy)]
pub struct RecentName<'a> {
    pub spelling: &'a [u8],
    pub space: u32,
}

struct BadLine<'a> {
    line: &'a [u8],
    cause: Malformed,
}

/// Parses `body`, a suffix of `file`, into `recording`. Returns the events that the lines named.
pub fn parse_in_parallel<'a>(
    file: &'a Bytes,
    body: &'a [u8],
    cores: usize,
    recording: &mut Recording,
    parse_line: impl Fn(Fields<'a>, &mut ParsedLines<'a>) -> Parsed<()> + Sync,
) -> Result<Vec<&'a [u8]>> {
    let line_end = line_end(file);
    let chunks = split_into_chunks(file, file.len() - body.len(), line_end);

    // The first core carries on with the recording's spaces and fills its buffer.
    let mut outputs: Vec<ParsedLines> = (0..cores).map(|_| ParsedLines::default()).collect();
    outputs[0].spaces = mem::take(&mut recording.spaces);
    outputs[0].records = mem::take(&mut recording.records);

    let results: Vec<(ParsedLines, Option<BadLine>)> = chunks
        .par_chunks(chunks.len().div_ceil(cores))
        .zip(outputs)
        .map(|(core_chunks, mut parsed)| {
            let bad_line =
                parse_chunks(file, core_chunks, line_end, &mut parsed, &parse_line).err();
            (parsed, bad_line)
        })
        .collect();

    let mut events = Vec::new();
    for (mut parsed, bad_line) in results {
        if let Some(BadLine { line, cause }) = bad_line {
            reject(file, line, cause, recording)?;
        }
        recording.spaces.adopt(
            parsed.spaces,
            &mut parsed.records,
            &mut RecordedPaths::default(),
        );
        if recording.records.is_empty() {
            recording.records = parsed.records;
        } else {
            recording.records.append(&mut parsed.records);
        }
        events.extend(parsed.events);
    }
    Ok(events)
}

/// Cuts the file from `start` on into ranges of whole lines. There is always at least one, though
/// it may be empty.
fn split_into_chunks(file: &[u8], mut start: usize, line_end: u8) -> Vec<Range<usize>> {
    let mut chunks = Vec::new();
    loop {
        let earliest_end = (start + CHUNK_SIZE).min(file.len());
        let end = match memchr::memchr(line_end, &file[earliest_end..]) {
            Some(distance) => earliest_end + distance + 1,
            None => file.len(),
        };
        chunks.push(start..end);
        if end == file.len() {
            return chunks;
        }
        start = end;
    }
}

/// Stops at the first line that cannot be read.
fn parse_chunks<'a>(
    file: &'a Bytes,
    chunks: &[Range<usize>],
    line_end: u8,
    parsed: &mut ParsedLines<'a>,
    parse_line: &impl Fn(Fields<'a>, &mut ParsedLines<'a>) -> Parsed<()>,
) -> Result<(), BadLine<'a>> {
    for chunk in chunks {
        for line in lines(&file[chunk.clone()], line_end) {
            check_length(line)
                .and_then(|()| parse_line(Fields::new(line), parsed))
                .map_err(|cause| BadLine { line, cause })?;
        }
        file.release(chunk.clone());
    }
    Ok(())
}
