//! Writes perf.data in pipe mode, after `linux/perf_event.h` and perf's `perf/event.h`.

pub const RECORD_AUXTRACE: u32 = 71;
pub const RECORD_COMPRESSED: u32 = 81;
pub const RECORD_COMPRESSED2: u32 = 83;
pub const RECORD_LOST_SAMPLES: u32 = 13;
const RECORD_COMM: u32 = 3;
const RECORD_FORK: u32 = 7;
const RECORD_SAMPLE: u32 = 9;
const RECORD_MMAP2: u32 = 10;
const RECORD_HEADER_ATTR: u32 = 64;

const MISC_NONE: u16 = 0;
const MISC_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

const SAMPLE_IP: u64 = 1 << 0;
const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const SAMPLE_PERIOD: u64 = 1 << 8;
const SAMPLE_BRANCH_STACK: u64 = 1 << 11;
const SAMPLE_IDENTIFIER: u64 = 1 << 16;

const FIRST_EVENT_ID: u64 = 1;

/// The address at which a `Mapping` loads its file by default.
pub const BASE: u64 = 0x5500_0000_0000;

/// The `branch_sample_type` that records every kind of branch.
pub const SAMPLE_BRANCH_ANY: u64 = 1 << 3;

/// A hardware event. Its samples hold the identifier, ip, pid and tid, time and period.
#[derive(Clone, Copy)]
pub struct Event {
    pub config: u64,
    pub period: u64,
    /// If this is not 0, samples also hold a branch stack.
    pub branch_sample_type: u64,
    pub has_call_chains: bool,
}

impl Event {
    pub const CYCLES: Self = Self {
        config: 0,
        period: 1000,
        branch_sample_type: 0,
        has_call_chains: false,
    };

    pub const INSTRUCTIONS: Self = Self {
        config: 1,
        ..Self::CYCLES
    };

    pub const BRANCHES: Self = Self {
        config: 4,
        ..Self::CYCLES
    };

    pub const CACHE_MISSES: Self = Self {
        config: 3,
        ..Self::CYCLES
    };

    /// The same event on one core type of a hybrid CPU, whose PMU is in the top half of `config`.
    pub fn on_pmu(self, pmu_type: u64) -> Self {
        Self {
            config: pmu_type << 32 | self.config,
            ..self
        }
    }

    /// Encodes `perf_event_attr`.
    fn attribute(self) -> Vec<u8> {
        // This is longer than today's attribute, as that of a later kernel would be.
        const SIZE: u32 = 200;
        const TYPE_HARDWARE: u32 = 0;
        const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
        const BRANCH_SAMPLE_TYPE_OFFSET: usize = 72;

        let mut sample_type =
            SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD;
        if self.branch_sample_type != 0 {
            sample_type |= SAMPLE_BRANCH_STACK;
        }
        if self.has_call_chains {
            sample_type |= SAMPLE_CALLCHAIN;
        }
        let read_format = 0;

        let mut bytes = words(&[
            pack(TYPE_HARDWARE, SIZE),
            self.config,
            self.period,
            sample_type,
            read_format,
            FLAG_SAMPLE_ID_ALL,
        ]);
        bytes.resize(BRANCH_SAMPLE_TYPE_OFFSET, 0);
        bytes.extend(self.branch_sample_type.to_le_bytes());
        bytes.resize(SIZE as usize, 0);
        bytes
    }
}

/// A mapping of the page of `flow` that holds its code, under any path.
#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub path: &'a str,
    pub base: u64,
    /// This is empty if perf recorded no build id.
    pub build_id: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn of(path: &'a str) -> Self {
        Self {
            path,
            base: BASE,
            build_id: &[],
        }
    }
}

/// An entry of a branch stack.
#[derive(Clone, Copy)]
pub struct Branch {
    from: u64,
    to: u64,
    flags: u64,
}

impl Branch {
    pub fn new(from: u64, to: u64) -> Self {
        Self { from, to, flags: 0 }
    }

    pub fn mispredicted(self) -> Self {
        Self { flags: 1, ..self }
    }

    /// `PERF_BR_SPEC_WRONG_PATH` is 1, in the two bits from bit 24.
    pub fn on_wrong_path(self) -> Self {
        Self {
            flags: 1 << 24,
            ..self
        }
    }
}

/// A recording under construction. Each record gets the current thread and time, and then the
/// time advances.
pub struct PerfWriter {
    bytes: Vec<u8>,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    /// The period of the samples to come; 0 leaves it to their event.
    pub period: u64,
}

impl PerfWriter {
    /// Starts a file that declares these events.
    pub fn new(events: &[Event]) -> Self {
        const PIPE_HEADER_SIZE: u64 = 16;

        let mut writer = Self::without_header();
        writer.append(b"PERFILE2");
        writer.append(&PIPE_HEADER_SIZE.to_le_bytes());
        for (event, id) in events.iter().zip(FIRST_EVENT_ID..) {
            let mut body = event.attribute();
            body.extend(id.to_le_bytes());
            writer.record(RECORD_HEADER_ATTR, &body);
        }
        writer
    }

