//! What each process had mapped at each moment, to turn run-time addresses into file offsets.

use dynoscope_schemas::{AddressSpace, FileOffset, RuntimeAddress};
use rustc_hash::FxHashMap;

use super::wire::{Cursor, Record, kind};
use crate::core::file::hex;
use crate::core::limits;
use crate::profile::model::{Location, Object, Spaces};

const MISC_EXEC: u16 = 1 << 13;
const MISC_DATA: u16 = 1 << 13;
const MISC_BUILD_ID: u16 = 1 << 14;
const HUGE_PAGE: u64 = 2 << 20;
const KERNEL_START: u64 = 1 << 63;

enum Change {
    Map {
        start: u64,
        end: u64,
        offset: FileOffset,
        path: String,
        build_id: Option<String>,
        is_code: bool,
    },
    Fork {
        parent: u32,
    },
    Exec,
}

/// Collects the records in file order, which is not their order in time.
#[derive(Default)]
pub struct MapBuilder(Vec<(u64, u32, Change)>);

impl MapBuilder {
    pub fn add(&mut self, record: &Record, time: u64) {
        self.0
            .extend(parse(record).map(|(pid, change)| (time, pid, change)));
    }

    pub fn finish(
        mut self,
        build_ids: &FxHashMap<String, String>,
        spaces: &mut Spaces,
    ) -> Result<Maps, String> {
        self.0.sort_by_key(|(time, ..)| *time);
        let kernel = spaces.object(Object::KERNEL, None, AddressSpace::Runtime);
        let unknown = spaces.object("[unknown]", None, AddressSpace::Runtime);
        let mut maps = Maps {
            lives: Vec::new(),
            by_pid: FxHashMap::default(),
            kernel,
            unknown,
        };
        for (time, pid, change) in self.0 {
            let parent = match change {
                Change::Fork { parent } => maps.view(parent, time),
                _ => None,
            };
            if !matches!(change, Change::Map { .. }) || !maps.by_pid.contains_key(&pid) {
                // A sample can precede the first thing known of its process.
                let lives = maps.by_pid.entry(pid).or_default();
                lives.push((if lives.is_empty() { 0 } else { time }, maps.lives.len()));
                maps.lives.push(Life {
                    parent,
                    mappings: Vec::new(),
                });
            }
            let Change::Map {
                start,
                end,
                offset,
                path,
                build_id,
                is_code,
            } = change
            else {
                continue;
            };
            let path = path.strip_suffix(" (deleted)").unwrap_or(&path);
            let is_anonymous = [
                "//anon",
                "/anon_hugepage",
                "/dev/zero",
                "/memfd:",
                "[anon",
                "[heap",
                "[stack",
            ]
            .iter()
            .any(|prefix| path.starts_with(prefix));
            let (space, offset) = if is_anonymous {
                (
                    spaces.object("[anonymous]", None, AddressSpace::Runtime),
                    start,
                )
            } else {
                let id = build_id
                    .or_else(|| build_ids.get(path).cloned())
                    .filter(|id| id.bytes().any(|digit| digit != b'0'));
                (spaces.object(path, id, AddressSpace::FileOffset), offset.0)
            };
            let mapping = Mapping {
                time,
                start,
                end,
                space,
                shift: offset.wrapping_sub(start),
                is_anonymous,
                is_code,
            };
            let life = maps.view(pid, time).map_or(0, |view| view.life);
            maps.lives[life].mappings.push(mapping);
        }
        if spaces.all().len() > limits::MAPPED_FILES {
            return Err(format!("it maps more than {} files", limits::MAPPED_FILES));
        }
        maps.lives.iter_mut().for_each(Life::adopt_huge_pages);
        Ok(maps)
    }
}

fn parse(record: &Record) -> Option<(u32, Change)> {
    let mut body = Cursor(record.body);
    let (pid, second) = (body.u32()?, body.u32()?);
    let change = match record.kind {
        kind::COMM => (record.misc & MISC_EXEC != 0).then_some(Change::Exec)?,
        // A new thread shares its process's mappings, and perf lists those of a running process itself.
        kind::FORK => (second != pid && record.misc & MISC_EXEC == 0)
            .then_some(Change::Fork { parent: second })?,
        _ => {
            let (start, size, offset) = (body.u64()?, body.u64()?, FileOffset(body.u64()?));
            let identity = if record.kind == kind::MMAP2 {
                body.bytes(32)?
            } else {
                &[]
            };
            let has_id = record.kind == kind::MMAP2 && record.misc & MISC_BUILD_ID != 0;
            let build_id = has_id.then(|| hex(&identity[4..4 + usize::from(identity[0]).min(20)]));
            let (end, is_code) = (start.saturating_add(size), record.misc & MISC_DATA == 0);
            (pid != u32::MAX).then(|| Change::Map {
                start,
                end,
                offset,
                path: body.text(),
                build_id,
                is_code,
            })?
        }
    };
    Some((pid, change))
}

