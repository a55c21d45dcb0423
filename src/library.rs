//! The two ways in for Rust programs: the command line with plugins added, and tables in memory.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use arrow_array::RecordBatch;
use dynoscope_systems::core::{Error, Plugin};
use dynoscope_systems::profile::ProfileFormat;
use dynoscope_systems::run::{ExportSettings, Request, Run, TableSelection};
use dynoscope_systems::tables::Output;

use crate::dispatch;
use crate::extensions::Extensions;

/// dynoscope, with any plugins and profile formats of your own.
#[derive(Clone, Default)]
pub struct Dynoscope {
    extensions: Extensions,
}

impl Dynoscope {
    /// With the built-in analyses and formats.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plugin. It runs wherever tables are made: in `analyze`, `record`, `demo` and
    /// [`Self::analyze`].
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.extensions.plugins.push(Arc::new(plugin));
        self
    }

    /// Adds a profile format, for every command that reads profiles.
    pub fn profile_format(mut self, format: impl ProfileFormat) -> Self {
        self.extensions.formats.push(Arc::new(format));
        self
    }

    /// Runs the command line on this process's arguments.
    pub fn main(self) -> ExitCode {
        self.main_with(env::args_os().collect()).into()
    }

    /// As [`Self::main`], for the Python package. The first argument is the program's name.
    #[doc(hidden)]
    pub fn main_with(self, arguments: Vec<OsString>) -> u8 {
        dispatch::main(arguments, &self.extensions)
    }

    /// Makes the tables that `dynoscope analyze` writes, by name, in memory. Each has at least one
    /// batch.
    ///
    /// It prints nothing; warnings are rows of `diagnostics`. Work runs on rayon's global pool.
    pub fn analyze(&self, analysis: Analysis) -> Result<BTreeMap<String, Vec<RecordBatch>>, Error> {
        let plugins = &self.extensions.plugins;
        let tables = TableSelection::new(&analysis.tables, plugins)?;
        let settings = ExportSettings {
            plugins,
            ..ExportSettings::in_memory(&tables)
        };
        let mut request = analysis.request;
        request.options.formats = self.extensions.formats.clone();

        let run = Run::open(&request, &|_phase| {})?;
        let exported = run.export(&settings, drop)?;
        Ok(batches_by_table(&exported.output))
    }
}

fn batches_by_table(output: &Output) -> BTreeMap<String, Vec<RecordBatch>> {
    let mut tables = BTreeMap::new();
    for name in output.names() {
        if let Some((schema, mut batches)) = output.batches(&name) {
            if batches.is_empty() {
                batches.push(RecordBatch::new_empty(schema));
            }
            tables.insert(name, batches);
        }
    }
    tables
}

/// What [`Dynoscope::analyze`] works on.
#[derive(Clone, Default)]
pub struct Analysis {
    request: Request,
    tables: Vec<String>,
}

impl Analysis {
    /// With no inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The binary. Without one, every binary that the profiles name is analysed.
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.binary = Some(path.into().into());
        self
    }

    /// Adds a profile, or a folder of them.
    pub fn profile(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.profiles.push(path.into().into());
        self
    }

    /// The build that the profiles were recorded on, as `--recorded-on` names it.
    pub fn recorded_on(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.recorded_on = Some(path.into().into());
        self
    }

    /// Decodes every function, not only those with a profile, as `--all` does.
    pub fn all_functions(mut self) -> Self {
        self.request.all = true;
        self
    }

    /// Makes only these tables and those that are always made, as `--tables` does.
    pub fn tables(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tables = names.into_iter().map(Into::into).collect();
        self
    }
}
