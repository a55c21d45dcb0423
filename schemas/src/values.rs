//! One column of a batch while its rows come in, in a form from which both Arrow and Parquet are quickly made.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use arrow_schema::DataType;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

const RECENT_BITS: u32 = 10;

/// The cells of one column.
#[derive(Default)]
pub struct Values {
    /// For each cell that is not null, its bits; for text, its position in [`Self::texts`].
    pub words: Vec<u64>,
    /// The rows that are null, in order.
    pub nulls: Vec<usize>,
    text: String,
    ends: Vec<usize>,
    /// A hash of each distinct text, and its position.
    positions: HashTable<(u64, u64)>,
    /// The address, length and position of borrowed texts seen lately.
    recent: Vec<(usize, usize, u64)>,
}

impl Values {
    /// How many cells there are.
    #[inline]
    pub fn rows(&self) -> usize {
        self.words.len() + self.nulls.len()
    }

    /// The distinct texts, in the order in which they first came.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len()).map(|position| text_at(&self.text, &self.ends, position as u64))
    }

    #[inline]
    pub(crate) fn push(&mut self, word: Option<u64>) {
        match word {
            Some(word) => self.words.push(word),
            None => self.nulls.push(self.rows()),
        }
    }

    pub(crate) fn intern(&mut self, text: &str) -> u64 {
        let hash = FxBuildHasher.hash_one(text);
        let is_equal = |known: &(u64, u64)| {
            known.0 == hash && text_at(&self.text, &self.ends, known.1) == text
        };
        let entry = self
            .positions
            .entry(hash, is_equal, |known| known.0)
            .or_insert_with(|| {
                self.text.push_str(text);
                self.ends.push(self.text.len());
                (hash, self.ends.len() as u64 - 1)
            });
        entry.get().1
    }

    /// A row's borrows last as long as its batch, so the same address means the same text, unread.
    #[inline]
    pub(crate) fn intern_borrowed(&mut self, text: &str) -> u64 {
        let place = (text.as_ptr().addr(), text.len());
        let slot =
            ((place.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize;
        if self
            .recent
            .get(slot)
            .is_none_or(|known| (known.0, known.1) != place)
        {
            self.remember(slot, text);
        }
        self.recent[slot].2
    }

    #[cold]
    fn remember(&mut self, slot: usize, text: &str) {
        self.recent.resize(1 << RECENT_BITS, (0, 0, 0));
        self.recent[slot] = (text.as_ptr().addr(), text.len(), self.intern(text));
    }

    /// As an Arrow array of the column's type.
    pub fn array(&self, data_type: &DataType) -> ArrayRef {
        match data_type {
            DataType::Utf8 => {
                let text_of = |position: u64| text_at(&self.text, &self.ends, position);
                let bytes = self
                    .words
                    .iter()
                    .map(|position| text_of(*position).len())
                    .sum();
                let mut builder = StringBuilder::with_capacity(self.rows(), bytes);
                builder.extend(self.cells().map(|cell| cell.map(text_of)));
                Arc::new(builder.finish())
            }
            DataType::Boolean => Arc::new(BooleanArray::from_iter(
                self.cells().map(|cell| Some(cell? != 0)),
            )),
            DataType::Float64 => self.numbers::<Float64Type>(f64::from_bits),
            DataType::Int32 => self.numbers::<Int32Type>(|word| word as i32),
            DataType::UInt32 => self.numbers::<UInt32Type>(|word| word as u32),
            DataType::Int64 => self.numbers::<Int64Type>(|word| word as i64),
            _ => self.numbers::<UInt64Type>(|word| word),
        }
    }

    fn numbers<T: ArrowPrimitiveType>(&self, convert: impl Fn(u64) -> T::Native) -> ArrayRef {
        Arc::new(match self.nulls.is_empty() {
            true => PrimitiveArray::<T>::from_iter_values(self.words.iter().copied().map(convert)),
            false => self.cells().map(|cell| cell.map(&convert)).collect(),
        })
    }

    fn cells(&self) -> impl Iterator<Item = Option<u64>> {
        let (mut words, mut nulls) = (self.words.iter().copied(), self.nulls.iter().peekable());
        (0..self.rows()).map(move |row| {
            if nulls.next_if_eq(&&row).is_some() {
                None
            } else {
                words.next()
            }
        })
    }
}

#[inline]
fn text_at<'a>(text: &'a str, ends: &[usize], position: u64) -> &'a str {
    let position = position as usize;
    &text[position.checked_sub(1).map_or(0, |before| ends[before])..ends[position]]
}
