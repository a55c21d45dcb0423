//! Makes the plain `Utf8` arrays that Arrow files and plugins are given.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, LargeStringArray, StringArray, TypedDictionaryArray};

use crate::core::{Error, Result};

/// A text column as `Rows` builds it.
type TextDictionary<'a> = TypedDictionaryArray<'a, UInt32Type, LargeStringArray>;

/// A column with the same text in every row.
pub fn repeated(text: &str, rows: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(repeat_n(text, rows)))
}

/// Gives a column from `Rows` its declared type: a dictionary of texts becomes plain text.
pub fn expand_dictionary(column: &ArrayRef) -> ArrayRef {
    let Some(texts) = as_text_dictionary(column) else {
        return column.clone();
    };
    let bytes = texts.into_iter().flatten().map(str::len).sum();
    let mut builder = StringBuilder::with_capacity(texts.len(), bytes);
    builder.extend(texts);
    Arc::new(builder.finish())
}

/// Fails if a column from `Rows` has more text than a Parquet page or a `Utf8` array can hold.
pub fn check_size(column: &ArrayRef) -> Result<()> {
    if let Some(texts) = as_text_dictionary(column)
        && texts.values().value_data().len() > i32::MAX as usize
    {
        return Err(Error::new(
            "a column holds over 2 GiB in one batch of rows; shorten its texts",
        ));
    }
    Ok(())
}

fn as_text_dictionary(column: &ArrayRef) -> Option<TextDictionary<'_>> {
    column.as_dictionary_opt()?.downcast_dict()
}
