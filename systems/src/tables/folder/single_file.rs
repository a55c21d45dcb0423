//! Writes a single output file whole or not at all, and through whatever its path leads to.

use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::core::limits;
use crate::tables::paths;

/// The mode of an ordinary new file, before the umask. A temporary file would be private.
const FILE_MODE: u32 = 0o666;

/// Writes one file. A link, a pipe or a device is written through, and never replaced.
pub fn write_file(
    path: &Path,
    write_to: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let target = follow_links(path)?;
    let existing = target.symlink_metadata().ok();
    if existing.as_ref().is_some_and(|entry| !entry.is_file()) {
        // A descriptor that the shell opened with `>` is empty already.
        return write_to(&mut File::options().append(true).open(&target)?);
    }

    let mut temporary = tempfile::Builder::new()
        .prefix(".dynoscope-")
        .permissions(Permissions::from_mode(FILE_MODE))
        .tempfile_in(paths::parent_of(&target))?;
    write_to(temporary.as_file_mut())?;

    if let Some(existing) = existing {
        if existing.nlink() > 1 {
            // A rename would leave the file's other names with the old contents.
            temporary.rewind()?;
            io::copy(&mut temporary, &mut File::create(&target)?)?;
            return Ok(());
        }
        temporary
            .as_file()
            .set_permissions(existing.permissions())?;
    }
    temporary.persist(&target)?;
    Ok(())
}

/// The end of a chain of links, which need not exist. A link under `/proc` stands for an open
/// descriptor, and is not followed.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut current = paths::in_real_parent(path)?;
    for _ in 0..limits::NESTING {
        if !current.is_symlink() || current.starts_with("/proc") {
            break;
        }
        let next = paths::parent_of(&current).join(current.read_link()?);
        current = paths::in_real_parent(&next)?;
    }
    Ok(current)
}
