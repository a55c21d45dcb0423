//! The tables of an output folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dynoscope_systems::tables::folder::{stored_views, table_files};
use dynoscope_systems::tables::stored::{self, TableFile};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::exception;
use crate::interrupt::run_interruptibly;

/// Its files are opened together, so that they stay those of one run if the folder is replaced.
#[pyclass(frozen, module = "dynoscope._native")]
pub struct Folder {
    files: BTreeMap<String, TableFile>,
    #[pyo3(get)]
    run_id: String,
    /// As SQL.
    #[pyo3(get)]
    views: String,
}

#[pymethods]
impl Folder {
    #[new]
    fn open(path: PathBuf) -> PyResult<Self> {
        let files = table_files(&path).map_err(exception)?;
        let views = stored_views(&path).map_err(exception)?;
        let run_id = stored::Folder::open(&path).map_err(exception)?.run_id;
        Ok(Self {
            files,
            run_id,
            views,
        })
    }

    fn names(&self) -> Vec<&String> {
        self.files.keys().collect()
    }

    fn table(&self, py: Python, name: String) -> PyResult<Batches> {
        let Some(file) = self.files.get(&name).cloned() else {
            return Err(PyKeyError::new_err(name));
        };
        let (schema, batches) = run_interruptibly(py, move |_progress| file.read())?;
        Ok(Batches { schema, batches })
    }
}
