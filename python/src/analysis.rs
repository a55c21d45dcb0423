//! A run of the engine: its tables in memory, those that plugins add, and the folder they go to.

use std::path::PathBuf;

use dynoscope::Error;
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::core::diagnostics::Severity;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::profile::{ReadOptions, SampleFilter};
use dynoscope_systems::run::{ExportSettings, Progress, Request, Run, TableSelection};
use dynoscope_systems::tables::{ExternalTable, Format, HeldTable, Output, external, folder};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::exception;
use crate::interrupt::{on_live_threads, run_interruptibly};

/// The arguments of `dynoscope.analyze`, as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    binary: Option<PathBuf>,
    profiles: Vec<PathBuf>,
    output: Option<PathBuf>,
    tables: Vec<String>,
    all_functions: bool,
    sources: Vec<PathBuf>,
    no_source: bool,
    debug_file: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    recorded_as: Option<String>,
    recorded_on: Option<PathBuf>,
    force: bool,
    event: Option<String>,
    pids: Vec<u32>,
    tids: Vec<u32>,
    /// In nanoseconds.
    time: Option<(u64, u64)>,
}

impl Options {
    fn into_request(self) -> Request {
        Request {
            binary: self.binary.map(Input::from),
            profiles: self.profiles.into_iter().map(Input::from).collect(),
            options: ReadOptions {
                sysroot: self.sysroot,
                recorded_as: self.recorded_as,
                event: self.event,
                filter: SampleFilter {
                    pids: self.pids,
                    tids: self.tids,
                    time: self.time.map(|(start, end)| start..end),
                },
                output: self.output,
                ..ReadOptions::default()
            },
            debug_file: self.debug_file,
            recorded_on: self.recorded_on.map(Input::from),
            all: self.all_functions,
            force: self.force,
            sources: SourceOptions {
                folders: self.sources,
                omits_text: self.no_source,
                ..SourceOptions::default()
            },
            ..Request::default()
        }
    }
}

/// A table that nobody has asked for yet. Its texts take far less memory than they then will.
#[pyclass(frozen, module = "dynoscope._native")]
pub struct Held(HeldTable);

#[pymethods]
impl Held {
    fn batches(&self, py: Python) -> Batches {
        Batches {
            schema: self.0.schema.clone(),
            batches: py.detach(|| self.0.batches().collect()),
        }
    }
}

#[pyclass(frozen, module = "dynoscope._native")]
pub struct Analysis {
    output: Output,
    folder: Option<PathBuf>,
    /// The id of the binary, if there is just one.
    only_binary: Option<String>,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Analysis {
    #[new]
    fn new(py: Python, options: Options) -> PyResult<Self> {
        run_interruptibly(py, |progress| Self::run(options, progress))
    }

    fn names(&self) -> Vec<String> {
        self.output.names()
    }

    /// As SQL.
    #[getter]
    fn views(&self) -> String {
        let views = self.output.working_views();
        views.iter().map(|view| view.sql).collect()
    }

    fn table(&self, name: String) -> PyResult<Held> {
        let held = self.output.held(&name);
        held.map(Held).ok_or_else(|| PyKeyError::new_err(name))
    }

    /// Adds a plugin's table.
    fn add(&self, py: Python, name: String, rows: &Batches) -> PyResult<()> {
        let table = ExternalTable {
            name,
            schema: rows.schema.clone(),
            batches: rows.batches.clone(),
        };
        let output = self.output.clone();
        let only_binary = self.only_binary.clone();
        run_interruptibly(py, move |_progress| {
            external::add_tables(vec![table], &output, only_binary.as_deref()).map_err(Error::new)
        })
    }

    /// Writes the folder, if one was asked for. The tables are then gone from this analysis.
    fn publish(&self, py: Python) -> PyResult<()> {
        let Some(path) = &self.folder else {
            return Ok(());
        };
        // This is not interrupted, so that no folder appears some time after the exception.
        let write = || folder::publish(&self.output, path, Format::Parquet);
        py.detach(|| on_live_threads(write)).map_err(exception)
    }
}

impl Analysis {
    fn run(options: Options, progress: Progress) -> Result<Self, Error> {
        let selection = TableSelection::new(&options.tables, &[])?;
        let folder = options.output.clone();
        if let Some(path) = &folder {
            folder::check(path, Format::Parquet, &selection.built_in_names())?;
        }
        let settings = ExportSettings {
            parquet: folder.as_deref(),
            ..ExportSettings::in_memory(&selection)
        };

        let request = options.into_request();
        let run = Run::open(&request, progress)?;
        let only_binary = match run.bound.binaries.as_slice() {
            [binary] => Some(binary.id().to_owned()),
            _ => None,
        };
        let exported = run.export(&settings, drop)?;

        let warnings = (exported.diagnostics.into_iter())
            .filter(|diagnostic| diagnostic.severity == Severity::Warning)
            .map(|diagnostic| diagnostic.message)
            .collect();
        Ok(Self {
            output: exported.output,
            folder,
            only_binary,
            warnings,
        })
    }
}
