//! An output folder, as `diff` and `report` read it.

use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::tables::stored::StoredTable;

pub struct OutputFolder<'a> {
    pub path: &'a Path,
    run_id: String,
    /// The id and path of each analysed binary.
    pub binaries: Vec<(String, String)>,
}

impl<'a> OutputFolder<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let table = StoredTable::open(
            path,
            "binaries",
            &["run_id", "binary_id", "path", "analyzed"],
        )?;
        let (runs, ids, paths, analyzed) = (
            table.texts("run_id")?,
            table.texts("binary_id")?,
            table.texts("path")?,
            table.numbers("analyzed")?,
        );
        let rows = (0..table.rows()).filter(|row| analyzed.int(*row) == Some(1));
        let binaries: Vec<_> = rows
            .map(|row| (ids.text(row).to_owned(), paths.text(row).to_owned()))
            .collect();
        if binaries.is_empty() {
            bail!(
                "{}: no binary was analysed here; analyse again where the binaries can be found",
                path.display()
            );
        }
        Ok(Self {
            path,
            run_id: runs.text(0).to_owned(),
            binaries,
        })
    }

    /// A table with `binary_id` and the columns named. All tables must be of one run.
    pub fn table(&self, name: &str, columns: &[&str]) -> Result<StoredTable> {
        let table = StoredTable::open(
            self.path,
            name,
            &[&["run_id", "binary_id"], columns].concat(),
        )?;
        let runs = table.texts("run_id")?;
        if (0..table.rows()).any(|row| runs.text(row) != self.run_id) {
            bail!(
                "{}: its tables `binaries` and `{name}` are of different runs; analyse again",
                self.path.display()
            );
        }
        Ok(table)
    }

    /// A binary's position in [`Self::binaries`].
    pub fn position(&self, binary_id: &str) -> usize {
        self.binaries
            .iter()
            .position(|(id, _)| id == binary_id)
            .unwrap_or(0)
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
