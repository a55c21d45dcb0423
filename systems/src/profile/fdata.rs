//! Reads BOLT's `.fdata`: branches, samples or memory accesses, between offsets in named symbols.
//!
//! A location is three fields, `SYMBOL_KIND NAME OFFSET`. After the header, a line is one of:
//!
//! ```text
//! FROM TO MISPREDICTS COUNT    a branch
//! FROM COUNT                   a sample, if the header says `no_lbr`
//! FROM TO COUNT                a memory access, if the symbol kinds are 3 to 5
//! ```

use std::borrow::Cow;

use dynoscope_schemas::{Basis, ProfileKind, RecordKind};

use super::model::{Location, Record, Recording, Source};
use super::text::{self, Fields, Parsed, ParsedLines, RecentName, expected};
use crate::core::Result;
use crate::core::file::Bytes;

/// Which of a line's two locations is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LocationColumn {
    From,
    To,
}

pub fn recognizes(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'5', b' ' | b'\t', ..])
        || text.starts_with(b"no_lbr")
        || text.starts_with(b"boltedcollection")
}

pub fn read(file: &Bytes, cores: usize, recording: &mut Recording) -> Result<()> {
    let body = read_header(file, &mut recording.source);
    let holds_samples = recording.source.kind == Some(ProfileKind::PlainSamples);

    text::parse_in_parallel(file, body, cores, recording, |fields, parsed| {
        parse_line(fields, parsed, holds_samples)
    })?;
    if holds_samples {
        recording.set_basis(Basis::Samples);
    }
    Ok(())
}

/// Reads the `boltedcollection` and `no_lbr` lines, and returns the text after them.
fn read_header<'a>(file: &'a [u8], source: &mut Source) -> &'a [u8] {
    let line_end = text::line_end(file);
    let mut body = text::trim_start(file);
    while let Some(line) = text::lines(body, line_end).next() {
        let mut fields = Fields::new(line);
        match fields.word() {
            b"boltedcollection" => source.is_bolted = true,
            b"no_lbr" => {
                source.kind = Some(ProfileKind::PlainSamples);
                source.event = join_event_names(fields.rest());
            }
            _ => break,
        }
        body = body[line.len()..].trim_ascii_start();
    }
    body
}

fn join_event_names(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let names: Vec<&str> = text.split_whitespace().collect();
    if names.is_empty() {
        return None;
    }
    Some(names.join(" "))
}

fn parse_line<'a>(
    mut fields: Fields<'a>,
    parsed: &mut ParsedLines<'a>,
    holds_samples: bool,
) -> Parsed<()> {
    let is_memory = matches!(fields.rest(), [b'3'..=b'5', ..]);
    let from = parse_location(&mut fields, parsed, LocationColumn::From, is_memory)?;

    let record = if is_memory {
        let to = parse_location(&mut fields, parsed, LocationColumn::To, is_memory)?;
        Record::new(RecordKind::Memory, from, to, fields.count("a count")?)
    } else if holds_samples {
        Record::at(RecordKind::Sample, from, fields.count("a count")?)
    } else {
        let to = parse_location(&mut fields, parsed, LocationColumn::To, is_memory)?;
        let mispredicts = fields.count("a mispredict count")?;
        Record::branch(from, to, fields.count("a count")?, mispredicts)
    };

    fields.finish()?;
    parsed.records.push(record);
    Ok(())
}

#[inline(always)]
fn parse_location<'a>(
    fields: &mut Fields<'a>,
    parsed: &mut ParsedLines<'a>,
    column: LocationColumn,
    is_memory: bool,
) -> Parsed<Location> {
    if parse_is_symbol(fields, is_memory)? {
        let name = parse_symbol_name(fields, parsed)?;
        // The next line most likely starts in the same function as this one.
        if column == LocationColumn::From {
            parsed.recent = Some(name);
        }
        return Ok(Location {
            space: name.space,
            offset: fields.hex("a hexadecimal offset")?,
        });
    }

    // Without a symbol the name means nothing, and the offset is an address only for the data of a
    // memory access.
    fields.name()?;
    let address = fields.hex("a hexadecimal offset")?;
    if is_memory && column == LocationColumn::To && address != 0 {
        Ok(Location::link(address))
    } else {
        Ok(Location::OUTSIDE)
    }
}

/// Reads the symbol kind, and returns whether the location is in a symbol.
#[inline(always)]
fn parse_is_symbol(fields: &mut Fields, is_memory: bool) -> Parsed<bool> {
    // Nearly every kind is 1, and testing for it is faster than looking for the end of a word.
    let symbol_kind = if fields.skip(b"1") {
        b"1"
    } else {
        fields.word()
    };
    if is_memory {
        match symbol_kind {
            b"3" => Ok(false),
            b"4" | b"5" => Ok(true),
            other => Err(expected("a memory symbol kind (3, 4 or 5)", other)),
        }
    } else {
        match symbol_kind {
            b"0" => Ok(false),
            b"1" | b"2" => Ok(true),
            other => Err(expected("a symbol kind (0, 1 or 2)", other)),
        }
    }
}

#[inline(always)]
fn parse_symbol_name<'a>(
    fields: &mut Fields<'a>,
    parsed: &mut ParsedLines<'a>,
) -> Parsed<RecentName<'a>> {
    if let Some(recent) = parsed.recent
        && fields.skip(recent.spelling)
    {
        return Ok(recent);
    }
    let spelling = fields.name()?;
    let space = parsed.spaces.symbol(&unescape(spelling));
    Ok(RecentName { spelling, space })
}

/// Removes each backslash, and keeps the byte after it as it is.
fn unescape(name: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', name).is_none() {
        return Cow::Borrowed(name);
    }

    let mut unescaped = Vec::with_capacity(name.len());
    let mut is_escaped = false;
    for &byte in name {
        if byte == b'\\' && !is_escaped {
            is_escaped = true;
        } else {
            unescaped.push(byte);
            is_escaped = false;
        }
    }
    Cow::Owned(unescaped)
}
