//! A table's rows in memory, where each text of a batch is held once.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, SchemaRef};

use super::text_arrays::expand_dictionary;

/// Clones share the rows.
#[derive(Clone)]
pub struct HeldTable {
    pub schema: SchemaRef,
    /// The columns of each batch. One that is declared as text may still be a dictionary.
    pub(super) columns: Vec<Vec<ArrayRef>>,
}

impl HeldTable {
    /// Spells out the texts of each batch as it is taken.
    pub fn batches(&self) -> impl Iterator<Item = RecordBatch> {
        self.columns.iter().map(|columns| {
            let arrays = self.schema.fields().iter().zip(columns).map(as_declared);
            RecordBatch::try_new(self.schema.clone(), arrays.collect())
                .expect("the columns were made for this schema")
        })
    }
}

fn as_declared((field, column): (&FieldRef, &ArrayRef)) -> ArrayRef {
    if field.data_type() == column.data_type() {
        column.clone()
    } else {
        expand_dictionary(column)
    }
}
