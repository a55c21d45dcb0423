//! One Parquet column chunk from a column's values, in the encodings of `parquet-format`'s `Encodings.md`.
//!
//! The `parquet` crate frames the pages and writes the file. Its own encoders need every text copied to an array
//! and hashed again, which would be most of the cost of a table.

use std::cell::RefCell;
use std::sync::Arc;

use dynoscope_schemas::values::Values;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

pub type Chunk = (bytes::Bytes, ColumnCloseResult);

pub fn encode(column: &ColumnDescPtr, values: &Values) -> Result<Chunk> {
    let (words, mut page) = (&values.words, Vec::with_capacity(values.rows() * 2 + 64));
    if column.max_def_level() > 0 {
        put_levels(&mut page, values);
    }
    let encoding = match column.physical_type() {
        Type::BYTE_ARRAY if !words.is_empty() => {
            put_positions(&mut page, words, values.texts().len());
            return frame(
                column,
                values.rows(),
                &Vec::from_iter(values.texts()),
                Encoding::RLE_DICTIONARY,
                &page,
            );
        }
        Type::INT64 if !words.is_empty() => {
            put_deltas(&mut page, words);
            Encoding::DELTA_BINARY_PACKED
        }
        plain => {
            let bits = match plain {
                Type::BOOLEAN => 1,
                Type::INT32 => 32,
                _ => 64,
            };
            put_packed(&mut page, words, bits);
            Encoding::PLAIN
        }
    };
    frame(column, values.rows(), &[], encoding, &page)
}

/// A column that is never null and holds the same text in every row.
pub fn constant(column: &ColumnDescPtr, text: &str, rows: usize) -> Result<Chunk> {
    let mut page = vec![1];
    put_run(&mut page, rows, 0);
    frame(column, rows, &[text], Encoding::RLE_DICTIONARY, &page)
}

/// Seven bits to a byte, the lowest first.
fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_number(out, (number << 1 ^ number >> 63) as u64);
}

fn put_run(out: &mut Vec<u8>, length: usize, value: u8) {
    put_number(out, (length as u64) << 1);
    out.push(value);
}

/// Says that this many values follow packed, and returns how many bytes they take with their padding.
fn put_packed_header(out: &mut Vec<u8>, values: usize, bits: u32) -> usize {
    put_number(out, (values.div_ceil(8) as u64) << 1 | 1);
    values.div_ceil(8) * bits as usize
}

/// Each word must fit in `bits`.
#[inline]
fn put_packed(out: &mut Vec<u8>, words: &[u64], bits: u32) {
    let (mut pending, mut used) = (0_u64, 0);
    for &word in words {
        (pending, used) = (pending | word << used, used + bits);
        if used >= 64 {
            out.extend_from_slice(&pending.to_le_bytes());
            used -= 64;
            pending = word >> 1 >> (bits - used - 1);
        }
    }
    out.extend_from_slice(&pending.to_le_bytes()[..used.div_ceil(8) as usize]);
}

/// A bit for each row, set unless it is null, after their length in bytes.
fn put_levels(out: &mut Vec<u8>, values: &Values) {
    let mut levels = Vec::new();
    if values.nulls.is_empty() || values.words.is_empty() {
        put_run(&mut levels, values.rows(), values.nulls.is_empty().into());
    } else {
        let (length, start) = (
            put_packed_header(&mut levels, values.rows(), 1),
            levels.len(),
        );
        levels.resize(start + length, 0xff);
        values
            .nulls
            .iter()
            .for_each(|row| levels[start + row / 8] &= !(1 << (row % 8)));
    }
    out.extend((levels.len() as u32).to_le_bytes().iter().chain(&levels));
}

/// In whole bytes, in which zstd finds the repeats.
fn put_positions(out: &mut Vec<u8>, positions: &[u64], distinct: usize) {
    let bits = (distinct.ilog2() + 1).next_multiple_of(8);
    out.push(bits as u8);
    let end = put_packed_header(out, positions.len(), bits) + out.len();
    put_packed(out, positions, bits);
    out.resize(end, 0);
}

/// The first word, and then blocks of differences, each less the least of its block.
fn put_deltas(out: &mut Vec<u8>, words: &[u64]) {
    const BLOCK: usize = 256;
    const MINIBLOCK: usize = 64;
    [BLOCK, BLOCK / MINIBLOCK, words.len()]
        .into_iter()
        .for_each(|number| put_number(out, number as u64));
    put_signed(out, words[0] as i64);
    for (earlier, later) in words.chunks(BLOCK).zip(words[1..].chunks(BLOCK)) {
        let (mut deltas, mut least) = ([0; BLOCK], i64::MAX);
        for (delta, (earlier, later)) in deltas.iter_mut().zip(earlier.iter().zip(later)) {
            *delta = later.wrapping_sub(*earlier);
            least = least.min(*delta as i64);
        }
        deltas[..later.len()]
            .iter_mut()
            .for_each(|delta| *delta = delta.wrapping_sub(least as u64));
        let miniblocks = deltas.as_chunks::<MINIBLOCK>().0;
        let widths: [u8; BLOCK / MINIBLOCK] = std::array::from_fn(|at| {
            64 - miniblocks[at]
                .iter()
                .fold(0, |all, delta| all | delta)
                .leading_zeros() as u8
        });
        put_signed(out, least);
        out.extend_from_slice(&widths);
        for (miniblock, bits) in miniblocks.iter().zip(widths).filter(|(_, bits)| *bits > 0) {
            put_packed(out, miniblock, bits.into());
        }
    }
}

