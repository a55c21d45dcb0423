//! A sampled event, as its `perf_event_attr` describes it, and the layout that this gives to its
//! samples.

use dynoscope_recorder::sample::EventLayout;
use dynoscope_schemas::RuntimeAddress;

use super::branch_entry::{BRANCH_ENTRY_SIZE, BranchEntry};
use super::default_name::{TYPE_CACHE, TYPE_HARDWARE, default_name};
use super::wire::Cursor;

/// Offsets of the fields of `perf_event_attr`.
mod offset {
    pub const CONFIG: usize = 8;
    pub const SAMPLE_PERIOD: usize = 16;
    pub const SAMPLE_TYPE: usize = 24;
    pub const READ_FORMAT: usize = 32;
    pub const FLAGS: usize = 40;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const USER_REGISTERS: usize = 80;
}

/// Bits of `sample_type`, which say what fields a sample has.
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
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// Bits of `read_format`, which say what a sample's `READ` field holds.
mod read_format {
    pub const TIME_ENABLED: u64 = 1;
    pub const TIME_RUNNING: u64 = 1 << 1;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

/// Bits of `branch_sample_type`, which say what branches a branch stack holds.
mod branch {
    /// User, kernel and hypervisor.
    pub const PRIVILEGE_LEVELS: u64 = 0b111;
    pub const ANY: u64 = 1 << 3;
    pub const CALL_STACK: u64 = 1 << 11;
    pub const HW_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
}

/// Bits of the attribute's flags.
mod flag {
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const FREQUENCY_MODE: u64 = 1 << 10;
    /// Records other than samples end with some of a sample's fields.
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
}

pub struct Event {
    pub name: String,
    /// The PMU that counts it. On a hybrid CPU, each core type has its own.
    unit: u32,
    /// The events between two samples or, in frequency mode, the samples in a second.
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    branch_sample_type: u64,
    /// A bit for each register that samples hold.
    user_registers: u64,
}

/// The fields of a sample that are of use. Those that its event does not record are `None`, zero or
/// empty.
pub struct PerfSample<'a> {
    pub ip: Option<RuntimeAddress>,
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    pub data_address: Option<RuntimeAddress>,
    pub period: u64,
    /// The `READ` field, which holds counter values.
    counter_values: &'a [u8],
    call_chain: &'a [u8],
    branch_stack: &'a [[u8; BRANCH_ENTRY_SIZE]],
    /// The fields from the branch stack on.
    pub rest: &'a [u8],
}

/// The registers of user code at a sample, and the top of its stack.
pub struct UserState<'a> {
    pub register_mask: u64,
    /// A word for each bit of the mask.
    pub registers: &'a [u8],
    pub stack: &'a [u8],
}

/// What the counter with this id had counted by the time of a sample.
pub struct CounterValue {
    pub id: u64,
    pub value: u64,
}

impl Event {
    /// Later kernels only append fields, so an attribute of any length will do.
    pub fn parse(attribute: &[u8]) -> Option<Self> {
        let word_at = |offset| Cursor(attribute).u64_at(offset);
        let event_type = Cursor(attribute).u32()?;
        let config = word_at(offset::CONFIG)?;
        let core_type = (config >> 32) as u32;
        let is_generic = matches!(event_type, TYPE_HARDWARE | TYPE_CACHE);
        Some(Self {
            name: default_name(event_type, config),
            unit: if is_generic { core_type } else { event_type },
            period: word_at(offset::SAMPLE_PERIOD)?,
            sample_type: word_at(offset::SAMPLE_TYPE)?,
            read_format: word_at(offset::READ_FORMAT)?,
            flags: word_at(offset::FLAGS)?,
            branch_sample_type: word_at(offset::BRANCH_SAMPLE_TYPE).unwrap_or(0),
            user_registers: word_at(offset::USER_REGISTERS).unwrap_or(0),
        })
    }

    /// That of our own sampler.
    pub fn with_layout(name: String, layout: EventLayout) -> Self {
        Self {
            name,
            unit: 0,
            period: 0,
            sample_type: layout.sample_type,
            read_format: 0,
            flags: 0,
            branch_sample_type: layout.branch_sample_type,
            user_registers: layout.user_registers,
        }
    }

    /// The period of every sample, unless the kernel varied it to keep to a frequency, or samples
    /// carry counter values instead.
    pub fn fixed_period(&self) -> Option<i64> {
        if self.period == 0 || self.flags & flag::FREQUENCY_MODE != 0 || self.reads_counters() {
            return None;
        }
        self.period.try_into().ok()
    }

    /// Whether each sample stands for what one or more counters counted since the one before.
    pub fn reads_counters(&self) -> bool {
        self.has(field::READ) && self.read_format & read_format::ID != 0
    }

    /// Whether each thread counts from 0 under the same id.
    pub fn is_inherited(&self) -> bool {
        self.flags & flag::INHERIT != 0
    }

