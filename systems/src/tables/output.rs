//! Keeps the tables and views of a run, and sees that no two have the same name.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use dynoscope_schemas::View;
use dynoscope_schemas::row::Declaration;

use super::pending::{EncodedBatch, PendingTable};
use super::row_groups::RowGroupEncoder;
use super::{HeldTable, KeptTable, Wanted};
use super::{paths, pending, schema};
use crate::core::diagnostics::lock;
use crate::core::{Error, Result};

/// All tables of a run, by name. Clones share them.
#[derive(Clone)]
pub struct Output {
    state: Arc<OutputState>,
}

struct OutputState {
    run_id: String,
    /// The folder that Parquet files are meant for, if the run writes Parquet.
    parquet_folder: Option<PathBuf>,
    /// The nearest folder to `parquet_folder` that exists. Long tables wait there.
    spool_folder: Option<PathBuf>,
    keeps_batches: bool,
    tables: Mutex<BTreeMap<String, PendingTable>>,
    views: Mutex<Vec<View>>,
    /// Tables that dynoscope can make, but that this run was not asked for.
    omitted: Mutex<Vec<&'static str>>,
    /// What a question reads of the tables, whether or not they are omitted.
    kept: Mutex<BTreeMap<&'static str, (Wanted, KeptTable)>>,
}

/// A table from another program.
pub struct ExternalTable {
    pub name: String,
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Output {
    /// Rows are encoded as Parquet if there is a `parquet_folder`, and kept as Arrow if
    /// `keeps_batches`.
    pub(crate) fn new(run_id: String, parquet_folder: Option<&Path>, keeps_batches: bool) -> Self {
        let state = OutputState {
            run_id,
            parquet_folder: parquet_folder.map(Path::to_owned),
            spool_folder: parquet_folder.map(paths::nearest_existing),
            keeps_batches,
            tables: Mutex::default(),
            views: Mutex::default(),
            omitted: Mutex::default(),
            kept: Mutex::default(),
        };
        Self {
            state: Arc::new(state),
        }
    }

    pub fn run_id(&self) -> &str {
        &self.state.run_id
    }

    /// The names of the tables, in order.
    pub fn names(&self) -> Vec<String> {
        lock(&self.state.tables).keys().cloned().collect()
    }

    /// It has no rows unless batches are kept.
    pub fn held(&self, name: &str) -> Option<HeldTable> {
        Some(lock(&self.state.tables).get(name)?.held.clone())
    }

    /// A table's schema and rows, as [`Self::held`].
    pub fn batches(&self, name: &str) -> Option<(SchemaRef, Vec<RecordBatch>)> {
        let table = self.held(name)?;
        Some((table.schema.clone(), table.batches().collect()))
    }

    /// Removes a table, so that it can be written.
    pub(crate) fn take(&self, name: &str) -> Option<PendingTable> {
        lock(&self.state.tables).remove(name)
    }

    /// Notes a table that this run was not asked for, so that no other table takes its name.
    pub fn omit(&self, name: &'static str) {
        lock(&self.state.omitted).push(name);
    }

    pub(super) fn is_omitted(&self, name: &str) -> bool {
        lock(&self.state.omitted).contains(&name)
    }

    /// Keeps part of a table in memory from now on.
    pub(crate) fn keep(&self, wanted: &Wanted) {
        lock(&self.state.kept).insert(wanted.table, (wanted.clone(), KeptTable::default()));
    }

    pub(super) fn kept_of(&self, name: &str) -> Option<Wanted> {
        lock(&self.state.kept)
            .get(name)
            .map(|(wanted, _)| wanted.clone())
    }

    pub(super) fn append_kept(&self, name: &str, binary_id: Arc<str>, batch: RecordBatch) {
        if let Some((_, table)) = lock(&self.state.kept).get_mut(name) {
            table.push(binary_id, batch);
        }
    }

    pub fn take_kept(&self) -> BTreeMap<&'static str, KeptTable> {
        let kept = std::mem::take(&mut *lock(&self.state.kept));
        kept.into_iter()
            .map(|(name, (_, table))| (name, table))
            .collect()
    }

    /// Adds a view, or a further form of one for a folder that lacks the tables of the earlier forms.
    pub(crate) fn add_view(&self, view: View) {
        let mut views = lock(&self.state.views);
        if !views.contains(&view) {
            views.push(view);
        }
    }

