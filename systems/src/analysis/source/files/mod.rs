//! The source files that debug information names: one name for each, where it is on this machine,
//! and whether it is a library's.

mod layouts;
mod marks;
mod names;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use self::marks::Folders;
pub use self::marks::{REPOSITORY_MARKS, is_installed, is_of_system, is_project, is_repository};
pub use self::names::{name_of_path, path_of_name};
use super::dwarf::FileName;
use crate::core::diagnostics::lock;

/// A relative path is looked for in this many of the folders around the binary, as from
/// `target/x86_64-unknown-linux-gnu/release/deps`.
const FOLDERS_AROUND_BINARY: usize = 5;

#[derive(Debug)]
pub struct CompiledFile {
    /// What every table calls it.
    pub name: Arc<str>,
    /// That of the text that was compiled, if the compiler kept it.
    pub md5: Option<[u8; 16]>,
    /// The files on this machine that it may be, the likeliest first.
    pub local: Vec<PathBuf>,
    /// Whether its path, or what lies around it, shows that it is a toolchain's or a dependency's.
    pub is_library: bool,
}

impl PartialEq for CompiledFile {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for CompiledFile {}

/// Those of one binary. Each is examined once.
pub struct CompiledFiles {
    /// What a relative path may start from.
    bases: Vec<PathBuf>,
    folders: Folders,
    known: Mutex<FxHashMap<FileName, Arc<CompiledFile>>>,
}

impl CompiledFiles {
    pub fn of(binary: &Path) -> Self {
        let binary = binary.canonicalize().unwrap_or_default();
        let around = binary.ancestors().skip(1).take(FOLDERS_AROUND_BINARY);
        let working = std::env::current_dir().ok();
        let bases = working.iter().map(PathBuf::as_path).chain(around);
        Self {
            bases: bases.map(Path::to_owned).collect(),
            folders: Folders::new(working.clone()),
            known: Mutex::default(),
        }
    }

    pub(super) fn get(&self, spelled: FileName) -> Arc<CompiledFile> {
        if let Some(known) = lock(&self.known).get(&spelled) {
            return known.clone();
        }
        let file = Arc::new(self.examine(&spelled.path, spelled.md5));
        lock(&self.known).entry(spelled).or_insert(file).clone()
    }

    /// By name. Where units disagree on a checksum, the file has changed for some of them anyway.
    pub(super) fn into_list(self) -> Vec<Arc<CompiledFile>> {
        let mut files: Vec<_> = lock(&self.known).values().cloned().collect();
        files.sort_by(|left, right| (&left.name, right.md5).cmp(&(&right.name, left.md5)));
        files.dedup();
        files
    }

    pub fn examine(&self, spelled: &Path, md5: Option<[u8; 16]>) -> CompiledFile {
        // Bazel compiles in this folder, which means another one to each process.
        let in_bazel = spelled.strip_prefix("/proc/self/cwd").ok();
        let path = names::resolved(in_bazel.unwrap_or(spelled));

        let mut local = if path.is_absolute() {
            vec![path.clone()]
        } else {
            self.bases.iter().map(|base| base.join(&path)).collect()
        };
        local.retain(|candidate| candidate.is_file());

        let is_bazel_download = || {
            let is_workspace = |base: &PathBuf| marks::is_bazel_workspace(base);
            path.starts_with("external")
                && (in_bazel.is_some() || self.bases.iter().any(is_workspace))
        };
        let is_library = is_bazel_download()
            || match local.first() {
                Some(found) if path.is_relative() => {
                    self.folders.hold_library(&names::resolved(found))
                }
                Some(found) => self.folders.hold_library(found),
                None => layouts::is_toolchain_source(&path) || self.folders.hold_library(&path),
            };
        CompiledFile {
            name: name_of_path(&path).into(),
            md5,
            local,
            is_library,
        }
    }
}
