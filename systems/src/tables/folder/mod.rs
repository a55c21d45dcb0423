//! Puts the output folder on disk whole or not at all, and never over a file of the user's.
//!
//! The tables are written to a hidden folder, which then trades places with the old one in one
//! system call.

mod extend;
mod single_file;
mod staging;
mod survey;
mod views;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rayon::prelude::*;

pub(super) use self::extend::extend;
pub use self::single_file::write_file;
use self::staging::{StagingFolder, lock_folder};
use self::survey::FolderSurvey;
pub use self::survey::{REPORT_FILE, REPORT_HEADER, is_output_file, is_output_folder, table_files};
pub use self::views::stored_views;
use super::output::Output;
use super::paths::{self, unwritable};
use super::{Format, VIEWS_FILE};
use crate::core::{Error, Result};

/// Fails now if [`publish`] would fail on what is already there, before time goes into a recording
/// or an analysis.
pub fn check(folder: &Path, format: Format, tables: &[&str]) -> Result<()> {
    if folder == Path::new("-") {
        let cause = "the tables are a folder, which standard output cannot hold";
        return Err(Error::in_file(folder, cause, "name a folder with -o"));
    }
    FolderSurvey::take(folder)?.require_free(&file_names(tables, format))?;

    tempfile::tempfile_in(paths::nearest_existing(folder))
        .map_err(|error| unwritable(folder, &error))?;
    Ok(())
}

/// Writes the tables and `views.sql` to `folder`. Every table of an earlier run goes, whether or
/// not this run has one of its name, and the user's files stay.
pub fn publish(output: &Output, folder: &Path, format: Format) -> Result<()> {
    let cannot_write = |error: io::Error| unwritable(folder, &error);
    let target = paths::resolve(folder).map_err(cannot_write)?;
    let files = file_names(&output.names(), format);

    let staging = StagingFolder::for_target(&target).map_err(cannot_write)?;
    write_files(output, staging.path(), &target, format).map_err(cannot_write)?;

    // Two runs into one folder take turns from here.
    let _lock = lock_folder(paths::parent_of(&target));
    let existing = FolderSurvey::take(&target)?;
    existing.require_free(&files)?;

    if staging.try_replace(&target, &existing.user_entries) {
        return Ok(());
    }
    replace_each_file(staging.path(), &target, &existing, &files).map_err(cannot_write)
}

/// The files of an output folder with these tables.
fn file_names(tables: &[impl AsRef<str>], format: Format) -> Vec<String> {
    let mut names: Vec<_> = tables
        .iter()
        .map(|table| format.file_name(table.as_ref()))
        .collect();
    names.push(VIEWS_FILE.to_owned());
    names
}

/// `target` is where the folder will be.
fn write_files(output: &Output, folder: &Path, target: &Path, format: Format) -> io::Result<()> {
    // Writing takes the tables out of the output, so the views are chosen first.
    let names = output.names();
    let script = views::script(
        target,
        output.run_id(),
        &names,
        &output.working_views(),
        format,
    );

    write_tables(output, folder, format)?;
    fs::write(folder.join(VIEWS_FILE), script)
}

fn write_tables(output: &Output, folder: &Path, format: Format) -> io::Result<()> {
    output
        .names()
        .par_iter()
        .try_for_each(|name| match output.take(name) {
            Some(table) => table.write(File::create(folder.join(format.file_name(name)))?),
            None => Ok(()),
        })
}

/// Fills a folder that cannot be replaced as a whole. The old files are removed first, so that a
/// kill may leave too few tables, but never a mix of two runs.
fn replace_each_file(
    staging: &Path,
    target: &Path,
    existing: &FolderSurvey,
    files: &[String],
) -> io::Result<()> {
    for path in &existing.output_files {
        fs::remove_file(path)?;
    }
    for file in files {
        fs::rename(staging.join(file), target.join(file))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use dynoscope_schemas::row::Row;
    use dynoscope_schemas::{View, table};

    use super::*;
    use crate::tables::stored::StoredTable;

    table! {
        /// A table that both runs write.
        struct KeptRow as "kept" { value: i64 }
    }

    table! {
        /// A table that the second run leaves out.
        struct ExtraRow as "extra" { value: i64 }
    }

    /// Publishes both tables as Parquet, and then only `kept` in `second_format`.
    fn publish_twice(folder: &Path, second_format: Format) {
        let first = output_for(folder, Format::Parquet);
        first.declare(&ExtraRow::declaration()).unwrap();
        publish(&first, folder, Format::Parquet).unwrap();
        assert!(folder.join("extra.parquet").is_file());

        let second = output_for(folder, second_format);
        second.omit("extra");
        publish(&second, folder, second_format).unwrap();
    }

    fn output_for(folder: &Path, format: Format) -> Output {
        let parquet_folder = (format == Format::Parquet).then_some(folder);
        let output = Output::new("run".to_owned(), parquet_folder, format == Format::Arrow);
        output.declare(&KeptRow::declaration()).unwrap();
        output.add_view(View::new("of_kept", &["kept"], "-- of_kept\n"));
        output.add_view(View::new("of_both", &["kept", "extra"], "-- of_both\n"));
        output
    }

    fn entries(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    #[test]
    fn an_exchanged_folder_keeps_no_earlier_table() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("out");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("notes.txt"), "mine").unwrap();

        publish_twice(&folder, Format::Arrow);

        assert_eq!(entries(&folder), ["kept.arrow", "notes.txt", "views.sql"]);
    }

    /// A subfolder cannot be hard-linked, so the files are replaced one by one.
    #[test]
    fn a_folder_filled_in_place_keeps_no_earlier_table() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("out");
        fs::create_dir_all(folder.join("plots")).unwrap();

        publish_twice(&folder, Format::Parquet);

        assert_eq!(entries(&folder), ["kept.parquet", "plots", "views.sql"]);
    }

    #[test]
    fn views_of_an_omitted_table_are_left_out() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("out");
        publish_twice(&folder, Format::Parquet);

        let script = fs::read_to_string(folder.join(VIEWS_FILE)).unwrap();
        assert!(script.contains("of_kept"), "{script}");
        assert!(!script.contains("of_both"), "{script}");
        assert!(!script.contains("extra"), "{script}");
    }

    #[test]
    fn an_omitted_table_is_told_from_a_wrong_folder() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("out");
        publish_twice(&folder, Format::Parquet);
        let error_in = |folder: &Path| {
            let outcome = StoredTable::open(folder, "extra", &[]);
            outcome.err().unwrap().to_string()
        };

        assert!(error_in(&folder).contains("add `extra` to `--tables`"));
        assert!(error_in(root.path()).contains("name an output folder"));
        assert!(error_in(&folder.join("missing")).contains("this is no folder"));
    }
}
