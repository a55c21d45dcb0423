//! Replays a recording's forks, execs and mmaps in time order, to find each process's mappings.

use std::collections::BTreeSet;
use std::time::SystemTime;

use dynoscope_schemas::AddressSpace;
use rustc_hash::FxHashMap;

use super::change::{KERNEL_PID, MapsChange, MapsChangeKind, MmapRecord};
use super::{Backing, LifetimeStart, Mapping, MapsSnapshot, ProcessLifetime, ProcessMaps};
use crate::core::limits;
use crate::profile::model::{MappedFile, Object, Spaces};
use crate::profile::perf::wire::PerfRecord;

/// The paths of memory that no file backs start with one of these.
const ANONYMOUS_PREFIXES: [&str; 6] = [
    "//anon",
    "/anon_hugepage",
    "/dev/zero",
    "[anon",
    "[heap",
    "[stack",
];
/// Collects the records in file order, which is not their order in time.
#[derive(Default)]
pub struct MapsBuilder {
    changes: Vec<MapsChange>,
    pub kernel: Option<KernelLayout>,
}

/// Which kernel ran, and where it was loaded.
pub struct KernelLayout {
    pub symbol: String,
    pub symbol_address: u64,
    pub build_id: Option<String>,
}

impl KernelLayout {
    /// The path of the kernel's mapping is this, and then the name of a symbol.
    pub const PATH: &str = "[kernel.kallsyms]";
}

impl MapsBuilder {
    pub fn add(&mut self, record: &PerfRecord, time: u64) {
        let Some(change) = MapsChange::parse(record, time) else {
            return;
        };
        if change.pid != KERNEL_PID {
            self.changes.push(change);
        } else if let MapsChangeKind::Mmap(mmap) = change.kind
            && let Some(symbol) = mmap.path.strip_prefix(KernelLayout::PATH)
        {
            self.kernel = Some(KernelLayout {
                symbol: symbol.to_owned(),
                symbol_address: mmap.offset.0,
                build_id: mmap.build_id,
            });
        }
    }

    /// The files of code that the recording knows by their inodes.
    pub fn mapped_files(&self, recorded: Option<SystemTime>) -> BTreeSet<MappedFile> {
        let mut files = BTreeSet::new();
        for change in &self.changes {
            if let MapsChangeKind::Mmap(mmap) = &change.kind
                && let Some(inode) = mmap.inode
                && mmap.is_code
            {
                let path = without_deleted_mark(&mmap.path).to_owned();
                files.insert(MappedFile {
                    path,
                    inode,
                    recorded,
                });
            }
        }
        files
    }

    /// Adds a space for each mapped file. Fails, with the cause, if there are too many.
    pub fn finish(
        mut self,
        build_ids: &FxHashMap<String, String>,
        spaces: &mut Spaces,
    ) -> Result<ProcessMaps, String> {
        let mut maps = ProcessMaps {
            lifetimes: Vec::new(),
            starts_by_pid: FxHashMap::default(),
            kernel_space: spaces.object(Object::KERNEL, None, AddressSpace::Runtime),
            unknown_space: spaces.object(Object::UNMAPPED, None, AddressSpace::Runtime),
            guest_space: spaces.object(Object::GUEST, None, AddressSpace::Runtime),
        };

        self.changes.sort_by_key(|change| change.time);
        for MapsChange { time, pid, kind } in self.changes {
            match kind {
                MapsChangeKind::Fork { parent_pid } => {
                    let inherited = maps.snapshot(parent_pid, time);
                    maps.start_lifetime(pid, time, inherited);
                }
                MapsChangeKind::Exec => {
                    maps.start_lifetime(pid, time, None);
                }
                MapsChangeKind::Mmap(mmap) => {
                    maps.add_mapping(pid, to_mapping(mmap, time, build_ids, spaces));
                }
            }
        }
        if spaces.all().len() > limits::MAPPED_FILES {
            return Err(format!("it maps more than {} files", limits::MAPPED_FILES));
        }

        maps.attribute_copied_code();
        Ok(maps)
    }
}

impl ProcessMaps {
    /// Returns the index of the new lifetime.
    fn start_lifetime(&mut self, pid: u32, time: u64, inherited: Option<MapsSnapshot>) -> usize {
        let lifetime = self.lifetimes.len();
        self.lifetimes.push(ProcessLifetime {
            inherited,
            mappings: Vec::new(),
        });

        // A sample can precede the first thing known of its process, so a pid's first lifetime
        // starts at 0.
        let starts = self.starts_by_pid.entry(pid).or_default();
        let time = if starts.is_empty() { 0 } else { time };
        starts.push(LifetimeStart { time, lifetime });
        lifetime
    }

    fn add_mapping(&mut self, pid: u32, mapping: Mapping) {
        let lifetime = match self.snapshot(pid, mapping.time) {
            Some(snapshot) => snapshot.lifetime,
            None => self.start_lifetime(pid, mapping.time, None),
        };
        self.lifetimes[lifetime].mappings.push(mapping);
    }
}

/// Offsets in a file's space are file offsets. All anonymous memory shares one space, of run-time
/// addresses.
fn to_mapping(
    mmap: MmapRecord,
    time: u64,
    build_ids: &FxHashMap<String, String>,
    spaces: &mut Spaces,
) -> Mapping {
    let path = without_deleted_mark(&mmap.path);
    let is_anonymous = ANONYMOUS_PREFIXES
        .iter()
        .any(|prefix| path.starts_with(prefix));

    let space = if is_anonymous {
        spaces.object(Object::ANONYMOUS, None, AddressSpace::Runtime)
    } else {
        let build_id = mmap
            .build_id
            .or_else(|| build_ids.get(path).cloned())
            .filter(|id| id.bytes().any(|digit| digit != b'0'));
        spaces.object(path, build_id, AddressSpace::FileOffset)
    };
    let shift = if is_anonymous {
        0
    } else {
        mmap.offset.0.wrapping_sub(mmap.start)
    };

    let backing = if is_anonymous || path.starts_with(Object::IN_MEMORY_PREFIX) {
        Backing::Memory
    } else if path.starts_with('[') {
        Backing::Kernel
    } else {
        Backing::File
    };
    Mapping {
        time,
        start: mmap.start,
        end: mmap.end,
        space,
        shift,
        backing,
        is_code: mmap.is_code,
    }
}

fn without_deleted_mark(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}
