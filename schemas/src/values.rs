//! Collects the cells of one column of a batch, and makes an Arrow array of them.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, BooleanBufferBuilder, LargeStringBuilder};
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, DictionaryArray, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

/// The cache of borrowed texts has two to this power slots.
const CACHE_BITS: u32 = 10;

/// 2^64 divided by the golden ratio, which spreads nearby addresses over the cache.
const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The cells of one column, with a variant for each type that a column can be declared with.
#[expect(missing_docs, reason = "the variants are named after Arrow's types")]
pub enum Values {
    Boolean(Scalars<bool>),
    Int32(Scalars<i32>),
    UInt32(Scalars<u32>),
    Int64(Scalars<i64>),
    UInt64(Scalars<u64>),
    Float64(Scalars<f64>),
    Utf8(TextBuilder),
    Binary(BinaryBuilder),
}

impl Values {
    pub(crate) fn with_capacity(data_type: &DataType, rows: usize) -> Self {
        match data_type {
            DataType::Boolean => Self::Boolean(Scalars::with_capacity(rows)),
            DataType::Int32 => Self::Int32(Scalars::with_capacity(rows)),
            DataType::UInt32 => Self::UInt32(Scalars::with_capacity(rows)),
            DataType::Int64 => Self::Int64(Scalars::with_capacity(rows)),
            DataType::UInt64 => Self::UInt64(Scalars::with_capacity(rows)),
            DataType::Float64 => Self::Float64(Scalars::with_capacity(rows)),
            DataType::Utf8 => Self::Utf8(TextBuilder::with_capacity(rows)),
            DataType::Binary => Self::Binary(BinaryBuilder::with_capacity(rows, 0)),
            other => unreachable!("no field type declares a column of {other}"),
        }
    }

    pub(crate) fn finish(self) -> ArrayRef {
        match self {
            Self::Boolean(cells) => Arc::new(cells.into_booleans()),
            Self::Int32(cells) => Arc::new(cells.into_numbers::<Int32Type>()),
            Self::UInt32(cells) => Arc::new(cells.into_numbers::<UInt32Type>()),
            Self::Int64(cells) => Arc::new(cells.into_numbers::<Int64Type>()),
            Self::UInt64(cells) => Arc::new(cells.into_numbers::<UInt64Type>()),
            Self::Float64(cells) => Arc::new(cells.into_numbers::<Float64Type>()),
            Self::Utf8(builder) => builder.finish(),
            Self::Binary(mut builder) => Arc::new(builder.finish()),
        }
    }
}

/// Numbers or booleans. Arrow's builders take a call and a bit of a bitmap for each cell, which is
/// most of the cost of a row.
pub struct Scalars<T> {
    /// A null has the default.
    values: Vec<T>,
    null_rows: Vec<usize>,
}

impl<T: Default> Scalars<T> {
    fn with_capacity(rows: usize) -> Self {
        Self {
            values: Vec::with_capacity(rows),
            null_rows: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: Option<T>) {
        if value.is_none() {
            self.null_rows.push(self.values.len());
        }
        self.values.push(value.unwrap_or_default());
    }

    fn nulls(&self) -> Option<NullBuffer> {
        if self.null_rows.is_empty() {
            return None;
        }
        let mut is_valid = BooleanBufferBuilder::new(self.values.len());
        is_valid.append_n(self.values.len(), true);
        for &row in &self.null_rows {
            is_valid.set_bit(row, false);
        }
        Some(is_valid.finish().into())
    }

    fn into_numbers<Type: ArrowPrimitiveType<Native = T>>(self) -> PrimitiveArray<Type>
    where
        T: ArrowNativeType,
    {
        let nulls = self.nulls();
        PrimitiveArray::new(self.values.into(), nulls)
    }
}

impl Scalars<bool> {
    fn into_booleans(self) -> BooleanArray {
        BooleanArray::new(
            BooleanBuffer::collect_bool(self.values.len(), |row| self.values[row]),
            self.nulls(),
        )
    }
}

/// Builds a dictionary array with `UInt32` keys and `LargeUtf8` values, which may repeat.
///
/// Arrow's own dictionary builder hashes the text of every cell. Most cells borrow one of a few
/// labels or names, and this builder recognises those by their address, without reading them. The
/// Parquet writer then hashes each value of the dictionary once, and removes the repeats.
pub struct TextBuilder {
    keys: Scalars<u32>,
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
            keys: Scalars::with_capacity(rows),
            texts: LargeStringBuilder::with_capacity(0, 0),
            borrowed: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn append_null(&mut self) {
        self.keys.push(None);
    }

    /// Appends a text whose memory may later hold another text.
    pub(crate) fn append_owned(&mut self, text: &str) {
        let key = self.add_to_dictionary(text);
        self.keys.push(Some(key));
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
        self.keys.push(Some(key));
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
        Arc::new(DictionaryArray::new(
            self.keys.into_numbers::<UInt32Type>(),
            texts,
        ))
    }
}
