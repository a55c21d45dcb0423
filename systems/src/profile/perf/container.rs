//! All of a perf.data that is not a sample or a mapping: its header, events, build ids and compression.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use zstd::stream::raw::{Decoder, Operation};

use super::event::Event;
use super::wire::{self, Cursor, Record, kind};
use crate::core::file::{Bytes, hex};
use crate::core::{Error, Result, limits};

const PIPE_HEADER_SIZE: u64 = 16;
const FEATURE_BUILD_ID: u64 = 2;
const FEATURE_EVENT_DESC: u64 = 12;
const FEATURE_DIRECTORY: u64 = 24;
const FEATURE_COMPRESSED: u64 = 27;

#[derive(Default)]
pub struct Container {
    pub events: Vec<Event>,
    event_ids: FxHashMap<u64, usize>,
    /// By path.
    pub build_ids: FxHashMap<String, String>,
    /// Where the records are.
    pub data: Range<usize>,
    pub is_cut: bool,
    may_be_compressed: bool,
}

impl Container {
    pub fn open(path: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(b"2ELIFREP") {
            return Err(Error::in_file(
                path,
                "it was recorded on a big-endian machine",
                "only x86-64 and AArch64 are read",
            ));
        }
        if Cursor(bytes).u64_at(8) == Some(PIPE_HEADER_SIZE) {
            return Ok(Self {
                data: PIPE_HEADER_SIZE as usize..bytes.len(),
                may_be_compressed: true,
                ..Self::default()
            });
        }
        if Cursor(bytes)
            .u64_at(72)
            .is_some_and(|features| features >> FEATURE_DIRECTORY & 1 != 0)
        {
            let remedy = "join its files with `perf inject -i FOLDER -o perf.data`";
            return Err(Error::in_file(
                path,
                "it is part of a `perf record --threads` folder",
                remedy,
            ));
        }
        Self::from_header(bytes).ok_or_else(|| {
            Error::in_file(
                path,
                "the header of this perf.data is cut off or damaged",
                "copy or record it again",
            )
        })
    }

    fn from_header(bytes: &[u8]) -> Option<Self> {
        let section = |cursor: &mut Cursor| {
            let (offset, size) = (cursor.u64()? as usize, cursor.u64()? as usize);
            bytes.get(offset..offset.checked_add(size)?)
        };
        let (mut container, mut header) = (Self::default(), Cursor(bytes.get(16..)?));
        let entry_size = header.u64().filter(|size| *size >= 64)? as usize;
        for entry in section(&mut header)?.chunks_exact(entry_size) {
            let (attribute, ids) = entry.split_at(entry_size - 16);
            container.add_event(attribute, section(&mut Cursor(ids))?)?;
        }
        let (start, size) = (
            header.u64().filter(|start| *start <= bytes.len() as u64)? as usize,
            header.u64()? as usize,
        );
        // perf writes the size when it finishes.
        container.is_cut = size == 0 || size > bytes.len() - start;
        container.data = start..if container.is_cut {
            bytes.len()
        } else {
            start + size
        };
        let features = header.u64_at(16)?;
        container.may_be_compressed = container.is_cut || features >> FEATURE_COMPRESSED & 1 != 0;
        let mut sections = Cursor(&bytes[container.data.end..]);
        for feature in (0..64).filter(|feature| features >> feature & 1 != 0) {
            let Some(contents) = section(&mut sections) else {
                continue;
            };
            container.add_feature(feature, contents);
        }
        Some(container)
    }

    /// If any record is compressed, a temporary file of plain records, which `self.data` then refers to.
    pub fn expand(&mut self, path: &str, bytes: &Bytes) -> Result<Option<Bytes>> {
        let is_compressed =
            |record: &Record| matches!(record.kind, kind::COMPRESSED | kind::COMPRESSED2);
        let mut until_samples = wire::records(bytes, self.data.clone())
            .take_while(|record| record.kind != kind::SAMPLE);
        if !self.may_be_compressed || !until_samples.any(|record| is_compressed(&record)) {
            return Ok(None);
        }
        let expanded = Bytes::spool(|out| {
            let (mut decoder, mut buffer, mut pending) =
                (Decoder::new()?, vec![0; 1 << 17], Vec::new());
            let (mut allowance, mut released, mut end) = (limits::expansion(bytes.len()), 0, 0);
            for record in wire::records(bytes, self.data.clone()) {
                end = record.range.end;
                if end - released > super::STRETCH {
                    bytes.release(std::mem::replace(&mut released, end)..end);
                }
                let mut body = Cursor(record.body);
                let mut packed = match record.kind {
                    kind::COMPRESSED => record.body,
                    kind::COMPRESSED2 => body
                        .u64()
                        .and_then(|size| body.bytes(size))
                        .ok_or(io::ErrorKind::InvalidData)?,
                    _ => {
                        out.write_all(&bytes[record.range])?;
                        continue;
                    }
                };
                loop {
                    let status = decoder.run_on_buffers(packed, &mut buffer)?;
                    packed = &packed[status.bytes_read..];
                    let too_large = || io::Error::other("it expands past the limit");
                    allowance = allowance
                        .checked_sub(status.bytes_written as u64)
                        .ok_or_else(too_large)?;
                    // One plain record can straddle two compressed ones.
                    pending.extend_from_slice(&buffer[..status.bytes_written]);
                    let whole = wire::records(&pending, 0..pending.len())
                        .last()
                        .map_or(0, |record| record.range.end);
                    out.write_all(pending.drain(..whole).as_slice())?;
                    if pending.len() > usize::from(u16::MAX) {
                        return Err(io::ErrorKind::InvalidData.into());
                    }
                    if packed.is_empty() && status.bytes_written < buffer.len() {
                        break;
                    }
                }
            }
            self.is_cut |= end < self.data.end;
            Ok(())
        });
        let remedy = "check that the file is whole and that $TMPDIR has room";
        let expanded = expanded.map_err(|error| {
            Error::in_file(path, format_args!("cannot decompress it: {error}"), remedy)
        })?;
        self.data = 0..expanded.len();
        Ok(Some(expanded))
    }

