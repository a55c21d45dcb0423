//! Reads an output folder back: which binaries it covers, and tables that are all of one run.

use std::path::Path;

use crate::core::{Error, Result};
use crate::tables::stored::rows::StoredRow;
use crate::tables::stored::{RowFilter, StoredTable};

/// An output folder in which at least one binary was analysed.
pub struct OutputFolder<'a> {
    pub path: &'a Path,
    run_id: String,
    /// The analysed binaries, in the order of the `binaries` table. Never empty.
    pub binaries: Vec<StoredBinary>,
}

/// A row of the `binaries` table.
pub struct StoredBinary {
    pub id: String,
    pub path: String,
}

impl<'a> OutputFolder<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let columns = ["run_id", "binary_id", "path", "analyzed"];
        let table = StoredTable::open(path, "binaries", &columns)?;
        let run_ids = table.texts("run_id")?;
        let binary_ids = table.texts("binary_id")?;
        let binary_paths = table.texts("path")?;
        let analyzed = table.numbers("analyzed")?;

        let binaries: Vec<_> = (0..table.rows())
            .filter(|&row| analyzed.int(row) == Some(1))
            .map(|row| StoredBinary {
                id: binary_ids.text(row).to_owned(),
                path: binary_paths.text(row).to_owned(),
            })
            .collect();
        if binaries.is_empty() {
            return Err(Error::in_file(
                path,
                "no binary was analysed here",
                "analyse again where the binaries can be found",
            ));
        }

        Ok(Self {
            path,
            run_id: run_ids.text(0).to_owned(),
            binaries,
        })
    }

    /// Reads `binary_id` and the named columns of a table. It is an error if the table is missing,
    /// or is of another run than `binaries`.
    pub fn table(&self, name: &str, columns: &[&str]) -> Result<StoredTable> {
        self.table_where(name, columns, RowFilter::default())
    }

    /// As [`Self::table`], for the rows that pass a filter.
    pub(crate) fn rows<Row: StoredRow>(&self, filter: RowFilter) -> Result<Vec<Row>> {
        Row::read(&self.table_where(Row::TABLE, Row::COLUMNS, filter)?)
    }

    pub(crate) fn table_where(
        &self,
        name: &str,
        columns: &[&str],
        filter: RowFilter,
    ) -> Result<StoredTable> {
        let columns = [&["run_id", "binary_id"], columns].concat();
        let table = StoredTable::open_where(self.path, name, &columns, filter)?;

        let run_ids = table.texts("run_id")?;
        if (0..table.rows()).any(|row| run_ids.text(row) != self.run_id) {
            return Err(Error::in_file(
                self.path,
                format_args!("its tables `binaries` and `{name}` are of different runs"),
                "analyse again",
            ));
        }
        Ok(table)
    }

    pub fn has_table(&self, name: &str) -> bool {
        StoredTable::path_in(self.path, name).is_some()
    }

    /// Whether a binary of this file name was analysed.
    pub(crate) fn analyzes(&self, name: &str) -> bool {
        self.binaries
            .iter()
            .any(|binary| binary.file_name() == name)
    }

    /// A binary's index in [`Self::binaries`]. An unknown id is taken for the first binary.
    pub fn binary_index(&self, binary_id: &str) -> usize {
        self.binaries
            .iter()
            .position(|binary| binary.id == binary_id)
            .unwrap_or(0)
    }
}

impl StoredBinary {
    pub fn file_name(&self) -> &str {
        file_name(&self.path)
    }
}

/// The part of a stored path after its last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
