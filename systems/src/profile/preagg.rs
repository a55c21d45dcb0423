//! Reads BOLT's pre-aggregated text: branches, runs and samples at link-time addresses.

use dynoscope_schemas::{AddressSpace, RecordKind};

use super::model::{Location, Record, Recording};
use super::text::{self, Fields, Parsed, ParsedLines, RecentName, expected};
use crate::core::file::Bytes;
use crate::core::{Error, Result};

/// How to write an address outside the binary.
///
/// perf2bolt ignores the `X:` prefix, so the number must also be an address that no binary has.
pub const OUTSIDE: &str = "X:7fffffffffff";

/// Stands where a line has no address, as for the end of a trace with no run. It is also written
/// `-1`.
const NO_ADDRESS: u64 = u64::MAX;

pub fn recognizes(text: &[u8]) -> bool {
    matches!(text, [letter, b' ' | b'\t', ..] if b"BFfrTRSE".contains(letter))
}

pub fn read(file: &Bytes, cores: usize, recording: &mut Recording) -> Result<()> {
    let body = text::trim_start(file);
    let mut events = text::parse_in_parallel(file, body, cores, recording, parse_line)?;

    events.dedup();
    if let [first, second, ..] = events[..] {
        let cause = format!(
            "it names two events, {} and {}",
            text::quote(first),
            text::quote(second)
        );
        let remedy = "unlike events cannot be added up, so split the file";
        return Err(Error::in_file(&recording.source.path, cause, remedy));
    }
    if let Some(event) = events.first() {
        recording.set_event(&String::from_utf8_lossy(event));
    }

    recording.derive_basis();
    Ok(())
}

/// A line adds its records only once all of it has been read, since a last line that is cut short
/// is left out.
fn parse_line<'a>(mut fields: Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<()> {
    let record = match fields.word() {
        b"B" => parse_branch(&mut fields, parsed)?,
        b"F" => parse_run(&mut fields, parsed)?,
        // These runs were entered from outside their function.
        b"f" | b"r" => Record {
            origin: Location::OUTSIDE,
            ..parse_run(&mut fields, parsed)?
        },
        b"S" => parse_sample(&mut fields, parsed)?,
        b"T" | b"R" => return add_trace(fields, parsed),
        b"E" => {
            parsed.events.push(fields.name()?);
            return Ok(());
        }
        other => return Err(expected("a record type (B, F, f, r, T, R, S or E)", other)),
    };

    fields.finish()?;
    parsed.records.push(record);
    Ok(())
}

/// Reads `FROM TO COUNT MISPREDICTS`.
fn parse_branch<'a>(fields: &mut Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<Record> {
    let from = parse_address(fields, parsed)?;
    let to = parse_address(fields, parsed)?;
    let count = fields.count("a count")?;
    let mispredicts = fields.count("a mispredict count")?;
    Ok(Record::branch(from, to, count, mispredicts))
}

/// Reads `FIRST LAST COUNT`.
#[inline]
fn parse_run<'a>(fields: &mut Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<Record> {
    let first = parse_address(fields, parsed)?;
    let last = parse_address(fields, parsed)?;
    let count = fields.count("a count")?;
    Ok(Record::new(RecordKind::Run, first, last, count))
}

/// Reads `ADDRESS COUNT`.
fn parse_sample<'a>(fields: &mut Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<Record> {
    let address = parse_address(fields, parsed)?;
    let count = fields.count("a count")?;
    Ok(Record::at(RecordKind::Sample, address, count))
}

/// Reads `FROM TO LAST COUNT [MISPREDICTS]`, which is a branch and the run from its target to
/// `LAST`.
fn add_trace<'a>(mut fields: Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<()> {
    let from = parse_address(&mut fields, parsed)?;
    let to = parse_address(&mut fields, parsed)?;
    let last = parse_address(&mut fields, parsed)?;
    let count = fields.count("a count")?;
    let mispredicts = if fields.rest().is_empty() {
        0
    } else {
        fields.count("a mispredict count")?
    };
    fields.finish()?;

    parsed
        .records
        .push(Record::branch(from, to, count, mispredicts));
    if last != Location::OUTSIDE {
        parsed.records.push(Record {
            origin: from,
            ..Record::new(RecordKind::Run, to, last, count)
        });
    }
    Ok(())
}

/// Reads `[BUILD_ID:]ADDRESS`. The build id `X` means outside the binary.
fn parse_address<'a>(fields: &mut Fields<'a>, parsed: &mut ParsedLines<'a>) -> Parsed<Location> {
    let word = fields.word();
    let (build_id, digits) = split_build_id(word);
    let address = match digits {
        b"-1" => NO_ADDRESS,
        _ => text::parse_hex(digits).ok_or_else(|| expected("a hexadecimal address", word))?,
    };

    if address == NO_ADDRESS || address == 0 {
        return Ok(Location::OUTSIDE);
    }
    Ok(match build_id {
        b"" => Location::link(address),
        b"X" | b"x" => Location::OUTSIDE,
        _ => Location {
            space: intern_build_id(build_id, parsed),
            offset: address,
        },
    })
}

/// The build id is empty if the word has none.
fn split_build_id(word: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b':', word) {
        Some(colon) => (&word[..colon], &word[colon + 1..]),
        None => (&[], word),
    }
}

fn intern_build_id<'a>(spelling: &'a [u8], parsed: &mut ParsedLines<'a>) -> u32 {
    if let Some(recent) = parsed.recent
        && recent.spelling == spelling
    {
        return recent.space;
    }

    let build_id = String::from_utf8_lossy(spelling).to_lowercase();
    let space = parsed.spaces.object("", Some(build_id), AddressSpace::Link);
    parsed.recent = Some(RecentName { spelling, space });
    space
}
