//! Runs a plugin on the tables of an output folder, and adds its own to them.

use std::path::Path;
use std::time::Duration;

use super::process::RequestedTable;
use super::{failure, left_out, run_with, unknown};
use crate::core::Result;
use crate::tables::Format;
use crate::tables::folder::{extend, table_files};
use crate::tables::output::Output;
use crate::tables::stored::Folder;

/// Runs one plugin, and adds its tables to the folder: all of them, or none if it fails.
///
/// They may not take one of the `reserved` names, whether or not the folder has such a table.
pub fn run_on_folder(
    command: &str,
    timeout: Duration,
    folder: &Path,
    reserved: &[&'static str],
    binary_id: Option<&str>,
) -> Result<()> {
    let stored = Folder::open(folder)?;
    let format = stored.format()?;
    let files = table_files(folder)?;

    let parquet_folder = (format == Format::Parquet).then_some(folder);
    let output = Output::new(stored.run_id, parquet_folder, format == Format::Arrow);
    for name in reserved {
        output.omit(name);
    }
    let table_of = |name: &str| match files.get(name) {
        Some(file) => {
            let (schema, batches) = file.read().map_err(|error| error.to_string())?;
            Ok(RequestedTable { schema, batches })
        }
        None if output.is_omitted(name) => Err(left_out(name)),
        None => Err(unknown(name, &Vec::from_iter(files.keys().cloned()))),
    };
    run_with(command, timeout, &table_of, &output, binary_id)?;
    extend(&output, folder, format).map_err(|error| failure(command, &error.to_string()))
}
