//! Collects the cells of one column of a batch in an Arrow builder.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, BooleanBuilder, Float64Builder, Int32Builder, Int64Builder,
    LargeStringBuilder, UInt32Builder, UInt64Builder,
};
use arrow_array::{ArrayRef, DictionaryArray};
use arrow_schema::DataType;

/// The cache of borrowed texts has two to this power slots.
const CACHE_BITS: u32 = 10;

/// 2^64 divided by the golden ratio, which spreads nearby addresses over the cache.
const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The cells of one column, with a variant for each type that a column can be declared with.
#[expect(missing_docs, reason = "the variants are named after Arrow's types")]
pub enum Values {
    Boolean(BooleanBuilder),
    Int32(Int32Builder),
    UInt32(UInt32Builder),
    Int64(Int64Builder),
    UInt64(UInt64Builder),
    Float64(Float64Builder),
    Utf8(TextBuilder),
    Binary(BinaryBuilder),
}

impl Values {
    pub(crate) fn with_capacity(data_type: &DataType, rows: usize) -> Self {
        match data_type {
            DataType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            DataType::Int32 => Self::Int32(Int32Builder::with_capacity(rows)),
            DataType::UInt32 => Self::UInt32(UInt32Builder::with_capacity(rows)),
            DataType::Int64 => Self::Int64(Int64Builder::with_capacity(rows)),
            DataType::UInt64 => Self::UInt64(UInt64Builder::with_capacity(rows)),
            DataType::Float64 => Self::Float64(Float64Builder::with_capacity(rows)),
            DataType::Utf8 => Self::Utf8(TextBuilder::with_capacity(rows)),
            DataType::Binary => Self::Binary(BinaryBuilder::with_capacity(rows, 0)),
            other => unreachable!("no field type declares a column of {other}"),
        }
    }

    pub(crate) fn finish(self) -> ArrayRef {
        match self {
            Self::Boolean(mut builder) => Arc::new(builder.finish()),
            Self::Int32(mut builder) => Arc::new(builder.finish()),
            Self::UInt32(mut builder) => Arc::new(builder.finish()),
            Self::Int64(mut builder) => Arc::new(builder.finish()),
            Self::UInt64(mut builder) => Arc::new(builder.finish()),
            Self::Float64(mut builder) => Arc::new(builder.finish()),
            Self::Utf8(builder) => builder.finish(),
            Self::Binary(mut builder) => Arc::new(builder.finish()),
        }
    }
}

/// Builds a dictionary array with `UInt32` keys and `LargeUtf8` values, which may repeat.
///
/// Arrow's own dictionary builder hashes the text of every cell. Most cells borrow one of a few
/// labels or names, and this builder recognises those by their address, without reading them. The
/// Parquet writer then hashes each value of the dictionary once, and removes the repeats.
pub struct TextBuilder {
    keys: UInt32Builder,
    texts: LargeStringBuilder,
    /// A direct-mapped cache, which stays empty until the first borrowed text.
    borrowed: Vec<BorrowedText>,
}

/// A borrowed text that is in the dictionary. The default matches no text, since none has address
/// 0.
#[derive(Clone, Copy, Default)]
struct BorrowedText {
    address: usize,
    length: usize,
    key: u32,
}

impl TextBuilder {
    fn with_capacity(rows: usize) -> Self {
        Self {
            keys: UInt32Builder::with_capacity(rows),
            texts: LargeStringBuilder::with_capacity(0, 0),
            borrowed: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn append_null(&mut self) {
        self.keys.append_null();
    }

    /// Appends a text whose memory may later hold another text.
    pub(crate) fn append_owned(&mut self, text: &str) {
        let key = self.add_to_dictionary(text);
        self.keys.append_value(key);
    }

    /// Appends a text that stays borrowed as long as this builder lives, so that the same address
    /// and length mean the same text.
    #[inline]
    pub(crate) fn append_borrowed(&mut self, text: &str) {
        let address = text.as_ptr().addr();
        let hash = (address as u64).wrapping_mul(FIBONACCI_MULTIPLIER);
        let slot = (hash >> (u64::BITS - CACHE_BITS)) as usize;

        let key = match self.borrowed.get(slot) {
            Some(cached) if cached.address == address && cached.length == text.len() => cached.key,
            _ => self.add_to_cache(slot, text),
        };
        self.keys.append_value(key);
    }

    #[cold]
    fn add_to_cache(&mut self, slot: usize, text: &str) -> u32 {
        let key = self.add_to_dictionary(text);
        self.borrowed
            .resize(1 << CACHE_BITS, BorrowedText::default());
        self.borrowed[slot] = BorrowedText {
            address: text.as_ptr().addr(),
            length: text.len(),
            key,
        };
        key
    }

    fn add_to_dictionary(&mut self, text: &str) -> u32 {
        let key = self.texts.len() as u32;
        self.texts.append_value(text);
        key
    }

    fn finish(mut self) -> ArrayRef {
        let texts = Arc::new(self.texts.finish());
        Arc::new(DictionaryArray::new(self.keys.finish(), texts))
    }
}
