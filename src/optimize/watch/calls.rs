//! The system calls that change a file or tell its date, and how to read their arguments.

use std::ffi::OsString;
use std::io;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use dynoscope_recorder::trace::{Memory, Task};

use self::Effect::{Changes, Describes, Opens, OpensAsDescribed, Renames, Replaces};
use self::PathArgument::{At, Plain};
use super::process::{Registers, path_of};
use super::{Change, Disguise};

pub const WRITING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// The same on every architecture. The libc crate lacks it on some.
const SYS_FCHMODAT2: i64 = 452;

pub struct Call {
    pub number: i64,
    path: PathArgument,
    pub effect: Effect,
}

/// Every `usize` here is the position of an argument.
#[derive(Clone, Copy)]
pub enum PathArgument {
    Plain(usize),
    /// A folder's descriptor, and after it a path.
    At(usize),
}

#[derive(Clone, Copy)]
pub enum Effect {
    Opens {
        flags: usize,
    },
    /// Its third argument points at the flags.
    OpensAsDescribed,
    /// Acts on the file that a link leads to.
    Changes,
    /// Acts on the name itself.
    Replaces,
    Renames {
        to: PathArgument,
    },
    Describes {
        buffer: usize,
        flags: Option<usize>,
    },
}

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(libc::SYS_newfstatat, At(0), Describes { buffer: 2, flags: Some(3) }),
    call(libc::SYS_statx, At(0), Describes { buffer: 4, flags: Some(2) }),
    call(libc::SYS_openat, At(0), Opens { flags: 2 }),
    call(libc::SYS_openat2, At(0), OpensAsDescribed),
    call(libc::SYS_truncate, Plain(0), Changes),
    call(libc::SYS_fchmodat, At(0), Changes),
    call(SYS_FCHMODAT2, At(0), Changes),
    call(libc::SYS_utimensat, At(0), Changes),
    call(libc::SYS_unlinkat, At(0), Replaces),
    call(libc::SYS_mkdirat, At(0), Replaces),
    call(libc::SYS_linkat, At(2), Replaces),
    call(libc::SYS_symlinkat, At(1), Replaces),
    call(libc::SYS_renameat2, At(0), Renames { to: At(2) }),
    #[cfg(target_arch = "aarch64")] call(SYS_RENAMEAT, At(0), Renames { to: At(2) }),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_renameat, At(0), Renames { to: At(2) }),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_rename, Plain(0), Renames { to: Plain(1) }),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_stat, Plain(0), Describes { buffer: 1, flags: None }),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_open, Plain(0), Opens { flags: 1 }),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_creat, Plain(0), Changes),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_chmod, Plain(0), Changes),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_utime, Plain(0), Changes),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_utimes, Plain(0), Changes),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_futimesat, At(0), Changes),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_unlink, Plain(0), Replaces),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_rmdir, Plain(0), Replaces),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_mkdir, Plain(0), Replaces),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_link, Plain(1), Replaces),
    #[cfg(target_arch = "x86_64")] call(libc::SYS_symlink, Plain(1), Replaces),
];
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: i64 = 38;

const fn call(number: i64, path: PathArgument, effect: Effect) -> Call {
    Call {
        number,
        path,
        effect,
    }
}

pub enum FileCall {
    Change(Change),
    /// The path is absolute, and may pass through links.
    Status(PathBuf, StatusBuffer),
}

/// Where a file's status will be written.
pub struct StatusBuffer {
    modified_at: u64,
}

/// A system call that is about to be made.
struct PendingCall {
    process: Task,
    memory: Memory,
    arguments: [u64; 5],
}

impl FileCall {
    /// `None` for one that concerns no file, or is bound to fail.
    pub fn read(process: Task) -> Option<Self> {
        let registers = Registers::of(process).ok()?;
        let number = registers.call_number();
        let call = CALLS.iter().find(|call| call.number == number)?;
        let arguments = registers.call_arguments();
        if let Describes {
            flags: Some(flags), ..
        } = call.effect
            && arguments[flags] as i32 & (libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0
        {
            return None;
        }

        let pending = PendingCall {
            process,
            memory: Memory::of(process).ok()?,
            arguments,
        };
        let path = pending.path(call.path)?;
        let change = match call.effect {
            Describes { buffer, .. } => {
                let offset = match number {
                    libc::SYS_statx => offset_of!(libc::statx, stx_mtime),
                    _ => offset_of!(libc::stat, st_mtime),
                };
                let modified_at = arguments[buffer].wrapping_add(offset as u64);
                return Some(Self::Status(path, StatusBuffer { modified_at }));
            }
            OpensAsDescribed
                if pending.memory.word(arguments[2]).ok()? as i32 & WRITING_FLAGS == 0 =>
            {
                return None;
            }
            Opens { .. } | OpensAsDescribed | Changes => {
                Change::Entry(path.canonicalize().ok().or_else(|| entry_of(&path))?)
            }
            Replaces => Change::Entry(entry_of(&path)?),
            Renames { to } => Change::Rename {
                from: entry_of(&path)?,
                to: entry_of(&pending.path(to)?)?,
            },
        };
        Some(Self::Change(change))
    }
}

impl PendingCall {
    /// `None` for the kernel's own files. `/dev/stdout` would be the watcher's, not the process's.
    fn path(&self, argument: PathArgument) -> Option<PathBuf> {
        let (folder, address) = match argument {
            Plain(position) => (libc::AT_FDCWD, self.arguments[position]),
            At(position) => (
                self.arguments[position] as i32,
                self.arguments[position + 1],
            ),
        };
        let mut path = PathBuf::from(match address {
            0 => OsString::new(),
            _ => self.memory.text(address).ok()?,
        });
        if path.is_relative() {
            path = path_of(self.process, folder).ok()?.join(path);
        }
        let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let is_special = is_device || path.starts_with("/proc") || path.starts_with("/sys");
        (path.is_absolute() && !is_special).then(|| path.components().collect())
    }
}

/// The path with no link in its folder.
fn entry_of(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl StatusBuffer {
    /// Changes the result of the call that has just ended.
    pub fn disguise(&self, process: Task, disguise: &Disguise) -> io::Result<()> {
        let mut registers = Registers::of(process)?;
        if *registers.call_result() != 0 {
            return Ok(());
        }
        match disguise {
            Disguise::Missing => {
                *registers.call_result() = i64::from(-libc::ENOENT) as u64;
                registers.store(process)
            }
            // Both `stat` and `statx` have eight bytes of seconds, and then eight for the rest.
            Disguise::ModifiedAt(time) => {
                let time = time.duration_since(UNIX_EPOCH).unwrap_or_default();
                let words = [time.as_secs(), time.subsec_nanos().into()];
                let bytes = words.map(u64::to_le_bytes).concat();
                Memory::of(process)?.write(self.modified_at, &bytes)
            }
        }
    }
}
