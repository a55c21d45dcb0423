//! What each process had mapped at each moment, which turns run-time addresses into offsets in
//! files.
//!
//! [`change`] parses the records that change a process's mappings, [`build`] replays them in time
//! order, and [`translate`] looks addresses up in the result.

mod build;
mod change;
mod copies;
mod translate;

use std::iter::successors;

use rustc_hash::FxHashMap;

pub use self::build::{KernelLayout, MapsBuilder};
pub use self::change::{MapsChange, MapsChangeKind, MmapRecord};
pub use self::translate::{AddressTranslator, KERNEL_START, WindowCache, is_kernel};
use crate::core::limits;

/// The mappings of every process of a recording, over its whole duration.
pub struct ProcessMaps {
    lifetimes: Vec<ProcessLifetime>,
    /// The lifetimes of each pid, in time order.
    starts_by_pid: FxHashMap<u32, Vec<LifetimeStart>>,
    /// For each process that has made no exec, the one that it was forked from.
    pub parents: FxHashMap<u32, u32>,
    pub kernel_space: u32,
    guest_space: u32,
    /// The space of the addresses that no mapping covers.
    unknown_space: u32,
}

/// A process from one fork or exec to the next.
struct ProcessLifetime {
    /// The parent's mappings at the time of the fork.
    inherited: Option<MapsSnapshot>,
    /// The mappings made since, in time order. A later one hides what it overlaps.
    mappings: Vec<Mapping>,
    /// Those of them that are the code of files.
    code_files: Vec<Mapping>,
    /// How many of them have been checked for being copies of such code.
    checked: usize,
}

struct LifetimeStart {
    time: u64,
    /// An index into [`ProcessMaps::lifetimes`].
    lifetime: usize,
}

#[derive(Clone, Copy)]
struct Mapping {
    time: u64,
    start: u64,
    end: u64,
    space: u32,
    /// Adding this to an address, with wrapping, gives its offset in the space.
    shift: u64,
    backing: Backing,
    is_code: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    File,
    /// Anonymous memory, or a file that exists only in memory.
    Memory,
    /// The vdso, and whatever else the kernel provides.
    Kernel,
}

/// One process's mappings at one moment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MapsSnapshot {
    /// An index into [`ProcessMaps::lifetimes`].
    lifetime: usize,
    /// How many of the lifetime's mappings had been made by then.
    mapping_count: usize,
}

impl ProcessMaps {
    /// A process, and then those whose memory it has inherited.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        // Ids that were used again can make a cycle.
        successors(Some(pid), |child| self.parents.get(child).copied()).take(limits::NESTING)
    }

    /// Returns `None` for a process of which nothing is known.
    fn snapshot(&self, pid: u32, time: u64) -> Option<MapsSnapshot> {
        let starts = self.starts_by_pid.get(&pid)?;
        let started = starts.partition_point(|start| start.time <= time);
        let lifetime = starts[started.saturating_sub(1)].lifetime;

        let mappings = &self.lifetimes[lifetime].mappings;
        Some(MapsSnapshot {
            lifetime,
            mapping_count: mappings.partition_point(|mapping| mapping.time <= time),
        })
    }
}
