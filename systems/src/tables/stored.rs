//! Reads tables back, whichever engine wrote them last and whatever types it chose.

use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, SchemaRef};
use dynoscope_schemas::SCHEMA_VERSION;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::contain::contain;
use super::{Format, TABLE_KEY, VERSION_KEY};
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result};

/// Rows that one byte of a file may stand for. Run-length encoding lets a tiny file claim billions.
const ROWS_PER_BYTE: usize = 1_000;

pub struct StoredTable {
    path: PathBuf,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// The table that dynoscope wrote it as, if it did.
    pub(super) own_name: Option<String>,
}

/// A column of whole numbers.
pub struct Numbers(Vec<i128>);

/// A column of text.
pub struct Texts<'a>(Vec<Option<&'a str>>);

const NULL: i128 = i128::MIN;

impl Numbers {
    pub fn nulls(rows: usize) -> Self {
        Self(vec![NULL; rows])
    }

    pub fn get(&self, row: usize) -> Option<i128> {
        Some(self.0[row]).filter(|value| *value != NULL)
    }

    pub fn int(&self, row: usize) -> Option<i64> {
        self.get(row)
            .map(|value| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// 0 for null.
    pub fn address(&self, row: usize) -> u64 {
        self.get(row).unwrap_or(0) as u64
    }
}

impl<'a> Texts<'a> {
    pub fn nulls(rows: usize) -> Self {
        Self(vec![None; rows])
    }

    /// An empty string is a null that went through CSV.
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.0[row].filter(|text| !text.is_empty())
    }

    /// Empty for null.
    pub fn text(&self, row: usize) -> &'a str {
        self.0[row].unwrap_or_default()
    }
}

impl StoredTable {
    /// One table of an output folder, with only the columns named.
    pub fn open(folder: &Path, name: &str, columns: &[&str]) -> Result<Self> {
        let mut paths = Format::ALL
            .into_iter()
            .map(|format| folder.join(name).with_extension(format.extension()));
        let Some(path) = paths.find(|path| path.is_file()) else {
            let cause = if folder.is_dir() {
                format!("this folder has no `{name}` table")
            } else {
                "this is no folder".to_owned()
            };
            return Err(Error::in_file(
                folder,
                cause,
                "name an output folder of `dynoscope analyze` or `dynoscope record`",
            ));
        };
        Self::from_bytes(&path, Input::from(&path).open()?, Some(columns))
    }

    pub(crate) fn from_bytes(path: &Path, bytes: Bytes, columns: Option<&[&str]>) -> Result<Self> {
        let unreadable = |cause| {
            Error::in_file(
                path,
                format_args!("this table cannot be read: {cause}"),
                "write it again, with snappy, zstd or no compression",
            )
        };
        let (schema, metadata, batches) =
            contain(|| read(bytes, columns).map_err(|error| error.to_string()))
                .map_err(unreadable)?;
        let value_of = |wanted: &str| {
            metadata
                .iter()
                .find(|(key, _)| key == wanted)
                .map(|(_, value)| value.clone())
        };
        if let Some(version) = value_of(VERSION_KEY)
            .filter(|version| version.parse().is_ok_and(|it: u32| it > SCHEMA_VERSION))
        {
            let cause = format!(
                "it has schema version {version}, and this dynoscope reads up to {SCHEMA_VERSION}"
            );
            return Err(Error::in_file(path, cause, "use a newer dynoscope"));
        }
        Ok(Self {
            path: path.to_owned(),
            schema,
            batches,
            own_name: value_of(TABLE_KEY),
        })
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn has(&self, column: &str) -> bool {
        self.schema.index_of(column).is_ok()
    }

    /// DuckDB writes a sum as a double, and Spark an unsigned number as a decimal.
    pub fn numbers(&self, column: &str) -> Result<Numbers> {
        fn widen<T: ArrowPrimitiveType>(
            array: &dyn Array,
            convert: impl Fn(T::Native) -> Option<i128>,
        ) -> Option<Vec<i128>> {
            array
                .as_primitive::<T>()
                .iter()
                .map(|value| value.map_or(Some(NULL), &convert))
                .collect()
        }
        let whole = |value: f64| {
            (value.fract() == 0.0)
                .then_some(value as i128)
                .or(value.is_nan().then_some(NULL))
        };
        let unscale = |value: i128, scale: i8| {
            10_i128
                .checked_pow(scale.try_into().ok()?)
                .filter(|unit| value % unit == 0)
                .map(|unit| value / unit)
        };
        let convert = |array: &dyn Array| match *array.data_type() {
            DataType::Null => Some(vec![NULL; array.len()]),
            DataType::Boolean => Some(
                array
                    .as_boolean()
                    .iter()
                    .map(|value| value.map_or(NULL, i128::from))
                    .collect(),
            ),
            DataType::Int8 => widen::<Int8Type>(array, |it| Some(it.into())),
            DataType::Int16 => widen::<Int16Type>(array, |it| Some(it.into())),
            DataType::Int32 => widen::<Int32Type>(array, |it| Some(it.into())),
            DataType::Int64 => widen::<Int64Type>(array, |it| Some(it.into())),
            DataType::UInt8 => widen::<UInt8Type>(array, |it| Some(it.into())),
            DataType::UInt16 => widen::<UInt16Type>(array, |it| Some(it.into())),
            DataType::UInt32 => widen::<UInt32Type>(array, |it| Some(it.into())),
            DataType::UInt64 => widen::<UInt64Type>(array, |it| Some(it.into())),
            DataType::Float64 => widen::<Float64Type>(array, whole),
            DataType::Decimal32(_, scale) => {
                widen::<Decimal32Type>(array, |it| unscale(it.into(), scale))
            }
            DataType::Decimal64(_, scale) => {
                widen::<Decimal64Type>(array, |it| unscale(it.into(), scale))
            }
            DataType::Decimal128(_, scale) => {
                widen::<Decimal128Type>(array, |it| unscale(it, scale))
            }
            _ => None,
        };
        self.column(column, "whole numbers", convert).map(Numbers)
    }

    pub fn floats(&self, column: &str) -> Result<Vec<Option<f64>>> {
        self.column(column, "doubles", |array| {
            Some(array.as_primitive_opt::<Float64Type>()?.iter().collect())
        })
    }

    pub fn texts(&self, column: &str) -> Result<Texts<'_>> {
        fn convert(array: &dyn Array) -> Option<Vec<Option<&str>>> {
            match array.data_type() {
                DataType::Utf8 => Some(array.as_string::<i32>().iter().collect()),
                DataType::LargeUtf8 => Some(array.as_string::<i64>().iter().collect()),
                DataType::Utf8View => Some(array.as_string_view().iter().collect()),
                // A column of nulls alone often loses its type.
                _ => (array.logical_null_count() == array.len()).then(|| vec![None; array.len()]),
            }
        }
        self.column(column, "text", convert).map(Texts)
    }

