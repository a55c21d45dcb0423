//! Adds tables to an output folder, and replaces none.

use std::fs;
use std::io;
use std::path::Path;

use super::staging::{StagingFolder, lock_folder};
use super::{file_names, views, write_tables};
use crate::core::{Error, Result};
use crate::tables::output::Output;
use crate::tables::paths::{self, unwritable};
use crate::tables::stored::Folder;
use crate::tables::{Format, VIEWS_FILE};

/// Adds all of the output's tables, or none if one fails. Each appears whole, and `views.sql` names
/// them last.
pub fn extend(output: &Output, folder: &Path, format: Format) -> Result<()> {
    let cannot_write = |error: io::Error| unwritable(folder, &error);
    let target = paths::resolve(folder).map_err(cannot_write)?;
    let names = output.names();

    // A run that replaces the folder takes the same lock.
    let _lock = lock_folder(paths::parent_of(&target));
    if Folder::open(folder)?.run_id != output.run_id() {
        let cause = "another run has replaced its tables meanwhile";
        return Err(Error::in_file(folder, cause, "run the plugin again"));
    }
    let script = views::read_script(folder)?;
    for name in &names {
        require_free(folder, name, &script)?;
    }

    let staging = StagingFolder::create_in(&target).map_err(cannot_write)?;
    let write_all = || {
        write_tables(output, staging.path(), format)?;
        let staged_script = staging.path().join(VIEWS_FILE);
        fs::write(&staged_script, views::with_tables(&script, &names, format))?;
        let permissions = target.join(VIEWS_FILE).metadata()?.permissions();
        fs::set_permissions(staged_script, permissions)?;
        move_in(staging.path(), &target, &file_names(&names, format))
    };
    write_all().map_err(cannot_write)
}

fn require_free(folder: &Path, name: &str, script: &str) -> Result<()> {
    let remedy = "give the plugin's table another name";
    if views::has_view(script, name) {
        let cause = format!("it has a view `{name}` already");
        return Err(Error::in_file(folder.join(VIEWS_FILE), cause, remedy));
    }
    for format in Format::ALL {
        let path = folder.join(format.file_name(name));
        if path.symlink_metadata().is_ok() {
            let remedy = format!("delete it first, or {remedy}");
            return Err(Error::in_file(path, "a plugin replaces no file", &remedy));
        }
    }
    Ok(())
}

/// If a file cannot be moved, those before it are taken out again.
fn move_in(staging: &Path, target: &Path, files: &[String]) -> io::Result<()> {
    for (moved, file) in files.iter().enumerate() {
        if let Err(error) = fs::rename(staging.join(file), target.join(file)) {
            for earlier in &files[..moved] {
                fs::remove_file(target.join(earlier)).ok();
            }
            return Err(error);
        }
    }
    Ok(())
}