    /// Starts a bare stream of records, such as a compressed record holds.
    pub fn without_header() -> Self {
        Self {
            bytes: Vec::new(),
            pid: 1,
            tid: 1,
            time: 1,
            period: 0,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Makes the main thread of a process the current thread.
    pub fn switch_to_process(&mut self, pid: u32) {
        self.pid = pid;
        self.tid = pid;
    }

    pub fn map(&mut self, mapping: Mapping) {
        // The code of `flow` fits in one page, whose file offset equals its link-time address.
        const CODE_OFFSET: u64 = 0x1000;
        const CODE_SIZE: u64 = 0x1000;

        let start = mapping.base + CODE_OFFSET;
        let mut body = words(&[self.thread(), start, CODE_SIZE, CODE_OFFSET]);

        // The build id follows its length and three reserved bytes, and is padded to 20 bytes.
        // The eight bytes of `prot` and `flags` after it stay 0.
        let mut identity = [0; 32];
        identity[0] = mapping.build_id.len() as u8;
        identity[4..][..mapping.build_id.len()].copy_from_slice(mapping.build_id);
        body.extend(identity);
        body.extend(mapping.path.as_bytes());

        let misc = if mapping.build_id.is_empty() {
            MISC_NONE
        } else {
            MISC_MMAP_BUILD_ID
        };
        self.side_band_record(RECORD_MMAP2, misc, body);
    }

    /// Forks the current process, and switches to the child.
    pub fn fork(&mut self, child: u32) {
        let pids = pack(child, self.pid);
        let tids = pack(child, self.tid);
        self.switch_to_process(child);
        self.side_band_record(RECORD_FORK, MISC_NONE, words(&[pids, tids, self.time]));
    }

    pub fn exec(&mut self) {
        self.side_band_record(RECORD_COMM, MISC_COMM_EXEC, words(&[self.thread()]));
    }

    /// Adds a sample of the first event.
    pub fn sample(&mut self, ip: u64) {
        self.sample_of_event(0, ip);
    }

    /// Adds a sample of the event at `event_index` in the list that was given to `new`.
    pub fn sample_of_event(&mut self, event_index: u64, ip: u64) {
        let id = FIRST_EVENT_ID + event_index;
        let body = words(&[id, ip, self.thread(), self.tick(), self.period]);
        self.record_with_misc(RECORD_SAMPLE, MISC_USER, &body);
    }

    /// Adds a sample of the first event with a branch stack, whose newest branch comes first.
    pub fn sample_with_branches(&mut self, ip: u64, branches: &[Branch]) {
        self.sample_with_stacks(ip, None, branches);
    }

    /// Adds a sample of the first event with the return addresses of its callers, the innermost
    /// first, and with a branch stack unless that is empty.
    pub fn sample_with_callers(&mut self, ip: u64, callers: &[u64], branches: &[Branch]) {
        self.sample_with_stacks(ip, Some(callers), branches);
    }

    fn sample_with_stacks(&mut self, ip: u64, callers: Option<&[u64]>, branches: &[Branch]) {
        const CONTEXT_USER: u64 = -512_i64 as u64;

        let mut body = words(&[FIRST_EVENT_ID, ip, self.thread(), self.tick(), self.period]);
        if let Some(callers) = callers {
            body.extend(words(&[2 + callers.len() as u64, CONTEXT_USER, ip]));
            body.extend(words(callers));
        }
        if callers.is_none() || !branches.is_empty() {
            body.extend(words(&[branches.len() as u64]));
        }
        for branch in branches {
            body.extend(words(&[branch.from, branch.to, branch.flags]));
        }
        self.record_with_misc(RECORD_SAMPLE, MISC_USER, &body);
    }

    pub fn record(&mut self, kind: u32, body: &[u8]) {
        self.record_with_misc(kind, MISC_NONE, body);
    }

    /// Adds bytes that belong to no record.
    pub fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// Adds a record other than a sample, with the trailer that `sample_id_all` asks for.
    fn side_band_record(&mut self, kind: u32, misc: u16, mut body: Vec<u8>) {
        // There is always a zero byte, which ends the name that a body may end with.
        body.push(0);
        body.resize(body.len().next_multiple_of(8), 0);
        body.extend(words(&[self.thread(), self.tick(), FIRST_EVENT_ID]));
        self.record_with_misc(kind, misc, &body);
    }

    fn record_with_misc(&mut self, kind: u32, misc: u16, body: &[u8]) {
        const HEADER_SIZE: u16 = 8;

        let size = HEADER_SIZE + body.len() as u16;
        self.append(&kind.to_le_bytes());
        self.append(&misc.to_le_bytes());
        self.append(&size.to_le_bytes());
        self.append(body);
    }

    fn thread(&self) -> u64 {
        pack(self.pid, self.tid)
    }

    /// Returns the current time, and advances it.
    fn tick(&mut self) -> u64 {
        let now = self.time;
        self.time += 1;
        now
    }
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Packs two adjacent 32-bit fields into a little-endian word.
fn pack(first: u32, second: u32) -> u64 {
    u64::from(second) << 32 | u64::from(first)
}
