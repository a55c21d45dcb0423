//! BOLT's `.fdata`: branches, samples or memory accesses, between offsets in named symbols.

use std::borrow::Cow;

use dynoscope_schemas::{Basis, ProfileKind, RecordKind};
use rayon::prelude::*;

use super::Recording;
use super::model::{Location, Record, Source, Space};
use super::text::{self, Fields, Parsed, Part, expected};
use crate::Result;
use crate::file::Bytes;

pub fn recognizes(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'5', b' ' | b'\t', ..])
        || text.starts_with(b"no_lbr")
        || text.starts_with(b"boltedcollection")
}

pub fn read(file: &Bytes, recording: &mut Recording) -> Result<()> {
    let (mut body, mut is_plain) = (text::trim_start(file), false);
    while let Some(line) = text::lines(body, text::line_end(file)).next() {
        let mut fields = Fields(line);
        match fields.word() {
            b"boltedcollection" => recording.source.is_bolted = true,
            b"no_lbr" => {
                let events: Vec<_> = String::from_utf8_lossy(fields.0).split_whitespace().map(str::to_owned).collect();
                recording.source.event = (!events.is_empty()).then(|| events.join(" "));
                recording.source.kind = Some(ProfileKind::PlainSamples);
                is_plain = true;
            }
            _ => break,
        }
        body = body[line.len()..].trim_ascii_start();
    }
    let space_of = |name| Space::Symbol(unescape(name));
    text::parse_in_parallel(file, body, recording, space_of, |fields, part| parse_line(fields, part, is_plain))?;
    recording.set_basis(if is_plain { Basis::Samples } else { Basis::Flow });
    Ok(())
}

fn parse_line<'a>(mut fields: Fields<'a>, part: &mut Part<'a>, is_plain: bool) -> Parsed<()> {
    let is_memory = matches!(fields.0, [b'3'..=b'5', ..]);
    let mut location = |fields: &mut Fields<'a>, is_source| {
        let is_symbol = match (fields.word(), is_memory) {
            (b"0", false) | (b"3", true) => false,
            (b"1" | b"2", false) | (b"4" | b"5", true) => true,
            (found, false) => return Err(expected("a symbol kind (0, 1 or 2)", found)),
            (found, true) => return Err(expected("a memory symbol kind (3, 4 or 5)", found)),
        };
        let (name, offset) = (fields.name()?, fields.hex("a hexadecimal offset")?);
        Ok(match is_symbol {
            true => part.locate(name, offset, is_source),
            false if is_memory && !is_source && offset != 0 => Location::link(offset),
            false => Location::OUTSIDE,
        })
    };
    let from = location(&mut fields, true)?;
    let record = if is_memory {
        Record::new(RecordKind::Memory, from, location(&mut fields, false)?, fields.count("a count")?)
    } else if is_plain {
        Record::at(RecordKind::Sample, from, fields.count("a count")?)
    } else {
        let (to, mispredicts) = (location(&mut fields, false)?, fields.count("a mispredict count")?);
        Record::branch(from, to, fields.count("a count")?, mispredicts)
    };
    fields.finish().map(|()| part.records.push(record))
}

fn unescape(name: Box<[u8]>) -> Box<[u8]> {
    if memchr::memchr(b'\\', &name).is_none() {
        return name;
    }
    let mut bytes = name.iter().copied();
    std::iter::from_fn(|| bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) })).collect()
}

/// An offset in a symbol; with no symbol, an address in the binary or 0.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side<'a> {
    pub symbol: Option<Cow<'a, [u8]>>,
    pub offset: u64,
}

pub struct FdataLine<'a> {
    pub kind: RecordKind,
    pub from: Side<'a>,
    pub to: Side<'a>,
    pub count: i64,
    pub mispredicts: i64,
}

/// The file's text, in pieces. Memory lines must come last.
pub fn write<'a, T: Sync>(
    source: &Source,
    items: &'a [T],
    line_of: impl Fn(&'a T) -> FdataLine<'a> + Sync,
) -> Vec<Vec<u8>> {
    let mut header = Vec::new();
    // BOLT reads these two only in this order.
    if source.kind == Some(ProfileKind::PlainSamples) {
        header
            .extend(format!("no_lbr {}", source.event.as_deref().unwrap_or_default()).trim_end().bytes().chain(*b"\n"));
    }
    if source.is_bolted {
        header.extend(b"boltedcollection\n");
    }
    let piece = |items: &'a [T]| {
        let mut out = Vec::with_capacity(items.len() * 256);
        for line in items.iter().map(&line_of) {
            let first_kind = if line.kind == RecordKind::Memory { b'3' } else { b'0' };
            write_side(&mut out, &line.from, first_kind);
            if line.kind != RecordKind::Sample {
                write_side(&mut out, &line.to, first_kind);
            }
            let mut write_count = |count: i64, end: u8| {
                out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
                out.push(end);
            };
            if line.kind == RecordKind::Branch {
                write_count(line.mispredicts, b' ');
            }
            write_count(line.count, b'\n');
        }
        out.shrink_to_fit();
        out
    };
    rayon::iter::once(header).chain(items.par_chunks(1024).map(piece)).collect()
}

fn write_side(out: &mut Vec<u8>, side: &Side, first_kind: u8) {
    out.extend([first_kind + u8::from(side.symbol.is_some()), b' ']);
    let mut name = side.symbol.as_deref().unwrap_or(b"[unknown]");
    while let Some(at) = memchr::memchr3(b' ', b'\t', b'\\', name) {
        out.extend(name[..at].iter().chain(b"\\").chain(&name[at..=at]));
        name = &name[at + 1..];
    }
    out.extend_from_slice(name);
    let places = (0..=side.offset.checked_ilog2().unwrap_or(0) / 4).rev();
    out.push(b' ');
    out.extend(places.map(|place| b"0123456789abcdef"[(side.offset >> (4 * place) & 0xf) as usize]));
    out.push(b' ');
}
