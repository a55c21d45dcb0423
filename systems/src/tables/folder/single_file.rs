//! Writes a single output file whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::core::{Error, Result};
use crate::tables::paths;

/// The mode of an ordinary new file, before the umask. A temporary file would be private.
const FILE_MODE: u32 = 0o666;

/// Writes one file whole. A device or a pipe, such as `/dev/stdout`, is written to directly.
pub fn write_file(path: &Path, write_to: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
    let outcome = if is_special {
        write_directly(path, write_to)
    } else {
        write_and_rename(path, write_to)
    };
    outcome.map_err(|error| Error::io(path, "write it", &error))
}

fn write_directly(
    path: &Path,
    write_to: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    write_to(&mut File::options().write(true).open(path)?)
}

fn write_and_rename(
    path: &Path,
    write_to: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let target = paths::resolve(path)?;
    let mut temporary = tempfile::Builder::new()
        .prefix(".dynoscope-")
        .permissions(Permissions::from_mode(FILE_MODE))
        .tempfile_in(paths::parent_of(&target))?;

    write_to(temporary.as_file_mut())?;
    temporary.persist(&target)?;
    Ok(())
}
