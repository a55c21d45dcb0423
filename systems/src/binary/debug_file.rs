//! Finds the separate file that holds a binary's symbols and DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::elf_tables::string_at;
use super::image::Image;
use crate::core::{Error, Result};

const DEBUG_ROOT: &str = "usr/lib/debug";

/// Where to look for a separate debug file, beyond the usual places.
#[derive(Clone, Copy, Default)]
pub struct DebugSearch<'a> {
    pub file: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
}

/// Looks where gdb does: by build id, then by the debuglink beside the binary and under
/// `/usr/lib/debug`.
pub fn find(image: &Image, search: DebugSearch) -> Result<Option<Image>> {
    if let Some(path) = search.file {
        return open_given_file(image, path).map(Some);
    }
    if image.has_dwarf() && image.section(".symtab").is_some() {
        return Ok(None);
    }

    let binary_path = image.path.canonicalize().unwrap_or_default();
    let mut candidates = paths_by_build_id(image, search.sysroot);
    candidates.extend(paths_by_debuglink(image, &binary_path, search.sysroot));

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

pub fn is_installed(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with(DEBUG_ROOT))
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

fn paths_by_build_id(image: &Image, sysroot: Option<&Path>) -> Vec<PathBuf> {
    let build_id = image.build_id.as_deref().unwrap_or_default();
    let Some((first_byte, rest)) = build_id.split_at_checked(2) else {
        return Vec::new();
    };
    let relative_path = format!(".build-id/{first_byte}/{rest}.debug");
    debug_roots(sysroot)
        .map(|root| root.join(&relative_path))
        .collect()
}

fn paths_by_debuglink(image: &Image, binary_path: &Path, sysroot: Option<&Path>) -> Vec<PathBuf> {
    let linked_path = Path::new(OsStr::from_bytes(string_at(debuglink(image), 0)));
    let (Some(name), Some(folder)) = (linked_path.file_name(), binary_path.parent()) else {
        return Vec::new();
    };
    let mut paths = vec![folder.join(name), folder.join(".debug").join(name)];

    // A debug root mirrors the folders of the system that the binary is installed in.
    let installed_folder = sysroot
        .and_then(|sysroot| folder.strip_prefix(sysroot).ok())
        .unwrap_or(folder);
    let relative_folder = installed_folder
        .strip_prefix("/")
        .unwrap_or(installed_folder);
    paths.extend(debug_roots(sysroot).map(|root| root.join(relative_folder).join(name)));
    paths
}

/// The folders that packages install debug files in, the sysroot's first.
fn debug_roots(sysroot: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let roots = sysroot.into_iter().chain([Path::new("/")]);
    roots.map(|root| root.join(DEBUG_ROOT))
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