fn compress(page: &[u8]) -> Result<bytes::Bytes> {
    thread_local!(static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) });
    if i32::try_from(page.len()).is_err() {
        return Err(ParquetError::General(
            "a column holds over 2 GiB in one batch of rows; shorten its texts".into(),
        ));
    }
    COMPRESSOR.with_borrow_mut(|kept| {
        let mut compressor = kept
            .take()
            .map_or_else(|| zstd::bulk::Compressor::new(1), Ok)?;
        let compressed = compressor.compress(page)?;
        *kept = Some(compressor);
        Ok(compressed.into())
    })
}

/// The dictionary, if there is one, and a single page of data.
fn frame(
    column: &ColumnDescPtr,
    rows: usize,
    dictionary: &[&str],
    encoding: Encoding,
    data: &[u8],
) -> Result<Chunk> {
    let (mut sink, mut uncompressed) = (TrackedWrite::new(Vec::new()), 0);
    let mut write = |page: Page, size: usize| {
        let written =
            SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, size))?;
        uncompressed += written.uncompressed_size as i64;
        Ok::<_, ParquetError>(written.offset as i64)
    };
    let mut metadata = ColumnChunkMetaData::builder(Arc::clone(column));
    if !dictionary.is_empty() {
        let mut plain = Vec::with_capacity(dictionary.iter().map(|text| text.len() + 4).sum());
        for text in dictionary {
            plain.extend_from_slice(&(text.len() as u32).to_le_bytes());
            plain.extend_from_slice(text.as_bytes());
        }
        let (buf, num_values) = (compress(&plain)?, dictionary.len() as u32);
        let page = Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        metadata = metadata.set_dictionary_page_offset(Some(write(page, plain.len())?));
    }
    // With these a reader skips the row groups of other runs and binaries.
    if let ([only], 0) = (dictionary, column.max_def_level()) {
        let only = Some(ByteArray::from(*only));
        metadata = metadata.set_statistics(Statistics::byte_array(
            only.clone(),
            only,
            None,
            Some(0),
            false,
        ));
    }
    let page = Page::DataPage {
        buf: compress(data)?,
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let (data_offset, mut bytes) = (write(page, data.len())?, sink.into_inner()?);
    bytes.shrink_to_fit();
    let metadata = metadata
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_compression(Compression::ZSTD(Default::default()))
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(uncompressed)
        .set_data_page_offset(data_offset)
        .build()?;
    let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
    let (bloom_filter, column_index, offset_index) = (None, None, None);
    Ok((
        bytes.into(),
        ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter,
            column_index,
            offset_index,
        },
    ))
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, StringArray};
    use arrow_array::{UInt32Array, UInt64Array};
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;
    use crate::core::Diagnostics;
    use crate::tables::Output;

    dynoscope_schemas::table! {
        /// A column of each type.
        struct Sample as "samples" {
            unsigned: u64,
            signed: Option<i64>,
            narrow: Option<i32>,
            narrow_unsigned: u32,
            real: Option<f64>,
            flag: Option<bool>,
            label: Option<&'static str>,
            text: String,
            no_text: Option<String>,
            no_number: Option<i64>,
        }
    }

    /// Over the rows, differences take every width from 0 to 64 bits.
    fn sample(row: u64) -> Sample {
        let noise = row
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(row as u32);
        let known = !noise.is_multiple_of(5);
        Sample {
            unsigned: noise.checked_shr((row / 512 % 65) as u32).unwrap_or(0),
            signed: known.then_some([i64::MIN, i64::MAX, -1, 0][noise as usize % 4]),
            narrow: known.then_some(noise as i32),
            narrow_unsigned: noise as u32,
            real: known.then_some(row as f64 / -3.0),
            flag: known.then_some(noise & 8 == 0),
            label: known.then_some(&"größe"[..[0, 1, 2, 4, 7][row as usize % 5]]),
            text: (row % 20_000).to_string(),
            no_text: None,
            no_number: None,
        }
    }

    /// The reader is the `parquet` crate's. The lengths lie around a byte, a miniblock, a block and a row group.
    #[test]
    fn parquet_and_arrow_hold_the_rows_that_were_written() {
        for length in [1, 2, 7, 8, 9, 65, 66, 256, 257, 258, 40_000] {
            let (folder, diagnostics) = (std::env::temp_dir(), Diagnostics::default());
            let output = Output::new("run".to_owned(), Some(&folder), true);
            output
                .tables("binary", &diagnostics)
                .write((0..length).map(sample));
            let (kept, mut file) = (output.batches("samples").unwrap().1, Vec::new());
            output.take("samples").unwrap().write(&mut file).unwrap();
            let read = ParquetRecordBatchReader::try_new(bytes::Bytes::from(file), 1 << 20)
                .unwrap()
                .next();
            let rows = || (0..length).map(sample);
            let expected: [ArrayRef; 12] = [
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
                Arc::new(StringArray::new_null(length as usize)),
                Arc::new(Int64Array::new_null(length as usize)),
            ];
            assert!(
                read.unwrap().unwrap().columns() == expected,
                "Parquet of {length} rows"
            );
            let first_batch = expected.map(|column| column.slice(0, kept[0].num_rows()));
            assert!(kept[0].columns() == first_batch, "Arrow of {length} rows");
        }
    }
}
