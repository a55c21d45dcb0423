//! Turns a struct declared with [`table!`](crate::table) into columns.

use std::borrow::Cow;
use std::convert::identity;
use std::marker::PhantomData;
use std::slice::IterMut;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use crate::values::{TextBuilder, Values};
use crate::{Address, Counter, CounterColumns, Counters};

/// Declares a table: its name, its row type, and a description of each column.
///
/// A column is an `Address`, `i64`, `u64`, `i32`, `u32`, `f64`, `bool`, `String`, `&str` or
/// `&[u8]`, or an `Option` of one.
/// `run_id` and `binary_id` are added on export. The row type is also what reading gives.
#[macro_export]
macro_rules! table {
    (
        $(#[doc = $doc:literal])*
        $visibility:vis struct $row:ident $(<$lifetime:lifetime>)? as $name:literal {
            $($(#[doc = $column_doc:literal])* $column:ident : $type:ty),+ $(,)?
        }
    ) => {
        $(#[doc = $doc])*
        $visibility struct $row $(<$lifetime>)? {
            $($(#[doc = $column_doc])* pub $column: $type,)+
        }

        impl $(<$lifetime>)? $crate::row::Row for $row $(<$lifetime>)? {
            fn declaration() -> $crate::row::Declaration {
                let mut columns = ::std::vec::Vec::new();
                $(columns.extend(<$type as $crate::row::Cell>::columns(
                    stringify!($column).trim_start_matches("r#"),
                    concat!($($column_doc),*).trim(),
                ));)+
                $crate::row::Declaration { name: $name, description: concat!($($doc),*).trim(), columns }
            }

            #[inline]
            fn push_to(&self, columns: &mut [$crate::values::Values]) {
                let mut columns = columns.iter_mut();
                $(<$type as $crate::row::Cell>::push(::std::option::Option::Some(&self.$column), &mut columns);)+
            }
        }

        // One bound for all fields: bounds on both `&'a str` and `&'static str` would be ambiguous.
        impl<'table $(, $lifetime)?> $crate::read::ReadRow<'table> for $row $(<$lifetime>)?
        where
            $crate::nested_pairs!($($type),+): $crate::read::ReadField<'table>,
        {
            #[inline]
            fn read(cursor: &mut $crate::read::Cursor<'_, 'table>) -> $crate::read::Outcome<Self> {
                let $crate::nested_pairs!($($column),+) =
                    <$crate::nested_pairs!($($type),+) as $crate::read::ReadField<'table>>::read(cursor)?;
                ::std::result::Result::Ok(Self { $($column),+ })
            }
        }
    };
}

/// `a, b` as the type or pattern `(a, (b, ()))`.
#[doc(hidden)]
#[macro_export]
macro_rules! nested_pairs {
    () => { () };
    ($first:tt $(, $rest:tt)*) => { ($first, $crate::nested_pairs!($($rest),*)) };
}

/// A row of a table. [`table!`](crate::table) implements it.
pub trait Row: Sized + Send + Sync {
    #[doc(hidden)]
    fn declaration() -> Declaration;
    #[doc(hidden)]
    fn push_to(&self, columns: &mut [Values]);
}

/// A batch of one table's rows, held by column.
pub struct Rows<R> {
    data_types: Vec<DataType>,
    columns: Vec<Values>,
    is_empty: bool,
    /// The type is invariant in `R`, so what a row borrows stays borrowed while the batch lives.
    /// Text columns rely on that.
    row: PhantomData<fn(R) -> R>,
}

impl<R: Row> Rows<R> {
    /// An empty batch. `declaration` must be that of `R`.
    pub fn new(declaration: &Declaration) -> Self {
        let columns = declaration.columns.iter();
        let data_types: Vec<_> = columns.map(|column| column.data_type.clone()).collect();
        Self {
            columns: empty_columns(&data_types, 0),
            data_types,
            is_empty: true,
            row: PhantomData,
        }
    }

    /// Makes room for this many rows. It does nothing once a row has been added.
    pub fn reserve(&mut self, rows: usize) {
        if self.is_empty {
            self.columns = empty_columns(&self.data_types, rows);
        }
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &R) {
        self.is_empty = false;
        row.push_to(&mut self.columns);
    }

    /// The columns in the order of the declaration. A text column is a dictionary array, as
    /// [`TextBuilder`] describes.
    pub fn into_columns(self) -> Vec<ArrayRef> {
        self.columns.into_iter().map(Values::finish).collect()
    }
}

impl<R: Row> Extend<R> for Rows<R> {
    #[inline]
    fn extend<I: IntoIterator<Item = R>>(&mut self, rows: I) {
        for row in rows {
            self.push(&row);
        }
    }
}

fn empty_columns(data_types: &[DataType], capacity: usize) -> Vec<Values> {
    data_types
        .iter()
        .map(|data_type| Values::with_capacity(data_type, capacity))
        .collect()
}

/// A table's name and columns, without the two id columns.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Declaration {
    pub name: &'static str,
    pub description: &'static str,
    pub columns: Vec<Column>,
}

/// One column of a [`Declaration`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Column {
    pub name: &'static str,
    pub description: &'static str,
    pub data_type: DataType,
    pub nullable: bool,
}

impl Column {
    fn required(name: &'static str, description: &'static str, data_type: DataType) -> Self {
        Self {
            name,
            description,
            data_type,
            nullable: false,
        }
    }
}

/// The columns that every table starts with.
pub fn id_columns() -> [Column; 2] {
    [
        Column::required(
            "run_id",
            "Each recording has its own. It is a hash of the inputs, the labels and the start.",
            DataType::Utf8,
        ),
        Column::required(
            "binary_id",
            "The build id; a content hash if there is none, or if BOLT rewrote the file.",
            DataType::Utf8,
        ),
    ]
}

/// A field type that becomes one or more columns.
pub trait Cell {
    /// The columns of a field with this name and description.
    fn columns(name: &'static str, description: &'static str) -> Vec<Column>;

    /// Takes the field's columns off the front of `columns`, and adds a cell to each. `None` is
    /// null.
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>);
}

/// Implements [`Cell`] for a type that converts into a number or a boolean.
macro_rules! scalar_cell {
    ($type:ty, $data_type:ident, $convert:expr) => {
        impl Cell for $type {
            fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
                vec![Column::required(name, description, DataType::$data_type)]
            }

            #[inline(always)]
            fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
                if let Some(Values::$data_type(cells)) = columns.next() {
                    cells.push(value.copied().map($convert));
                }
            }
        }
    };
}

scalar_cell!(Address, UInt64, |Address(address)| address);
scalar_cell!(u64, UInt64, identity);
scalar_cell!(i64, Int64, identity);
scalar_cell!(u32, UInt32, identity);
scalar_cell!(i32, Int32, identity);
scalar_cell!(f64, Float64, identity);
scalar_cell!(bool, Boolean, identity);

/// Implements [`Cell`] for a text type, given the function that appends it to a [`TextBuilder`].
macro_rules! text_cell {
    ($type:ty, $append:path) => {
        impl Cell for $type {
            fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
                vec![Column::required(name, description, DataType::Utf8)]
            }

            #[inline(always)]
            fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
                if let Some(Values::Utf8(builder)) = columns.next() {
                    match value {
                        Some(text) => $append(builder, text),
                        None => builder.append_null(),
                    }
                }
            }
        }
    };
}

