//! Encodes a Parquet column that has the same text in every row.
//!
//! The general writer looks at each row. The id columns are such, and every table has two.

use std::io;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// One row group's part of the column: a dictionary of one text, and one run of its index.
pub struct ConstantColumn {
    pub pages: Bytes,
    pub description: ColumnCloseResult,
}

impl ConstantColumn {
    /// `column` must be one of text that is never null.
    pub fn new(column: ColumnDescPtr, text: &str, rows: usize) -> Result<Self> {
        let mut pages = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut pages);
        writer.write_page(uncompressed(dictionary_page(text)))?;
        let data = writer.write_page(uncompressed(data_page(rows)?))?;
        let pages = Bytes::from(pages.into_inner()?);

        let metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE_DICTIONARY])
            .set_num_values(rows as i64)
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(pages.len() as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64)
            .set_statistics(statistics(text))
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Self { pages, description })
    }
}

fn uncompressed(page: Page) -> CompressedPage {
    let size = page.buffer().len();
    CompressedPage::new(page, size)
}

/// A plain text is its length in four bytes, and then its own bytes.
fn dictionary_page(text: &str) -> Page {
    let length = (text.len() as u32).to_le_bytes();
    Page::DictionaryPage {
        buf: [&length, text.as_bytes()].concat().into(),
        num_values: 1,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    }
}

/// The width of an index in bits comes first. A run is twice its length as a varint, and then the
/// index that it repeats.
fn data_page(rows: usize) -> Result<Page> {
    const INDEX_BITS: u8 = 1;
    const INDEX: u8 = 0;

    let mut bytes = vec![INDEX_BITS];
    // Protocol buffers have the same varints.
    prost::encode_length_delimiter(2 * rows, &mut bytes).map_err(io::Error::from)?;
    bytes.push(INDEX);
    Ok(Page::DataPage {
        buf: bytes.into(),
        num_values: rows as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })
}

/// With these, a reader skips the row groups of other runs and binaries.
fn statistics(text: &str) -> Statistics {
    let bound = Some(ByteArray::from(text));
    let distinct_count = None;
    let null_count = Some(0);
    let uses_deprecated_fields = false;
    Statistics::byte_array(
        bound.clone(),
        bound,
        distinct_count,
        null_count,
        uses_deprecated_fields,
    )
}
