//! The folders that packages install debug files in.

use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "usr/lib/debug";
/// What debuginfod's cache calls every debug file.
pub const CACHED_NAME: &str = "debuginfo";

/// The sysroot's first.
pub fn debug_roots(sysroot: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let roots = sysroot.into_iter().chain([Path::new("/")]);
    roots.map(|root| root.join(DEBUG_ROOT))
}

pub fn paths_by_build_id(build_id: &str, sysroot: Option<&Path>) -> Vec<PathBuf> {
    let Some((first_byte, rest)) = build_id.split_at_checked(2) else {
        return Vec::new();
    };
    let relative_path = format!(".build-id/{first_byte}/{rest}.debug");
    debug_roots(sysroot)
        .map(|root| root.join(&relative_path))
        .collect()
}

/// Where a path of the recorded machine lies under a root.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

pub fn is_of_a_package(path: &Path) -> bool {
    path.ends_with(CACHED_NAME) || path.ancestors().any(|folder| folder.ends_with(DEBUG_ROOT))
}
