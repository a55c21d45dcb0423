//! Reads tables back, whichever engine wrote them last and whatever types it chose.

pub(super) mod columns;
mod decode;
mod file;
mod filter;
mod folder;
mod partitions;
mod rows;

use std::path::{Path, PathBuf};

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::filter::filter_record_batch;

pub use self::columns::{Numbers, Texts};
use self::decode::Projection;
pub(crate) use self::decode::recognizes;
pub use self::file::TableFile;
pub use self::filter::RowFilter;
pub use self::folder::Folder;
use self::partitions::Partition;
pub use self::rows::{RowReader, TableSource};
use super::{Format, VIEWS_FILE};
use crate::core::{Error, Result};

/// A table that has been read from a Parquet or Arrow file.
pub struct StoredTable {
    path: PathBuf,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    partitions: Vec<Partition>,
}

impl StoredTable {
    /// One table of an output folder, with only the columns named.
    pub fn open(folder: &Path, name: &str, columns: &[&str]) -> Result<Self> {
        let path = Self::path_in(folder, name).ok_or_else(|| missing_table(folder, name))?;
        let file = TableFile::open(&path)?;
        let (schema, batches) = file.batches(Projection {
            columns: Some(columns),
            ..Projection::default()
        })?;
        Ok(Self::new(&path, schema, batches.collect::<Result<_>>()?))
    }

    pub fn path_in(folder: &Path, name: &str) -> Option<PathBuf> {
        let mut paths = Format::ALL
            .into_iter()
            .map(|format| folder.join(format.file_name(name)));
        paths.find(|path| path.is_file())
    }

    /// Hands over a file's rows as consecutive tables, so that it is never in memory whole. The
    /// first has no rows.
    pub(crate) fn for_each_part(
        file: &TableFile,
        mut on_part: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let (schema, batches) = file.batches(Projection::default())?;
        let mut part = Self::new(&file.path, schema, Vec::new());
        on_part(&part)?;
        file::for_each_batch(batches, |batch| {
            part.batches = vec![batch];
            on_part(&part)
        })
    }

    fn new(path: &Path, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self {
            path: path.to_owned(),
            schema,
            batches,
            partitions: Partition::all_in(path),
        }
    }

    /// Drops the rows that do not pass.
    fn apply(&mut self, filter: RowFilter) -> Result<()> {
        if let Some((column, ranges)) = filter.number {
            let numbers = self.numbers(column)?;
            let is_wanted = |row| {
                let number = numbers.address(row);
                numbers.get(row).is_some() && filter::overlap(ranges, number, number)
            };
            self.retain((0..self.rows()).map(is_wanted).collect())?;
        }
        if let Some((column, wanted)) = filter.text {
            let texts = self.texts(column)?.values.into_iter();
            self.retain(texts.map(|text| text == Some(wanted)).collect())?;
        }
        Ok(())
    }

    fn retain(&mut self, is_kept: Vec<bool>) -> Result<()> {
        let is_kept = BooleanArray::from(is_kept);
        let mut start = 0;
        for batch in &mut self.batches {
            let rows = batch.num_rows();
            *batch = filter_record_batch(batch, &is_kept.slice(start, rows)).map_err(Error::new)?;
            start += rows;
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn has(&self, column: &str) -> bool {
        self.schema.index_of(column).is_ok() || self.partition(column).is_some()
    }

    pub fn numbers(&self, column: &str) -> Result<Numbers> {
        if let Some(partition) = self.partition(column) {
            let cause = format!("the folder of `{column}` does not name a whole number");
            let value = partition
                .number()
                .ok_or_else(|| self.column_error(&cause))?;
            return Ok(Numbers::repeated(value, self.rows()));
        }
        self.convert_column(column, "whole numbers", columns::whole_numbers)
            .map(|values| Numbers { values })
    }

    pub fn floats(&self, column: &str) -> Result<Vec<Option<f64>>> {
        if let Some(partition) = self.partition(column) {
            let value = partition.value.as_ref().and_then(|text| text.parse().ok());
            return Ok(vec![value; self.rows()]);
        }
        self.convert_column(column, "doubles", columns::floats)
    }

    pub fn texts(&self, column: &str) -> Result<Texts<'_>> {
        if let Some(partition) = self.partition(column) {
            let values = vec![partition.value.as_deref(); self.rows()];
            return Ok(Texts { values });
        }
        self.convert_column(column, "text", columns::texts)
            .map(|values| Texts { values })
    }

    /// As [`Self::numbers`], but all nulls if there is no such column.
    pub fn optional_numbers(&self, column: &str) -> Result<Numbers> {
        if !self.has(column) {
            return Ok(Numbers::repeated(None, self.rows()));
        }
        self.numbers(column)
    }

    /// As [`Self::texts`], but all nulls if there is no such column.
    pub fn optional_texts(&self, column: &str) -> Result<Texts<'_>> {
        if !self.has(column) {
            let values = vec![None; self.rows()];
            return Ok(Texts { values });
        }
        self.texts(column)
    }

    /// The folder that stands in for a column which the file lacks.
    fn partition(&self, column: &str) -> Option<&Partition> {
        if self.schema.index_of(column).is_ok() {
            return None;
        }
        self.partitions
            .iter()
            .find(|partition| partition.column == column)
    }

    /// Joins a column's batches. `convert` returns `None` for one that does not hold what is
    /// `expected`.
    fn convert_column<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        convert: impl Fn(&'a dyn Array) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (index, field) = self
            .schema
            .column_with_name(name)
            .ok_or_else(|| self.missing_column(name))?;
        let mut values = Vec::new();
        for batch in &self.batches {
            let converted = convert(batch.column(index))
                .ok_or_else(|| self.retyped_column(name, field.data_type(), expected))?;
            if values.is_empty() {
                values = converted;
            } else {
                values.extend(converted);
            }
        }
        Ok(values)
    }

    fn missing_column(&self, name: &str) -> Error {
        self.column_error(&format!("this table has no column `{name}`"))
    }

    fn retyped_column(&self, name: &str, found: &DataType, expected: &str) -> Error {
        let found = if found.is_string() {
            "text".to_owned()
        } else {
            found.to_string()
        };
        self.column_error(&format!(
            "column `{name}` ({found}) does not hold {expected}"
        ))
    }

    fn column_error(&self, cause: &str) -> Error {
        let remedy = "see `dynoscope schema` for the columns of each table";
        Error::in_file(&self.path, cause, remedy)
    }
}

/// The error for a path that lacks the table `name`. It tells an output folder, whose run left the
/// table out, from any other path.
pub fn missing_table(folder: &Path, name: &str) -> Error {
    if folder.join(VIEWS_FILE).is_file() {
        return Error::in_file(
            folder,
            format_args!("this output folder has no `{name}` table"),
            format_args!("analyse again with `--tables all`, or add `{name}` to `--tables`"),
        );
    }

    let cause = if folder.is_dir() {
        format!("this folder has no `{name}` table")
    } else {
        "this is no folder".to_owned()
    };
    let remedy = "name an output folder of `dynoscope analyze` or `dynoscope record`";
    Error::in_file(folder, cause, remedy)
}