    /// Whether nothing that happens is counted by both events: they are of different core types,
    /// or one is of the kernel and one of user code.
    pub fn is_disjoint_from(&self, other: &Self) -> bool {
        let both_modes = flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL;
        self.unit != other.unit || (self.flags | other.flags) & both_modes == both_modes
    }

    /// The values in a sample of an event that [reads counters](Self::reads_counters).
    pub fn counter_values(&self, sample: &PerfSample) -> Vec<CounterValue> {
        let mut cursor = Cursor(sample.counter_values);
        let mut values = Vec::new();
        let is_group = self.read_format & read_format::GROUP != 0;
        if is_group {
            // The number of counters comes first.
            cursor.words(1 + self.time_words());
        }

        while let Some(value) = cursor.u64() {
            if !is_group {
                cursor.words(self.time_words());
            }
            values.extend(cursor.u64().map(|id| CounterValue { id, value }));
            cursor.words(self.count_read_fields(read_format::LOST));
        }
        values
    }

    /// Whether the event samples memory accesses, as those of `perf mem` do.
    pub fn is_memory(&self) -> bool {
        self.has(field::ADDR) && (self.has(field::DATA_SRC) || self.name.contains("mem-loads"))
    }

    /// Whether the event has branch stacks that hold every taken branch.
    pub fn has_all_branches(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.partial_branch_filter().is_none()
    }

    /// If consecutive entries of the event's branch stacks are not consecutive taken branches, what
    /// they are instead.
    pub fn partial_branch_filter(&self) -> Option<&'static str> {
        if !self.has(field::BRANCH_STACK) {
            return None;
        }
        let filter = self.branch_sample_type;
        if self.has_hardware_call_stack() {
            return Some("call stacks (LBR in call-stack mode)");
        }