text_cell!(&str, TextBuilder::append_borrowed);
text_cell!(String, TextBuilder::append_owned);
text_cell!(Cow<'_, str>, append_cow);

#[inline]
#[expect(
    clippy::ptr_arg,
    reason = "the variant decides how the text is appended"
)]
fn append_cow(builder: &mut TextBuilder, text: &Cow<str>) {
    match text {
        Cow::Borrowed(text) => builder.append_borrowed(text),
        Cow::Owned(text) => builder.append_owned(text),
    }
}

impl Cell for &[u8] {
    fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
        vec![Column::required(name, description, DataType::Binary)]
    }

    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        if let Some(Values::Binary(builder)) = columns.next() {
            builder.append_option(value);
        }
    }
}

impl<T: Cell> Cell for Option<T> {
    fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
        let mut columns = T::columns(name, description);
        for column in &mut columns {
            column.nullable = true;
        }
        columns
    }

    #[inline(always)]
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        T::push(value.and_then(Option::as_ref), columns);
    }
}

impl<T: Cell> Cell for &T {
    fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
        T::columns(name, description)
    }

    #[inline(always)]
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        T::push(value.copied(), columns);
    }
}

/// Each counter is a column with the counter's name and description. The field's are not used.
impl Cell for Counters {
    fn columns(_name: &'static str, _description: &'static str) -> Vec<Column> {
        Counter::ALL
            .iter()
            .flat_map(|counter| i64::columns(counter.label(), counter.description()))
            .collect()
    }

    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        for counter in Counter::ALL.iter() {
            i64::push(value.map(|counters| &counters[*counter]), columns);
        }
    }
}

impl Cell for CounterColumns {
    fn columns(name: &'static str, description: &'static str) -> Vec<Column> {
        Option::<Counters>::columns(name, description)
    }

    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        for &counter in Counter::ALL {
            let count = value.and_then(|columns| columns.known().get(counter));
            i64::push(count.as_ref(), columns);
        }
    }
}
