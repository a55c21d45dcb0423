//! Parquet and Arrow files. Row groups are encoded apart, on any core, and joined at the end.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, ColumnPath};

use super::Format;

/// Text columns whose values hardly repeat, so that a dictionary only costs time.
const UNIQUE_TEXT: [&str; 4] = ["name", "demangled", "aliases", "explanation"];

pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    row_groups: Vec<RowGroup>,
}

pub struct RowGroup {
    constants: Vec<(bytes::Bytes, ColumnCloseResult)>,
    others: Vec<ArrowColumnChunk>,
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
            for RowGroup { constants, others } in self.row_groups {
                let mut group = writer.next_row_group()?;
                constants.into_iter().try_for_each(|(bytes, column)| group.append_column(&bytes, column))?;
                others.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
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

/// Delta encoding, no dictionary on integers and zstd's fastest level are twice as fast as the defaults, and smaller.
fn open<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let mut metadata: Vec<_> =
        schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
    metadata.sort_by(|a, b| a.key.cmp(&b.key));
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 17)
        .set_key_value_metadata(Some(metadata));
    for field in schema.fields() {
        let path = || ColumnPath::new(vec![field.name().clone()]);
        properties = match field.data_type() {
            DataType::Int64 | DataType::UInt64 => properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            _ => properties.set_column_dictionary_enabled(path(), !UNIQUE_TEXT.contains(&field.name().as_str())),
        };
    }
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

    /// `constants` are the values of the batch's first columns, each the same in every row.
    pub fn encode(&self, batch: &RecordBatch, constants: &[&str]) -> Result<RowGroup> {
        let mut writers = self.factory.create_column_writers(0)?.into_iter().skip(constants.len());
        let mut others = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()).skip(constants.len()) {
            for (leaf, mut writer) in compute_leaves(field, array)?.into_iter().zip(&mut writers) {
                writer.write(&leaf)?;
                others.push(writer.close()?);
            }
        }
        let constants =
            constants.iter().zip(&self.columns).map(|(text, column)| constant_column(column, text, batch.num_rows()));
        Ok(RowGroup { constants: constants.collect::<Result<_>>()?, others })
    }
}

/// A dictionary of one value and one run of its index. The general writer would hash the value once per row,
/// which for the two id columns costs more than all the others together.
fn constant_column(column: &ColumnDescPtr, text: &str, rows: usize) -> Result<(bytes::Bytes, ColumnCloseResult)> {
    let dictionary = [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    // A bit width of 1; the run's length, doubled, as a ULEB128 number; the index.
    let (mut indices, mut header) = (vec![1], rows << 1);
    while header >= 0x80 {
        indices.push(header as u8 | 0x80);
        header >>= 7;
    }
    indices.extend([header as u8, 0]);
    let mut sink = TrackedWrite::new(Vec::new());
    let mut write = |page: Page| {
        let size = page.buffer().len();
        SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, size))
    };
    write(Page::DictionaryPage { buf: dictionary.into(), num_values: 1, encoding: Encoding::PLAIN, is_sorted: false })?;
    let data = write(Page::DataPage {
        buf: indices.into(),
        num_values: rows as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let (bytes, value) = (sink.into_inner()?, Some(ByteArray::from(text)));
    let metadata = ColumnChunkMetaData::builder(Arc::clone(column))
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(data.offset as i64)
        .set_statistics(Statistics::byte_array(value.clone(), value, None, Some(0), false))
        .build()?;
    let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
    Ok((
        bytes.into(),
        ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        },
    ))
}
