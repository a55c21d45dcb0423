//! Decodes the bytes of a Parquet or Arrow file into record batches.

use std::error::Error;
use std::sync::{Arc, OnceLock};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::FileMetaData;

use super::filter::RowFilter;
use crate::core::counts::total;
use crate::core::file::Bytes;
use crate::tables::ipc::{self, CONTINUATION_MARKER};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const ARROW_MAGIC: &[u8] = b"ARROW1";

/// Writers pad an Arrow file's magic differently, but its stream starts within this many bytes.
const MAX_ARROW_PADDING: usize = 128;

/// Rows that one byte of a file may stand for. Run-length encoding lets a tiny file claim billions.
const MAX_ROWS_PER_BYTE: usize = 1_000;

const READ_BATCH_ROWS: usize = 1 << 15;

pub type DecodeResult<T> = Result<T, Box<dyn Error>>;

pub struct DecodedTable<'a> {
    pub schema: SchemaRef,
    /// Each is decoded when it is taken.
    pub batches: Box<dyn Iterator<Item = DecodeResult<RecordBatch>> + Send + 'a>,
    /// The file's keys and their values.
    metadata: Vec<(String, String)>,
}

impl DecodedTable<'_> {
    pub fn metadata_value(&self, wanted: &str) -> Option<&str> {
        let (_, value) = self.metadata.iter().find(|(key, _)| key == wanted)?;
        Some(value)
    }
}

/// A Parquet file's footer, once it is parsed. It grows with the binaries, and a table may be read
/// once for each. Clones share it.
#[derive(Clone, Default)]
pub struct Footer(Arc<[OnceLock<ArrowReaderMetadata>; 2]>);

impl Footer {
    fn of(
        &self,
        contents: &bytes::Bytes,
        has_original_types: bool,
    ) -> DecodeResult<ArrowReaderMetadata> {
        let known = &self.0[usize::from(has_original_types)];
        if let Some(parsed) = known.get() {
            return Ok(parsed.clone());
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(!has_original_types);
        let mut parsed = ArrowReaderMetadata::load(contents, options.clone())?;
        if !has_original_types {
            let options = options.with_schema(with_text_views(parsed.schema()));
            parsed = ArrowReaderMetadata::try_new(parsed.metadata().clone(), options)?;
        }
        Ok(known.get_or_init(|| parsed).clone())
    }
}

/// A view leaves a text in the file's dictionary, where a string would copy it for every row.
fn with_text_views(schema: &Schema) -> SchemaRef {
    let as_view = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
        _ => field.clone(),
    };
    let fields = Vec::from_iter(schema.fields().iter().map(as_view));
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

pub fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(PARQUET_MAGIC) || is_arrow(bytes)
}

/// Whether the bytes are an Arrow file or a bare Arrow stream.
fn is_arrow(bytes: &[u8]) -> bool {
    bytes.starts_with(ARROW_MAGIC) || bytes.starts_with(&CONTINUATION_MARKER)
}

/// The least that a reader needs of a table. By default, all of it.
#[derive(Default)]
pub struct Projection<'a> {
    pub columns: Option<&'a [&'a str]>,
    /// Rows that do not pass may be left out.
    pub rows: RowFilter<'a>,
    /// Otherwise a Parquet column has one type whichever library wrote it.
    pub has_original_types: bool,
}

pub fn decode<'a>(
    bytes: &'a Bytes,
    footer: &Footer,
    wanted: Projection,
) -> DecodeResult<DecodedTable<'a>> {
    if is_arrow(bytes) {
        decode_arrow(bytes)
    } else {
        decode_parquet(bytes.clone(), footer, wanted)
    }
}

/// An Arrow file is its magic, then a stream whose framing can be checked, and then an index that
/// is not needed.
fn decode_arrow(bytes: &[u8]) -> DecodeResult<DecodedTable<'_>> {
    let stream_start = bytes
        .windows(CONTINUATION_MARKER.len())
        .take(MAX_ARROW_PADDING)
        .position(|window| window == CONTINUATION_MARKER)
        .ok_or("it has no schema")?;
    let reader = ipc::take_stream(&mut &bytes[stream_start..])?;

    let schema = reader.schema();
    let metadata = schema
        .metadata()
        .iter()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    Ok(DecodedTable {
        schema,
        batches: Box::new(reader.map(|batch| Ok(batch?))),
        metadata,
    })
}

fn decode_parquet(
    bytes: Bytes,
    footer: &Footer,
    wanted: Projection,
) -> DecodeResult<DecodedTable<'static>> {
    let max_rows = bytes.len().saturating_mul(MAX_ROWS_PER_BYTE);
    let contents = bytes::Bytes::from_owner(bytes);
    let parsed = footer.of(&contents, wanted.has_original_types)?;
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(contents, parsed);
    let metadata = parquet_metadata(builder.metadata().file_metadata());

    let columns = column_indices(builder.schema(), wanted.columns);
    let projection = ProjectionMask::roots(builder.parquet_schema(), columns);
    let groups = builder.metadata().row_groups();
    let wanted_groups: Vec<usize> = (0..groups.len())
        .filter(|index| !wanted.rows.excludes(&groups[*index]))
        .collect();
    // The reader makes room for a whole batch, and a small binary's texts would each keep that.
    let wanted_rows = total(wanted_groups.iter().map(|index| groups[*index].num_rows()));
    let batch_rows = wanted_rows.clamp(1, READ_BATCH_ROWS as i64) as usize;
    let reader = builder
        .with_row_groups(wanted_groups)
        .with_projection(projection)
        .with_batch_size(batch_rows)
        .build()?;

    Ok(DecodedTable {
        schema: reader.schema(),
        batches: Box::new(limited_batches(reader, max_rows)),
        metadata,
    })
}

fn parquet_metadata(file: &FileMetaData) -> Vec<(String, String)> {
    let pairs = file.key_value_metadata().into_iter().flatten();
    pairs
        .filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?)))
        .collect()
}

fn column_indices(schema: &SchemaRef, columns: Option<&[&str]>) -> Vec<usize> {
    let mut indices = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        if columns.is_none_or(|names| names.contains(&field.name().as_str())) {
            indices.push(index);
        }
    }
    indices
}

fn limited_batches(
    reader: ParquetRecordBatchReader,
    max_rows: usize,
) -> impl Iterator<Item = DecodeResult<RecordBatch>> {
    let mut rows = 0;
    reader.map(move |batch| {
        let batch = batch?;
        rows += batch.num_rows();
        if rows > max_rows {
            let cause =
                format!("it claims more than {MAX_ROWS_PER_BYTE} rows for each of its bytes");
            return Err(cause.into());
        }
        Ok(batch)
    })
}
