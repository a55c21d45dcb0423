//! Writes BOLT's `.fdata`.

use std::borrow::Cow;
use std::io::{self, Write};

use dynoscope_schemas::{ProfileKind, RecordKind};

use crate::core::parallel;
use crate::profile::Source;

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

/// Memory lines must come last.
pub fn write<'a, T: Sync>(
    source: &Source,
    items: &'a [T],
    line_of: impl Fn(&'a T) -> FdataLine<'a> + Sync,
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    let mut header = Vec::new();
    // BOLT reads these two only in this order.
    if source.kind == Some(ProfileKind::PlainSamples) {
        header.extend(
            format!("no_lbr {}", source.event.as_deref().unwrap_or_default())
                .trim_end()
                .bytes()
                .chain(*b"\n"),
        );
    }
    if source.is_bolted {
        header.extend(b"boltedcollection\n");
    }
    let piece = |items: &&'a [T]| {
        let mut out = Vec::with_capacity(items.len() * 256);
        for line in items.iter().map(&line_of) {
            let first_kind = if line.kind == RecordKind::Memory {
                b'3'
            } else {
                b'0'
            };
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
        out
    };
    let mut outcome = out.write_all(&header);
    parallel::pipeline(&Vec::from_iter(items.chunks(2048)), piece, |piece| {
        if outcome.is_ok() {
            outcome = out.write_all(&piece);
        }
    });
    outcome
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
    out.extend(
        places.map(|place| b"0123456789abcdef"[(side.offset >> (4 * place) & 0xf) as usize]),
    );
    out.push(b' ');
}
