//! The results of a run as typed rows, whether the engine has just made them or a folder holds them.
//!
//! Nothing above this layer reads anything but tables, or knows how old a folder is.

mod chains;
mod facts;
mod functions;
mod migrate;
mod part;
mod question;
mod recharge;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::BinaryRow;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::{lock, some_of};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::core::{Engine, Error, Finished, Result};
use dynoscope_systems::run::{ExportSettings, Run, TableSelection};
use dynoscope_systems::tables::stored::{Folder, RowFilter, RowReader, TableSource};
use dynoscope_systems::tables::{KeptTable, Output, Wanted};

pub use self::chains::Chains;
pub use self::facts::{RunFacts, spending_in};
pub use self::functions::{FunctionExt, Functions, OUTSIDE};
use self::migrate::Release;
pub use self::question::Question;
pub use self::sources::Sources;

pub struct Results {
    /// `None` for a run that was just made.
    folder: Option<(Folder, Release)>,
    /// The folder that such a run is a part of.
    whole_folder: Option<PathBuf>,
    /// The tables of such a run, or those of an older folder that have been brought up to date.
    kept: Mutex<BTreeMap<&'static str, KeptTable>>,
    wanted: Vec<Wanted>,
    reader: RowReader,
    /// The costliest first.
    pub binaries: Vec<AnalyzedBinary>,
    /// For other tools' formats: the world of each binary of a fresh run, and last that of the whole
    /// run. They are never freed: the process is about to end, and freeing millions of entities would only delay that.
    pub products: &'static [Finished],
}

pub struct AnalyzedBinary {
    pub id: Arc<str>,
    pub path: String,
}

/// A row with its `binary_id`.
pub type Filed<R> = (Arc<str>, R);

impl Results {
    /// An output folder in which at least one binary was analysed.
    pub fn open(path: &Path, question: &Question) -> Result<Self> {
        let folder = Folder::open(path)?;
        let release = Release::of(&folder)?;
        let results = Self::new(Some((folder, release)), BTreeMap::new(), question)?;
        if results.binaries.is_empty() {
            let remedy = "analyse again where the binaries can be found";
            return Err(Error::in_file(path, "no binary was analysed here", remedy));
        }
        Ok(results)
    }

    /// Has the engine work out just what the question reads.
    pub fn of_run(run: Run, question: &Question) -> Result<Self> {
        let configure =
            |engine: &mut Engine, binary: Option<&Binary>| question.configure(engine, binary);
        let settings = ExportSettings {
            keeps_batches: false,
            kept: &question.tables,
            icp: &question.icp,
            plugins: question.plugins,
            configure: question.configures_engine().then_some(&configure),
            ..ExportSettings::in_memory(&TableSelection::None)
        };
        let mut products = Vec::new();
        let exported = run.export(&settings, |world| products.push(world))?;
        products.push(exported.run_world);
        Ok(Self {
            products: products.leak(),
            ..Self::of_output(&exported.output, question)?
        })
    }

    /// What an export has kept for the question.
    pub fn of_output(output: &Output, question: &Question) -> Result<Self> {
        Self::new(None, output.take_kept(), question)
    }

    fn new(
        folder: Option<(Folder, Release)>,
        kept: BTreeMap<&'static str, KeptTable>,
        question: &Question,
    ) -> Result<Self> {
        let mut results = Self {
            folder,
            whole_folder: None,
            kept: Mutex::new(kept),
            wanted: question.tables.clone(),
            reader: RowReader::default(),
            binaries: Vec::new(),
            products: &[],
        };
        let mut binaries = Vec::new();
        results.for_each(|id, row: BinaryRow| {
            if row.analyzed {
                binaries.push(AnalyzedBinary {
                    id: id.clone(),
                    path: row.path.to_owned(),
                });
            }
        })?;
        results.binaries = binaries;
        Ok(results)
    }

    pub fn has<R: Row>(&self) -> bool {
        self.has_table(R::declaration().name)
    }

    fn has_table(&self, name: &str) -> bool {
        match &self.folder {
            Some((folder, _)) => folder.has_table(name),
            None => lock(&self.kept).contains_key(name),
        }
    }

    /// Fails as reading would, if there is no such table.
    pub fn require<R: Row>(&self) -> Result<()> {
        self.source(&self.wanted::<R>()).map(drop)
    }

    /// One binary's rows.
    pub fn rows<'r, R: ReadRow<'r>>(&'r self, binary: &AnalyzedBinary) -> Result<Vec<R>> {
        self.collect(binary.filter())
    }

