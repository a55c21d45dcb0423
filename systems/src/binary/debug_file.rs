//! Finds the separate file that holds a binary's symbols and DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::symbols::string_at;
use super::{DebugSearch, Image};
use crate::core::{Error, Result};

/// Looks where gdb does: by build id, then by the debuglink beside the binary and under `/usr/lib/debug`.
pub fn find(image: &Image, search: DebugSearch) -> Result<Option<Image>> {
    if let Some(path) = search.file {
        let debug = Image::open(&path.into())?;
        return match (&image.build_id, &debug.build_id) {
            (Some(ours), Some(theirs)) if ours != theirs => Err(Error::in_file(
                path,
                format_args!(
                    "its build id is {theirs}, but that of {} is {ours}",
                    image.path.display()
                ),
                "give the debug file of the same build",
            )),
            _ => Ok(Some(debug)),
        };
    }
    if image.has_dwarf() && image.section(".symtab").is_some() {
        return Ok(None);
    }
    let roots = search
        .sysroot
        .into_iter()
        .chain([Path::new("/")])
        .map(|root| root.join("usr/lib/debug"));
    let mut candidates: Vec<PathBuf> = Vec::new();
    if let Some((head, tail)) = image
        .build_id
        .as_ref()
        .and_then(|id| id.split_at_checked(2))
    {
        candidates.extend(
            roots
                .clone()
                .map(|root| root.join(format!(".build-id/{head}/{tail}.debug"))),
        );
    }
    let link = image
        .section(".gnu_debuglink")
        .map_or(&[][..], |section| image.data(section));
    let own_path = image.path.canonicalize().unwrap_or_default();
    if let (Some(name), Some(folder)) = (
        Path::new(OsStr::from_bytes(string_at(link, 0))).file_name(),
        own_path.parent(),
    ) {
        let installed = search
            .sysroot
            .and_then(|root| folder.strip_prefix(root).ok())
            .unwrap_or(folder);
        candidates.extend([folder.join(name), folder.join(".debug").join(name)]);
        candidates.extend(roots.map(|root| {
            root.join(installed.strip_prefix("/").unwrap_or(installed))
                .join(name)
        }));
    }
    let is_same_build = |debug: &Image| match (&image.build_id, &debug.build_id) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => link.ends_with(&crc32fast::hash(&debug.bytes).to_le_bytes()),
    };
    let present = candidates
        .into_iter()
        .filter(|path| path.is_file() && *path != own_path);
    Ok(present
        .filter_map(|path| Image::open(&path.into()).ok())
        .find(is_same_build))
}
