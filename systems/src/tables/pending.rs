//! Holds a table from its first row until it is written as a Parquet or Arrow file.

use std::io::{self, BufReader, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, SchemaRef};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use tempfile::SpooledTempFile;

use super::HeldTable;
use super::row_groups::{self, RowGroup, RowGroupEncoder};

/// A Parquet file longer than this waits in an unnamed file, not in memory.
const IN_MEMORY_BYTES: usize = 1 << 20;

const COPY_BUFFER_BYTES: usize = 1 << 18;

/// A table that has not been written yet.
pub struct PendingTable {
    /// It has rows if the run keeps batches.
    pub held: HeldTable,
    /// Made for the first rows, and shared by every binary's.
    pub encoder: Option<Arc<RowGroupEncoder>>,
    /// The Parquet file so far, if the run writes Parquet.
    parquet: Option<SerializedFileWriter<SpooledTempFile>>,
}

/// One batch of rows, in each form that the run needs.
#[derive(Default)]
pub struct EncodedBatch {
    pub arrow: Option<Vec<ArrayRef>>,
    pub parquet: Option<RowGroup>,
}

impl PendingTable {
    /// The table is written as Parquet if it gets a `spool_folder` for its unnamed file, and else
    /// as Arrow.
    pub fn new(schema: SchemaRef, spool_folder: Option<&Path>) -> io::Result<Self> {
        let mut parquet = None;
        if let Some(folder) = spool_folder {
            let spool = tempfile::spooled_tempfile_in(IN_MEMORY_BYTES, folder);
            parquet = Some(row_groups::start_file(spool, &schema).map_err(from_parquet_error)?);
        }
        Ok(Self {
            held: HeldTable {
                schema,
                columns: Vec::new(),
            },
            encoder: None,
            parquet,
        })
    }

    pub fn append(&mut self, batch: EncodedBatch) -> io::Result<()> {
        if let Some(columns) = batch.arrow {
            self.held.columns.push(columns);
        }
        if let Some(file) = &mut self.parquet
            && let Some(row_group) = batch.parquet
        {
            row_group.append_to(file).map_err(from_parquet_error)?;
        }
        Ok(())
    }

    pub fn with_metadata(mut self, key: &str, value: String) -> Self {
        match &mut self.parquet {
            Some(file) => file.append_key_value_metadata(KeyValue::new(key.to_owned(), value)),
            None => {
                _ = Arc::make_mut(&mut self.held.schema)
                    .metadata
                    .insert(key.to_owned(), value)
            }
        }
        self
    }

    pub fn write(self, out: impl Write) -> io::Result<()> {
        match self.parquet {
            Some(file) => write_parquet(file, out),
            None => {
                write_arrow(&self.held.schema, self.held.batches(), out).map_err(from_arrow_error)
            }
        }
    }
}

fn write_parquet(
    mut file: SerializedFileWriter<SpooledTempFile>,
    mut out: impl Write,
) -> io::Result<()> {
    file.finish().map_err(from_parquet_error)?;

    let spool = file.inner_mut();
    spool.rewind()?;
    io::copy(
        &mut BufReader::with_capacity(COPY_BUFFER_BYTES, spool),
        &mut out,
    )?;
    Ok(())
}

pub fn write_arrow(
    schema: &SchemaRef,
    batches: impl Iterator<Item = RecordBatch>,
    out: impl Write,
) -> Result<(), ArrowError> {
    let mut writer = FileWriter::try_new_buffered(out, schema)?;
    for batch in batches {
        writer.write(&batch)?;
    }
    writer.finish()
}

/// Keeps the kind of a failed write, which decides the remedy that the user is given.
fn from_parquet_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(io_error) => *io_error,
            Err(other) => io::Error::other(other),
        },
        other => io::Error::other(other),
    }
}

/// Keeps the kind of a failed write, as [`from_parquet_error`] does.
fn from_arrow_error(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, io_error) => io_error,
        other => io::Error::other(other),
    }
}
