//! Tells the files that dynoscope wrote in a folder from those of the user.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::staging::is_staging;
use super::views;
use crate::core::{Error, Result};
use crate::tables::stored::TableFile;
use crate::tables::{Format, VIEWS_FILE};

/// Where `report` writes by default. It is made from the tables, and goes when they do.
pub const REPORT_FILE: &str = "report.html";

/// The first lines of every report.
pub const REPORT_HEADER: &str = "<!doctype html>\n<!-- Written by dynoscope. -->\n";

/// What a folder holds, in name order and without staging folders.
#[derive(Default)]
pub struct FolderSurvey {
    /// The tables, `views.sql` and report of an earlier run.
    pub output_files: Vec<PathBuf>,
    pub user_entries: Vec<PathBuf>,
}

impl FolderSurvey {
    /// A folder that does not exist counts as empty.
    pub fn take(folder: &Path) -> Result<Self> {
        let entries = match list_entries(folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => return Err(unusable_folder(folder, &error)),
        };

        let (output_files, user_entries) =
            entries.into_iter().partition(|path| is_output_file(path));
        Ok(Self {
            output_files,
            user_entries,
        })
    }

    /// Fails if an entry of the user's has one of these names.
    pub fn require_free(&self, file_names: &[String]) -> Result<()> {
        for path in &self.user_entries {
            if file_names.iter().any(|name| path.ends_with(name)) {
                return Err(Error::in_file(
                    path,
                    "dynoscope did not write this file and will not overwrite it",
                    "move it, or choose another folder with -o",
                ));
            }
        }
        Ok(())
    }
}

fn list_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if !is_staging(&path) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn unusable_folder(folder: &Path, error: &io::Error) -> Error {
    if folder.is_file() {
        let cause = "this is a file, and the output is a folder";
        return Error::in_file(folder, cause, "choose another with -o");
    }
    Error::io(folder, "use it as the output folder", error)
}

/// A table counts as output while it has the name that its metadata gives. A renamed copy is the
/// user's.
pub fn is_output_file(path: &Path) -> bool {
    let is_regular_file = path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_file());
    if !is_regular_file {
        return false;
    }
    if path.ends_with(VIEWS_FILE) {
        return starts_with(path, views::HEADER);
    }
    if path.ends_with(REPORT_FILE) {
        return starts_with(path, REPORT_HEADER);
    }
    if Format::of_file(path).is_none() {
        return false;
    }
    let stem = path.file_stem().unwrap_or_default();
    let recorded_name = TableFile::open(path)
        .ok()
        .and_then(|file| file.recorded_name());
    recorded_name.is_some_and(|name| stem == name.as_str())
}

/// Whether a run has written its tables to this folder.
pub fn is_output_folder(path: &Path) -> bool {
    path.join(VIEWS_FILE).is_file()
}

/// The tables of an output folder, by name. Every Parquet or Arrow file counts, so that a damaged
/// one is reported when it is read.
pub fn table_files(folder: &Path) -> Result<BTreeMap<String, TableFile>> {
    if !is_output_folder(folder) {
        let cause = format!("this is no folder with a {VIEWS_FILE}");
        let remedy = "name an output folder of `dynoscope analyze` or `dynoscope record`";
        return Err(Error::in_file(folder, cause, remedy));
    }
    let mut files = BTreeMap::new();
    for path in list_entries(folder).map_err(|error| Error::io(folder, "list it", &error))? {
        if Format::of_file(&path).is_some() && path.is_file() {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            files.insert(name.into_owned(), TableFile::open(&path)?);
        }
    }
    Ok(files)
}

fn starts_with(path: &Path, header: &str) -> bool {
    let mut start = vec![0; header.len()];
    let outcome = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    outcome.is_ok() && start == header.as_bytes()
}
