//! The hidden folder in which tables are written before they take the output folder's place.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

use crate::tables::paths::parent_of;

const STAGING_PREFIX: &str = ".dynoscope-staging-";

/// The mode of an ordinary new folder, before the umask. The staging folder becomes the output
/// folder.
const FOLDER_MODE: u32 = 0o777;

/// A hidden folder that is removed when dropped.
///
/// It is locked while in use, so an unlocked one was left by a run that was killed.
pub struct StagingFolder {
    folder: TempDir,
    _lock: File,
}

impl StagingFolder {
    /// Makes the folder beside `target` if it can then replace `target`, and else inside it.
    pub fn for_target(target: &Path) -> io::Result<Self> {
        if is_replaceable(target)
            && let Ok(beside) = Self::create_in(parent_of(target))
        {
            return Ok(beside);
        }
        fs::create_dir_all(target)?;
        Self::create_in(target)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts this folder in the place of `target` in one step, with `user_entries` carried over.
    /// Returns whether that was possible.
    pub fn try_replace(&self, target: &Path, user_entries: &[PathBuf]) -> bool {
        if parent_of(self.path()) != parent_of(target) {
            return false;
        }
        // A rename succeeds only if the target is missing or empty.
        fs::rename(self.path(), target).is_ok() || self.exchange(target, user_entries).is_ok()
    }

    pub fn create_in(parent: &Path) -> io::Result<Self> {
        // Without this lock, another run could take the new folder for abandoned before it is
        // locked.
        let _parent_lock = lock_folder(parent);
        remove_abandoned(parent)?;

        let folder = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .permissions(Permissions::from_mode(FOLDER_MODE))
            .tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        // A file system without locks only loses the clean-up.
        lock.lock().ok();
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// Links the user's files into this folder, and then swaps it with `target`. Fails if the user
    /// has a folder there, which cannot be linked.
    fn exchange(&self, target: &Path, user_entries: &[PathBuf]) -> io::Result<()> {
        for entry in user_entries {
            let name = entry.file_name().unwrap_or_default();
            fs::hard_link(entry, self.path().join(name))?;
        }
        fs::set_permissions(self.path(), target.metadata()?.permissions())?;
        renameat_with(CWD, self.path(), CWD, target, RenameFlags::EXCHANGE)?;
        Ok(())
    }
}

/// Waits for a lock on the folder, which lasts until the result is dropped. Where a folder cannot
/// be locked, the run goes on without.
pub fn lock_folder(folder: &Path) -> Option<File> {
    let file = File::open(folder).ok()?;
    file.lock().ok()?;
    Some(file)
}

pub fn is_staging(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes()
        .starts_with(STAGING_PREFIX.as_bytes())
}

/// A mount point cannot be replaced, and replacing the working directory would leave the user's
/// shell in a deleted folder.
fn is_replaceable(target: &Path) -> bool {
    let holds_working_directory =
        env::current_dir().is_ok_and(|current| current.starts_with(target));
    !holds_working_directory && !is_mount_point(target)
}

fn is_mount_point(folder: &Path) -> bool {
    if let Ok(inner) = folder.metadata()
        && let Ok(outer) = parent_of(folder).metadata()
    {
        return inner.dev() != outer.dev();
    }
    false
}

/// Removes the staging folders that killed runs left in `parent`.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in parent.read_dir()?.flatten() {
        let path = entry.path();
        if is_staging(&path) && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            // This fails for another user's folder, which is theirs to remove.
            fs::remove_dir_all(path).ok();
        }
    }
    Ok(())
}
