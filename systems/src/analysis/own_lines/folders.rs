//! The folders that `--source` names, and the compiled files that are in them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::analysis::source::files::{CompiledFile, path_of_name};

pub struct SourceFolders {
    /// Absolute, with no links.
    folders: Vec<PathBuf>,
    /// The path of every file of the run, by its last part.
    namesakes: FxHashMap<PathBuf, Vec<PathBuf>>,
}

impl SourceFolders {
    /// `files` has the name of every file of the run.
    pub fn new<'a>(folders: &[PathBuf], files: impl IntoIterator<Item = &'a str>) -> Self {
        let mut namesakes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for path in files.into_iter().map(path_of_name) {
            namesakes
                .entry(last_part(&path).into())
                .or_default()
                .push(path);
        }
        let real = folders.iter().map(|folder| folder.canonicalize());
        Self {
            folders: real.flatten().collect(),
            namesakes,
        }
    }

    pub fn hold(&self, file: &CompiledFile, is_of_system: bool) -> bool {
        let likeliest = self.locate(file, is_of_system).into_iter().next();
        let path = likeliest.and_then(|path| path.canonicalize().ok());
        path.is_some_and(|path| self.folders.iter().any(|folder| path.starts_with(folder)))
    }

    /// The files on this machine that it may be, the likeliest first. One that was built elsewhere may
    /// be in one of the folders, under some end of its path.
    pub fn locate(&self, file: &CompiledFile, is_of_system: bool) -> Vec<PathBuf> {
        let path = path_of_name(&file.name);
        if path.is_absolute() && !file.local.is_empty() {
            return file.local.clone();
        }

        let parts: Vec<&OsStr> = path
            .iter()
            .filter(|part| *part != "/" && *part != "..")
            .collect();
        // A library's `lib.rs` is not the user's, though both end in `src/lib.rs`.
        let starts = if file.is_library || is_of_system {
            0..1
        } else {
            0..parts.len()
        };
        let mut candidates = Vec::new();
        for start in starts {
            let end = PathBuf::from_iter(&parts[start..]);
            candidates.extend(self.folders.iter().map(|folder| folder.join(&end)));
        }
        candidates.retain(|local| local.is_file() && !self.suits_another_better(local, &path));
        candidates.extend_from_slice(&file.local);
        candidates
    }

    /// `net/util.c` is not `db/util.c`, though both end in `util.c`.
    fn suits_another_better(&self, local: &Path, file: &Path) -> bool {
        let shared_parts = |file: &Path| {
            let pairs = file.iter().rev().zip(local.iter().rev());
            pairs.take_while(|(left, right)| left == right).count()
        };
        let mut others = self.namesakes.get(last_part(file)).into_iter().flatten();
        others.any(|other| shared_parts(other) > shared_parts(file))
    }
}

fn last_part(path: &Path) -> &Path {
    Path::new(path.file_name().unwrap_or_default())
}