    fn column<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        convert: impl Fn(&'a dyn Array) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let wrong = |cause: String| {
            Error::in_file(
                &self.path,
                cause,
                "see `dynoscope schema` for the columns of each table",
            )
        };
        let index = self
            .schema
            .index_of(name)
            .map_err(|_| wrong(format!("this table has no column `{name}`")))?;
        let mut values = Vec::with_capacity(self.rows());
        for batch in &self.batches {
            let found = self.schema.field(index).data_type();
            values.extend(convert(batch.column(index)).ok_or_else(|| {
                wrong(format!(
                    "column `{name}` ({found}) does not hold {expected}"
                ))
            })?);
        }
        Ok(values)
    }
}

type Contents = (SchemaRef, Vec<(String, String)>, Vec<RecordBatch>);

fn read(bytes: Bytes, columns: Option<&[&str]>) -> Result<Contents, Box<dyn std::error::Error>> {
    let (most_rows, is_wanted) = (bytes.len().saturating_mul(ROWS_PER_BYTE), |name: &str| {
        columns.is_none_or(|it| it.contains(&name))
    });
    if bytes.starts_with(b"ARROW1") {
        // A file is its magic, then a stream whose framing can be checked, then an index that we do not need.
        let stream = bytes
            .windows(4)
            .take(128)
            .position(|window| window == [0xff; 4])
            .ok_or("it has no schema")?;
        let (schema, batches) =
            super::external::read_stream(&mut &bytes[stream..], columns != Some(&[]))?;
        let metadata = schema
            .metadata()
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        return Ok((schema, metadata, batches));
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(
        bytes::Bytes::from_owner(bytes),
        options,
    )?;
    let pairs = builder
        .metadata()
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let metadata = pairs
        .filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?)))
        .collect();
    let roots: Vec<usize> = builder
        .schema()
        .fields()
        .iter()
        .enumerate()
        .filter(|(_, it)| is_wanted(it.name()))
        .map(|(at, _)| at)
        .collect();
    let (is_empty, mask) = (
        roots.is_empty(),
        ProjectionMask::roots(builder.parquet_schema(), roots),
    );
    let reader = builder
        .with_projection(mask)
        .with_batch_size(1 << 15)
        .build()?;
    let (schema, mut batches, mut rows) = (reader.schema(), Vec::new(), 0);
    for batch in reader.take_while(|_| !is_empty) {
        batches.push(batch?);
        rows += batches[batches.len() - 1].num_rows();
        if rows > most_rows {
            return Err(
                format!("it claims more than {ROWS_PER_BYTE} rows for each of its bytes").into(),
            );
        }
    }
    Ok((schema, metadata, batches))
}
