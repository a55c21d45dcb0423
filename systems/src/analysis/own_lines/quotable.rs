//! Which files may be quoted. A binary can name any file as its source, and one from someone else
//! must not get a private file into a folder or a report.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::text::CompiledText;
use crate::analysis::source::files::{CompiledFile, REPOSITORY_MARKS, is_repository, name_of_path};
use crate::core::diagnostics::some_of;

/// Reads source files, and remembers those that it may not.
pub struct SourceReader {
    /// Absolute, with no links. `None` allows any file.
    roots: Option<Vec<PathBuf>>,
    withheld: BTreeSet<PathBuf>,
}

impl SourceReader {
    /// For a program that the user has run, which could have read any file itself.
    pub fn unlimited() -> Self {
        Self {
            roots: None,
            withheld: BTreeSet::new(),
        }
    }

    /// Reads only under `folders` or, if there are none, in the project of the working folder.
    pub fn within(folders: &[PathBuf]) -> Self {
        let roots = if folders.is_empty() {
            Vec::from_iter(working_project())
        } else {
            let real = folders.iter().map(|folder| folder.canonicalize());
            real.flatten().collect()
        };
        Self {
            roots: Some(roots),
            withheld: BTreeSet::new(),
        }
    }

    /// The first of the candidates that is what was compiled, or else the first that may be read.
    pub fn read(
        &mut self,
        file: &CompiledFile,
        candidates: &[PathBuf],
        built: Option<SystemTime>,
    ) -> Option<CompiledText> {
        let md5 = file.md5;
        let real_paths = candidates.iter().flat_map(|path| path.canonicalize());
        let (allowed, outside): (Vec<_>, Vec<_>) =
            real_paths.partition(|path| self.is_within_roots(path));
        if allowed.is_empty() && !file.is_library {
            self.withheld.extend(outside.into_iter().next());
        }

        let quotable = allowed.iter().filter(|path| !self.is_hidden(path));
        let mut texts = quotable.filter_map(|path| CompiledText::read(path, md5, built));
        let first = texts.next()?;
        if md5.is_some() && first.is_changed {
            return texts.find(|text| !text.is_changed).or(Some(first));
        }
        Some(first)
    }

    fn is_within_roots(&self, path: &Path) -> bool {
        let roots = self.roots.as_ref();
        roots.is_none_or(|roots| roots.iter().any(|root| path.starts_with(root)))
    }

    /// Files such as `.env` and `.git/config` are no source, and often hold credentials.
    fn is_hidden(&self, path: &Path) -> bool {
        let roots = self.roots.iter().flatten();
        let relative = roots.flat_map(|root| path.strip_prefix(root)).next_back();
        relative.is_some_and(|relative| {
            let name = relative.file_name().unwrap_or_default();
            let is_mark = |part| REPOSITORY_MARKS.iter().any(|mark| part == *mark);
            name.as_encoded_bytes().starts_with(b".") || relative.iter().any(is_mark)
        })
    }

    /// Says which files were left out, and how to get them.
    pub fn withheld(&self) -> Option<String> {
        if self.withheld.is_empty() {
            return None;
        }
        let names = some_of(self.withheld.iter().map(|path| name_of_path(path)));
        Some(format!(
            "source text from outside this project is left out ({names}); if it is yours to \
             share, name its folder with --source"
        ))
    }
}

/// The repository that holds the working folder, or else that folder. The home folder and those
/// above it are no project.
fn working_project() -> Option<PathBuf> {
    let working = env::current_dir().ok()?;
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let home = home.unwrap_or_else(|| PathBuf::from("/"));
    let candidates: Vec<&Path> = working
        .ancestors()
        .take_while(|folder| !home.starts_with(folder))
        .collect();

    let repository = candidates.iter().find(|folder| is_repository(folder));
    repository.or(candidates.first()).map(PathBuf::from)
}
