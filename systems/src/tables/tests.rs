//! Tests that follow rows from [`Tables`](super::Tables) into Parquet and Arrow.

use std::borrow::Cow;
use std::env;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    UInt32Array, UInt64Array,
};
use bytes::Bytes;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::{Address, table};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use rayon::ThreadPoolBuilder;

use super::{BATCH_ROWS, Output};
use crate::core::Diagnostics;

table! {
    /// A column of each type.
    struct EveryTypeRow as "every_type" {
        unsigned: u64,
        signed: Option<i64>,
        narrow: Option<i32>,
        narrow_unsigned: u32,
        real: Option<f64>,
        flag: Option<bool>,
        label: Option<&'static str>,
        text: String,
        either: Cow<'static, str>,
        no_text: Option<String>,
        no_number: Option<i64>,
    }
}

table! {
    /// An unsigned and a signed column, for their statistics.
    struct CountRow as "counts" {
        address: Address,
        count: Option<i64>,
    }
}

/// One table in both of its forms.
struct WrittenTable {
    parquet: Bytes,
    arrow: Vec<RecordBatch>,
}

fn write_table<R: Row>(rows: impl IntoIterator<Item = R>) -> WrittenTable {
    let keeps_batches = true;
    let output = Output::new("run".to_owned(), Some(&env::temp_dir()), keeps_batches);
    output.tables("binary", &Diagnostics::default()).write(rows);

    let name = R::declaration().name;
    let (_, arrow) = output.batches(name).unwrap();
    let mut parquet = Vec::new();
    output.take(name).unwrap().write(&mut parquet).unwrap();
    WrittenTable {
        parquet: parquet.into(),
        arrow,
    }
}

/// Over the rows, the differences in `unsigned` take every width from 0 to 64 bits. The labels
/// share one address, and differ only in length.
fn every_type_row(index: u64) -> EveryTypeRow {
    let noise = index
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(index as u32);
    let is_known = !noise.is_multiple_of(5);
    let label_length = [0, 1, 2, 4, 7][index as usize % 5];
    let either = if is_known {
        Cow::Borrowed("same")
    } else {
        Cow::Owned("same".to_owned())
    };
    EveryTypeRow {
        unsigned: noise.unbounded_shr((index / 512 % 65) as u32),
        signed: is_known.then_some([i64::MIN, i64::MAX, -1, 0][noise as usize % 4]),
        narrow: is_known.then_some(noise as i32),
        narrow_unsigned: noise as u32,
        real: is_known.then_some(index as f64 / -3.0),
        flag: is_known.then_some(noise & 8 == 0),
        label: is_known.then_some(&"größe"[..label_length]),
        text: (index % 20_000).to_string(),
        either,
        no_text: None,
        no_number: None,
    }
}

fn every_type_columns(length: u64) -> Vec<ArrayRef> {
    let rows = || (0..length).map(every_type_row);
    vec![
        Arc::new(StringArray::from_iter_values(rows().map(|_| "run"))),
        Arc::new(StringArray::from_iter_values(rows().map(|_| "binary"))),
        Arc::new(UInt64Array::from_iter_values(
            rows().map(|row| row.unsigned),
        )),
        Arc::new(Int64Array::from_iter(rows().map(|row| row.signed))),
        Arc::new(Int32Array::from_iter(rows().map(|row| row.narrow))),
        Arc::new(UInt32Array::from_iter_values(
            rows().map(|row| row.narrow_unsigned),
        )),
        Arc::new(Float64Array::from_iter(rows().map(|row| row.real))),
        Arc::new(BooleanArray::from_iter(rows().map(|row| row.flag))),
        Arc::new(StringArray::from_iter(rows().map(|row| row.label))),
        Arc::new(StringArray::from_iter_values(rows().map(|row| row.text))),
        Arc::new(StringArray::from_iter_values(rows().map(|row| row.either))),
        Arc::new(StringArray::new_null(length as usize)),
        Arc::new(Int64Array::new_null(length as usize)),
    ]
}

