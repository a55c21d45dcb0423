//! A `perf_event_attr`, and the layout that it gives to samples.

use super::wire::Cursor;

/// Bits of `sample_type`.
mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// Bits of `branch_sample_type`.
const BRANCH_ANY: u64 = 1 << 3;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
/// Bits of the attribute's flags.
const FREQUENCY_MODE: u64 = 1 << 10;
const SAMPLE_ID_ALL: u64 = 1 << 18;

pub struct Event {
    pub name: String,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    branch_sample_type: u64,
}

pub struct Sample<'a> {
    pub ip: Option<u64>,
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    pub data_address: Option<u64>,
    pub period: u64,
    /// Source, target and flags of each taken branch, the newest first.
    pub branches: &'a [[u8; 24]],
}

impl Event {
    /// Later kernels only append fields, so any length will do.
    pub fn parse(attribute: &[u8]) -> Option<Self> {
        let at = |offset| Cursor(attribute).u64_at(offset);
        Some(Self {
            name: default_name(Cursor(attribute).u32()?, at(8)?),
            period: at(16)?,
            sample_type: at(24)?,
            read_format: at(32)?,
            flags: at(40)?,
            branch_sample_type: at(72).unwrap_or(0),
        })
    }

    pub fn fixed_period(&self) -> Option<i64> {
        i64::try_from(self.period)
            .ok()
            .filter(|period| *period > 0 && self.flags & FREQUENCY_MODE == 0)
    }

    pub fn is_memory(&self) -> bool {
        self.has(field::ADDR) && (self.has(field::DATA_SRC) || self.name.contains("mem-loads"))
    }

    pub fn has_all_branches(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.partial_branch_filter().is_none()
    }

    /// Why consecutive entries of its branch stacks are not consecutive taken branches.
    pub fn partial_branch_filter(&self) -> Option<&'static str> {
        match self.branch_sample_type {
            _ if !self.has(field::BRANCH_STACK) => None,
            filter if filter & BRANCH_CALL_STACK != 0 => {
                Some("call stacks (LBR in call-stack mode)")
            }
            // Samples that `perf inject` makes from a trace have no filter.
            filter if filter & BRANCH_ANY == 0 && filter & !(0b111 | BRANCH_HW_INDEX) != 0 => {
                Some("of some kinds of branch only")
            }
            _ => None,
        }
    }

    /// Where a sample holds its event's id.
    pub fn id_offset(&self) -> Option<usize> {
        let after_address = self.bytes_of(field::IP | field::TID | field::TIME | field::ADDR);
        if self.has(field::IDENTIFIER) {
            Some(0)
        } else {
            self.has(field::ID).then_some(after_address)
        }
    }

    pub fn has_trailing_id(&self) -> bool {
        self.has(field::IDENTIFIER) && self.flags & SAMPLE_ID_ALL != 0
    }

    /// How far from its end a record other than a sample holds its time.
    pub fn time_from_end(&self) -> Option<usize> {
        let trailer = field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;
        (self.has(field::TIME) && self.flags & SAMPLE_ID_ALL != 0).then(|| self.bytes_of(trailer))
    }

    /// Reads as far as the branch stack; registers and stack dumps come after it.
    #[inline]
    pub fn sample<'a>(&self, body: &'a [u8]) -> Option<Sample<'a>> {
        let mut cursor = Cursor(body);
        let mut optional = |field| {
            if self.has(field) {
                cursor.u64().map(Some)
            } else {
                Some(None)
            }
        };
        optional(field::IDENTIFIER)?;
        let (ip, ids, time) = (
            optional(field::IP)?,
            optional(field::TID)?.unwrap_or(0),
            optional(field::TIME)?,
        );
        let data_address = optional(field::ADDR)?;
        [field::ID, field::STREAM_ID, field::CPU]
            .into_iter()
            .try_for_each(|unused| optional(unused).map(drop))?;
        let period = optional(field::PERIOD)?.unwrap_or(0);
        if self.has(field::READ) {
            let count = |bits: u64| u64::from((self.read_format & bits).count_ones());
            let (times, group, id_and_lost) = (0b11, 0b1000, 0b1_0100);
            let values = if count(group) == 1 { cursor.u64()? } else { 1 };
            cursor.words(
                values
                    .checked_mul(1 + count(id_and_lost))?
                    .checked_add(count(times))?,
            )?;
        }
        if self.has(field::CALLCHAIN) {
            let depth = cursor.u64()?;
            cursor.words(depth)?;
        }
        if self.has(field::RAW) {
            let size = cursor.u32()?;
            cursor.bytes(size.into())?;
        }
        let mut branches: &[u8] = &[];
        if self.has_all_branches() {
            let depth = cursor.u64()?;
            cursor.words((self.branch_sample_type & BRANCH_HW_INDEX != 0).into())?;
            branches = cursor.words(depth.checked_mul(3)?)?;
        }
        Some(Sample {
            ip,
            pid: ids as u32,
            tid: (ids >> 32) as u32,
            time,
            data_address,
            period,
            branches: branches.as_chunks().0,
        })
    }

    #[inline]
    fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    fn bytes_of(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize * 8
    }
}

/// For a recording without event descriptions. On a hybrid CPU the upper half of `config` is the core type.
fn default_name(kind: u32, config: u64) -> String {
    const HARDWARE: [&str; 6] = [
        "cycles",
        "instructions",
        "cache-references",
        "cache-misses",
        "branches",
        "branch-misses",
    ];
    const SOFTWARE: [&str; 3] = ["cpu-clock", "task-clock", "page-faults"];
    let known = [&HARDWARE[..], &SOFTWARE]
        .get(kind as usize)
        .and_then(|names| names.get(config as u32 as usize).copied());
    known.map_or_else(|| format!("type{kind}-{config:#x}"), str::to_owned)
}
