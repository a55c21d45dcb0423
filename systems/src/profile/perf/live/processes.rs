//! What the processes of a running program have mapped, with each file held open.
//!
//! perf events report each mapping. Without them, and for a process that was running already, the
//! mappings are listed from `/proc`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use dynoscope_recorder::sample::Thread;
use dynoscope_recorder::trace::{Mapping, Mappings, Task};
use dynoscope_schemas::{AddressSpace, FileOffset};
use rustc_hash::FxHashMap;

use crate::binary::Image;
use crate::core::file::{Input, is_file_or_member};
use crate::core::stamp::is_same_file;
use crate::profile::ReadOptions;
use crate::profile::model::{Object, Spaces};
use crate::profile::object_files::has_id;
use crate::profile::perf::maps::{MapsChange, MapsChangeKind, MmapRecord, ProcessMaps};
use crate::profile::perf::stacks::{Labels, MappedFiles};
use crate::profile::perf::wire::PerfRecord;

/// A listing is used for this many times as long as it took to read; less if it is in doubt.
const LIFE_OF_LISTING: u64 = 100;
const LIFE_OF_DOUBTED_LISTING: u64 = 10;

pub struct Processes {
    pub spaces: Spaces,
    pub maps: ProcessMaps,
    pub files: Arc<MappedFiles>,
    pub labels: Arc<Labels>,
    sysroot: Option<PathBuf>,
    /// By process, a space that stands for the code that it has generated.
    pub generated: FxHashMap<u32, u32>,
    is_told_of_changes: bool,
    listings: FxHashMap<u32, Listing>,
}

#[derive(Default)]
struct Listing {
    time: u64,
    /// The nanoseconds that reading it took.
    cost: u64,
    code: Vec<Mapping>,
}

