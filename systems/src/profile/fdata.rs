//! BOLT's `.fdata`: branches, samples or memory accesses, between offsets in named symbols.

use std::borrow::Cow;

use dynoscope_schemas::{Basis, ProfileKind, RecordKind};

use super::Recording;
use super::model::{Location, Record};
use super::text::{self, Fields, Parsed, Part, expected};
use crate::core::Result;
use crate::core::file::Bytes;

pub fn recognizes(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'5', b' ' | b'\t', ..])
        || text.starts_with(b"no_lbr")
        || text.starts_with(b"boltedcollection")
}

pub fn read(file: &Bytes, cores: usize, recording: &mut Recording) -> Result<()> {
    let (mut body, mut is_plain) = (text::trim_start(file), false);
    while let Some(line) = text::lines(body, text::line_end(file)).next() {
        let mut fields = Fields(line);
        match fields.word() {
            b"boltedcollection" => recording.source.is_bolted = true,
            b"no_lbr" => {
                let events: Vec<_> = String::from_utf8_lossy(fields.0)
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect();
                recording.source.event = (!events.is_empty()).then(|| events.join(" "));
                recording.source.kind = Some(ProfileKind::PlainSamples);
                is_plain = true;
            }
            _ => break,
        }
        body = body[line.len()..].trim_ascii_start();
    }
    text::parse_in_parallel(file, body, cores, recording, |fields, part| {
        parse_line(fields, part, is_plain)
    })?;
    if is_plain {
        recording.set_basis(Basis::Samples);
    }
    Ok(())
}

fn parse_line<'a>(mut fields: Fields<'a>, part: &mut Part<'a>, is_plain: bool) -> Parsed<()> {
    let is_memory = matches!(fields.0, [b'3'..=b'5', ..]);
    let from = parse_location(&mut fields, part, is_memory, true)?;
    let mut target = |fields: &mut Fields<'a>| parse_location(fields, part, is_memory, false);
    let record = if is_memory {
        Record::new(
            RecordKind::Memory,
            from,
            target(&mut fields)?,
            fields.count("a count")?,
        )
    } else if is_plain {
        Record::at(RecordKind::Sample, from, fields.count("a count")?)
    } else {
        let (to, mispredicts) = (target(&mut fields)?, fields.count("a mispredict count")?);
        Record::branch(from, to, fields.count("a count")?, mispredicts)
    };
    fields.finish().map(|()| part.records.push(record))
}

#[inline(always)]
fn parse_location<'a>(
    fields: &mut Fields<'a>,
    part: &mut Part<'a>,
    is_memory: bool,
    is_source: bool,
) -> Parsed<Location> {
    let is_symbol = match (
        if fields.skip(b"1") {
            b"1"
        } else {
            fields.word()
        },
        is_memory,
    ) {
        (b"0", false) | (b"3", true) => false,
        (b"1" | b"2", false) | (b"4" | b"5", true) => true,
        (found, false) => return Err(expected("a symbol kind (0, 1 or 2)", found)),
        (found, true) => return Err(expected("a memory symbol kind (3, 4 or 5)", found)),
    };
    let (name, space) = match part
        .recent
        .filter(|(name, _)| is_symbol && fields.skip(name))
    {
        Some(recent) => recent,
        None => fields.name().map(|name| {
            (
                name,
                if is_symbol {
                    part.spaces.symbol(&unescape(name))
                } else {
                    0
                },
            )
        })?,
    };
    if is_symbol && is_source {
        part.recent = Some((name, space));
    }
    Ok(match fields.hex("a hexadecimal offset")? {
        offset if is_symbol => Location { space, offset },
        address if is_memory && !is_source && address != 0 => Location::link(address),
        _ => Location::OUTSIDE,
    })
}

fn unescape(name: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', name).is_none() {
        return name.into();
    }
    let mut bytes = name.iter().copied();
    std::iter::from_fn(|| {
        bytes.next().and_then(|byte| {
            if byte == b'\\' {
                bytes.next()
            } else {
                Some(byte)
            }
        })
    })
    .collect()
}