#[test]
fn parquet_and_arrow_hold_the_rows_that_were_written() {
    for length in [1, 9, 257, BATCH_ROWS + 7_000] {
        let written = write_table((0..length as u64).map(every_type_row));
        let expected = every_type_columns(length as u64);

        let mut reader = ParquetRecordBatchReader::try_new(written.parquet, length).unwrap();
        let from_parquet = reader.next().unwrap().unwrap();
        assert!(
            from_parquet.columns() == expected,
            "Parquet of {length} rows"
        );

        let mut offset = 0;
        for batch in &written.arrow {
            let expected_batch = from_parquet.slice(offset, batch.num_rows());
            assert!(
                batch.columns() == expected_batch.columns(),
                "Arrow of {length} rows"
            );
            offset += batch.num_rows();
        }
        assert_eq!(offset, length);
    }
}

#[test]
fn numbers_at_the_edge_of_each_width_are_held_whole() {
    let edges = [8, 16, 32, 63].into_iter().map(|bits| 1_u64 << bits);
    for number in edges.flat_map(|edge| [edge - 1, edge, edge.wrapping_neg()]) {
        let counts = [Some(1), None, Some(number.cast_signed())];
        let written = write_table(counts.map(|count| CountRow {
            address: Address(number),
            count,
        }));

        let expected: [ArrayRef; 2] = [
            Arc::new(UInt64Array::from(vec![number; 3])),
            Arc::new(Int64Array::from_iter(counts)),
        ];
        assert_eq!(written.arrow[0].columns()[2..], expected);
    }
}

#[test]
fn parquet_is_the_same_for_any_number_of_threads() {
    let write_with = |threads| {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let rows = (0..3 * BATCH_ROWS as u64).map(every_type_row);
        pool.install(|| write_table(rows).parquet)
    };
    assert!(write_with(1) == write_with(4));
}

/// The second of three row groups crosses 2^63, where signed order would swap its bounds.
#[test]
fn each_row_group_has_the_bounds_of_its_rows() {
    let group_rows = BATCH_ROWS as u64;
    let first_address = (1 << 63) - group_rows * 3 / 2;
    let written = write_table((0..3 * group_rows).map(|index| CountRow {
        address: Address(first_address + index),
        count: (index % 4 != 1).then_some(10 - index as i64),
    }));

    let reader = ParquetRecordBatchReaderBuilder::try_new(written.parquet).unwrap();
    let row_groups = reader.metadata().row_groups();
    assert_eq!(row_groups.len(), 3);
    for (position, row_group) in row_groups.iter().enumerate() {
        let first = position as u64 * group_rows;
        let last = first + group_rows - 1;

        let addresses = integer_bounds(row_group, "address").map(i64::cast_unsigned);
        assert_eq!(addresses, [first_address + first, first_address + last]);
        let counts = integer_bounds(row_group, "count");
        assert_eq!(counts, [10 - last as i64, 10 - first as i64]);
        let null_counts = statistics(row_group, "count").null_count_opt();
        assert_eq!(null_counts, Some(group_rows / 4));

        assert_eq!(text_bounds(row_group, "run_id"), [b"run"; 2]);
        assert_eq!(text_bounds(row_group, "binary_id"), [b"binary"; 2]);
    }
}

fn statistics<'a>(row_group: &'a RowGroupMetaData, column: &str) -> &'a Statistics {
    let mut chunks = row_group.columns().iter();
    let chunk = chunks.find(|chunk| chunk.column_descr().name() == column);
    chunk.unwrap().statistics().unwrap()
}

/// The minimum and the maximum, as Parquet stores them.
fn integer_bounds(row_group: &RowGroupMetaData, column: &str) -> [i64; 2] {
    let Statistics::Int64(bounds) = statistics(row_group, column) else {
        panic!("`{column}` has no 64-bit statistics");
    };
    [*bounds.min_opt().unwrap(), *bounds.max_opt().unwrap()]
}

fn text_bounds<'a>(row_group: &'a RowGroupMetaData, column: &str) -> [&'a [u8]; 2] {
    let bounds = statistics(row_group, column);
    [
        bounds.min_bytes_opt().unwrap(),
        bounds.max_bytes_opt().unwrap(),
    ]
}
