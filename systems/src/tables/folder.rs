//! Puts output on disk whole or not at all, and never over a file that is not ours.
//!
//! The tables are written to a hidden folder, which then trades places with the old one in one system call.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dynoscope_schemas::View;
use rayon::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::stored::StoredTable;
use super::{Format, Output, VIEWS_FILE};
use crate::core::file::Input;
use crate::core::{Error, Result};

const VIEWS_HEADER: &str = "-- Written by dynoscope.";
const STAGING_PREFIX: &str = ".dynoscope-staging-";

/// Fails now if [`publish`] would for what is already there, before time goes into a recording or an analysis.
pub fn check(folder: &Path, format: Format, tables: &[&str]) -> Result<()> {
    let names = tables.iter().map(|name| (*name).to_owned());
    survey(folder, &file_names(names, format))?;
    tempfile::tempfile_in(nearest_existing(folder))
        .map(drop)
        .map_err(|error| unwritable(folder, &error))
}

pub(super) fn nearest_existing(folder: &Path) -> PathBuf {
    let absolute = std::path::absolute(folder).unwrap_or_default();
    absolute
        .ancestors()
        .find(|path| path.is_dir())
        .unwrap_or(&absolute)
        .to_owned()
}

pub(super) fn unwritable(folder: &Path, error: &io::Error) -> Error {
    Error::io(folder, "write the tables there", error)
}

pub fn publish(output: &Output, folder: &Path, format: Format) -> Result<()> {
    let failed = |error: io::Error| unwritable(folder, &error);
    let target = resolve(folder).map_err(failed)?;
    let (names, parent) = (output.names(), target.parent().unwrap_or(&target));
    let files = file_names(names.iter().cloned(), format);
    let is_mount_point = |existing: fs::Metadata| {
        parent
            .metadata()
            .is_ok_and(|parent| parent.dev() != existing.dev())
    };
    let holds_shell = std::env::current_dir().is_ok_and(|current| current.starts_with(&target));
    let beside = (!holds_shell && !target.metadata().is_ok_and(is_mount_point))
        .then(|| Staging::new(parent).ok())
        .flatten();
    let staging = beside
        .map_or_else(
            || fs::create_dir_all(&target).and_then(|()| Staging::new(&target)),
            Ok,
        )
        .map_err(failed)?;
    let working_views = output.working_views();
    let write_table = |(name, file): (&String, &String)| match output.take(name) {
        Some(table) => table.write(File::create(staging.path().join(file))?),
        None => Ok(()),
    };
    names
        .par_iter()
        .zip(&files)
        .try_for_each(write_table)
        .map_err(failed)?;
    fs::write(
        staging.path().join(VIEWS_FILE),
        views(&names, &working_views, format),
    )
    .map_err(failed)?;

    // Two runs into one folder take turns from here.
    let _lock = File::open(parent).and_then(|parent| parent.lock().map(|()| parent));
    let (ours, foreign) = survey(&target, &files)?;
    let is_beside = staging.path().parent() == Some(parent);
    if is_beside
        && (fs::rename(staging.path(), &target).is_ok()
            || exchange(staging.path(), &target, &foreign).is_ok())
    {
        return Ok(());
    }
    // The folder cannot be replaced. With the old tables removed first, a kill here leaves too few, but never a mix.
    ours.iter().try_for_each(fs::remove_file).map_err(failed)?;
    files
        .iter()
        .try_for_each(|file| fs::rename(staging.path().join(file), target.join(file)))
        .map_err(failed)
}

/// Writes one file whole. A device or a pipe, such as `/dev/stdout`, is written to directly.
pub fn write_file(path: &Path, write_to: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let write = || {
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return write_to(&mut File::options().write(true).open(path)?);
        }
        let target = resolve(path)?;
        let mut builder = tempfile::Builder::new();
        let mut file = builder
            .prefix(".dynoscope-")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(target.parent().unwrap_or(&target))?;
        write_to(file.as_file_mut())?;
        file.persist(&target)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    write().map_err(|error| Error::io(path, "write it", &error))
}

/// The absolute path, through any symbolic link. Missing parents are made.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        let absolute = std::path::absolute(path)?;
        let (Some(parent), Some(name)) = (absolute.parent(), absolute.file_name()) else {
            return Err(io::ErrorKind::NotFound.into());
        };
        fs::create_dir_all(parent)?;
        Ok(parent.canonicalize()?.join(name))
    })
}

