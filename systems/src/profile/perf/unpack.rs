//! Gathers the records of a compressed recording, or of a folder, in one file of plain records.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use zstd::stream::raw::{Decoder, Operation};

use super::container::Container;
use super::wire::{self, Cursor, PerfRecord, kind};
use super::{CHUNK_SIZE, folder};
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result, limits};

const OUTPUT_BUFFER_SIZE: usize = 1 << 17;
/// A record's header has 16 bits for its size.
const LARGEST_RECORD: usize = u16::MAX as usize;

/// If the records are compressed or in several files, returns them all in plain form. `container`
/// then refers to those.
pub fn gather_records(
    path: &str,
    file: &Bytes,
    container: &mut Container,
) -> Result<Option<Bytes>> {
    let mut parts = Vec::new();
    if container.is_in_folder {
        for part in folder::parts_beside(Path::new(path)) {
            parts.push(Input::from(part).open()?);
        }
    }
    let is_compressed =
        container.may_be_compressed && has_compressed_records(file, container.data.clone());
    if parts.is_empty() && !is_compressed {
        return Ok(None);
    }

    let spooled = Bytes::spool(|out| {
        let is_whole = write_plain_records(file, container.data.clone(), out)?;
        container.is_cut |= !is_whole;
        for part in &parts {
            let is_whole = write_plain_records(part, 0..part.len(), out)?;
            container.is_cut |= !is_whole;
        }
        Ok(())
    });
    for part in &parts {
        part.require_unchanged()?;
    }

    let plain = spooled.map_err(|error| {
        Error::in_file(
            path,
            format_args!("cannot unpack it: {error}"),
            "check that the file is whole and that $TMPDIR has room",
        )
    })?;
    container.data = 0..plain.len();
    Ok(Some(plain))
}

/// The search ends at the first plain sample, since a compressed recording has none.
fn has_compressed_records(file: &[u8], data: Range<usize>) -> bool {
    wire::records(file, data)
        .take_while(|record| record.kind != kind::SAMPLE)
        .any(|record| matches!(record.kind, kind::COMPRESSED | kind::COMPRESSED2))
}

/// Returns whether the records fill `data`, which they do not if the last is cut off.
fn write_plain_records(file: &Bytes, data: Range<usize>, out: &mut impl Write) -> io::Result<bool> {
    let mut stream = CompressedStream::new(limits::expansion(file.len()))?;
    let mut unreleased = 0..data.start;
    for record in wire::records(file, data.clone()) {
        unreleased.end = record.range.end;
        if unreleased.len() > CHUNK_SIZE {
            file.release(unreleased.clone());
            unreleased.start = unreleased.end;
        }

        match record.kind {
            kind::COMPRESSED => stream.expand(record.body, out)?,
            kind::COMPRESSED2 => stream.expand(sized_payload(&record)?, out)?,
            _ => out.write_all(&file[record.range])?,
        }
    }

    Ok(unreleased.end == data.end)
}

/// A `COMPRESSED2` record is padded, so it starts with the size of its payload.
fn sized_payload<'a>(record: &PerfRecord<'a>) -> io::Result<&'a [u8]> {
    let mut body = Cursor(record.body);
    let payload = body.u64().and_then(|size| body.bytes(size));
    payload.ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// The one zstd stream that runs through all the compressed records of a file.
struct CompressedStream {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    /// Output that is not a whole record yet. One plain record can straddle two compressed ones.
    pending: Vec<u8>,
    /// How many more bytes the stream may expand to.
    allowance: u64,
}

impl CompressedStream {
    fn new(allowance: u64) -> io::Result<Self> {
        Ok(Self {
            decoder: Decoder::new()?,
            buffer: vec![0; OUTPUT_BUFFER_SIZE],
            pending: Vec::new(),
            allowance,
        })
    }

    /// Decompresses the stream's next bytes, and writes the records that they complete.
    fn expand(&mut self, mut input: &[u8], out: &mut impl Write) -> io::Result<()> {
        loop {
            let status = self.decoder.run_on_buffers(input, &mut self.buffer)?;
            input = &input[status.bytes_read..];
            let output = &self.buffer[..status.bytes_written];

            self.allowance = self
                .allowance
                .checked_sub(output.len() as u64)
                .ok_or_else(|| io::Error::other("it expands past the limit"))?;
            self.pending.extend_from_slice(output);
            self.write_whole_records(out)?;

            // After filling the buffer the decoder may hold more output, even with no input left.
            if input.is_empty() && status.bytes_written < self.buffer.len() {
                return Ok(());
            }
        }
    }

    fn write_whole_records(&mut self, out: &mut impl Write) -> io::Result<()> {
        let end = wire::records(&self.pending, 0..self.pending.len())
            .last()
            .map_or(0, |record| record.range.end);
        out.write_all(self.pending.drain(..end).as_slice())?;

        if self.pending.len() > LARGEST_RECORD {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(())
    }
}
