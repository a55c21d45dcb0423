//! The framing of perf's records, and checked reads of their fields.

use std::ops::Range;

/// Record types, from `linux/perf_event.h` and perf's own `event.h`.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const THROTTLE: u32 = 5;
    pub const UNTHROTTLE: u32 = 6;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const HEADER_ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// The bytes that a record has for a build id. perf cuts a longer one.
pub const BUILD_ID_SIZE: usize = 20;

pub struct PerfRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
    /// All of it in the file, with any payload that follows its body.
    pub range: Range<usize>,
}

/// The records in a range, up to the first that is cut off or malformed.
pub fn records(bytes: &[u8], range: Range<usize>) -> impl Iterator<Item = PerfRecord<'_>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let rest = bytes.get(start..range.end)?;
        let mut header = Cursor(rest);
        let kind = header.u32()?;
        let misc = header.u16()?;
        let size = usize::from(header.u16()?);
        let body = rest.get(8..size)?;
        let payload = match kind {
            kind::TRACING_DATA => u64::from(Cursor(body).u32()?).next_multiple_of(8),
            kind::AUXTRACE => Cursor(body).u64()?,
            _ => 0,
        };
        let end = start
            + size
                .checked_add(payload as usize)
                .filter(|total| *total <= rest.len())?;
        Some(PerfRecord {
            kind,
            misc,
            body,
            range: std::mem::replace(&mut start, end)..end,
        })
    })
}

/// Reads little-endian fields off the front. Each read is `None` past the end.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Option<&'a [u8]> {
        self.bytes(count.checked_mul(8)?)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.bytes(2)?.try_into().ok().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.bytes(8)?.try_into().ok().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn u64_at(self, offset: usize) -> Option<u64> {
        Self(self.0.get(offset..)?).u64()
    }

    /// The rest, up to its first zero byte.
    pub fn text(self) -> String {
        String::from_utf8_lossy(self.0.split(|byte| *byte == 0).next().unwrap_or_default())
            .into_owned()
    }
}