impl Processes {
    pub fn new(labels: Arc<Labels>, options: &ReadOptions, is_told_of_changes: bool) -> Self {
        let mut spaces = Spaces::default();
        let maps = ProcessMaps::new(&mut spaces);
        Self {
            files: Arc::new(MappedFiles::new(&spaces, options)),
            spaces,
            maps,
            labels,
            sysroot: options.sysroot.clone(),
            generated: FxHashMap::default(),
            is_told_of_changes,
            listings: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, record: &PerfRecord, time: u64) {
        if let Some(change) = MapsChange::parse(record, time) {
            let pid = change.pid;
            self.apply(change);
            self.maps.attribute_copied_code(pid);
        }
    }

    /// Lists a process's mappings again if that is due. Returns whether they have changed.
    pub fn refresh(&mut self, thread: Thread, time: u64, is_in_doubt: bool) -> bool {
        let life = if is_in_doubt {
            LIFE_OF_DOUBTED_LISTING
        } else {
            LIFE_OF_LISTING
        };
        let listing = self.listings.get(&thread.pid);
        let is_due = listing.is_none_or(|listing| time > listing.time + listing.cost * life);
        !self.is_told_of_changes && is_due && self.list(thread, time)
    }

    /// Returns whether they have changed.
    pub fn list(&mut self, thread: Thread, time: u64) -> bool {
        let start = Instant::now();
        let pid = thread.pid;
        let Some(code) = code_of(Task::new(thread.tid)) else {
            return false;
        };
        let listing = Listing {
            time,
            cost: start.elapsed().as_nanos() as u64,
            code: code.clone(),
        };
        let earlier = self.listings.insert(pid, listing);
        if earlier.is_none() {
            self.note_forks(pid);
        }

        // As with perf's records, what is unmapped stays until something else is mapped there.
        let earlier = earlier.unwrap_or_default().code;
        let mut has_changed = false;
        for mapping in code {
            let known = earlier.binary_search_by_key(&mapping.extent.start, |old| old.extent.start);
            if !known.is_ok_and(|position| earlier[position] == mapping) {
                let kind = MapsChangeKind::Mmap(record_of(mapping));
                self.apply(MapsChange { time, pid, kind });
                has_changed = true;
            }
        }
        self.maps.attribute_copied_code(pid);
        has_changed
    }

    pub fn space_of_generated(&mut self, pid: u32) -> u32 {
        *self.generated.entry(pid).or_insert_with(|| {
            self.maps
                .lineage(pid)
                .for_each(|pid| self.labels.note_process(pid));
            let space = self.spaces.object(
                Object::ANONYMOUS,
                Some(pid.to_string()),
                AddressSpace::Runtime,
            );
            self.files.add_new(&self.spaces, |_| None);
            space
        })
    }

    /// A process that runs the same program as its parent was most likely forked, with no exec.
    fn note_forks(&mut self, mut pid: u32) {
        let program_of = |pid| Task::new(pid).file("exe").metadata().ok();
        while let Some(parent) = Task::new(pid).status("PPid").and_then(|id| id.parse().ok())
            && let Some((own, parents)) = program_of(pid).zip(program_of(parent))
            && is_same_file(&own, &parents)
            && self.maps.parents.insert(pid, parent).is_none()
        {
            pid = parent;
        }
    }

    fn apply(&mut self, mut change: MapsChange) {
        let task = Task::new(change.pid);
        let MapsChangeKind::Mmap(mmap) = &mut change.kind else {
            return self.maps.apply(change, &mut self.spaces);
        };
        mmap.look_into_archive(|path| self.places(task, path));
        let inode = mmap.inode.filter(|_| mmap.build_id.is_none());
        let was_deleted = mmap.file_path() != mmap.path;
        let mapped = task.file(&format!("map_files/{:x}-{:x}", mmap.start, mmap.end));
        let is_in_memory = mmap.path.starts_with(Object::IN_MEMORY_PREFIX);
        // It tells two files at one path apart, and keeps any other from being taken for this one.
        if let Some(inode) = inode.filter(|_| !is_in_memory) {
            mmap.build_id = Some(format!("inode-{inode}"));
        }
        self.maps.apply(change, &mut self.spaces);

        let file = MappedFile {
            inode,
            was_deleted,
            handles: [mapped, task.file("exe")],
        };
        self.files.add_new(&self.spaces, |object| {
            file.open(object, self.places(task, &object.path))
        });
    }

    /// A process in a container has a root of its own.
    fn places(&self, task: Task, path: &str) -> Vec<PathBuf> {
        let relative = path.trim_start_matches('/');
        let under_sysroot = self.sysroot.iter().map(|root| root.join(relative));
        under_sysroot
            .chain([path.into(), task.file("root").join(relative)])
            .collect()
    }
}

struct MappedFile {
    /// `None` if the build id is known, or for a member of an archive.
    inode: Option<u64>,
    was_deleted: bool,
    /// These reach it even if it has been replaced: the first for root, and the second if it is the
    /// program.
    handles: [PathBuf; 2],
}

impl MappedFile {
    fn open(&self, object: &Object, places: Vec<PathBuf>) -> Option<Input> {
        if !object.path.starts_with('/') {
            return None;
        }
        let is_the_one = |path: &Path, image: &Image| match (self.inode, &object.id) {
            (Some(inode), _) => path.metadata().is_ok_and(|file| file.ino() == inode),
            (None, Some(id)) => has_id(image, id),
            (None, None) => !self.handles.iter().any(|handle| handle == path),
        };
        let open = |path: &PathBuf, is_sure: bool| {
            let image = is_file_or_member(path).then(|| Image::open(&path.into()).ok())??;
            let is_lasting = places[..places.len() - 1].contains(path);
            (is_sure || is_the_one(path, &image)).then(|| Input {
                path: if is_lasting {
                    path.clone()
                } else {
                    object.path.clone().into()
                },
                contents: Some(image.bytes),
            })
        };
        let found = places
            .iter()
            .chain(&self.handles)
            .find_map(|path| open(path, false));
        // Some overlay file systems give a mapping another inode than its file.
        let may_be_overlaid = self.inode.is_some() && !self.was_deleted;
        found.or_else(|| open(places.last().filter(|_| may_be_overlaid)?, true))
    }
}

fn code_of(task: Task) -> Option<Vec<Mapping>> {
    let mappings = Mappings::of(task).ok()?;
    let all = mappings.all().ok()?.map_while(Result::ok);
    Some(all.filter(|mapping| mapping.is_executable).collect())
}

fn record_of(mapping: Mapping) -> MmapRecord {
    MmapRecord {
        start: mapping.extent.start,
        end: mapping.extent.end,
        offset: FileOffset(mapping.file_offset),
        path: mapping.name.to_string_lossy().into_owned(),
        build_id: None,
        inode: Some(mapping.inode).filter(|inode| *inode != 0),
        is_code: true,
    }
}
