//! Encodes batches as Parquet row groups, apart from any file, so that any core can do it.

use std::io::{self, Write};

use arrow_array::ArrayRef;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type as PhysicalType, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::constant_column::ConstantColumn;
use super::text_arrays;

const ZSTD_LEVEL: i32 = 1;

/// A batch whose columns are on average smaller is not compressed. A run of many libraries has
/// thousands, and starting zstd for each would be most of its work.
const LEAST_COMPRESSED_BYTES: usize = 1 << 10;

/// A column of a batch normally fits in one page, which zstd compresses in one call.
const PAGE_ROWS: usize = 1 << 20;

/// At the default of 1 MiB, the writer would give up on a dictionary of long names, and copy the
/// name for every row.
const DICTIONARY_BYTES: usize = 1 << 28;

/// Goes by the contents alone. How much room the arrays have differs from run to run, and the file
/// must not.
fn is_small(columns: &[ArrayRef]) -> bool {
    let bytes_in = |column| {
        let data = text_arrays::expand_dictionary(column).to_data();
        data.get_slice_memory_size()
            .unwrap_or(LEAST_COMPRESSED_BYTES)
    };
    let has_few_rows = |column: &ArrayRef| column.len() * size_of::<i64>() < LEAST_COMPRESSED_BYTES;
    columns.iter().all(has_few_rows)
        && columns.iter().map(bytes_in).sum::<usize>() < LEAST_COMPRESSED_BYTES * columns.len()
}

/// The encoded columns of one batch.
pub struct RowGroup {
    id_columns: Vec<ConstantColumn>,
    chunks: Vec<ArrowColumnChunk>,
}

impl RowGroup {
    pub fn append_to<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> Result<()> {
        let mut writer = file.next_row_group()?;
        for column in self.id_columns {
            writer.append_column(&column.pages, column.description)?;
        }
        for chunk in self.chunks {
            chunk.append_to_row_group(&mut writer)?;
        }
        writer.close()?;
        Ok(())
    }
}

/// Makes the row groups of one table.
pub struct RowGroupEncoder {
    schema: SchemaRef,
    parquet_schema: SchemaDescriptor,
    compressing: ArrowRowGroupWriterFactory,
    plain: ArrowRowGroupWriterFactory,
}

impl RowGroupEncoder {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let factory = |compression| -> Result<_> {
            let (_, factory) =
                arrow_writer(io::sink(), schema, compression)?.into_serialized_writer()?;
            Ok(factory)
        };
        Ok(Self {
            schema: schema.clone(),
            parquet_schema: ArrowSchemaConverter::new().convert(schema)?,
            compressing: factory(zstd()?)?,
            plain: factory(Compression::UNCOMPRESSED)?,
        })
    }

    /// Encodes a batch whose first columns hold `ids`, each the same in every row, and whose other
    /// columns are `columns`. Text columns may be dictionary arrays.
    pub fn encode(&self, ids: &[&str], columns: Vec<ArrayRef>) -> Result<RowGroup> {
        let rows = columns.first().map_or(0, |column| column.len());
        let id_columns = (ids.iter().zip(self.parquet_schema.columns()))
            .map(|(id, column)| ConstantColumn::new(column.clone(), id, rows));
        Ok(RowGroup {
            id_columns: id_columns.collect::<Result<_>>()?,
            chunks: self.encode_columns(ids.len(), columns)?,
        })
    }

    /// `first` is the position in the schema of the first of `columns`.
    fn encode_columns(
        &self,
        first: usize,
        columns: Vec<ArrayRef>,
    ) -> Result<Vec<ArrowColumnChunk>> {
        let factory = if is_small(&columns) {
            &self.plain
        } else {
            &self.compressing
        };
        // The position of a row group in its file matters only to encryption.
        let row_group_index = 0;
        let all_writers = factory.create_column_writers(row_group_index)?;
        let mut writers = all_writers.into_iter().skip(first);

        let mut chunks = Vec::with_capacity(writers.len());
        for (field, array) in self.schema.fields()[first..].iter().zip(columns) {
            let leaves = compute_leaves(field, &array)?;
            for (leaf, mut writer) in leaves.iter().zip(&mut writers) {
                writer.write(leaf)?;
                chunks.push(writer.close()?);
            }
        }
        Ok(chunks)
    }
}

/// Starts a file that takes the row groups of a [`RowGroupEncoder`] with the same schema.
pub fn start_file<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<SerializedFileWriter<W>> {
    let (file, _) = arrow_writer(out, schema, zstd()?)?.into_serialized_writer()?;
    Ok(file)
}

fn zstd() -> Result<Compression> {
    Ok(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
}

fn arrow_writer<W: Write + Send>(
    out: W,
    schema: &SchemaRef,
    compression: Compression,
) -> Result<ArrowWriter<W>> {
    let options =
        ArrowWriterOptions::new().with_properties(writer_properties(schema, compression)?);
    ArrowWriter::try_new_with_options(out, schema.clone(), options)
}

/// Only text gets a dictionary, which takes a hash of each value. Only integers get statistics,
/// with which a reader skips row groups: comparing texts is slow, and their ranges exclude little.
fn writer_properties(schema: &Schema, compression: Compression) -> Result<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_key_value_metadata(Some(sorted_metadata(schema)))
        .set_compression(compression)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);

    for column in ArrowSchemaConverter::new().convert(schema)?.columns() {
        let path = column.path().clone();
        properties = match column.physical_type() {
            PhysicalType::INT32 | PhysicalType::INT64 => properties
                .set_column_encoding(path.clone(), Encoding::DELTA_BINARY_PACKED)
                .set_column_statistics_enabled(path, EnabledStatistics::Chunk),
            PhysicalType::BYTE_ARRAY => properties.set_column_dictionary_enabled(path, true),
            _ => properties,
        };
    }
    Ok(properties.build())
}

/// The schema's metadata in a fixed order, so that equal tables give equal files.
fn sorted_metadata(schema: &Schema) -> Vec<KeyValue> {
    let mut metadata: Vec<_> = schema
        .metadata()
        .iter()
        .map(|(key, value)| KeyValue::new(key.clone(), value.clone()))
        .collect();
    metadata.sort_by(|left, right| left.key.cmp(&right.key));
    metadata
}
