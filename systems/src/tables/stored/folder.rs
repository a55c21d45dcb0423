//! The files of an output folder.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{StoredTable, TableFile, TableSource, missing_table};
use crate::core::Result;
use crate::core::diagnostics::lock;
use crate::tables::Format;

pub struct Folder {
    pub path: PathBuf,
    /// That of `binaries`, which every table must have.
    pub run_id: String,
    /// By name, the tables that rows have been read from.
    sources: Mutex<BTreeMap<String, TableFile>>,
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
            sources: Mutex::default(),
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
        let file = match lock(&self.sources).entry(name.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(self.file(name)?).clone(),
        };
        Ok(TableSource::File {
            file,
            run_id: &self.run_id,
        })
    }
}
