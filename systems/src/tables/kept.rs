//! Rows that stay in memory, for a question to read.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int8Array, RecordBatch, StringArray};
use dynoscope_schemas::row::{Declaration, Row, Rows};

use super::text_arrays;
use super::wanted::Wanted;
use crate::core::{Error, Result};

/// The wanted columns and rows of a table, with `binary_id`. Cloning is cheap.
#[derive(Clone, Default)]
pub struct KeptTable {
    /// Each batch is of one binary.
    batches: Arc<Vec<(Arc<str>, RecordBatch)>>,
}

impl KeptTable {
    /// Rows, each with its `binary_id`.
    pub fn of<R: Row>(rows: &[(Arc<str>, R)]) -> Result<Self> {
        let declaration = R::declaration();
        let mut table = Self::default();
        for of_binary in rows.chunk_by(|left, right| left.0 == right.0) {
            let mut batch = Rows::new(&declaration);
            of_binary.iter().for_each(|(_, row)| batch.push(row));
            let columns = batch.into_columns();
            let binary_id = &of_binary[0].0;
            let batch = kept_batch(&declaration, binary_id, &columns, &Wanted::of::<R>())?;
            table.push(binary_id.clone(), batch);
        }
        Ok(table)
    }

    pub(super) fn push(&mut self, binary_id: Arc<str>, batch: RecordBatch) {
        Arc::make_mut(&mut self.batches).push((binary_id, batch));
    }

    /// Those of one binary, or of all.
    pub(super) fn batches_of(&self, binary_id: Option<&str>) -> impl Iterator<Item = &RecordBatch> {
        (self.batches.iter())
            .filter(move |(id, _)| binary_id.is_none_or(|wanted| **id == *wanted))
            .map(|(_, batch)| batch)
    }
}

/// `columns` are those of the declaration, as `Rows` builds them.
pub(super) fn kept_batch(
    declaration: &Declaration,
    binary_id: &str,
    columns: &[ArrayRef],
    wanted: &Wanted,
) -> Result<RecordBatch> {
    let rows = columns[0].len();
    let ids = DictionaryArray::new(
        Int8Array::from(vec![0; rows]),
        Arc::new(StringArray::from(vec![binary_id])),
    );
    let mut named: Vec<(&str, ArrayRef)> = vec![("binary_id", Arc::new(ids))];
    for (column, array) in declaration.columns.iter().zip(columns) {
        if wanted.has(column.name) {
            named.push((column.name, array.clone()));
        }
    }
    let names: Vec<&str> = named.iter().map(|(name, _)| *name).collect();
    let batch = wanted.narrow(RecordBatch::try_from_iter(named).map_err(Error::new)?)?;
    if batch.num_rows() == rows {
        return Ok(batch);
    }

    // A dictionary would keep the texts of the rows that were dropped.
    let compact = batch.columns().iter().map(text_arrays::expand_dictionary);
    RecordBatch::try_from_iter(names.into_iter().zip(compact)).map_err(Error::new)
}
