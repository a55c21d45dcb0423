//! Turns columns back into a struct declared with [`table!`](crate::table).

use std::borrow::Cow;

use crate::row::Row;
use crate::{Address, Counter, CounterColumns, Counters, KnownCounters};

/// Stands for null among whole numbers, since an `Option<i128>` would double their memory.
pub const NULL: i128 = i128::MIN;

/// The cells of one column of a batch, whatever type the file gave it.
#[expect(missing_docs, reason = "the names say it all")]
pub enum Cells<'table> {
    Numbers(Vec<i128>),
    Floats(Vec<Option<f64>>),
    Texts(Vec<Option<&'table str>>),
    Bytes(Vec<Option<&'table [u8]>>),
    /// The column was not asked for. It reads as null or, if it cannot be null, as blank.
    LeftOut,
}

/// Takes the cells of one row, in the order of the declaration.
pub struct Cursor<'cells, 'table> {
    columns: &'cells [Cells<'table>],
    row: usize,
    taken: usize,
}

/// A cell that its column cannot hold.
pub struct BadCell {
    /// Its column's position in the declaration.
    pub column: usize,
    /// Its value as text; `None` for a null.
    pub value: Option<String>,
}

/// What reading a cell, a field or a row gives.
pub type Outcome<T> = Result<T, BadCell>;

/// A row that can be read from a table, whose texts it may borrow. [`table!`](crate::table)
/// implements it.
pub trait ReadRow<'table>: Row {
    #[doc(hidden)]
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Self>;
}

/// The type of a field: a [`ReadCell`], or an `Option` of one. Pairs of fields are fields too.
pub trait ReadField<'table>: Sized {
    /// Takes the field's cells.
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Self>;
}

/// The type of a cell that is not null.
pub trait ReadCell<'table>: Sized {
    /// Takes a cell. `None` is null.
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Option<Self>>;

    /// What a column that was left out reads as, if it can be left out.
    fn blank() -> Option<Self> {
        None
    }
}

impl<'cells, 'table> Cursor<'cells, 'table> {
    /// `columns` are those of the row's declaration.
    pub fn new(columns: &'cells [Cells<'table>], row: usize) -> Self {
        Self {
            columns,
            row,
            taken: 0,
        }
    }

    #[inline]
    fn take(&mut self) -> &'cells Cells<'table> {
        self.taken += 1;
        &self.columns[self.taken - 1]
    }

    #[cold]
    fn refuse(&self, value: Option<String>) -> BadCell {
        BadCell {
            column: self.taken - 1,
            value,
        }
    }

    #[inline]
    fn number<T>(&mut self, convert: impl Fn(i128) -> Option<T>) -> Outcome<Option<T>> {
        let number = match self.take() {
            Cells::Numbers(numbers) if numbers[self.row] != NULL => numbers[self.row],
            _ => return Ok(None),
        };
        match convert(number) {
            Some(value) => Ok(Some(value)),
            None => Err(self.refuse(Some(number.to_string()))),
        }
    }

    #[inline]
    fn text(&mut self) -> Option<&'table str> {
        match self.take() {
            Cells::Texts(texts) => texts[self.row],
            _ => None,
        }
    }

    /// An empty label is a null that went through CSV.
    #[inline]
    pub(crate) fn label<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Outcome<Option<T>> {
        let Some(label) = self.text().filter(|label| !label.is_empty()) else {
            return Ok(None);
        };
        match parse(label) {
            Some(value) => Ok(Some(value)),
            None => Err(self.refuse(Some(format!("{label:?}")))),
        }
    }
}

impl<'table, T: ReadCell<'table>> ReadField<'table> for T {
    #[inline]
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Self> {
        if let Some(value) = <T as ReadCell>::read(cursor)? {
            return Ok(value);
        }
        let is_left_out = matches!(cursor.columns[cursor.taken - 1], Cells::LeftOut);
        T::blank()
            .filter(|_| is_left_out)
            .ok_or_else(|| cursor.refuse(None))
    }
}

impl<'table, T: ReadCell<'table>> ReadField<'table> for Option<T> {
    #[inline]
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Self> {
        <T as ReadCell>::read(cursor)
    }
}

impl<'table, First: ReadField<'table>, Rest: ReadField<'table>> ReadField<'table>
    for (First, Rest)
{
    #[inline]
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Self> {
        Ok((First::read(cursor)?, Rest::read(cursor)?))
    }
}

impl ReadField<'_> for () {
    #[inline]
    fn read(_: &mut Cursor) -> Outcome<Self> {
        Ok(())
    }
}

/// Implements [`ReadCell`] for a type that some whole numbers convert to.
macro_rules! number_cell {
    ($type:ty, $convert:expr) => {
        impl ReadCell<'_> for $type {
            #[inline]
            fn read(cursor: &mut Cursor) -> Outcome<Option<Self>> {
                cursor.number($convert)
            }

            fn blank() -> Option<Self> {
                Some(Self::default())
            }
        }
    };
}

number_cell!(i64, |number| number.try_into().ok());
number_cell!(u64, |number| number.try_into().ok());
number_cell!(i32, |number| number.try_into().ok());
number_cell!(u32, |number| number.try_into().ok());
number_cell!(bool, |number| Some(number != 0));
// An engine without unsigned numbers writes a high address as a negative one.
number_cell!(Address, |number| Some(Address(number as u64)));

/// Implements [`ReadCell`] for a type of text.
macro_rules! text_cell {
    ($type:ty) => {
        impl<'table> ReadCell<'table> for $type {
            #[inline]
            fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Option<Self>> {
                Ok(cursor.text().map(Into::into))
            }

            fn blank() -> Option<Self> {
                Some(Self::default())
            }
        }
    };
}

text_cell!(&'table str);
text_cell!(Cow<'table, str>);
text_cell!(String);

impl ReadCell<'_> for f64 {
    fn read(cursor: &mut Cursor) -> Outcome<Option<Self>> {
        match cursor.take() {
            Cells::Floats(floats) => Ok(floats[cursor.row]),
            _ => Ok(None),
        }
    }
}

impl<'table> ReadCell<'table> for &'table [u8] {
    fn read(cursor: &mut Cursor<'_, 'table>) -> Outcome<Option<Self>> {
        match cursor.take() {
            Cells::Bytes(bytes) => Ok(bytes[cursor.row]),
            _ => Ok(None),
        }
    }
}

/// Null if the instructions are.
impl ReadCell<'_> for CounterColumns {
    fn read(cursor: &mut Cursor) -> Outcome<Option<Self>> {
        let mut counters = Counters::default();
        let mut is_known = [false; Counter::ALL.len()];
        let mut has_zeros = false;
        for &counter in Counter::ALL {
            if let Some(value) = <i64 as ReadCell>::read(cursor)? {
                counters.add(counter, value);
                is_known[counter as usize] = true;
                has_zeros |= value == 0;
            }
        }
        let known = KnownCounters {
            counters: &counters,
            has_mispredicts: is_known[Counter::Mispredicts as usize],
            has_zeros,
        };
        Ok(is_known[Counter::Instructions as usize].then(|| known.into()))
    }
}
