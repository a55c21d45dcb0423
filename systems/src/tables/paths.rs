//! Finds the real place of an output path, which may not exist yet.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use crate::core::Error;

/// The folder itself if it exists, and else the nearest folder above it that does.
pub fn nearest_existing(folder: &Path) -> PathBuf {
    let absolute = path::absolute(folder).unwrap_or_default();
    let existing = absolute.ancestors().find(|ancestor| ancestor.is_dir());
    existing.unwrap_or(&absolute).to_owned()
}

/// The absolute path, through any symbolic link. Missing parents are made.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    if let Ok(canonical) = path.canonicalize() {
        return Ok(canonical);
    }
    // A link may lead to a folder that is yet to be made.
    match path.read_link() {
        Ok(target) => in_real_parent(&parent_of(path).join(target)),
        Err(_) => in_real_parent(path),
    }
}

/// The absolute path, with no link before its last component. Missing parents are made.
pub fn in_real_parent(path: &Path) -> io::Result<PathBuf> {
    let absolute = path::absolute(path)?;
    let parent = absolute.parent().ok_or(io::ErrorKind::NotFound)?;
    let name = absolute.file_name().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(parent)?;
    Ok(parent.canonicalize()?.join(name))
}

/// The folder that holds `path`. The root is its own parent.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The error for an output folder that cannot take the tables.
pub fn unwritable(folder: &Path, error: &io::Error) -> Error {
    Error::io(folder, "write the tables there", error)
}