    /// Those of them that have an address in one of the ranges, which are sorted.
    pub fn rows_within<'r, R: ReadRow<'r>>(
        &'r self,
        binary: &AnalyzedBinary,
        column: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<R>> {
        self.collect(RowFilter {
            number: Some((column, ranges)),
            ..binary.filter()
        })
    }

    /// The one row that a table has for each binary.
    pub fn row<'r, R: ReadRow<'r>>(&'r self, binary: &AnalyzedBinary) -> Result<R> {
        self.rows(binary)?
            .pop()
            .ok_or_else(|| self.lacks_binary::<R>())
    }

    /// The rows of every binary.
    pub fn all<'r, R: ReadRow<'r>>(&'r self) -> Result<Vec<Filed<R>>> {
        let mut rows = Vec::new();
        self.for_each(|id, row| rows.push((id.clone(), row)))?;
        Ok(rows)
    }

    /// As [`Self::all`], but none if there is no such table.
    pub fn all_if_there<'r, R: ReadRow<'r>>(&'r self) -> Result<Vec<Filed<R>>> {
        if self.has::<R>() {
            self.all()
        } else {
            Ok(Vec::new())
        }
    }

    /// As [`Self::all`], without holding them all.
    pub fn for_each<'r, R: ReadRow<'r>>(&'r self, on_row: impl FnMut(&Arc<str>, R)) -> Result<()> {
        self.read(RowFilter::default(), on_row)
    }

    /// As [`Self::for_each`], for one binary.
    pub fn for_each_of<'r, R: ReadRow<'r>>(
        &'r self,
        binary: &AnalyzedBinary,
        mut on_row: impl FnMut(R),
    ) -> Result<()> {
        self.read(binary.filter(), |_, row| on_row(row))
    }

    fn collect<'r, R: ReadRow<'r>>(&'r self, filter: RowFilter) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        self.read(filter, |_, row| rows.push(row))?;
        Ok(rows)
    }

    fn read<'r, R: ReadRow<'r>>(
        &'r self,
        filter: RowFilter,
        on_row: impl FnMut(&Arc<str>, R),
    ) -> Result<()> {
        let (source, wanted) = self.source(&self.wanted::<R>())?;
        self.reader.for_each(&source, &wanted, filter, on_row)
    }

    fn wanted<R: Row>(&self) -> Wanted {
        let whole = Wanted::of::<R>();
        let asked = self
            .wanted
            .iter()
            .find(|wanted| wanted.table == whole.table);
        asked.cloned().unwrap_or(whole)
    }

    /// Where a table is, and what to read of it there.
    fn source(&self, wanted: &Wanted) -> Result<(TableSource<'_>, Wanted)> {
        let kept = lock(&self.kept).get(wanted.table).cloned();
        if let Some(table) = kept {
            return Ok((TableSource::Kept(table), wanted.clone()));
        }
        let Some((folder, release)) = &self.folder else {
            return Err(Error::new(format_args!(
                "the table `{}` was not made",
                wanted.table
            )));
        };
        match release.upgraded(folder, wanted)? {
            Some(table) => {
                lock(&self.kept).insert(wanted.table, table.clone());
                Ok((TableSource::Kept(table), wanted.clone()))
            }
            None => Ok((folder.source(wanted.table)?, release.narrowed(wanted))),
        }
    }

    /// `None` for a run that was just made.
    pub fn folder(&self) -> Option<&Path> {
        self.folder
            .as_ref()
            .map(|(folder, _)| folder.path.as_path())
    }

    /// The last of the [`Self::products`], which a folder does not have.
    pub fn whole_run(&self) -> &'static Finished {
        &self.products[self.products.len() - 1]
    }

    /// What an error is to name: the folder, or else the costliest binary.
    pub fn origin(&self) -> PathBuf {
        let binary = self
            .binaries
            .first()
            .map_or("the profile", |binary| &binary.path);
        self.folder()
            .or(self.whole_folder.as_deref())
            .unwrap_or(Path::new(binary))
            .to_owned()
    }

    /// An analysed binary's position in [`Self::binaries`].
    pub fn binary_index(&self, binary_id: &str) -> Option<usize> {
        self.binaries
            .iter()
            .position(|binary| &*binary.id == binary_id)
    }

    /// The one that a file name, a path or an id means.
    pub fn binary_named(&self, name: &str) -> Result<&AnalyzedBinary> {
        let found: Vec<_> = self
            .binaries
            .iter()
            .filter(|binary| binary.is_named(name))
            .collect();
        let (cause, remedy) = match found[..] {
            [only] => return Ok(only),
            [] => {
                let names: BTreeSet<_> = self
                    .binaries
                    .iter()
                    .map(AnalyzedBinary::file_name)
                    .collect();
                (
                    format!("no binary `{name}` was analysed here"),
                    format!("give one of {}", Vec::from_iter(names).join(", ")),
                )
            }
            _ => {
                let ids = some_of(found.iter().map(|binary| &binary.id));
                (
                    format!("several binaries are named `{name}`"),
                    format!("give a path, or one of {ids}"),
                )
            }
        };
        Err(Error::in_file(self.origin(), cause, remedy))
    }

    /// The error for tables that were changed so that they no longer fit together.
    pub fn disagreement(&self, how: impl Display) -> Error {
        Error::in_file(
            self.origin(),
            format_args!("its tables do not agree: {how}"),
            "analyse again",
        )
    }

    pub fn lacks_binary<R: Row>(&self) -> Error {
        self.disagreement(format_args!(
            "`{}` lacks a binary of `binaries`",
            R::declaration().name
        ))
    }
}

impl AnalyzedBinary {
    pub fn file_name(&self) -> &str {
        file_name(&self.path)
    }

    fn is_named(&self, name: &str) -> bool {
        let is_same_file = || {
            let real = Path::new(name).canonicalize().ok();
            real.is_some() && real == Path::new(&self.path).canonicalize().ok()
        };
        [self.file_name(), &self.path, &self.id].contains(&name)
            || (name.contains('/') && is_same_file())
    }

    fn filter(&self) -> RowFilter<'_> {
        RowFilter {
            text: Some(("binary_id", &self.id)),
            number: None,
        }
    }
}
