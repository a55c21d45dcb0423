//! Replays a recording's forks, execs and mmaps in time order, to find each process's mappings.

use std::collections::BTreeSet;
use std::time::SystemTime;

use dynoscope_schemas::AddressSpace;
use rustc_hash::FxHashMap;

use super::change::{KERNEL_PID, MapsChange, MapsChangeKind, MmapRecord};
use super::{Backing, LifetimeStart, Mapping, MapsSnapshot, ProcessLifetime, ProcessMaps};
use crate::core::limits;
use crate::profile::ReadOptions;
use crate::profile::model::{MappedFile, Object, Spaces};
use crate::profile::object_files::candidate_paths;
use crate::profile::perf::wire::PerfRecord;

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
                let path = mmap.file_path().to_owned();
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
        options: &ReadOptions,
        spaces: &mut Spaces,
    ) -> Result<ProcessMaps, String> {
        let mut maps = ProcessMaps::new(spaces);
        self.changes.sort_by_key(|change| change.time);
        for mut change in self.changes {
            if let MapsChangeKind::Mmap(mmap) = &mut change.kind {
                mmap.look_into_archive(|path| candidate_paths(path, None, options));
                let in_header = || build_ids.get(mmap.file_path()).cloned();
                mmap.build_id = mmap.build_id.clone().or_else(in_header);
            }
            maps.apply(change, spaces);
        }
        if spaces.all().len() > limits::MAPPED_FILES {
            return Err(format!("it maps more than {} files", limits::MAPPED_FILES));
        }

        for pid in Vec::from_iter(maps.starts_by_pid.keys().copied()) {
            maps.attribute_copied_code(pid);
        }
        Ok(maps)
    }
}

impl ProcessMaps {
    pub fn new(spaces: &mut Spaces) -> Self {
        Self {
            lifetimes: Vec::new(),
            starts_by_pid: FxHashMap::default(),
            parents: FxHashMap::default(),
            kernel_space: spaces.object(Object::KERNEL, None, AddressSpace::Runtime),
            unknown_space: spaces.object(Object::UNMAPPED, None, AddressSpace::Runtime),
            guest_space: spaces.object(Object::GUEST, None, AddressSpace::Runtime),
        }
    }

    /// A process's changes must come in the order of their times.
    pub fn apply(&mut self, MapsChange { time, pid, kind }: MapsChange, spaces: &mut Spaces) {
        match kind {
            MapsChangeKind::Fork { parent_pid } => {
                let inherited = self.snapshot(parent_pid, time);
                self.start_lifetime(pid, time, inherited);
                self.parents.insert(pid, parent_pid);
            }
            MapsChangeKind::Exec => {
                self.start_lifetime(pid, time, None);
                self.parents.remove(&pid);
            }
            MapsChangeKind::Mmap(mmap) => self.add_mapping(pid, to_mapping(&mmap, time, spaces)),
        }
    }

    /// Returns the index of the new lifetime.
    fn start_lifetime(&mut self, pid: u32, time: u64, inherited: Option<MapsSnapshot>) -> usize {
        let lifetime = self.lifetimes.len();
        self.lifetimes.push(ProcessLifetime {
            inherited,
            mappings: Vec::new(),
            code_files: Vec::new(),
            checked: 0,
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
        let lifetime = &mut self.lifetimes[lifetime];
        if mapping.backing == Backing::Memory && repeats_one_of(&mapping, &lifetime.mappings) {
            return;
        }
        lifetime.mappings.push(mapping);
        if mapping.is_code && mapping.backing == Backing::File {
            lifetime.code_files.push(mapping);
        }
    }
}

/// A runtime may make the same memory executable again for each function that it compiles.
fn repeats_one_of(new: &Mapping, earlier: &[Mapping]) -> bool {
    const MOST_COMPARED: usize = 64;

    let mut latest = earlier.iter().rev().take(MOST_COMPARED);
    let overlapping = latest.find(|old| old.start < new.end && new.start < old.end);
    overlapping.is_some_and(|old| {
        old.start <= new.start
            && new.end <= old.end
            && (old.space, old.shift, old.is_code) == (new.space, new.shift, new.is_code)
    })
}

/// Offsets in a file's space are file offsets. All anonymous memory shares one space, of run-time
/// addresses.
fn to_mapping(mmap: &MmapRecord, time: u64, spaces: &mut Spaces) -> Mapping {
    let path = mmap.file_path();
    let is_anonymous = mmap.is_anonymous();
    let space = if is_anonymous {
        spaces.object(Object::ANONYMOUS, None, AddressSpace::Runtime)
    } else {
        let build_id = mmap
            .build_id
            .clone()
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
