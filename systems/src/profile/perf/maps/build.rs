//! Replays a recording's forks, execs and mmaps in time order, to find each process's mappings.

use dynoscope_schemas::AddressSpace;
use rustc_hash::FxHashMap;

use super::change::{MapsChange, MapsChangeKind, MmapRecord};
use super::{LifetimeStart, Mapping, MapsSnapshot, ProcessLifetime, ProcessMaps};
use crate::core::limits;
use crate::profile::model::{Object, Spaces};
use crate::profile::perf::wire::PerfRecord;

/// The paths of memory that no file backs start with one of these.
const ANONYMOUS_PREFIXES: [&str; 7] = [
    "//anon",
    "/anon_hugepage",
    "/dev/zero",
    "/memfd:",
    "[anon",
    "[heap",
    "[stack",
];
const HUGE_PAGE_SIZE: u64 = 2 << 20;
/// How many of a process's latest file mappings are tried as the original of anonymous code.
const MOST_ORIGINALS_TRIED: usize = 4096;

/// Collects the records in file order, which is not their order in time.
#[derive(Default)]
pub struct MapsBuilder {
    changes: Vec<MapsChange>,
}

impl MapsBuilder {
    pub fn add(&mut self, record: &PerfRecord, time: u64) {
        if let Some(change) = MapsChange::parse(record, time) {
            self.changes.push(change);
        }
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
            unknown_space: spaces.object("[unknown]", None, AddressSpace::Runtime),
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

        for lifetime in &mut maps.lifetimes {
            attribute_copied_code(&mut lifetime.mappings);
        }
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
    let path = mmap.path.strip_suffix(" (deleted)").unwrap_or(&mmap.path);
    let is_anonymous = ANONYMOUS_PREFIXES
        .iter()
        .any(|prefix| path.starts_with(prefix));

    let space = if is_anonymous {
        spaces.object("[anonymous]", None, AddressSpace::Runtime)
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

    Mapping {
        time,
        start: mmap.start,
        end: mmap.end,
        space,
        shift,
        is_anonymous,
        is_code: mmap.is_code,
    }
}

/// Some programs copy their code to huge pages. It then lies in anonymous memory, over or beside
/// the rest of its file. This makes such memory translate as the file does.
fn attribute_copied_code(mappings: &mut [Mapping]) {
    let files: Vec<Mapping> = mappings
        .iter()
        .filter(|mapping| mapping.is_code && !mapping.is_anonymous)
        .copied()
        .collect();

    let copies = mappings
        .iter_mut()
        .filter(|mapping| mapping.is_code && mapping.is_anonymous);
    for copy in copies {
        let mut latest_files = files.iter().rev().take(MOST_ORIGINALS_TRIED);
        if let Some(file) = latest_files.find(|file| is_original_of(file, copy)) {
            copy.space = file.space;
            copy.shift = file.shift;
        }
    }
}

fn is_original_of(file: &Mapping, copy: &Mapping) -> bool {
    let is_mapped_over = file.time <= copy.time && file.start <= copy.start && copy.end <= file.end;
    if is_mapped_over {
        return true;
    }

    let is_in_huge_pages =
        copy.start.is_multiple_of(HUGE_PAGE_SIZE) && copy.end.is_multiple_of(HUGE_PAGE_SIZE);
    let comes_after_file = copy.start == file.end;
    // The copy can be the file's earlier bytes only if the file has that many before this mapping.
    let file_offset = file.start.wrapping_add(file.shift);
    let comes_before_file = copy.end == file.start && file_offset >= copy.end - copy.start;
    is_in_huge_pages && (comes_after_file || comes_before_file)
}
