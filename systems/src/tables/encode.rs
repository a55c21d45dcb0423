//! Parquet and Arrow files. Row groups are encoded apart, on any core, and appended in order.

use std::io::{self, BufReader, Seek, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use dynoscope_schemas::values::Values;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;
use tempfile::SpooledTempFile;

use super::pages;

/// A Parquet file longer than this waits in an unnamed file, not in memory.
const IN_MEMORY: usize = 1 << 20;

pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    /// The file so far.
    parquet: Option<SerializedFileWriter<SpooledTempFile>>,
}

pub enum RowGroup {
    Declared(Vec<pages::Chunk>),
    /// From another program, with any of Arrow's types.
    Foreign(Vec<ArrowColumnChunk>),
}

impl Table {
    /// With a folder for its unnamed file, it can be written as Parquet.
    pub fn new(schema: SchemaRef, spool: Option<&Path>) -> io::Result<Self> {
        let parquet =
            spool.map(|folder| open(tempfile::spooled_tempfile_in(IN_MEMORY, folder), &schema));
        Ok(Self {
            parquet: parquet
                .transpose()
                .map_err(as_io)?
                .map(|(writer, _)| writer),
            schema,
            batches: Vec::new(),
        })
    }

    pub fn push(
        &mut self,
        (batch, row_group): (Option<RecordBatch>, Option<RowGroup>),
    ) -> io::Result<()> {
        self.batches.extend(batch);
        let (Some(writer), Some(row_group)) = (&mut self.parquet, row_group) else {
            return Ok(());
        };
        let mut group = writer.next_row_group().map_err(as_io)?;
        let appended = match row_group {
            RowGroup::Declared(chunks) => chunks
                .into_iter()
                .try_for_each(|(bytes, it)| group.append_column(&bytes, it)),
            RowGroup::Foreign(chunks) => chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group)),
        };
        appended
            .and_then(|()| group.close())
            .map(drop)
            .map_err(as_io)
    }

    /// As Parquet if it was made for that, else as Arrow.
    pub fn write(self, mut out: impl Write) -> io::Result<()> {
        if let Some(mut writer) = self.parquet {
            writer.finish().map_err(as_io)?;
            writer.inner_mut().rewind()?;
            return io::copy(
                &mut BufReader::with_capacity(1 << 18, writer.inner_mut()),
                &mut out,
            )
            .map(drop);
        }
        let write = || {
            let mut writer = arrow_ipc::writer::FileWriter::try_new_buffered(out, &self.schema)?;
            self.batches
                .iter()
                .try_for_each(|batch| writer.write(batch))?;
            writer.finish()
        };
        write().map_err(|error| {
            if let arrow_schema::ArrowError::IoError(_, error) = error {
                error
            } else {
                io::Error::other(error)
            }
        })
    }
}

/// Keeps the kind of a failed write, which decides the remedy.
fn as_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |error| *error),
        _ => io::Error::other(error),
    }
}

fn open<W: Write + Send>(
    out: W,
    schema: &SchemaRef,
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let mut metadata: Vec<_> = schema
        .metadata()
        .iter()
        .map(|(key, value)| KeyValue::new(key.clone(), value.clone()))
        .collect();
    metadata.sort_by(|a, b| a.key.cmp(&b.key));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(metadata));
    let options = ArrowWriterOptions::new().with_properties(properties.build());
    ArrowWriter::try_new_with_options(out, schema.clone(), options)?.into_serialized_writer()
}

pub struct Encoder {
    factory: ArrowRowGroupWriterFactory,
    columns: Vec<ColumnDescPtr>,
}

impl Encoder {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let (writer, factory) = open(io::sink(), schema)?;
        Ok(Self {
            factory,
            columns: writer.schema_descr().columns().to_vec(),
        })
    }

    /// `constants` are the values of the first columns, each the same in every row.
    pub fn encode_declared(&self, constants: &[&str], values: &[Values]) -> Result<RowGroup> {
        let (first, rest) = self.columns.split_at(constants.len());
        let constants = first
            .iter()
            .zip(constants)
            .map(|(column, text)| pages::constant(column, text, values[0].rows()));
        let others = rest
            .iter()
            .zip(values)
            .map(|(column, values)| pages::encode(column, values));
        constants
            .chain(others)
            .collect::<Result<_>>()
            .map(RowGroup::Declared)
    }

    pub fn encode_foreign(&self, batch: &RecordBatch) -> Result<RowGroup> {
        let (mut writers, mut chunks) = (
            self.factory.create_column_writers(0)?.into_iter(),
            Vec::new(),
        );
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, mut writer) in compute_leaves(field, array)?.into_iter().zip(&mut writers) {
                writer.write(&leaf)?;
                chunks.push(writer.close()?);
            }
        }
        Ok(RowGroup::Foreign(chunks))
    }
}