    /// In pipe mode the header's contents come as records. Unknown types are skipped.
    pub fn absorb(&mut self, record: &Record) {
        let mut body = Cursor(record.body);
        let _skipped_if_malformed = match record.kind {
            kind::HEADER_ATTR => record
                .body
                .get(4..)
                .and_then(|size| Cursor(size).u32())
                .and_then(|size| {
                    let attribute = body.bytes(size.into())?;
                    self.add_event(attribute, body.0)
                }),
            kind::HEADER_BUILD_ID => self.add_build_id(record),
            kind::HEADER_FEATURE => body.u64().map(|feature| self.add_feature(feature, body.0)),
            kind::EVENT_UPDATE => body.u64().zip(body.u64()).and_then(|(update, id)| {
                const NAME: u64 = 2;
                let event = *self.event_ids.get(&id).filter(|_| update == NAME)?;
                self.events[event].name = body.text();
                Some(())
            }),
            _ => None,
        };
    }

    #[inline]
    pub fn event_of_sample(&self, body: &[u8]) -> Option<usize> {
        match self
            .events
            .first()?
            .id_offset()
            .filter(|_| self.events.len() > 1)
        {
            Some(offset) => self.event_ids.get(&Cursor(body).u64_at(offset)?).copied(),
            None => Some(0),
        }
    }

    /// When a record other than a sample happened. Without timestamps, its place in the file stands in.
    pub fn time_of(&self, record: &Record) -> u64 {
        let from_end = |bytes| Cursor(record.body).u64_at(record.body.len().checked_sub(bytes)?);
        let Some(first) = self.events.first().filter(|_| self.has_times()) else {
            return record.range.start as u64;
        };
        let own = from_end(8)
            .filter(|_| first.has_trailing_id())
            .and_then(|id| self.event_ids.get(&id));
        own.map_or(first, |event| &self.events[*event])
            .time_from_end()
            .and_then(from_end)
            .unwrap_or(0)
    }

    pub fn has_times(&self) -> bool {
        self.events
            .first()
            .is_some_and(|event| event.time_from_end().is_some())
    }

    fn add_event(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        // Sections of ids may overlap in a damaged file, so their total is bounded here.
        if self.events.len() + self.event_ids.len() + ids.len() / 8 > 1 << 22 {
            return None;
        }
        self.events.push(Event::parse(attribute)?);
        self.event_ids.extend(
            ids.as_chunks()
                .0
                .iter()
                .map(|id| (u64::from_le_bytes(*id), self.events.len() - 1)),
        );
        Some(())
    }

    fn add_feature(&mut self, feature: u64, contents: &[u8]) {
        match feature {
            FEATURE_BUILD_ID => {
                wire::records(contents, 0..contents.len()).for_each(|it| _ = self.add_build_id(&it))
            }
            FEATURE_EVENT_DESC => _ = self.name_events(Cursor(contents)),
            _ => {}
        }
    }

    fn add_build_id(&mut self, record: &Record) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let mut body = Cursor(record.body.get(4..)?);
        let id = body.bytes(24)?;
        let size = if record.misc & HAS_SIZE != 0 {
            usize::from(id[20]).min(20)
        } else {
            20
        };
        self.build_ids.insert(body.text(), hex(&id[..size]));
        Some(())
    }

    fn name_events(&mut self, mut cursor: Cursor) -> Option<()> {
        let (count, attribute_size) = (cursor.u32()?, cursor.u32()?);
        for event in self.events.iter_mut().take(count as usize) {
            cursor.bytes(attribute_size.into())?;
            let (ids, name_size) = (cursor.u32()?, cursor.u32()?);
            event.name = Cursor(cursor.bytes(name_size.into())?).text();
            cursor.words(ids.into())?;
        }
        Some(())
    }
}
