//! Where systems put their rows.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use bevy_ecs::resource::Resource;
use dynoscope_schemas::row::{Column, Declaration, Row, Rows, id_columns};
use dynoscope_schemas::values::Values;
use dynoscope_schemas::{Function, SCHEMA_VERSION, View};

use super::encode::{Encoder, Table};
use super::{TABLE_KEY, VERSION_KEY, folder};
use crate::core::diagnostics::lock;
use crate::core::{Diagnostics, Error, Result, parallel};

/// About this many rows make a batch, and a Parquet row group.
pub const BATCH_ROWS: usize = 1 << 15;

/// All tables of a run, by name.
#[derive(Clone)]
pub struct Output(Arc<Shared>);

struct Shared {
    run_id: String,
    parquet: Option<PathBuf>,
    /// The nearest folder to that which exists.
    spool: Option<PathBuf>,
    keeps_batches: bool,
    tables: Mutex<BTreeMap<String, Table>>,
    views: Mutex<Vec<View>>,
    /// Tables that exist, but that this run was not asked for.
    omitted: Mutex<Vec<&'static str>>,
}

impl Output {
    pub(crate) fn new(run_id: String, parquet: Option<&Path>, keeps_batches: bool) -> Self {
        let (spool, parquet) = (
            parquet.map(folder::nearest_existing),
            parquet.map(Path::to_owned),
        );
        Self(Arc::new(Shared {
            run_id,
            parquet,
            spool,
            keeps_batches,
            tables: Mutex::default(),
            views: Mutex::default(),
            omitted: Mutex::default(),
        }))
    }

    pub(crate) fn tables(&self, binary_id: &str, diagnostics: &Diagnostics) -> Tables {
        Tables {
            output: self.clone(),
            binary_id: binary_id.into(),
            diagnostics: diagnostics.clone(),
            ids: Arc::default(),
        }
    }

