//! BOLT's pre-aggregated text: branches, runs and samples at link-time addresses.

use dynoscope_schemas::{AddressSpace, RecordKind};

use super::Recording;
use super::model::{Location, Record};
use super::text::{self, Fields, Parsed, Part, expected};
use crate::core::file::Bytes;
use crate::core::{Error, Result};

/// perf2bolt ignores the `X:` prefix, so an outside address must also be one that no binary has.
pub const OUTSIDE: &str = "X:7fffffffffff";
const NO_RUN: u64 = u64::MAX;

pub fn recognizes(text: &[u8]) -> bool {
    matches!(
        text,
        [
            b'B' | b'F' | b'f' | b'r' | b'T' | b'R' | b'S' | b'E',
            b' ' | b'\t',
            ..
        ]
    )
}

pub fn read(file: &Bytes, cores: usize, recording: &mut Recording) -> Result<()> {
    let mut events =
        text::parse_in_parallel(file, text::trim_start(file), cores, recording, parse_line)?;
    events.dedup();
    if let [first, second, ..] = events[..] {
        let cause = format!(
            "it names two events, {} and {}",
            text::quote(first),
            text::quote(second)
        );
        return Err(Error::in_file(
            &recording.source.path,
            cause,
            "unlike events cannot be added up, so split the file",
        ));
    }
    recording.source.event = events
        .first()
        .map(|event| String::from_utf8_lossy(event).into_owned());
    recording.derive_basis();
    Ok(())
}

fn parse_line<'a>(mut fields: Fields<'a>, part: &mut Part<'a>) -> Parsed<()> {
    let letter = fields.word();
    if letter == b"E" {
        return fields.name().map(|event| part.events.push(event));
    }
    let mut address = |fields: &mut Fields<'a>| {
        let word = fields.word();
        let (id, digits) = memchr::memchr(b':', word)
            .map_or((None, word), |at| (Some(&word[..at]), &word[at + 1..]));
        let value = if digits == b"-1" {
            Some(NO_RUN)
        } else {
            text::parse_hex(digits)
        };
        let value = value.ok_or_else(|| expected("a hexadecimal address", word))?;
        Ok(match id {
            Some(b"X" | b"x") => Location::OUTSIDE,
            _ if value == NO_RUN || value == 0 => Location::OUTSIDE,
            Some(id) if !id.is_empty() => Location {
                space: object_with_id(id, part),
                offset: value,
            },
            _ => Location::link(value),
        })
    };
    let run = |origin, first, last, count| Record {
        origin,
        ..Record::new(RecordKind::Run, first, last, count)
    };
    let records = match letter {
        b"B" => {
            let (from, to, count) = (
                address(&mut fields)?,
                address(&mut fields)?,
                fields.count("a count")?,
            );
            [
                Some(Record::branch(
                    from,
                    to,
                    count,
                    fields.count("a mispredict count")?,
                )),
                None,
            ]
        }
        b"F" | b"f" | b"r" => {
            let (first, last) = (address(&mut fields)?, address(&mut fields)?);
            let origin = if letter == b"F" {
                first
            } else {
                Location::OUTSIDE
            };
            [
                Some(run(origin, first, last, fields.count("a count")?)),
                None,
            ]
        }
        b"T" | b"R" => {
            let (from, to, last) = (
                address(&mut fields)?,
                address(&mut fields)?,
                address(&mut fields)?,
            );
            let count = fields.count("a count")?;
            let mispredicts = if fields.0.is_empty() {
                0
            } else {
                fields.count("a mispredict count")?
            };
            let has_run = last != Location::OUTSIDE;
            [
                Some(Record::branch(from, to, count, mispredicts)),
                has_run.then(|| run(from, to, last, count)),
            ]
        }
        b"S" => [
            Some(Record::at(
                RecordKind::Sample,
                address(&mut fields)?,
                fields.count("a count")?,
            )),
            None,
        ],
        _ => return Err(expected("a record type (B, F, f, r, T, R, S or E)", letter)),
    };
    fields
        .finish()
        .map(|()| part.records.extend(records.into_iter().flatten()))
}

fn object_with_id<'a>(id: &'a [u8], part: &mut Part<'a>) -> u32 {
    let intern = || {
        (
            id,
            part.spaces.object(
                "",
                Some(String::from_utf8_lossy(id).to_lowercase()),
                AddressSpace::Link,
            ),
        )
    };
    let found = part
        .recent
        .filter(|(recent, _)| *recent == id)
        .unwrap_or_else(intern);
    part.recent.insert(found).1
}
