//! What is at a path, and how to make it so again.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    Folder { mode: u32 },
    Link { target: OsString },
    File(FileState),
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    size: u64,
    mode: u32,
    owner: [u32; 2],
    modified: SystemTime,
}

impl State {
    /// `None` for what is neither a file, a folder nor a link.
    pub fn of(path: &Path) -> Option<Self> {
        let Ok(metadata) = path.symlink_metadata() else {
            return Some(Self::Absent);
        };
        let mode = metadata.mode();
        if metadata.is_dir() {
            Some(Self::Folder { mode })
        } else if metadata.is_symlink() {
            let target = path.read_link().ok()?.into();
            Some(Self::Link { target })
        } else if metadata.is_file() {
            Some(Self::File(FileState {
                size: metadata.len(),
                mode,
                owner: [metadata.uid(), metadata.gid()],
                // The journal cannot hold an earlier date.
                modified: metadata.modified().ok()?.max(SystemTime::UNIX_EPOCH),
            }))
        } else {
            None
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            _ => 0,
        }
    }

    pub fn modified(&self) -> Option<SystemTime> {
        match self {
            Self::File(file) => Some(file.modified),
            _ => None,
        }
    }

    /// `contents` gives a reader that starts with those of a file.
    pub fn restore<R: Read>(
        &self,
        path: &Path,
        contents: impl Fn() -> io::Result<R>,
    ) -> io::Result<()> {
        let now = Self::of(path);
        let contents = || io::Result::Ok(contents()?.take(self.size()));
        match (self, &now) {
            (Self::File(file), Some(Self::File(other)))
                if file.size == other.size
                    && digest(contents()?)? == digest(File::open(path)?)? =>
            {
                if file == other {
                    Ok(())
                } else {
                    file.apply_to(path)
                }
            }
            (Self::File(file), _) => {
                remove_folder(path)?;
                replace_file(path, |new| {
                    io::copy(&mut contents()?, &mut File::create_new(new)?)?;
                    file.apply_to(new)
                })
            }
            _ if now.as_ref() == Some(self) => Ok(()),
            (Self::Link { target }, _) => {
                remove_folder(path)?;
                replace_file(path, |new| symlink(target, new))
            }
            (Self::Folder { mode }, _) => {
                if !matches!(now, Some(Self::Folder { .. } | Self::Absent)) {
                    fs::remove_file(path)?;
                }
                fs::create_dir_all(path)?;
                fs::set_permissions(path, Permissions::from_mode(*mode))
            }
            (Self::Absent, Some(Self::Folder { .. })) => remove_folder(path),
            (Self::Absent, _) => fs::remove_file(path),
        }
    }
}

impl FileState {
    fn apply_to(&self, path: &Path) -> io::Result<()> {
        // Only root may give a file away, and only root's build can have taken it.
        chown(path, Some(self.owner[0]), Some(self.owner[1])).ok();
        File::open(path)?.set_modified(self.modified)?;
        fs::set_permissions(path, Permissions::from_mode(self.mode))
    }
}

/// Has `make` create a file beside `path`, and puts that in its place in one step. A program that
/// runs from the old file is not disturbed, nor is any other name of it.
pub fn replace_file(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let new = tempfile::Builder::new()
        .prefix(".dynoscope-")
        .make_in(folder, make)?;
    // If both are names of one file, renaming does nothing, and dropping removes the new one.
    fs::rename(new.path(), path)
}

/// Leaves one that is not empty, since the build did not put those files there.
fn remove_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{DirectoryNotEmpty, NotADirectory, NotFound};

    match fs::remove_dir(path) {
        Err(error) if matches!(error.kind(), DirectoryNotEmpty | NotADirectory | NotFound) => {
            Ok(())
        }
        outcome => outcome,
    }
}

fn digest(mut contents: impl Read) -> io::Result<u128> {
    let mut hasher = Xxh3::new();
    io::copy(&mut contents, &mut hasher)?;
    Ok(hasher.digest128())
}