    pub fn run_id(&self) -> &str {
        &self.0.run_id
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.0.tables).keys().cloned().collect()
    }

    /// A table's schema and rows, if batches are kept.
    pub fn batches(&self, name: &str) -> Option<(SchemaRef, Vec<RecordBatch>)> {
        lock(&self.0.tables)
            .get(name)
            .map(|table| (table.schema.clone(), table.batches.clone()))
    }

    pub(crate) fn take(&self, name: &str) -> Option<Table> {
        lock(&self.0.tables).remove(name)
    }

    /// Notes a table that this run was not asked for, so that no other table takes its name.
    pub fn omit(&self, name: &'static str) {
        lock(&self.0.omitted).push(name);
    }

    /// Adds a view, unless there is one of its name.
    pub(crate) fn add_view(&self, view: View) {
        let mut views = lock(&self.0.views);
        if views.iter().all(|known| known.name != view.name) {
            views.push(view);
        }
    }

    /// The views whose tables are all here.
    pub(super) fn working_views(&self) -> Vec<View> {
        let tables = lock(&self.0.tables);
        let mut views = lock(&self.0.views).clone();
        views.retain(|view| view.tables.iter().all(|name| tables.contains_key(*name)));
        views
    }

    fn require_unreserved(&self, name: &str) -> Result<()> {
        let is_view = lock(&self.0.views).iter().any(|view| view.name == name);
        if is_view || lock(&self.0.omitted).contains(&name) {
            return Err(taken(name));
        }
        Ok(())
    }

    /// Makes sure that the table exists, even with no rows.
    pub(crate) fn declare(&self, declaration: &Declaration) -> Result<SchemaRef> {
        self.require_unreserved(declaration.name)?;
        let field =
            |column: &Column| Field::new(column.name, column.data_type.clone(), column.nullable);
        let schema = stamp(
            declaration.name,
            id_columns()
                .iter()
                .chain(&declaration.columns)
                .map(field)
                .collect(),
        )?;
        let mut tables = lock(&self.0.tables);
        if !tables.contains_key(declaration.name) {
            tables.insert(declaration.name.to_owned(), self.new_table(schema.clone())?);
        }
        if tables[declaration.name].schema == schema {
            Ok(schema)
        } else {
            Err(taken(declaration.name))
        }
    }

    /// Adds all of these tables, which are new, or none.
    pub(super) fn add_all(&self, tables: Vec<(String, SchemaRef, Vec<RecordBatch>)>) -> Result<()> {
        let mut ready = BTreeMap::new();
        for (name, schema, batches) in tables {
            self.require_unreserved(&name)?;
            let encoder = self.encoder(&schema)?;
            let mut table = self.new_table(schema)?;
            for batch in batches {
                let row_group = encoder
                    .as_ref()
                    .map(|it| it.encode_foreign(&batch))
                    .transpose()
                    .map_err(Error::new)?;
                table
                    .push((self.0.keeps_batches.then_some(batch), row_group))
                    .map_err(|it| self.unwritable(it))?;
            }
            if lock(&self.0.tables).contains_key(&name)
                || ready.insert(name.clone(), table).is_some()
            {
                return Err(taken(&name));
            }
        }
        lock(&self.0.tables).append(&mut ready);
        Ok(())
    }

    fn new_table(&self, schema: SchemaRef) -> Result<Table> {
        Table::new(schema, self.0.spool.as_deref()).map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> Error {
        folder::unwritable(self.0.parquet.as_deref().unwrap_or(Path::new("")), &error)
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Option<Encoder>> {
        self.0
            .parquet
            .is_some()
            .then(|| Encoder::new(schema).map_err(Error::new))
            .transpose()
    }
}

fn taken(name: &str) -> Error {
    Error::new(format_args!(
        "the table name `{name}` is taken; give the plugin's table another name"
    ))
}

/// A table's schema, with its name and the version in the metadata.
pub(super) fn stamp(name: &str, fields: Vec<Field>) -> Result<SchemaRef> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    if !is_plain || !name.starts_with(|first: char| first.is_ascii_lowercase()) || name.len() > 64 {
        let name = name.escape_debug().take(80).collect::<String>();
        return Err(Error::new(format_args!(
            "`{name}` is no table name; use up to 64 of a-z, 0-9 and _, starting with a letter"
        )));
    }
    if let Some((_, field)) = fields.iter().enumerate().find(|(at, field)| {
        fields[..*at]
            .iter()
            .any(|earlier| earlier.name() == field.name())
    }) {
        return Err(Error::new(format_args!(
            "table `{name}` has two columns named `{}`; rename one",
            field.name()
        )));
    }
    let metadata = HashMap::from([
        (VERSION_KEY.to_owned(), SCHEMA_VERSION.to_string()),
        (TABLE_KEY.to_owned(), name.to_owned()),
    ]);
    Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
}

pub(super) fn repeated(text: &str, rows: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(std::iter::repeat_n(
        text, rows,
    )))
}

/// Takes rows for export. Use it through `Res<Tables>` in [`Stage::Export`](crate::core::Stage::Export).
#[derive(Resource, Clone)]
pub struct Tables {
    output: Output,
    binary_id: Arc<str>,
    diagnostics: Diagnostics,
    /// The two id columns, of which every batch takes a slice.
    ids: Arc<Mutex<Option<[ArrayRef; 2]>>>,
}

impl Tables {
    /// Adds rows to the table that their type declares, in the order given.
    ///
    /// A name that is taken or not allowed fails the run.
    pub fn write<R: Row>(&self, rows: impl IntoIterator<Item = R>) {
        let rows: Vec<R> = rows.into_iter().collect();
        let batches: Vec<&[R]> = rows.chunks(BATCH_ROWS).collect();
        self.write_batches(&batches, |batch, out| {
            batch.iter().for_each(|row| out.push(row))
        });
    }

