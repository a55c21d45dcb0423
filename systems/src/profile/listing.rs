//! Lists the profiles in a folder, so that none is counted twice.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::notes::RecordingNotes;
use super::{ReadOptions, callgrind, compression, perf, stored};
use crate::core::diagnostics::some_of;
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result, limits};
use crate::tables::stored::{StoredTable, missing_table};
use crate::tables::{Format, folder};

const RECORDS_TABLE: &str = "branch_records";

/// The files of one input.
#[derive(Default)]
pub struct Listing {
    /// In name order.
    pub files: Vec<Input>,
    /// What `record` noted of the recordings among them.
    pub notes: RecordingNotes,
    pub diagnostics: Vec<Diagnostic>,
}

/// The input itself or, if it is a folder, the profiles in it and below.
pub fn list(input: &Input, options: &ReadOptions) -> Result<Listing> {
    if input.contents.is_some() || !input.path.is_dir() {
        return Ok(Listing {
            files: vec![input.clone()],
            ..Listing::default()
        });
    }

    let root = &input.path;
    let mut walk = FolderWalk {
        own_output: options
            .output
            .as_ref()
            .and_then(|path| path.canonicalize().ok()),
        ..FolderWalk::default()
    };
    if folder::is_output_folder(root) {
        walk.add_named_output_folder(root)?;
    } else {
        walk.add_folder(root, 0)?;
        walk.add_nested_output_folders(root)?;
    }

    if walk.listing.files.is_empty() {
        let cause = "this folder holds no profiles";
        return Err(Error::in_file(root, cause, "check the path"));
    }
    Ok(walk.listing)
}

#[derive(Default)]
struct FolderWalk {
    /// The canonical path of what this command writes.
    own_output: Option<PathBuf>,
    /// The device and inode of each file so far, since links can lead to one several times.
    seen: FxHashSet<(u64, u64)>,
    nested_output_folders: Vec<PathBuf>,
    listing: Listing,
}

impl FolderWalk {
    /// `depth` is how many levels the folder lies below the one that was named.
    fn add_folder(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth > limits::NESTING {
            let remedy = "look for a symbolic link that loops";
            return Err(Error::in_file(path, "folders nest too deeply here", remedy));
        }
        self.listing.notes.add(RecordingNotes::of_recording(path)?);

        if let Some(header) = perf::header_in_folder(path) {
            self.add_file(header);
            return Ok(());
        }
        for entry in entries_of(path)? {
            if self.is_own_output(&entry) || is_callgrind_placeholder(&entry) {
                continue;
            }
            if folder::is_output_folder(&entry) {
                self.nested_output_folders.push(entry);
            } else if entry.is_dir() {
                self.add_folder(&entry, depth + 1)?;
            } else if let Some(original) = compression::original_of(&entry) {
                let message = format!(
                    "{}: left out, because it is a compressed copy of {}",
                    entry.display(),
                    original.display()
                );
                self.listing
                    .diagnostics
                    .push(Diagnostic::warning("duplicate_profile", message));
            } else {
                self.add_file(entry);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: PathBuf) {
        // A file that cannot be examined is listed, so that reading it gives the error.
        let is_new = match path.metadata() {
            Ok(metadata) => self.seen.insert((metadata.dev(), metadata.ino())),
            Err(_) => true,
        };
        if is_new {
            self.listing.files.push(path.into());
        }
    }

    /// An output folder stands for its records, unless it also holds the profiles that they came
    /// from and this command is about to replace them.
    fn add_named_output_folder(&mut self, path: &Path) -> Result<()> {
        let mut others = entries_of(path)?;
        others.retain(|entry| !is_table(entry) && !folder::is_output_file(entry));
        let is_made_from_itself = !others.is_empty() && is_made_from(path, path);

        if is_made_from_itself && self.is_own_output(path) {
            for entry in others {
                if entry.is_dir() {
                    self.add_folder(&entry, 1)?;
                } else {
                    self.add_file(entry);
                }
            }
            return Ok(());
        }

        if is_made_from_itself {
            let message = format!(
                "{}: only its {RECORDS_TABLE} table was read, and not {}; \
                 keep profiles and tables in separate folders",
                path.display(),
                some_of(others.iter().map(|entry| entry.to_string_lossy()))
            );
            self.warn(message);
        }
        self.add_records_of(path)
    }

    /// Tables that were made from the profiles around them would count those again.
    fn add_nested_output_folders(&mut self, root: &Path) -> Result<()> {
        let nested = std::mem::take(&mut self.nested_output_folders);
        let (derived, independent): (Vec<_>, Vec<_>) = nested
            .into_iter()
            .partition(|path| is_made_from(path, root));

        let holds_nothing_else = self.listing.files.is_empty() && independent.is_empty();
        for path in derived {
            if holds_nothing_else {
                self.add_records_of(&path)?;
            } else {
                self.warn(format!(
                    "{}: left out, because its tables were made from other profiles in {}",
                    path.display(),
                    root.display()
                ));
            }
        }
        for path in independent {
            self.add_records_of(&path)?;
        }
        Ok(())
    }

    fn add_records_of(&mut self, output_folder: &Path) -> Result<()> {
        let table = Format::ALL
            .into_iter()
            .map(|format| output_folder.join(format.file_name(RECORDS_TABLE)))
            .find(|path| path.exists())
            .ok_or_else(|| missing_table(output_folder, RECORDS_TABLE))?;
        self.listing.notes.add(stored::notes_of(output_folder)?);

        // Spark and DuckDB can make a table a folder of files.
        if table.is_dir() {
            return self.add_folder(&table, 1);
        }
        self.add_file(table);
        Ok(())
    }

    fn is_own_output(&self, path: &Path) -> bool {
        self.own_output.is_some() && path.canonicalize().ok() == self.own_output
    }

    fn warn(&mut self, message: String) {
        let warning = Diagnostic::warning("own_output", message);
        self.listing.diagnostics.push(warning);
    }
}

/// Whether the tables of `output_folder` came from a profile that still lies in `root`.
///
/// The paths of the profiles are as they were typed, usually in a folder above the output.
fn is_made_from(output_folder: &Path, root: &Path) -> bool {
    let (Ok(output), Ok(root)) = (output_folder.canonicalize(), root.canonicalize()) else {
        return false;
    };
    let Ok(profiles) = StoredTable::open(output_folder, "profiles", &["path"]) else {
        return false;
    };
    let Ok(paths) = profiles.texts("path") else {
        return false;
    };

    let is_source = |path: PathBuf| {
        let is_within_output = path.starts_with(&output) && output != root;
        path.starts_with(&root) && !is_within_output
    };
    (0..profiles.rows()).any(|row| {
        let mut bases = output.ancestors().chain([Path::new(".")]);
        bases.any(|base| {
            base.join(paths.text(row))
                .canonicalize()
                .is_ok_and(is_source)
        })
    })
}

/// The entries in name order, without hidden files and the markers that Spark leaves.
fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let unlistable = |error: io::Error| Error::io(folder, "list it", &error);

    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(unlistable)? {
        let path = entry.map_err(unlistable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_marker = name.starts_with('.') || name == "_SUCCESS" || name.ends_with("_metadata");
        if !is_marker {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_table(path: &Path) -> bool {
    Format::of_file(path).is_some()
}

/// callgrind leaves an empty file beside the files of the threads.
fn is_callgrind_placeholder(path: &Path) -> bool {
    let is_empty = path.metadata().is_ok_and(|metadata| metadata.len() == 0);
    is_empty && !callgrind::thread_files(path).is_empty()
}
