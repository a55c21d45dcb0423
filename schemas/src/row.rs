//! Turns a struct declared with [`table!`](crate::table) into Arrow columns.

use std::borrow::Cow;
use std::sync::Arc;

#[doc(hidden)]
pub use arrow_array::ArrayRef;
use arrow_array::builder::{BooleanBuilder, StringBuilder};
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;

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

            fn arrays(rows: &[Self]) -> ::std::vec::Vec<$crate::row::ArrayRef> {
                let mut arrays = ::std::vec::Vec::new();
                $(<$type as $crate::row::Cell>::build(
                    rows.iter().map(|row| ::std::option::Option::Some(&row.$column)),
                    &mut arrays,
                );)+
                arrays
            }
        }
    };
}

/// A row of a table. [`table!`](crate::table) implements it.
pub trait Row: Sized + Send + Sync {
    #[doc(hidden)]
    fn declaration() -> Declaration;
    #[doc(hidden)]
    fn arrays(rows: &[Self]) -> Vec<ArrayRef>;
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
    let text = |name, description| Column { name, description, data_type: DataType::Utf8, nullable: false };
    [
        text("run_id", "A hash of the inputs of the run."),
        text("binary_id", "The build id; a content hash if there is none, or if BOLT rewrote the file."),
    ]
}

/// A field type that becomes one or more columns.
pub trait Cell {
    /// Appends its columns.
    fn declare(name: &'static str, description: &'static str, nullable: bool, columns: &mut Vec<Column>);

    /// Appends an array per column.
    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone, arrays: &mut Vec<ArrayRef>)
    where
        Self: 'a;
}

macro_rules! cell {
    ($type:ty, $data_type:ident, $array:expr, |$value:ident| $convert:expr) => {
        impl Cell for $type {
            fn declare(name: &'static str, description: &'static str, nullable: bool, columns: &mut Vec<Column>) {
                columns.push(Column { name, description, data_type: DataType::$data_type, nullable });
            }

            fn build<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone, arrays: &mut Vec<ArrayRef>)
            where
                Self: 'a,
            {
                arrays.push($array(values.map(|value| value.map(|$value| $convert))));
            }
        }
    };
}

cell!(Address, UInt64, numbers::<UInt64Type>, |value| value.0);
cell!(u64, UInt64, numbers::<UInt64Type>, |value| *value);
cell!(i64, Int64, numbers::<Int64Type>, |value| *value);
cell!(u32, UInt32, numbers::<UInt32Type>, |value| *value);
cell!(i32, Int32, numbers::<Int32Type>, |value| *value);
cell!(f64, Float64, numbers::<Float64Type>, |value| *value);
cell!(bool, Boolean, booleans, |value| *value);
cell!(str, Utf8, texts, |value| value);
cell!(String, Utf8, texts, |value| value.as_str());
cell!(Cow<'_, str>, Utf8, texts, |value| &**value);

/// Most columns have no nulls, and then a plain copy is several times faster than Arrow's builder.
fn numbers<T: ArrowPrimitiveType>(values: impl Iterator<Item = Option<T::Native>> + Clone) -> ArrayRef {
    let mut has_nulls = false;
    let plain: Vec<T::Native> =
        values.clone().inspect(|value| has_nulls |= value.is_none()).map(Option::unwrap_or_default).collect();
    Arc::new(PrimitiveArray::<T>::new(plain.into(), has_nulls.then(|| values.map(|value| value.is_some()).collect())))
}

fn booleans(values: impl Iterator<Item = Option<bool>>) -> ArrayRef {
    let mut builder = BooleanBuilder::new();
    builder.extend(values);
    Arc::new(builder.finish())
}

fn texts<'a>(values: impl Iterator<Item = Option<&'a str>> + Clone) -> ArrayRef {
    let mut builder = StringBuilder::with_capacity(values.size_hint().0, values.clone().flatten().map(str::len).sum());
    builder.extend(values);
    Arc::new(builder.finish())
}

impl<T: Cell> Cell for Option<T> {
    fn declare(name: &'static str, description: &'static str, _: bool, columns: &mut Vec<Column>) {
        T::declare(name, description, true, columns);
    }

    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone, arrays: &mut Vec<ArrayRef>)
    where
        Self: 'a,
    {
        T::build(values.map(|value| value?.as_ref()), arrays);
    }
}

impl<T: Cell + ?Sized> Cell for &T {
    fn declare(name: &'static str, description: &'static str, nullable: bool, columns: &mut Vec<Column>) {
        T::declare(name, description, nullable, columns);
    }

    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone, arrays: &mut Vec<ArrayRef>)
    where
        Self: 'a,
    {
        T::build(values.map(|value| value.map(|inner| &**inner)), arrays);
    }
}

/// A column per counter.
impl Cell for Counters {
    fn declare(_: &'static str, _: &'static str, nullable: bool, columns: &mut Vec<Column>) {
        Counter::ALL.iter().for_each(|counter| i64::declare(counter.label(), counter.description(), nullable, columns));
    }

    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone, arrays: &mut Vec<ArrayRef>) {
        for &counter in Counter::ALL {
            i64::build(values.clone().map(|counters| counters.map(|counters| &counters[counter])), arrays);
        }
    }
}
