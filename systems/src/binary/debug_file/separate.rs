//! Finds the separate file that holds a binary's symbols and DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::roots::{debug_roots, paths_by_build_id, under};
use super::{Absence, DebugRole, MissingFile, debuginfod};
use crate::binary::elf_tables::string_at;
use crate::binary::image::Image;
use crate::core::{Error, Result};

/// Where to look for a separate debug file, beyond the usual places.
#[derive(Clone, Copy, Default)]
pub struct DebugSearch<'a> {
    pub file: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
}

/// Looks where gdb does: by build id, then by the debuglink beside the binary and under
/// `/usr/lib/debug`, then in debuginfod's cache.
pub fn find(image: &Image, search: DebugSearch) -> Result<Option<Image>> {
    if let Some(path) = search.file {
        return open_given_file(image, path).map(Some);
    }
    if image.has_dwarf() && image.section(".symtab").is_some() {
        return Ok(None);
    }

    let binary_path = image.path.canonicalize().unwrap_or_default();
    let build_id = image.build_id.as_deref();
    let mut candidates = paths_by_build_id(build_id.unwrap_or_default(), search.sysroot);
    candidates.extend(paths_by_debuglink(image, &binary_path, search.sysroot));
    candidates.extend(build_id.and_then(debuginfod::cached_path));

    for path in candidates {
        if path.is_file()
            && path != binary_path
            && let Ok(debug) = Image::open(&path.into())
            && is_same_build(image, &debug)
        {
            return Ok(Some(debug));
        }
    }
    Ok(None)
}

/// The file that the debuglink names, for a binary whose debug file [`find`] did not find.
pub fn stated(image: &Image) -> Option<MissingFile> {
    let name = linked_name(image)?;
    let beside = image.path.with_file_name(name);
    let cause = if !beside.is_file() {
        Absence::NotFound
    } else {
        match Image::open_debug_part(&beside.into()) {
            Ok(debug) if is_same_build(image, &debug) => return None,
            Ok(_) => Absence::OfAnotherBuild,
            Err(damage) => Absence::Damaged(damage),
        }
    };
    Some(DebugRole::Main.missing(Path::new(name), cause))
}

/// A file that the user names is trusted, unless its build id differs.
fn open_given_file(image: &Image, path: &Path) -> Result<Image> {
    let debug = Image::open(&path.into())?;
    if let Some(binary_id) = &image.build_id
        && let Some(debug_id) = &debug.build_id
        && binary_id != debug_id
    {
        let binary_path = image.path.display();
        return Err(Error::in_file(
            path,
            format_args!("its build id is {debug_id}, but that of {binary_path} is {binary_id}"),
            "give the debug file of the same build",
        ));
    }
    Ok(debug)
}

fn paths_by_debuglink(image: &Image, binary_path: &Path, sysroot: Option<&Path>) -> Vec<PathBuf> {
    let (Some(name), Some(folder)) = (linked_name(image), binary_path.parent()) else {
        return Vec::new();
    };
    let mut paths = vec![folder.join(name), folder.join(".debug").join(name)];

    // A debug root mirrors the folders of the system that the binary is installed in.
    let installed_folder = sysroot
        .and_then(|sysroot| folder.strip_prefix(sysroot).ok())
        .unwrap_or(folder);
    paths.extend(debug_roots(sysroot).map(|root| under(&root, installed_folder).join(name)));
    paths
}

fn linked_name(image: &Image) -> Option<&OsStr> {
    Path::new(OsStr::from_bytes(string_at(debuglink(image), 0))).file_name()
}

fn is_same_build(image: &Image, debug: &Image) -> bool {
    match (&image.build_id, &debug.build_id) {
        (Some(binary_id), Some(debug_id)) => binary_id == debug_id,
        _ => debuglink(image).ends_with(&crc32fast::hash(&debug.bytes).to_le_bytes()),
    }
}

/// The name of the debug file followed by its CRC-32; empty if the binary has no debuglink.
fn debuglink(image: &Image) -> &[u8] {
    image
        .section(".gnu_debuglink")
        .map_or(&[], |section| image.data(section))
}
