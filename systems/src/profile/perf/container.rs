//! The header of a `perf.data` file: where its records are, which events it sampled, and the build
//! ids of its files.
//!
//! A file that perf wrote to a pipe has no such header. The same facts then arrive as records.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::event::Event;
use super::wire::{self, BUILD_ID_SIZE, Cursor, PerfRecord, kind};
use crate::core::file::hex;
use crate::core::{Error, Result};

pub const MAGIC: &[u8] = b"PERFILE2";
pub const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";

/// Offsets of the fields of `perf_file_header`.
mod header {
    pub const SIZE: usize = 8;
    pub const ATTRIBUTE_SIZE: usize = 16;
    pub const FEATURES: usize = 72;
}

/// Numbers of the optional sections that follow the records. The header has a bit for each.
mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const EVENT_DESC: u64 = 12;
    pub const DIRECTORY: u64 = 24;
    pub const COMPRESSED: u64 = 27;
}

const PIPE_HEADER_SIZE: usize = 16;
/// The size of a `perf_file_section`, which is an offset and a size.
const SECTION_SIZE: usize = 16;
const SMALLEST_ATTRIBUTE_ENTRY: u64 = 64;
/// Sections of ids may overlap in a damaged file, so the file's size does not bound their total.
const MOST_EVENTS_AND_IDS: usize = 1 << 22;
/// The kind of `EVENT_UPDATE` record that gives an event's name.
const EVENT_UPDATE_NAME: u64 = 2;
/// The bit of a build-id record's `misc` that says that the id's size follows the id.
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

#[derive(Default)]
pub struct Container {
    pub events: Vec<Event>,
    /// The index in `events` for each id that records may carry.
    events_by_id: FxHashMap<u64, usize>,
    /// The build id of each path, in hexadecimal.
    pub build_ids: FxHashMap<String, String>,
    /// Where the records are.
    pub data: Range<usize>,
    /// Whether the file ends before perf finished writing it.
    pub is_cut: bool,
    pub may_be_compressed: bool,
    /// Whether more records lie in files beside this one, as `perf record --threads` writes them.
    pub is_in_folder: bool,
}

impl Container {
    pub fn open(path: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(BIG_ENDIAN_MAGIC) {
            return Err(Error::in_file(
                path,
                "it was recorded on a big-endian machine",
                "only x86-64 and AArch64 are read",
            ));
        }
        if Cursor(bytes).u64_at(header::SIZE) == Some(PIPE_HEADER_SIZE as u64) {
            return Ok(Self {
                data: PIPE_HEADER_SIZE..bytes.len(),
                may_be_compressed: true,
                ..Self::default()
            });
        }

        Self::from_header(bytes).ok_or_else(|| {
            Error::in_file(
                path,
                "the header of this perf.data is cut off or damaged",
                "copy or record it again",
            )
        })
    }

    /// Takes in a record that stands in for a part of the header. Malformed records and other types
    /// are skipped.
    pub fn add_header_record(&mut self, record: &PerfRecord) {
        match record.kind {
            kind::HEADER_ATTR => self.add_attribute_record(record.body),
            kind::HEADER_BUILD_ID => self.add_build_id(record),
            kind::HEADER_FEATURE => self.add_feature_record(record.body),
            kind::EVENT_UPDATE => self.update_event(record.body),
            _ => None,
        };
    }

    /// The index in `events` of the event that a sample belongs to.
    #[inline]
    pub fn event_of_sample(&self, body: &[u8]) -> Option<usize> {
        let id_offset = self.events.first()?.id_offset();
        match id_offset {
            Some(offset) if self.events.len() > 1 => {
                let id = Cursor(body).u64_at(offset)?;
                self.events_by_id.get(&id).copied()
            }
            _ => Some(0),
        }
    }

    pub fn event_with_id(&self, id: u64) -> Option<usize> {
        self.events_by_id.get(&id).copied()
    }

    /// Whether records other than samples carry timestamps.
    pub fn has_times(&self) -> bool {
        self.events
            .first()
            .is_some_and(|event| event.time_from_end().is_some())
    }

    /// When a record other than a sample happened. Without timestamps, its offset in the file
    /// stands in.
    pub fn time_of(&self, record: &PerfRecord) -> u64 {
        if !self.has_times() {
            return record.range.start as u64;
        }
        let event = self.event_of_trailing_id(record.body).unwrap_or(0);
        self.events[event]
            .time_from_end()
            .and_then(|distance| u64_from_end(record.body, distance))
            .unwrap_or(0)
    }

    /// The index of the event whose id ends a record other than a sample.
    fn event_of_trailing_id(&self, body: &[u8]) -> Option<usize> {
        if !self.events.first()?.has_trailing_id() {
            return None;
        }
        let id = u64_from_end(body, size_of::<u64>())?;
        self.events_by_id.get(&id).copied()
    }