        // Samples that `perf inject` makes from a trace have every branch, but name no kind, not
        // even `ANY`.
        let names_kinds = filter & !(branch::PRIVILEGE_LEVELS | branch::HW_INDEX) != 0;
        if names_kinds && filter & branch::ANY == 0 {
            return Some("of some kinds of branch only");
        }
        None
    }

    /// Whether its samples say who called the sampled code.
    pub fn has_callers(&self) -> bool {
        self.has(field::CALLCHAIN | field::STACK_USER) || self.has_hardware_call_stack()
    }

    pub fn has_hardware_call_stack(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.branch_sample_type & branch::CALL_STACK != 0
    }

    /// The calls that the CPU saw and that have not returned, the newest first.
    pub fn hardware_calls<'a>(
        &self,
        sample: &PerfSample<'a>,
    ) -> impl Iterator<Item = BranchEntry> + use<'a> {
        let entries = self.read_branch_stack(&mut Cursor(sample.rest));
        entries.unwrap_or_default().iter().map(BranchEntry::parse)
    }

    /// Returns `None` if the sample has none, as in a kernel thread, or if they are cut off.
    pub fn user_state<'a>(&self, sample: &PerfSample<'a>) -> Option<UserState<'a>> {
        const ABI_64: u64 = 2;
        if !self.has(field::REGS_USER) || !self.has(field::STACK_USER) {
            return None;
        }
        let cursor = &mut Cursor(sample.rest);
        self.read_branch_stack(cursor)?;
        cursor.u64().filter(|abi| *abi == ABI_64)?;
        let registers = cursor.words(self.user_registers.count_ones().into())?;

        let room = cursor.u64()?;
        let stack = cursor.bytes(room)?;
        let filled = if room == 0 { 0 } else { cursor.u64()? };
        Some(UserState {
            register_mask: self.user_registers,
            registers,
            stack: stack.get(..filled as usize)?,
        })
    }

    /// The offset at which a sample holds its event's id.
    pub fn id_offset(&self) -> Option<usize> {
        if self.has(field::IDENTIFIER) {
            Some(0)
        } else if self.has(field::ID) {
            Some(self.size_of_fields(field::IP | field::TID | field::TIME | field::ADDR))
        } else {
            None
        }
    }

    #[inline]
    pub fn time_of_sample(&self, body: &[u8]) -> Option<u64> {
        let offset = self.size_of_fields(field::IDENTIFIER | field::IP | field::TID);
        Cursor(body)
            .u64_at(offset)
            .filter(|_| self.has(field::TIME))
    }

    /// Whether a record other than a sample ends with its event's id.
    pub fn has_trailing_id(&self) -> bool {
        self.has_in_trailer(field::IDENTIFIER)
    }

    /// How far from its end a record other than a sample holds its time.
    pub fn time_from_end(&self) -> Option<usize> {
        if !self.has_in_trailer(field::TIME) {
            return None;
        }
        let after_time = field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;
        Some(self.size_of_fields(field::TIME | after_time))
    }

    /// Reads a sample as far as its branch stack; registers and stack dumps come after that.
    #[inline]
    pub fn parse_sample<'a>(&self, body: &'a [u8]) -> Option<PerfSample<'a>> {
        let cursor = &mut Cursor(body);
        self.read_word(cursor, field::IDENTIFIER)?;
        let ip = self.read_word(cursor, field::IP)?;
        let pid_and_tid = self.read_word(cursor, field::TID)?.unwrap_or(0);
        let time = self.read_word(cursor, field::TIME)?;
        let data_address = self.read_word(cursor, field::ADDR)?;
        self.read_word(cursor, field::ID)?;
        self.read_word(cursor, field::STREAM_ID)?;
        self.read_word(cursor, field::CPU)?;
        let period = self.read_word(cursor, field::PERIOD)?.unwrap_or(0);

        let counter_values = self.read_counter_values(cursor)?;
        let call_chain = self.read_call_chain(cursor)?;
        let rest = cursor.0;
        // A stack that lacks some taken branches is of no use for counting.
        let branch_stack = if self.has_all_branches() {
            self.read_branch_stack(cursor)?
        } else {
            &[]
        };

        Some(PerfSample {
            ip: ip.map(RuntimeAddress),
            pid: pid_and_tid as u32,
            tid: (pid_and_tid >> 32) as u32,
            time,
            data_address: data_address.map(RuntimeAddress),
            period,
            counter_values,
            call_chain,
            branch_stack,
            rest,
        })
    }

    /// Reads a one-word field. Gives `Some(None)` if the event does not record it, and `None` if
    /// the sample is cut off.
    #[inline]
    fn read_word(&self, cursor: &mut Cursor, field: u64) -> Option<Option<u64>> {
        if self.has(field) {
            cursor.u64().map(Some)
        } else {
            Some(None)
        }
    }

    /// Also skips the raw data that follows it.
    #[inline]
    fn read_call_chain<'a>(&self, cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
        let mut chain: &[u8] = &[];
        if self.has(field::CALLCHAIN) {
            let depth = cursor.u64()?;
            chain = cursor.words(depth)?;
        }
        if self.has(field::RAW) {
            let size = cursor.u32()?;
            cursor.bytes(size.into())?;
        }
        Some(chain)
    }

    #[inline]
    fn read_counter_values<'a>(&self, cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
        if !self.has(field::READ) {
            return Some(&[]);
        }
        let words_per_counter = 1 + self.count_read_fields(read_format::ID | read_format::LOST);
        let counter_words = if self.read_format & read_format::GROUP != 0 {
            let counters = cursor.u64_at(0)?;
            counters.checked_mul(words_per_counter)?.checked_add(1)?
        } else {
            words_per_counter
        };
        cursor.words(counter_words.checked_add(self.time_words())?)
    }

    fn time_words(&self) -> u64 {
        self.count_read_fields(read_format::TIME_ENABLED | read_format::TIME_RUNNING)
    }

    fn count_read_fields(&self, fields: u64) -> u64 {
        (self.read_format & fields).count_ones().into()
    }

    #[inline]
    fn read_branch_stack<'a>(
        &self,
        cursor: &mut Cursor<'a>,
    ) -> Option<&'a [[u8; BRANCH_ENTRY_SIZE]]> {
        if !self.has(field::BRANCH_STACK) {
            return Some(&[]);
        }
        let depth = cursor.u64()?;
        if self.branch_sample_type & branch::HW_INDEX != 0 {
            cursor.u64()?;
        }
        let bytes = cursor.bytes(depth.checked_mul(BRANCH_ENTRY_SIZE as u64)?)?;
        if self.branch_sample_type & branch::COUNTERS != 0 {
            cursor.words(depth)?;
        }
        let (entries, _) = bytes.as_chunks();
        Some(entries)
    }

    #[inline]
    fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// Whether records other than samples end with a field.
    fn has_in_trailer(&self, field: u64) -> bool {
        self.has(field) && self.flags & flag::SAMPLE_ID_ALL != 0
    }

    /// The bytes taken by those of some one-word fields that the event records.
    fn size_of_fields(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize * size_of::<u64>()
    }
}

impl<'a> PerfSample<'a> {
    /// The part of the call chain that is in user code. A kernel that unwinds only on its way back
    /// to that code leaves a cookie instead, which `deferred` looks up.
    pub fn user_chain(&self, deferred: impl FnOnce(u64) -> Option<&'a [u8]>) -> &'a [[u8; 8]] {
        const USER: [u8; 8] = (-512_i64).to_le_bytes();
        const USER_DEFERRED: [u8; 8] = (-640_i64).to_le_bytes();

        let mut words = self.call_chain.as_chunks().0;
        loop {
            words = match words {
                [USER, USER_DEFERRED, cookie, ..] | [USER_DEFERRED, cookie, ..] => {
                    let chain = deferred(u64::from_le_bytes(*cookie)).unwrap_or_default();
                    let chain = chain.as_chunks().0;
                    return chain.strip_prefix(&[USER]).unwrap_or(chain);
                }
                [USER, rest @ ..] => return rest,
                [_, rest @ ..] => rest,
                [] => return &[],
            };
        }
    }

    /// The entries of the branch stack, the newest first.
    #[inline]
    pub fn branches(&self) -> impl Iterator<Item = BranchEntry> {
        self.branch_stack.iter().map(BranchEntry::parse)
    }
}