fn file_names(tables: impl Iterator<Item = String>, format: Format) -> Vec<String> {
    tables
        .map(|name| format!("{name}.{}", format.extension()))
        .chain([VIEWS_FILE.to_owned()])
        .collect()
}

/// The folder's entries that are ours, and the others. None of the others may have a name that is `needed`.
fn survey(folder: &Path, needed: &[String]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
        Err(_) if folder.is_file() => {
            return Err(Error::in_file(
                folder,
                "this is a file, and the output is a folder",
                "choose another with -o",
            ));
        }
        entries => entries.and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<Vec<_>>>()
        }),
    };
    let mut entries =
        entries.map_err(|error| Error::io(folder, "use it as the output folder", &error))?;
    entries.retain(|path| !is_staging(path));
    entries.sort();
    let (ours, foreign): (Vec<_>, Vec<_>) = entries.into_iter().partition(|path| is_ours(path));
    match foreign
        .iter()
        .find(|path| needed.iter().any(|name| path.ends_with(name)))
    {
        Some(path) => Err(Error::in_file(
            path,
            "dynoscope did not write this file and will not overwrite it",
            "move it, or choose another folder with -o",
        )),
        None => Ok((ours, foreign)),
    }
}

/// A table is ours while it has the name that its metadata gives. A renamed copy is the user's.
fn is_ours(path: &Path) -> bool {
    if !path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_file())
    {
        return false;
    }
    if path.ends_with(VIEWS_FILE) {
        let mut start = [0; VIEWS_HEADER.len()];
        return File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
            && start == VIEWS_HEADER.as_bytes();
    }
    let is_table = Format::ALL.iter().any(|format| {
        path.extension()
            .is_some_and(|extension| extension == format.extension())
    });
    let own_name = || {
        StoredTable::from_bytes(path, Input::from(path).open().ok()?, Some(&[]))
            .ok()?
            .own_name
    };
    is_table && own_name().is_some_and(|name| path.file_stem().is_some_and(|stem| *stem == *name))
}

fn is_staging(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        name.as_encoded_bytes()
            .starts_with(STAGING_PREFIX.as_bytes())
    })
}

/// Links the user's files into the new folder, then swaps the two. Fails if the user has a folder there.
fn exchange(staging: &Path, target: &Path, foreign: &[PathBuf]) -> io::Result<()> {
    foreign.iter().try_for_each(|path| {
        fs::hard_link(path, staging.join(path.file_name().unwrap_or_default()))
    })?;
    fs::set_permissions(staging, target.metadata()?.permissions())?;
    Ok(renameat_with(
        CWD,
        staging,
        CWD,
        target,
        RenameFlags::EXCHANGE,
    )?)
}

/// A hidden folder that is removed when dropped. It is locked while in use, so that one left by a kill can be told.
struct Staging {
    folder: tempfile::TempDir,
    _lock: File,
}

impl Staging {
    fn new(parent: &Path) -> io::Result<Self> {
        let _turn = File::open(parent).and_then(|parent| parent.lock().map(|()| parent));
        for path in parent
            .read_dir()?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| is_staging(path))
        {
            if File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
                // Another user's leftovers are theirs to remove.
                let _ = fs::remove_dir_all(path);
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        // A file system without locks only loses the clean-up.
        let _ = lock.lock();
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn views(tables: &[String], views: &[View], format: Format) -> String {
    let statements: String = views.iter().map(|view| format!("\n{}", view.sql)).collect();
    let (setup, reader) = match format {
        Format::Parquet => ("", "read_parquet"),
        Format::Arrow => (
            "-- Arrow files need DuckDB's community extension: INSTALL nanoarrow FROM community;\nLOAD nanoarrow;\n",
            "read_arrow",
        ),
    };
    let view = |name: &String| {
        format!(
            "CREATE OR REPLACE VIEW \"{name}\" AS SELECT * FROM {reader}('{name}.{}');\n",
            format.extension()
        )
    };
    format!(
        "{VIEWS_HEADER} In this folder: duckdb -init {VIEWS_FILE}\n{setup}\n{}{statements}",
        tables.iter().map(view).collect::<String>()
    )
}