    fn from_header(file: &[u8]) -> Option<Self> {
        let mut header = Cursor(file.get(header::ATTRIBUTE_SIZE..)?);
        let entry_size = header.u64()?;
        let attributes = read_section(&mut header, file)?;
        let data_start = header.u64()? as usize;
        let data_size = header.u64()? as usize;
        let features = Cursor(file).u64_at(header::FEATURES)?;
        if entry_size < SMALLEST_ATTRIBUTE_ENTRY || data_start > file.len() {
            return None;
        }

        // perf writes the size when it finishes.
        let is_cut = data_size == 0 || data_size > file.len() - data_start;
        let data_end = if is_cut {
            file.len()
        } else {
            data_start + data_size
        };
        let mut container = Self {
            data: data_start..data_end,
            is_cut,
            may_be_compressed: is_cut || has_feature(features, feature::COMPRESSED),
            is_in_folder: has_feature(features, feature::DIRECTORY),
            ..Self::default()
        };

        // Each entry is an event's attribute, followed by the section that lists the event's ids.
        for entry in attributes.chunks_exact(entry_size as usize) {
            let (attribute, id_section) = entry.split_at(entry.len() - SECTION_SIZE);
            let ids = read_section(&mut Cursor(id_section), file)?;
            container.add_event(attribute, ids)?;
        }
        container.add_feature_sections(features, file);
        Some(container)
    }

    /// The records are followed by one `perf_file_section` for each bit that is set in `features`.
    fn add_feature_sections(&mut self, features: u64, file: &[u8]) {
        let mut sections = Cursor(&file[self.data.end..]);
        for feature in 0..u64::from(u64::BITS) {
            if has_feature(features, feature)
                && let Some(contents) = read_section(&mut sections, file)
            {
                self.add_feature(feature, contents);
            }
        }
    }

    fn add_feature_record(&mut self, body: &[u8]) -> Option<()> {
        let mut body = Cursor(body);
        let feature = body.u64()?;
        self.add_feature(feature, body.0);
        Some(())
    }

    /// Takes in the features that matter here, as far as they are well-formed.
    fn add_feature(&mut self, feature: u64, contents: &[u8]) {
        if feature == feature::BUILD_ID {
            for record in wire::records(contents, 0..contents.len()) {
                self.add_build_id(&record);
            }
        } else if feature == feature::EVENT_DESC {
            self.name_events(contents);
        }
    }

    /// The record holds an attribute, whose second field is its size, and then the event's ids.
    fn add_attribute_record(&mut self, body: &[u8]) -> Option<()> {
        let attribute_size = Cursor(body.get(size_of::<u32>()..)?).u32()?;
        let (attribute, ids) = body.split_at_checked(attribute_size as usize)?;
        self.add_event(attribute, ids)
    }

    fn add_event(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        let (ids, _) = ids.as_chunks();
        if self.events.len() + self.events_by_id.len() + ids.len() > MOST_EVENTS_AND_IDS {
            return None;
        }

        let index = self.events.len();
        self.events.push(Event::parse(attribute)?);
        let ids = ids.iter().map(|id| u64::from_le_bytes(*id));
        self.events_by_id.extend(ids.map(|id| (id, index)));
        Some(())
    }

    fn update_event(&mut self, body: &[u8]) -> Option<()> {
        let mut body = Cursor(body);
        let update = body.u64()?;
        let id = body.u64()?;
        if update == EVENT_UPDATE_NAME {
            let event = *self.events_by_id.get(&id)?;
            self.events[event].name = body.text();
        }
        Some(())
    }

    /// Reads the `EVENT_DESC` feature, which describes the events in the order of their attributes.
    fn name_events(&mut self, contents: &[u8]) -> Option<()> {
        let mut cursor = Cursor(contents);
        let event_count = cursor.u32()?;
        let attribute_size = cursor.u32()?;

        for event in self.events.iter_mut().take(event_count as usize) {
            let _attribute = cursor.bytes(attribute_size.into())?;
            let id_count = cursor.u32()?;
            let name_size = cursor.u32()?;
            event.name = Cursor(cursor.bytes(name_size.into())?).text();
            let _ids = cursor.words(id_count.into())?;
        }
        Some(())
    }

    fn add_build_id(&mut self, record: &PerfRecord) -> Option<()> {
        let mut body = Cursor(record.body);
        let _pid = body.u32()?;
        let id = body.bytes(BUILD_ID_SIZE as u64)?;
        let size_and_padding = body.bytes(4)?;

        let size = if record.misc & MISC_BUILD_ID_SIZE != 0 {
            usize::from(size_and_padding[0]).min(BUILD_ID_SIZE)
        } else {
            BUILD_ID_SIZE
        };
        self.build_ids.insert(body.text(), hex(&id[..size]));
        Some(())
    }
}

fn has_feature(features: u64, feature: u64) -> bool {
    features & (1 << feature) != 0
}

/// Reads a `perf_file_section`, and returns the bytes of the file that it refers to.
fn read_section<'a>(cursor: &mut Cursor, file: &'a [u8]) -> Option<&'a [u8]> {
    let offset = cursor.u64()? as usize;
    let size = cursor.u64()? as usize;
    file.get(offset..offset.checked_add(size)?)
}

/// The field that starts `distance` bytes before the end of a record's body.
fn u64_from_end(body: &[u8], distance: usize) -> Option<u64> {
    Cursor(body).u64_at(body.len().checked_sub(distance)?)
}
