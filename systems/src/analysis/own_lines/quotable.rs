//! Which files may be quoted. A binary can name any file as its source, and one from someone else
//! must not get a private file into a folder or a report.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use super::text::read_source;
use crate::core::diagnostics::some_of;

/// What the root of a repository holds.
const REPOSITORY_MARKS: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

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

    pub fn read(&mut self, path: &Path) -> Option<String> {
        let real_path = path.canonicalize().ok()?;
        let Some(roots) = &self.roots else {
            return read_source(&real_path);
        };
        let mut within_roots = roots.iter().flat_map(|root| real_path.strip_prefix(root));
        match within_roots.next_back() {
            Some(relative) if is_hidden(relative) => None,
            Some(_) => read_source(&real_path),
            None => {
                self.withheld.insert(real_path);
                None
            }
        }
    }

    /// Says which files were left out, and how to get them.
    pub fn withheld(&self) -> Option<String> {
        if self.withheld.is_empty() {
            return None;
        }
        let names = some_of(self.withheld.iter().map(|path| path.to_string_lossy()));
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

    let is_repository = |folder: &Path| {
        REPOSITORY_MARKS
            .iter()
            .any(|mark| folder.join(mark).exists())
    };
    let repository = candidates.iter().find(|folder| is_repository(folder));
    repository.or(candidates.first()).map(PathBuf::from)
}

/// Files such as `.env` and `.git/config` are no source, and often hold credentials.
fn is_hidden(relative: &Path) -> bool {
    let name = relative.file_name().unwrap_or_default();
    let is_mark = |part| REPOSITORY_MARKS.iter().any(|mark| part == *mark);
    name.as_encoded_bytes().starts_with(b".") || relative.iter().any(is_mark)
}
