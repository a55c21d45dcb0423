//! The folders that `--source` names, and the compiled files that are in them.
//!
//! A file that was compiled elsewhere may be in a folder under some end of its path. One name that
//! matches proves little, since Go's library has a `sort.go` too. So the start that is cut off must be
//! the one that fits the most files, or fit most of the files that have it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::text::CompiledText;
use crate::analysis::source::files::{CompiledFile, path_of_name};

/// Distributions map the sources of every package here, and so of the user's own.
const PACKAGE_SOURCES: &str = "/usr/src/";

/// Those of one binary.
#[derive(Default)]
pub struct SourceFolders {
    /// By name, the files in the folders that a compiled file may be.
    inside: FxHashMap<Arc<str>, Vec<PathBuf>>,
}

/// The compiled files that are in one folder once one start is cut from their paths.
type Matches<'a> = Vec<(&'a CompiledFile, PathBuf)>;

impl SourceFolders {
    pub fn new(folders: &[PathBuf], files: &[&CompiledFile], is_of_system: bool) -> Self {
        let mut found = Self::default();
        for folder in folders.iter().flat_map(|folder| folder.canonicalize()) {
            let is_inside = |path: &&PathBuf| {
                path.canonicalize()
                    .is_ok_and(|real| real.starts_with(&folder))
            };
            let mut elsewhere = Vec::new();
            for file in files {
                let is_foreign =
                    (file.is_library || is_of_system) && !file.name.starts_with(PACKAGE_SOURCES);
                match file.local.iter().find(is_inside) {
                    Some(path) => found.add(file, path.clone()),
                    None if !is_foreign => elsewhere.push(*file),
                    None => {}
                }
            }
            let has_files_in_place = files
                .iter()
                .flat_map(|file| &file.local)
                .any(|path| is_inside(&path));
            found.add_moved(&folder, &elsewhere, has_files_in_place || is_of_system);
        }
        found
    }

    pub fn hold(&self, file: &CompiledFile) -> bool {
        self.inside.contains_key(&file.name)
    }

    /// The files on this machine that it may be, the likeliest first.
    pub fn locate(&self, file: &CompiledFile) -> Vec<PathBuf> {
        let inside = self.inside.get(&file.name).into_iter().flatten();
        inside.chain(&file.local).cloned().collect()
    }

    fn add(&mut self, file: &CompiledFile, path: PathBuf) {
        self.inside.entry(file.name.clone()).or_default().push(path);
    }

    fn add_moved(&mut self, folder: &Path, files: &[&CompiledFile], needs_majority: bool) {
        let paths: Vec<PathBuf> = files.iter().map(|file| path_of_name(&file.name)).collect();
        let mut by_start: BTreeMap<&Path, Matches> = BTreeMap::new();
        for (file, path) in files.iter().zip(&paths) {
            for start in path.ancestors().skip(1) {
                let end = path.strip_prefix(start).ok();
                let end = end.filter(|end| end.is_relative() && !end.starts_with(".."));
                let copy = end.map(|end| folder.join(end));
                if let Some(copy) = copy.filter(|copy| copy.is_file() && may_be(copy, file)) {
                    by_start.entry(start).or_default().push((file, copy));
                }
            }
        }

        // `net/util.c` is not `db/util.c`, if the folder is called `net`.
        let mut ranked = Vec::from_iter(by_start);
        ranked.sort_by_cached_key(|(start, matches)| {
            let pairs = start.iter().rev().zip(folder.iter().rev());
            let same_names = pairs.take_while(|(left, right)| left == right).count();
            let is_library = matches[0].0.is_library;
            (
                is_library,
                Reverse((matches.len(), same_names)),
                start.iter().count(),
            )
        });
        let mut taken: FxHashSet<PathBuf> = self.inside.values().flatten().cloned().collect();
        for (rank, (start, matches)) in ranked.into_iter().enumerate() {
            let having_start = paths.iter().filter(|path| path.starts_with(start)).count();
            let is_best = rank == 0 && !needs_majority && !matches[0].0.is_library;
            if !is_best && 2 * matches.len() <= having_start {
                continue;
            }
            for (file, copy) in matches {
                if taken.insert(copy.clone()) {
                    self.add(file, copy);
                }
            }
        }
    }
}

/// A file that is still where it was compiled is another checkout's only if the text is the same.
fn may_be(copy: &Path, file: &CompiledFile) -> bool {
    let Some(original) = file.local.first().filter(|_| file.name.starts_with('/')) else {
        return true;
    };
    let size = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.len());
    let text = |path| CompiledText::read(path, None, None).map(|contents| contents.text);
    let has_checksum =
        || CompiledText::read(copy, file.md5, None).is_some_and(|text| !text.is_changed);
    (file.md5.is_some() && has_checksum())
        || (size(copy) == size(original) && text(copy) == text(original))
}
