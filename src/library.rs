//! The two ways in for Rust programs: the command line with plugins added, and tables in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use arrow_array::RecordBatch;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::{Error, Plugin};
use dynoscope_systems::profile::ProfileFormat;
use dynoscope_systems::run::{ExportSettings, Request, Run, TableSelection};

/// dynoscope, with any plugins and profile formats of your own.
#[derive(Clone, Default)]
pub struct Dynoscope {
    pub(crate) plugins: Vec<Arc<dyn Plugin>>,
    pub(crate) formats: Vec<Arc<dyn ProfileFormat>>,
}

impl Dynoscope {
    /// With the built-in analyses and formats.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plugin. It runs wherever tables are made: in `analyze`, `record`, `demo` and [`Self::analyze`].
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.plugins.push(Arc::new(plugin));
        self
    }

    /// Adds a profile format, for every command that reads profiles.
    pub fn profile_format(mut self, format: impl ProfileFormat) -> Self {
        self.formats.push(Arc::new(format));
        self
    }

    /// Runs the command line on this process's arguments.
    pub fn main(self) -> ExitCode {
        crate::cli::main(self)
    }

    /// Makes the tables that `dynoscope analyze` writes, by name, in memory. Each has at least one batch.
    ///
    /// It prints nothing; warnings are rows of `diagnostics`. Work runs on rayon's global pool.
    pub fn analyze(
        &self,
        Analysis(mut request): Analysis,
    ) -> Result<BTreeMap<String, Vec<RecordBatch>>, Error> {
        request.options.formats.clone_from(&self.formats);
        let settings = ExportSettings {
            tables: &TableSelection::All,
            configure: |_| {},
            parquet: None,
            keeps_batches: true,
            icp: &promotion::Options::DEFAULT,
            plugins: &self.plugins,
        };
        let output = Run::open(&request, &|_| {})?
            .export(&settings, drop)?
            .output;
        let table = |name: String| {
            let (schema, batches) = output.batches(&name)?;
            Some((
                name,
                if batches.is_empty() {
                    vec![RecordBatch::new_empty(schema)]
                } else {
                    batches
                },
            ))
        };
        Ok(output.names().into_iter().filter_map(table).collect())
    }
}

/// What [`Dynoscope::analyze`] works on.
#[derive(Clone, Default)]
pub struct Analysis(Request);

impl Analysis {
    /// With no inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The binary. Without one, every binary that the profiles name is analysed.
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.binary = Some(path.into().into());
        self
    }

    /// Adds a profile, or a folder of them.
    pub fn profile(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.profiles.push(path.into().into());
        self
    }

    /// Decodes every function, not only those with a profile, as `--all` does.
    pub fn all_functions(mut self) -> Self {
        self.0.all = true;
        self
    }
}
