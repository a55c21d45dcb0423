//! Reads typed rows, from a file or from memory alike.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use dynoscope_schemas::read::{BadCell, Cells, Cursor, ReadRow};
use dynoscope_schemas::row::{Column, Declaration};

use super::decode::Projection;
use super::file::for_each_batch;
use super::{RowFilter, StoredTable, TableFile, columns};
use crate::core::{Error, Result};
use crate::tables::{KeptTable, Wanted};

pub enum TableSource<'a> {
    /// Every row must be of this run.
    File {
        file: TableFile,
        run_id: &'a str,
    },
    Kept(KeptTable),
}

/// Holds the texts that the rows which it has read borrow.
#[derive(Default)]
pub struct RowReader {
    lent: boxcar::Vec<ArrayRef>,
}

/// Takes the `binary_id` of each row of a batch, and the cells of each declared column.
type OnBatch<'call, 'table> =
    &'call mut dyn FnMut(&[Option<&str>], &[Cells<'table>]) -> Result<(), BadCell>;

impl RowReader {
    /// Hands over each wanted row that passes the filter, with its `binary_id`.
    pub fn for_each<'table, R: ReadRow<'table>>(
        &'table self,
        source: &TableSource,
        wanted: &Wanted,
        filter: RowFilter,
        mut on_row: impl FnMut(&Arc<str>, R),
    ) -> Result<()> {
        let mut binary_id: Arc<str> = Arc::default();
        self.for_each_batch(
            source,
            &R::declaration(),
            wanted,
            filter,
            &mut |ids, cells| {
                for (row, id) in ids.iter().enumerate() {
                    let id = id.unwrap_or_default();
                    if id != &*binary_id {
                        binary_id = id.into();
                    }
                    on_row(&binary_id, R::read(&mut Cursor::new(cells, row))?);
                }
                Ok(())
            },
        )
    }

    /// The part of [`Self::for_each`] that is compiled once, and not for each row type.
    fn for_each_batch<'table>(
        &'table self,
        source: &TableSource,
        declaration: &Declaration,
        wanted: &Wanted,
        filter: RowFilter,
        on_batch: OnBatch<'_, 'table>,
    ) -> Result<()> {
        let mut read = |mut part: StoredTable| {
            part.apply(filter)?;
            let cells_of = |column: &Column| {
                if wanted.has(column.name) {
                    self.cells(&part, column)
                } else {
                    Ok(Cells::LeftOut)
                }
            };
            let cells: Vec<Cells> = declaration
                .columns
                .iter()
                .map(cells_of)
                .collect::<Result<_>>()?;
            on_batch(&part.texts("binary_id")?.values, &cells)
                .map_err(|bad| refusal(&part, declaration, bad))
        };

        match source {
            TableSource::Kept(table) => {
                table.batches_of(filter.binary_id()).try_for_each(|batch| {
                    let batch = wanted.narrow(batch.clone())?;
                    read(StoredTable::new(
                        Path::new(wanted.table),
                        batch.schema(),
                        vec![batch],
                    ))
                })
            }
            TableSource::File { file, run_id } => {
                let declared = declaration.columns.iter().map(|column| column.name);
                let mut names: Vec<&str> = declared.filter(|name| wanted.has(name)).collect();
                names.extend(["run_id", "binary_id"]);
                names.extend(filter.columns());
                let projection = Projection {
                    columns: Some(&names),
                    rows: filter,
                    has_original_types: false,
                };

                let (schema, batches) = file.batches(projection)?;
                for_each_batch(batches, |batch| {
                    let batch = wanted.narrow(batch)?;
                    let part = StoredTable::new(&file.path, schema.clone(), vec![batch]);
                    require_run(&part, wanted.table, run_id)?;
                    read(part)
                })
            }
        }
    }

    /// `part` has one batch.
    fn cells(&self, part: &StoredTable, column: &Column) -> Result<Cells<'_>> {
        let name = column.name;
        match column.data_type {
            DataType::Float64 => Ok(Cells::Floats(part.floats(name)?)),
            DataType::Utf8 => Ok(Cells::Texts(self.lend(
                part,
                name,
                "text",
                columns::texts,
            )?)),
            DataType::Binary => Ok(Cells::Bytes(self.lend(
                part,
                name,
                "bytes",
                columns::bytes,
            )?)),
            _ => Ok(Cells::Numbers(part.numbers(name)?.values)),
        }
    }

    fn lend<'table, T>(
        &'table self,
        part: &StoredTable,
        name: &str,
        expected: &str,
        convert: impl Fn(&'table dyn Array) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let array = part.batches[0]
            .column_by_name(name)
            .ok_or_else(|| part.missing_column(name))?;
        let lent = &self.lent[self.lent.push(array.clone())];
        convert(lent).ok_or_else(|| part.retyped_column(name, array.data_type(), expected))
    }
}

fn require_run(part: &StoredTable, table: &str, run_id: &str) -> Result<()> {
    if part
        .texts("run_id")?
        .values
        .iter()
        .all(|id| *id == Some(run_id))
    {
        return Ok(());
    }
    let folder = part.path.parent().unwrap_or(&part.path);
    let cause = format_args!("its tables `binaries` and `{table}` are of different runs");
    Err(Error::in_file(folder, cause, "analyse again"))
}

fn refusal(part: &StoredTable, declaration: &Declaration, bad: BadCell) -> Error {
    let column = declaration.columns[bad.column].name;
    part.column_error(&match bad.value {
        Some(value) => format!("column `{column}` cannot be {value}"),
        None => format!("column `{column}` holds a null"),
    })
}
