//! perf's names for events, and their numbers in `linux/perf_event.h`.

use crate::sample::Error;

pub const CLOCK: &str = "cpu-clock";

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const CACHE: u32 = 3;
const RAW: u32 = 4;

/// A cache's number, then 0 for loads or 1 for stores, then 1 for misses: a byte each.
const LOAD_MISSES: u64 = 0x1_00_00;
const STORE_MISSES: u64 = 0x1_01_00;

/// Of several names for one event, the usual comes first.
const EVENTS: [(&str, u32, u64); 30] = [
    (CLOCK, SOFTWARE, 0),
    ("task-clock", SOFTWARE, 1),
    ("page-faults", SOFTWARE, 2),
    ("context-switches", SOFTWARE, 3),
    ("cpu-migrations", SOFTWARE, 4),
    ("minor-faults", SOFTWARE, 5),
    ("major-faults", SOFTWARE, 6),
    ("cycles", HARDWARE, 0),
    ("instructions", HARDWARE, 1),
    ("cache-references", HARDWARE, 2),
    ("cache-misses", HARDWARE, 3),
    ("branches", HARDWARE, 4),
    ("branch-misses", HARDWARE, 5),
    ("stalled-cycles-frontend", HARDWARE, 7),
    ("stalled-cycles-backend", HARDWARE, 8),
    ("ref-cycles", HARDWARE, 9),
    ("L1-dcache-loads", CACHE, 0),
    ("L1-dcache-load-misses", CACHE, LOAD_MISSES),
    ("L1-icache-load-misses", CACHE, LOAD_MISSES | 1),
    ("LLC-loads", CACHE, 2),
    ("LLC-load-misses", CACHE, LOAD_MISSES | 2),
    ("LLC-store-misses", CACHE, STORE_MISSES | 2),
    ("dTLB-load-misses", CACHE, LOAD_MISSES | 3),
    ("dTLB-store-misses", CACHE, STORE_MISSES | 3),
    ("iTLB-load-misses", CACHE, LOAD_MISSES | 4),
    ("faults", SOFTWARE, 2),
    ("cs", SOFTWARE, 3),
    ("migrations", SOFTWARE, 4),
    ("cpu-cycles", HARDWARE, 0),
    ("branch-instructions", HARDWARE, 4),
];

#[derive(Clone)]
pub struct NamedEvent {
    /// Without modifiers.
    pub name: String,
    pub kind: u32,
    pub config: u64,
    /// Whether it was named with `:u`.
    pub is_user_only: bool,
}

impl NamedEvent {
    pub fn parse(typed: &str) -> Result<Self, Error> {
        let spelled = typed.trim().replace([' ', '_'], "-");
        let name = spelled.strip_suffix(":u").unwrap_or(&spelled);
        let listed = EVENTS
            .iter()
            .find(|(known, ..)| known.eq_ignore_ascii_case(name));
        let raw = || u64::from_str_radix(name.strip_prefix('r')?, 16).ok();
        let (kind, config) = match (listed, raw()) {
            (Some((_, kind, config)), _) => (*kind, *config),
            (None, Some(config)) => (RAW, config),
            (None, None) => {
                let usual = EVENTS
                    .iter()
                    .filter(|(name, kind, config)| event_name(*kind, *config) == Some(name));
                let names = usual.map(|(name, ..)| *name).collect();
                return Err(Error::UnknownEvent(typed.to_owned(), names));
            }
        };
        Ok(Self {
            name: event_name(kind, config).unwrap_or(name).to_owned(),
            kind,
            config,
            is_user_only: name.len() < spelled.len(),
        })
    }

    pub fn is_clock(&self) -> bool {
        self.kind == SOFTWARE && self.config <= 1
    }

    /// It happens only in the kernel, so that without the kernel there would be no samples.
    pub fn needs_kernel(&self) -> bool {
        self.kind == SOFTWARE && matches!(self.config, 3 | 4)
    }

    /// On a CPU with several types of core, the upper half of its `config` names one.
    pub fn is_generic(&self) -> bool {
        matches!(self.kind, HARDWARE | CACHE)
    }
}

pub fn event_name(kind: u32, config: u64) -> Option<&'static str> {
    let found = EVENTS
        .iter()
        .find(|event| (event.1, event.2) == (kind, config));
    found.map(|(name, ..)| *name)
}
