//! The part of a table that a reader needs.

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::Subset;

use super::stored::columns;
use crate::core::{Error, Result};

#[derive(Clone)]
pub struct Wanted {
    pub table: &'static str,
    /// These columns read as null or, if they cannot be null, as blank.
    pub left_out: Vec<&'static str>,
    pub subset: Subset,
}

impl Wanted {
    /// The whole table.
    pub fn of<R: Row>() -> Self {
        Self::whole(R::declaration().name)
    }

    pub fn whole(table: &'static str) -> Self {
        Self {
            table,
            left_out: Vec::new(),
            subset: Subset::All,
        }
    }

    /// Only these columns.
    pub fn columns_of<R: Row>(columns: &[&str]) -> Self {
        let declared = R::declaration()
            .columns
            .into_iter()
            .map(|column| column.name);
        Self::of::<R>().without(declared.filter(|name| !columns.contains(name)))
    }

    pub fn without(mut self, columns: impl IntoIterator<Item = &'static str>) -> Self {
        self.left_out.extend(columns);
        self
    }

    pub fn only(self, subset: Subset) -> Self {
        Self { subset, ..self }
    }

    pub fn has(&self, column: &str) -> bool {
        !self.left_out.contains(&column)
    }

    /// The rows of the subset. A column that is missing or of the wrong type is left for the reader
    /// to refuse.
    pub(super) fn narrow(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let is_kept: Option<Vec<bool>> = match self.subset {
            Subset::All | Subset::AroundFocus => None,
            Subset::RootsAndLabels => roots_and_labels(&batch),
            Subset::NoneOf(column, unwanted) => batch.column_by_name(column).and_then(|array| {
                let is_wanted =
                    |text: Option<&str>| text.is_none_or(|text| !unwanted.contains(&text));
                Some(
                    columns::texts(array as &dyn Array)?
                        .into_iter()
                        .map(is_wanted)
                        .collect(),
                )
            }),
        };
        match is_kept {
            Some(is_kept) => {
                filter_record_batch(&batch, &BooleanArray::from(is_kept)).map_err(Error::new)
            }
            None => Ok(batch),
        }
    }
}

fn roots_and_labels(batch: &RecordBatch) -> Option<Vec<bool>> {
    let parents = columns::whole_numbers(batch.column_by_name("parent_id")?)?;
    let labels = batch.column_by_name("label")?;
    let is_kept = |(row, parent): (usize, &i128)| *parent == columns::NULL || labels.is_valid(row);
    Some(parents.iter().enumerate().map(is_kept).collect())
}