    /// The views whose tables are all here, each in the first such form.
    pub fn working_views(&self) -> Vec<View> {
        let tables = lock(&self.state.tables);
        let mut views = lock(&self.state.views).clone();
        views.retain(|view| view.tables.iter().all(|name| tables.contains_key(*name)));
        let mut names = BTreeSet::new();
        views.retain(|view| names.insert(view.name));
        views
    }

    /// Makes sure that the table exists, even with no rows.
    pub(crate) fn declare(&self, declaration: &Declaration) -> Result<SchemaRef> {
        let name = declaration.name;
        self.require_unreserved(name)?;
        let schema = schema::from_declaration(declaration)?;

        let mut tables = lock(&self.state.tables);
        match tables.get(name) {
            Some(existing) if existing.held.schema != schema => return Err(name_taken(name)),
            Some(_) => {}
            None => {
                tables.insert(name.to_owned(), self.new_table(schema.clone())?);
            }
        }
        Ok(schema)
    }

    /// Adds rows to a declared table. They are dropped if the table has been taken.
    pub(super) fn append(&self, name: &str, batch: EncodedBatch) -> Result<()> {
        match lock(&self.state.tables).get_mut(name) {
            Some(table) => table.append(batch).map_err(|error| self.unwritable(&error)),
            None => Ok(()),
        }
    }

    /// Adds all of these tables, or none if one fails. Their names must be new.
    pub(super) fn add_all(&self, tables: Vec<ExternalTable>) -> Result<()> {
        let mut encoded = BTreeMap::new();
        for table in tables {
            let name = table.name;
            self.require_unreserved(&name)?;
            let pending = self.encode_table(table.schema, table.batches)?;
            if encoded.contains_key(&name) || lock(&self.state.tables).contains_key(&name) {
                return Err(name_taken(&name));
            }
            encoded.insert(name, pending);
        }

        lock(&self.state.tables).append(&mut encoded);
        Ok(())
    }

    pub(super) fn keeps_batches(&self) -> bool {
        self.state.keeps_batches
    }

    /// The encoder of a declared table, if the run writes Parquet. Making one takes longer than a
    /// small library's rows do.
    pub(super) fn encoder_of(&self, name: &str) -> Result<Option<Arc<RowGroupEncoder>>> {
        let mut tables = lock(&self.state.tables);
        let Some(table) = tables.get_mut(name) else {
            return Ok(None);
        };
        if table.encoder.is_none() {
            table.encoder = self.new_encoder(&table.held.schema)?.map(Arc::new);
        }
        Ok(table.encoder.clone())
    }

    fn new_encoder(&self, schema: &SchemaRef) -> Result<Option<RowGroupEncoder>> {
        if self.state.parquet_folder.is_none() {
            return Ok(None);
        }
        RowGroupEncoder::new(schema).map(Some).map_err(Error::new)
    }

    fn encode_table(&self, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<PendingTable> {
        let encoder = self.new_encoder(&schema)?;
        if encoder.is_none() {
            // A table that cannot be written must fail now, while that costs no other.
            pending::write_arrow(&schema, batches.iter().cloned(), io::sink())
                .map_err(Error::new)?;
        }
        let mut table = self.new_table(schema)?;
        for batch in batches {
            let mut encoded = EncodedBatch::default();
            if let Some(encoder) = &encoder {
                let row_group = encoder.encode(&[], batch.columns().to_vec());
                encoded.parquet = Some(row_group.map_err(Error::new)?);
            }
            if self.keeps_batches() {
                encoded.arrow = Some(batch.columns().to_vec());
            }
            table
                .append(encoded)
                .map_err(|error| self.unwritable(&error))?;
        }
        Ok(table)
    }

    /// Fails if a view or an omitted table has this name.
    fn require_unreserved(&self, name: &str) -> Result<()> {
        let is_view = lock(&self.state.views).iter().any(|view| view.name == name);
        if is_view || self.is_omitted(name) {
            return Err(name_taken(name));
        }
        Ok(())
    }

    fn new_table(&self, schema: SchemaRef) -> Result<PendingTable> {
        PendingTable::new(schema, self.state.spool_folder.as_deref())
            .map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        let folder = self.state.parquet_folder.clone().unwrap_or_default();
        paths::unwritable(&folder, error)
    }
}

fn name_taken(name: &str) -> Error {
    Error::of_plugin(format_args!(
        "the table name `{name}` is taken; give the plugin's table another name"
    ))
}
