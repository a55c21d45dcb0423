//! Reads the rows of a stored table into a struct that [`stored_row!`] declares.

use std::sync::Arc;

use dynoscope_schemas::{
    Address, Architecture, Counter, EdgeKind, Evidence, FunctionKind, FunctionState, ProfileKind,
};
use rustc_hash::FxHashMap;

use super::StoredTable;
use crate::core::{Error, Result};

/// Declares a struct with a field for each column to read. An `Option` is `None` for a null, and
/// for a column that an earlier release did not write.
macro_rules! stored_row {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $row:ident from $table:literal { $($column:ident : $type:ty),+ $(,)? }
    ) => {
        $(#[$meta])*
        $visibility struct $row {
            $(pub $column: $type,)+
        }

        impl $crate::tables::stored::rows::StoredRow for $row {
            const TABLE: &str = $table;
            const COLUMNS: &[&str] = &[$(stringify!($column)),+];

            fn read(table: &$crate::tables::stored::StoredTable) -> $crate::core::Result<Vec<Self>> {
                use $crate::tables::stored::rows::StoredField;
                $(let mut $column = <$type>::read_column(table, stringify!($column))?.into_iter();)+
                Ok(std::iter::from_fn(|| Some(Self { $($column: $column.next()?),+ })).collect())
            }
        }
    };
}
pub(crate) use stored_row;

pub(crate) trait StoredRow: Sized {
    const TABLE: &str;
    const COLUMNS: &[&str];

    fn read(table: &StoredTable) -> Result<Vec<Self>>;
}

/// The type of a field: a [`StoredCell`], or an `Option` of one.
pub(crate) trait StoredField: Sized {
    fn read_column(table: &StoredTable, column: &str) -> Result<Vec<Self>>;
}

pub(crate) trait StoredCell: Sized {
    fn read_cells(table: &StoredTable, column: &str) -> Result<Vec<Option<Self>>>;
}

impl<T: StoredCell> StoredField for T {
    fn read_column(table: &StoredTable, column: &str) -> Result<Vec<Self>> {
        if !table.has(column) {
            let cause = format!("it has no column `{column}`, as if an older dynoscope wrote it");
            return Err(Error::in_file(&table.path, cause, "analyse again"));
        }
        let cells: Option<Vec<T>> = T::read_cells(table, column)?.into_iter().collect();
        cells.ok_or_else(|| table.column_error(&format!("column `{column}` holds a null")))
    }
}

impl<T: StoredCell> StoredField for Option<T> {
    fn read_column(table: &StoredTable, column: &str) -> Result<Vec<Self>> {
        if !table.has(column) {
            return Ok((0..table.rows()).map(|_| None).collect());
        }
        T::read_cells(table, column)
    }
}

/// Implements [`StoredCell`] for a type that some whole numbers convert to.
macro_rules! number_cell {
    ($type:ty, $convert:expr) => {
        impl StoredCell for $type {
            fn read_cells(table: &StoredTable, column: &str) -> Result<Vec<Option<Self>>> {
                let numbers = table.numbers(column)?;
                let cells = (0..table.rows()).map(|row| numbers.get(row));
                convert_cells(table, column, cells, $convert)
            }
        }
    };
}

number_cell!(i64, |number| number.try_into().ok());
number_cell!(u32, |number| number.try_into().ok());
number_cell!(u64, |number| number.try_into().ok());
number_cell!(bool, |number| Some(number != 0));
// An engine without unsigned numbers writes a high address as a negative one.
number_cell!(Address, |number| Some(Address(number as u64)));

/// Implements [`StoredCell`] for enums that have `from_label`.
macro_rules! label_cells {
    ($($type:ty),+) => {$(
        impl $crate::tables::stored::rows::StoredCell for $type {
            fn read_cells(
                table: &$crate::tables::stored::StoredTable,
                column: &str,
            ) -> $crate::core::Result<Vec<Option<Self>>> {
                let texts = table.texts(column)?;
                let cells = (0..table.rows()).map(|row| texts.get(row));
                $crate::tables::stored::rows::convert_cells(table, column, cells, Self::from_label)
            }
        }
    )+};
}
pub(crate) use label_cells;

label_cells!(
    Architecture,
    Counter,
    EdgeKind,
    Evidence,
    FunctionKind,
    FunctionState,
    ProfileKind
);

impl StoredCell for f64 {
    fn read_cells(table: &StoredTable, column: &str) -> Result<Vec<Option<Self>>> {
        table.floats(column)
    }
}

impl StoredCell for Vec<u8> {
    fn read_cells(table: &StoredTable, column: &str) -> Result<Vec<Option<Self>>> {
        table.convert_column(column, "bytes", super::columns::bytes)
    }
}

/// Equal texts share their memory.
impl StoredCell for Arc<str> {
    fn read_cells(table: &StoredTable, column: &str) -> Result<Vec<Option<Self>>> {
        let mut shared: FxHashMap<&str, Self> = FxHashMap::default();
        let cells = table.texts(column)?.values.into_iter();
        convert_cells(table, column, cells, |text| {
            Some(shared.entry(text).or_insert_with(|| text.into()).clone())
        })
    }
}

/// Converts the cells that are not null, and fails on one that does not convert.
pub(crate) fn convert_cells<Stored: Copy + std::fmt::Debug, T>(
    table: &StoredTable,
    column: &str,
    cells: impl Iterator<Item = Option<Stored>>,
    mut convert: impl FnMut(Stored) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let mut convert_or_fail = |stored| {
        convert(stored)
            .ok_or_else(|| table.column_error(&format!("column `{column}` cannot be {stored:?}")))
    };
    cells
        .map(|cell| cell.map(&mut convert_or_fail).transpose())
        .collect()
}
