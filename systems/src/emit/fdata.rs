//! Writes BOLT's `.fdata`.

use std::borrow::Cow;
use std::io::{self, Write};

use dynoscope_schemas::{ProfileKind, RecordKind};

use crate::core::parallel;
use crate::profile::Source;

const LINES_PER_BATCH: usize = 2048;
/// The bytes to reserve for a line, which holds two mangled names.
const TYPICAL_LINE_LENGTH: usize = 256;

/// One end of a line. It is an offset in a symbol or, with no symbol, an address in the binary or
/// 0.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side<'a> {
    pub symbol: Option<Cow<'a, [u8]>>,
    pub offset: u64,
}

#[derive(Clone)]
pub struct FdataLine<'a> {
    pub kind: RecordKind,
    pub from: Side<'a>,
    pub to: Side<'a>,
    pub count: i64,
    pub mispredicts: i64,
}

impl FdataLine<'_> {
    /// All but its counts, in an order that puts memory lines last.
    pub fn key(&self) -> impl Ord {
        (self.kind, &self.from, &self.to)
    }
}

/// Writes a line for each item, formatting them on every core. Memory lines must come last.
pub fn write<'a, T: Sync>(
    source: &Source,
    items: &'a [T],
    line_of: impl Fn(&'a T) -> FdataLine<'a> + Sync,
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    out.write_all(header(source).as_bytes())?;

    let batches: Vec<&[T]> = items.chunks(LINES_PER_BATCH).collect();
    let mut result = Ok(());
    parallel::pipeline(
        &batches,
        |batch| format_batch(batch, &line_of),
        |text| {
            if result.is_ok() {
                result = out.write_all(&text);
            }
        },
    );
    result
}

fn header(source: &Source) -> String {
    let mut header = String::new();
    // BOLT reads these two lines only in this order.
    if source.kind == Some(ProfileKind::PlainSamples) {
        let event = source.event.as_deref().unwrap_or_default();
        header.push_str(format!("no_lbr {event}").trim_end());
        header.push('\n');
    }
    if source.is_bolted {
        header.push_str("boltedcollection\n");
    }
    header
}

fn format_batch<'a, T>(items: &'a [T], line_of: impl Fn(&'a T) -> FdataLine<'a>) -> Vec<u8> {
    let mut text = Vec::with_capacity(items.len() * TYPICAL_LINE_LENGTH);
    for item in items {
        push_line(&mut text, &line_of(item));
    }
    text
}

#[inline]
fn push_line(text: &mut Vec<u8>, line: &FdataLine) {
    push_side(text, &line.from, line.kind);
    if line.kind != RecordKind::Sample {
        push_side(text, &line.to, line.kind);
    }
    if line.kind == RecordKind::Branch {
        push_decimal(text, line.mispredicts);
        text.push(b' ');
    }
    push_decimal(text, line.count);
    text.push(b'\n');
}

/// Appends `SYMBOL_KIND NAME OFFSET` and a space.
fn push_side(text: &mut Vec<u8>, side: &Side, kind: RecordKind) {
    let symbol_kind = match (kind, &side.symbol) {
        (RecordKind::Memory, None) => b'3',
        (RecordKind::Memory, Some(_)) => b'4',
        (_, None) => b'0',
        (_, Some(_)) => b'1',
    };
    text.extend([symbol_kind, b' ']);
    push_escaped(text, side.symbol.as_deref().unwrap_or(b"[unknown]"));
    text.push(b' ');
    push_hex(text, side.offset);
    text.push(b' ');
}

/// Appends a name, with a backslash before each space, tab and backslash.
fn push_escaped(text: &mut Vec<u8>, mut name: &[u8]) {
    while let Some(special) = memchr::memchr3(b' ', b'\t', b'\\', name) {
        text.extend_from_slice(&name[..special]);
        text.extend([b'\\', name[special]]);
        name = &name[special + 1..];
    }
    text.extend_from_slice(name);
}

/// Appends what `{value:x}` gives, without the cost of a formatter.
fn push_hex(text: &mut Vec<u8>, value: u64) {
    let highest_nibble = value.checked_ilog2().unwrap_or(0) / 4;
    let nibbles = (0..=highest_nibble)
        .rev()
        .map(|index| (value >> (4 * index)) & 0xf);
    text.extend(nibbles.map(|nibble| b"0123456789abcdef"[nibble as usize]));
}

#[inline]
fn push_decimal(text: &mut Vec<u8>, value: i64) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}
