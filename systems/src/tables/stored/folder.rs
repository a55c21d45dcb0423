//! The files of an output folder.

use std::path::{Path, PathBuf};

use super::{StoredTable, TableFile, TableSource, missing_table};
use crate::core::Result;
use crate::tables::Format;

pub struct Folder {
    pub path: PathBuf,
    /// That of `binaries`, which every table must have.
    pub run_id: String,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let binaries = StoredTable::open(path, "binaries", &["run_id"])?;
        let run_ids = binaries.texts("run_id")?;
        let run_id = if binaries.rows() > 0 {
            run_ids.text(0)
        } else {
            ""
        };
        Ok(Self {
            path: path.to_owned(),
            run_id: run_id.to_owned(),
        })
    }

    /// That of `binaries` too.
    pub(crate) fn format(&self) -> Result<Format> {
        let file = self.file("binaries")?;
        Ok(Format::of_file(&file.path).unwrap_or(Format::Parquet))
    }

    pub fn has_table(&self, name: &str) -> bool {
        StoredTable::path_in(&self.path, name).is_some()
    }

    pub fn file(&self, name: &str) -> Result<TableFile> {
        let path = StoredTable::path_in(&self.path, name);
        TableFile::open(&path.ok_or_else(|| missing_table(&self.path, name))?)
    }

    pub fn source(&self, name: &str) -> Result<TableSource<'_>> {
        Ok(TableSource::File {
            file: self.file(name)?,
            run_id: &self.run_id,
        })
    }
}
