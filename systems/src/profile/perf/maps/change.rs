//! Parses the records that change what a process has mapped.

use std::path::{Path, PathBuf};

use dynoscope_schemas::FileOffset;

use crate::core::archive;
use crate::core::file::hex;
use crate::profile::perf::wire::{BUILD_ID_SIZE, Cursor, PerfRecord, kind};

/// Bits of a record's `misc`, whose meaning depends on the record's type.
mod misc {
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
}

/// The paths of memory that no file backs start with one of these.
const ANONYMOUS_PREFIXES: [&str; 6] = [
    "//anon",
    "/anon_hugepage",
    "/dev/zero",
    "[anon",
    "[heap",
    "[stack",
];

/// The pid of the kernel's mappings.
pub const KERNEL_PID: u32 = u32::MAX;

pub struct MapsChange {
    pub time: u64,
    pub pid: u32,
    pub kind: MapsChangeKind,
}

pub enum MapsChangeKind {
    Mmap(MmapRecord),
    Fork { parent_pid: u32 },
    Exec,
}

pub struct MmapRecord {
    pub start: u64,
    pub end: u64,
    pub offset: FileOffset,
    pub path: String,
    pub build_id: Option<String>,
    pub inode: Option<u64>,
    pub is_code: bool,
}

impl MmapRecord {
    pub fn file_path(&self) -> &str {
        self.path.strip_suffix(" (deleted)").unwrap_or(&self.path)
    }

    pub fn is_anonymous(&self) -> bool {
        let mut prefixes = ANONYMOUS_PREFIXES.iter();
        self.path.is_empty() || prefixes.any(|prefix| self.path.starts_with(prefix))
    }

    /// Code in an archive becomes a mapping of its member. `places` says where a path may lead.
    pub fn look_into_archive(&mut self, places: impl FnOnce(&str) -> Vec<PathBuf>) {
        if !self.is_code || !archive::has_archive_name(Path::new(&self.path)) {
            return;
        }
        let is_mapped = |member: &archive::Member| member.in_archive.contains(&self.offset.0);
        let found = places(&self.path).into_iter().find(|path| path.is_file());
        if let Some(member) = found.and_then(|path| archive::find_member(&path, is_mapped)) {
            self.path = archive::join(&self.path, &member);
            self.offset.0 -= member.in_archive.start;
            self.inode = None;
        }
    }
}

impl MapsChange {
    /// Reads a `COMM`, `FORK`, `MMAP` or `MMAP2` record. Returns `None` if it is malformed or
    /// changes no process.
    pub fn parse(record: &PerfRecord, time: u64) -> Option<Self> {
        let pid = Cursor(record.body).u32()?;
        let kind = match record.kind {
            kind::COMM => parse_comm(record)?,
            kind::FORK => parse_fork(record)?,
            _ => MapsChangeKind::Mmap(parse_mmap(record)?),
        };
        Some(Self { time, pid, kind })
    }
}

/// A process gets a new name from an exec, but also when it merely renames itself.
fn parse_comm(record: &PerfRecord) -> Option<MapsChangeKind> {
    let _pid_and_tid = Cursor(record.body).u64()?;
    let is_exec = record.misc & misc::COMM_EXEC != 0;
    is_exec.then_some(MapsChangeKind::Exec)
}

fn parse_fork(record: &PerfRecord) -> Option<MapsChangeKind> {
    let mut body = Cursor(record.body);
    let pid = body.u32()?;
    let parent_pid = body.u32()?;

    // A new thread shares its process's mappings. For a process that was running already, perf
    // lists them itself.
    let is_thread = pid == parent_pid;
    let was_running = record.misc & misc::FORK_EXEC != 0;
    if is_thread || was_running {
        return None;
    }
    Some(MapsChangeKind::Fork { parent_pid })
}

fn parse_mmap(record: &PerfRecord) -> Option<MmapRecord> {
    let mut body = Cursor(record.body);
    let _pid_and_tid = body.u64()?;
    let start = body.u64()?;
    let size = body.u64()?;
    let offset = FileOffset(body.u64()?);

    let mut build_id = None;
    let mut inode = None;
    if record.kind == kind::MMAP2 {
        // These bytes hold either a device and an inode, or a build id.
        let mut identity = Cursor(body.bytes(4 + BUILD_ID_SIZE as u64)?);
        let _protection_and_flags = body.u64()?;
        if record.misc & misc::MMAP_BUILD_ID != 0 {
            let size_and_padding = identity.bytes(4)?;
            let id_size = usize::from(size_and_padding[0]).min(BUILD_ID_SIZE);
            build_id = Some(hex(&identity.0[..id_size]));
        } else {
            let _device = identity.u64()?;
            inode = identity.u64().filter(|inode| *inode != 0);
        }
    }

    Some(MmapRecord {
        start,
        end: start.saturating_add(size),
        offset,
        path: body.text(),
        build_id,
        inode,
        is_code: record.misc & misc::MMAP_DATA == 0,
    })
}
