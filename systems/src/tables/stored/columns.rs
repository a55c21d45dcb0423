//! Converts a stored column, of whichever Arrow type, to whole numbers, doubles, text or bytes.
//!
//! Each conversion returns `None` if the array holds something else.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::DataType;
pub use dynoscope_schemas::read::NULL;

/// A column of whole numbers.
pub struct Numbers {
    pub(super) values: Vec<i128>,
}

impl Numbers {
    pub(super) fn repeated(value: Option<i128>, rows: usize) -> Self {
        Self {
            values: vec![value.unwrap_or(NULL); rows],
        }
    }

    pub fn get(&self, row: usize) -> Option<i128> {
        let value = self.values[row];
        (value != NULL).then_some(value)
    }

    /// The value, clamped to the range of `i64`.
    pub fn int(&self, row: usize) -> Option<i64> {
        let value = self.get(row)?;
        Some(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// The value as a size or a count, or 0 for null.
    pub fn amount(&self, row: usize) -> u64 {
        self.int(row).map_or(0, |value| value.max(0) as u64)
    }

    /// The value as an address, or 0 for null.
    pub fn address(&self, row: usize) -> u64 {
        self.get(row).unwrap_or(0) as u64
    }
}

/// A column of text.
pub struct Texts<'a> {
    pub(super) values: Vec<Option<&'a str>>,
}

impl<'a> Texts<'a> {
    /// The text, unless it is null or empty. An empty string is a null that went through CSV.
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.values[row].filter(|text| !text.is_empty())
    }

    /// The text, or an empty one for null.
    pub fn text(&self, row: usize) -> &'a str {
        self.values[row].unwrap_or_default()
    }
}

/// Doubles and decimals count if they are whole, since DuckDB writes a sum as a double, and Spark
/// writes an unsigned number as a decimal.
pub fn whole_numbers(array: &dyn Array) -> Option<Vec<i128>> {
    if is_all_null(array) {
        return Some(vec![NULL; array.len()]);
    }
    match *array.data_type() {
        DataType::Boolean => {
            let flags = array.as_boolean().iter();
            Some(flags.map(|flag| flag.map_or(NULL, i128::from)).collect())
        }
        DataType::Int8 => from_integers::<Int8Type>(array),
        DataType::Int16 => from_integers::<Int16Type>(array),
        DataType::Int32 => from_integers::<Int32Type>(array),
        DataType::Int64 => from_integers::<Int64Type>(array),
        DataType::UInt8 => from_integers::<UInt8Type>(array),
        DataType::UInt16 => from_integers::<UInt16Type>(array),
        DataType::UInt32 => from_integers::<UInt32Type>(array),
        DataType::UInt64 => from_integers::<UInt64Type>(array),
        DataType::Float64 => convert_each::<Float64Type>(array, from_double),
        DataType::Decimal32(_, scale) => from_decimals::<Decimal32Type>(array, scale),
        DataType::Decimal64(_, scale) => from_decimals::<Decimal64Type>(array, scale),
        DataType::Decimal128(_, scale) => from_decimals::<Decimal128Type>(array, scale),
        DataType::Dictionary(..) => through_dictionary(array, NULL, whole_numbers),
        _ => None,
    }
}

pub fn floats(array: &dyn Array) -> Option<Vec<Option<f64>>> {
    if is_all_null(array) {
        return Some(vec![None; array.len()]);
    }
    Some(array.as_primitive_opt::<Float64Type>()?.iter().collect())
}

pub fn texts(array: &dyn Array) -> Option<Vec<Option<&str>>> {
    if is_all_null(array) {
        return Some(vec![None; array.len()]);
    }
    match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().iter().collect()),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().iter().collect()),
        DataType::Utf8View => Some(array.as_string_view().iter().collect()),
        DataType::Dictionary(..) => through_dictionary(array, None, texts),
        _ => None,
    }
}

pub fn bytes(array: &dyn Array) -> Option<Vec<Option<&[u8]>>> {
    match array.data_type() {
        DataType::Binary => Some(array.as_binary::<i32>().iter().collect()),
        DataType::LargeBinary => Some(array.as_binary::<i64>().iter().collect()),
        DataType::BinaryView => Some(array.as_binary_view().iter().collect()),
        _ => None,
    }
}

/// Such a column often loses its type.
fn is_all_null(array: &dyn Array) -> bool {
    array.logical_null_count() == array.len()
}

/// Converts a dictionary's values, and gives each row its own.
fn through_dictionary<'a, T: Copy>(
    array: &'a dyn Array,
    null: T,
    convert: impl Fn(&'a dyn Array) -> Option<Vec<T>>,
) -> Option<Vec<T>> {
    let dictionary = array.as_any_dictionary();
    let values = convert(dictionary.values())?;
    let keys = dictionary.normalized_keys().into_iter().enumerate();
    let cells = keys.map(|(row, key)| {
        if array.is_null(row) {
            null
        } else {
            values[key]
        }
    });
    Some(cells.collect())
}

fn from_integers<T>(array: &dyn Array) -> Option<Vec<i128>>
where
    T: ArrowPrimitiveType<Native: Into<i128>>,
{
    convert_each::<T>(array, |integer| Some(integer.into()))
}

fn from_decimals<T>(array: &dyn Array, scale: i8) -> Option<Vec<i128>>
where
    T: ArrowPrimitiveType<Native: Into<i128>>,
{
    convert_each::<T>(array, |scaled| from_decimal(scaled.into(), scale))
}

fn from_decimal(scaled: i128, scale: i8) -> Option<i128> {
    let unit = 10_i128.checked_pow(scale.try_into().ok()?)?;
    (scaled % unit == 0).then(|| scaled / unit)
}

/// NaN counts as null.
fn from_double(value: f64) -> Option<i128> {
    if value.is_nan() {
        return Some(NULL);
    }
    (value.fract() == 0.0).then_some(value as i128)
}

fn convert_each<T: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> Option<i128>,
) -> Option<Vec<i128>> {
    let cells = array.as_primitive::<T>().iter();
    cells
        .map(|cell| cell.map_or(Some(NULL), &convert))
        .collect()
}