#[derive(Clone, Copy)]
struct Mapping {
    time: u64,
    start: u64,
    end: u64,
    space: u32,
    /// Added to an address, it gives the offset in the space.
    shift: u64,
    is_anonymous: bool,
    is_code: bool,
}

/// A process from a fork or an exec to the next.
struct Life {
    parent: Option<View>,
    /// In time order; a later one hides what it overlaps.
    mappings: Vec<Mapping>,
}

impl Life {
    /// Code that a program copied to huge pages lies in anonymous memory, over or beside the rest of its file.
    fn adopt_huge_pages(&mut self) {
        let files: Vec<Mapping> = self
            .mappings
            .iter()
            .filter(|it| it.is_code && !it.is_anonymous)
            .copied()
            .collect();
        for copy in self
            .mappings
            .iter_mut()
            .filter(|it| it.is_code && it.is_anonymous)
        {
            let is_aligned = copy.start % HUGE_PAGE == 0 && copy.end % HUGE_PAGE == 0;
            let is_original = |file: &&Mapping| {
                let covers =
                    file.time <= copy.time && file.start <= copy.start && copy.end <= file.end;
                let continues = file.start == copy.end
                    && file.start.wrapping_add(file.shift) >= copy.end - copy.start;
                covers || (is_aligned && (file.end == copy.start || continues))
            };
            if let Some(file) = files.iter().rev().take(4096).find(is_original) {
                (copy.space, copy.shift) = (file.space, file.shift);
            }
        }
    }
}

/// One process's mappings at one moment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    life: usize,
    mappings: usize,
}

pub struct Maps {
    lives: Vec<Life>,
    /// When each life of a pid began.
    by_pid: FxHashMap<u32, Vec<(u64, usize)>>,
    kernel: u32,
    unknown: u32,
}

/// A range of addresses that all translate alike.
#[derive(Clone, Copy)]
pub struct Window {
    first: u64,
    last: u64,
    space: u32,
    shift: u64,
}

impl Window {
    #[inline]
    pub fn translate(&self, address: RuntimeAddress) -> Option<Location> {
        let is_inside = (self.first..=self.last).contains(&address.0);
        is_inside.then(|| Location {
            space: self.space,
            offset: address.0.wrapping_add(self.shift),
        })
    }
}

pub fn is_kernel(address: RuntimeAddress) -> bool {
    address.0 >= KERNEL_START
}

impl Maps {
    pub fn view(&self, pid: u32, time: u64) -> Option<View> {
        let lives = self.by_pid.get(&pid)?;
        let life = lives[lives
            .partition_point(|(start, _)| *start <= time)
            .saturating_sub(1)]
        .1;
        Some(View {
            life,
            mappings: self.lives[life]
                .mappings
                .partition_point(|mapping| mapping.time <= time),
        })
    }

    /// The widest window around an address that no later mapping cuts into.
    pub fn window(&self, view: Option<View>, address: RuntimeAddress) -> Window {
        if is_kernel(address) {
            return Window {
                first: KERNEL_START,
                last: u64::MAX,
                space: self.kernel,
                shift: 0,
            };
        }
        let mut window = Window {
            first: 0,
            last: KERNEL_START - 1,
            space: self.unknown,
            shift: 0,
        };
        let ancestry = std::iter::successors(view, |view| self.lives[view.life].parent);
        for mapping in
            ancestry.flat_map(|view| self.lives[view.life].mappings[..view.mappings].iter().rev())
        {
            if mapping.end <= address.0 {
                window.first = window.first.max(mapping.end);
            } else if mapping.start > address.0 {
                window.last = window.last.min(mapping.start - 1);
            } else {
                let (first, last) = (
                    window.first.max(mapping.start),
                    window.last.min(mapping.end - 1),
                );
                return Window {
                    first,
                    last,
                    space: mapping.space,
                    shift: mapping.shift,
                };
            }
        }
        window
    }
}
