//! Parquet and Arrow files. Row groups are encoded apart, on any core, and joined at the end.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use dynoscope_schemas::values::Values;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::{Format, pages};

pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    row_groups: Vec<RowGroup>,
}

pub enum RowGroup {
    Declared(Vec<pages::Chunk>),
    /// From another program, with any of Arrow's types.
    Foreign(Vec<ArrowColumnChunk>),
}

impl Table {
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, batches: Vec::new(), row_groups: Vec::new() }
    }

    pub fn push(&mut self, (batch, row_group): (Option<RecordBatch>, Option<RowGroup>)) {
        self.batches.extend(batch);
        self.row_groups.extend(row_group);
    }

    pub fn write(self, format: Format, out: impl Write + Send) -> io::Result<()> {
        if format == Format::Arrow {
            let write = || {
                let mut writer = arrow_ipc::writer::FileWriter::try_new_buffered(out, &self.schema)?;
                self.batches.iter().try_for_each(|batch| writer.write(batch))?;
                writer.finish()
            };
            return write().map_err(|error| {
                if let arrow_schema::ArrowError::IoError(_, error) = error { error } else { io::Error::other(error) }
            });
        }
        let write = || {
            let (mut writer, _) = open(out, &self.schema)?;
            for row_group in self.row_groups {
                let mut group = writer.next_row_group()?;
                match row_group {
                    RowGroup::Declared(chunks) => {
                        chunks.into_iter().try_for_each(|(bytes, column)| group.append_column(&bytes, column))?;
                    }
                    RowGroup::Foreign(chunks) => {
                        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
                    }
                }
                group.close()?;
            }
            writer.close().map(drop)
        };
        write().map_err(|error| match error {
            parquet::errors::ParquetError::External(cause) => {
                cause.downcast().map_or_else(io::Error::other, |error| *error)
            }
            _ => io::Error::other(error),
        })
    }
}

fn open<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let mut metadata: Vec<_> =
        schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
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
        Ok(Self { factory, columns: writer.schema_descr().columns().to_vec() })
    }

    /// `constants` are the values of the first columns, each the same in every row.
    pub fn encode_declared(&self, constants: &[&str], values: &[Values]) -> Result<RowGroup> {
        let (first, rest) = self.columns.split_at(constants.len());
        let constants =
            first.iter().zip(constants).map(|(column, text)| pages::constant(column, text, values[0].rows()));
        let others = rest.iter().zip(values).map(|(column, values)| pages::encode(column, values));
        constants.chain(others).collect::<Result<_>>().map(RowGroup::Declared)
    }

    pub fn encode_foreign(&self, batch: &RecordBatch) -> Result<RowGroup> {
        let (mut writers, mut chunks) = (self.factory.create_column_writers(0)?.into_iter(), Vec::new());
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, mut writer) in compute_leaves(field, array)?.into_iter().zip(&mut writers) {
                writer.write(&leaf)?;
                chunks.push(writer.close()?);
            }
        }
        Ok(RowGroup::Foreign(chunks))
    }
}
