//! Turns a struct declared with [`table!`](crate::table) into columns.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::slice::IterMut;

use arrow_schema::DataType;

use crate::values::Values;
use crate::{Address, Counter, Counters};

/// Declares a table: its name, its row type, and a description of each column.
///
/// A column is an `Address`, `i64`, `u64`, `i32`, `u32`, `f64`, `bool`, `String` or `&str`, or an `Option` of one.
/// `run_id` and `binary_id` are added on export.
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
                $(<$type as $crate::row::Cell>::declare(
                    stringify!($column).trim_start_matches("r#"),
                    concat!($($column_doc),*).trim(),
                    false,
                    &mut columns,
                );)+
                $crate::row::Declaration { name: $name, description: concat!($($doc),*).trim(), columns }
            }

            #[inline]
            fn push_to(&self, columns: &mut [$crate::values::Values]) {
                let mut columns = columns.iter_mut();
                $(<$type as $crate::row::Cell>::push(::std::option::Option::Some(&self.$column), &mut columns);)+
            }
        }
    };
}

/// A row of a table. [`table!`](crate::table) implements it.
pub trait Row: Sized + Send + Sync {
    #[doc(hidden)]
    fn declaration() -> Declaration;
    #[doc(hidden)]
    fn push_to(&self, columns: &mut [Values]);
}

/// A batch of one table's rows, held by column. What a row borrows stays borrowed while the batch lives.
pub struct Rows<R> {
    columns: Vec<Values>,
    row: PhantomData<fn(R) -> R>,
}

impl<R: Row> Rows<R> {
    /// `declaration` is that of `R`.
    pub fn new(declaration: &Declaration) -> Self {
        Self {
            columns: declaration
                .columns
                .iter()
                .map(|_| Values::default())
                .collect(),
            row: PhantomData,
        }
    }

    /// Makes room for this many more rows.
    pub fn reserve(&mut self, rows: usize) {
        self.columns
            .iter_mut()
            .for_each(|column| column.words.reserve_exact(rows));
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &R) {
        row.push_to(&mut self.columns);
    }

    /// In the order of the declaration.
    pub fn into_columns(self) -> Vec<Values> {
        self.columns
    }
}

impl<R: Row> Extend<R> for Rows<R> {
    #[inline]
    fn extend<I: IntoIterator<Item = R>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.push(&row));
    }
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

/// The columns that every table starts with.
pub fn id_columns() -> [Column; 2] {
    let text = |name, description| Column {
        name,
        description,
        data_type: DataType::Utf8,
        nullable: false,
    };
    [
        text("run_id", "A hash of the inputs of the run."),
        text(
            "binary_id",
            "The build id; a content hash if there is none, or if BOLT rewrote the file.",
        ),
    ]
}

/// A field type that becomes one or more columns.
pub trait Cell {
    /// Appends its columns.
    fn declare(
        name: &'static str,
        description: &'static str,
        nullable: bool,
        columns: &mut Vec<Column>,
    );

    /// Adds a cell to each of its columns, which it takes off the front. `None` is null.
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>);
}

macro_rules! cell {
    ($type:ty, $data_type:ident, |$value:ident, $column:ident| $word:expr) => {
        impl Cell for $type {
            fn declare(
                name: &'static str,
                description: &'static str,
                nullable: bool,
                columns: &mut Vec<Column>,
            ) {
                columns.push(Column {
                    name,
                    description,
                    data_type: DataType::$data_type,
                    nullable,
                });
            }

            #[inline]
            fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
                if let Some($column) = columns.next() {
                    let word = value.map(|$value| $word);
                    $column.push(word);
                }
            }
        }
    };
}

cell!(Address, UInt64, |value, column| value.0);
cell!(u64, UInt64, |value, column| *value);
cell!(i64, Int64, |value, column| *value as u64);
cell!(u32, UInt32, |value, column| u64::from(*value));
cell!(i32, Int32, |value, column| u64::from(*value as u32));
cell!(f64, Float64, |value, column| value.to_bits());
cell!(bool, Boolean, |value, column| u64::from(*value));
cell!(&str, Utf8, |value, column| column.intern_borrowed(value));
cell!(String, Utf8, |value, column| column.intern(value));
cell!(Cow<'_, str>, Utf8, |value, column| match value {
    Cow::Borrowed(text) => column.intern_borrowed(text),
    Cow::Owned(text) => column.intern(text),
});

impl<T: Cell> Cell for Option<T> {
    fn declare(name: &'static str, description: &'static str, _: bool, columns: &mut Vec<Column>) {
        T::declare(name, description, true, columns);
    }

    #[inline]
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        T::push(value.and_then(Option::as_ref), columns);
    }
}

impl<T: Cell> Cell for &T {
    fn declare(
        name: &'static str,
        description: &'static str,
        nullable: bool,
        columns: &mut Vec<Column>,
    ) {
        T::declare(name, description, nullable, columns);
    }

    #[inline]
    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        T::push(value.copied(), columns);
    }
}

/// A column per counter.
impl Cell for Counters {
    fn declare(_: &'static str, _: &'static str, nullable: bool, columns: &mut Vec<Column>) {
        Counter::ALL.iter().for_each(|counter| {
            i64::declare(counter.label(), counter.description(), nullable, columns)
        });
    }

    fn push(value: Option<&Self>, columns: &mut IterMut<Values>) {
        Counter::ALL
            .iter()
            .for_each(|counter| i64::push(value.map(|counters| &counters[*counter]), columns));
    }
}