    /// Adds the rows of each function, in address order. Rows are made and encoded on every core.
    ///
    /// `row_count` estimates how many rows `add_rows` adds for a function.
    pub fn write_by_function<'a, Item: Sync, R: Row>(
        &self,
        functions: impl IntoIterator<Item = (&'a Function, Item)>,
        row_count: impl Fn(&Item) -> usize + Sync,
        add_rows: impl Fn(&Function, &Item, &mut Rows<R>) + Sync,
    ) {
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.sort_unstable_by_key(|(function, _)| function.id);
        let row_counts = functions.iter().map(|(_, item)| row_count(item));
        let batches = parallel::batches(row_counts, BATCH_ROWS);
        self.write_batches(&batches, |batch, rows| {
            let batch = &functions[batch.clone()];
            rows.reserve(batch.iter().map(|(_, item)| row_count(item)).sum());
            for (function, item) in batch {
                add_rows(function, item, rows);
            }
        });
    }

    /// Makes and encodes a batch for each piece of work, in parallel.
    pub(crate) fn write_batches<Work: Sync, R: Row>(
        &self,
        work: &[Work],
        add_rows: impl Fn(&Work, &mut Rows<R>) + Sync,
    ) {
        let declaration = R::declaration();
        let columns_of = |index: usize| {
            let mut rows = Rows::new(&declaration);
            add_rows(&work[index], &mut rows);
            rows.into_columns()
        };
        self.write_columns(&declaration, work.len(), &columns_of)
            .unwrap_or_else(|error| self.diagnostics.fail(error));
    }

    /// For rows that belong to another binary.
    pub(crate) fn of_binary(&self, binary_id: &str) -> Self {
        if binary_id == &*self.binary_id {
            self.clone()
        } else {
            self.output.tables(binary_id, &self.diagnostics)
        }
    }

    fn write_columns(
        &self,
        declaration: &Declaration,
        batches: usize,
        columns_of: &(dyn Fn(usize) -> Vec<Values> + Sync),
    ) -> Result<()> {
        let schema = self.output.declare(declaration)?;
        let (encoder, ids) = (
            self.output.encoder(&schema)?,
            [self.output.run_id(), &self.binary_id],
        );
        let finish = |columns: Vec<Values>| {
            let batch = self.output.0.keeps_batches.then(|| {
                let arrays = columns
                    .iter()
                    .zip(&declaration.columns)
                    .map(|(values, it)| values.array(&it.data_type));
                RecordBatch::try_new(
                    schema.clone(),
                    self.id_arrays(columns[0].rows())
                        .into_iter()
                        .chain(arrays)
                        .collect(),
                )
            });
            let row_group = encoder
                .as_ref()
                .map(|encoder| encoder.encode_declared(&ids, &columns));
            Ok((
                batch.transpose().map_err(Error::new)?,
                row_group.transpose().map_err(Error::new)?,
            ))
        };
        let prepare = |index: &usize| {
            Some(columns_of(*index))
                .filter(|columns| columns[0].rows() > 0)
                .map(&finish)
        };
        let append = |batch: Result<_>| match lock(&self.output.0.tables).get_mut(declaration.name)
        {
            Some(table) => table
                .push(batch?)
                .map_err(|error| self.output.unwritable(error)),
            None => Ok(()),
        };
        let mut outcome = Ok(());
        parallel::pipeline(&Vec::from_iter(0..batches), prepare, |batch| {
            outcome = outcome.clone().and_then(|()| batch.map_or(Ok(()), append));
        });
        outcome
    }

    fn id_arrays(&self, rows: usize) -> [ArrayRef; 2] {
        let mut ids = lock(&self.ids);
        ids.take_if(|ids| ids[0].len() < rows);
        let long_enough = ids.get_or_insert_with(|| {
            [self.output.run_id(), &self.binary_id].map(|id| repeated(id, rows + rows / 4))
        });
        long_enough.each_ref().map(|array| array.slice(0, rows))
    }
}
