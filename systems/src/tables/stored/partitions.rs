//! The columns that Hive partitioning moves out of a file, into the names of the folders above it.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// How DuckDB, and how Hive, Spark and pyarrow, spell a null.
const NULLS: [&str; 2] = ["NULL", "__HIVE_DEFAULT_PARTITION__"];

/// A column with one value in all rows of the file.
pub struct Partition {
    pub column: String,
    pub value: Option<String>,
}

impl Partition {
    /// One for each folder that is named `COLUMN=VALUE`, the innermost first.
    pub fn all_in(file: &Path) -> Vec<Self> {
        let folders = file.iter().rev().skip(1);
        folders
            .filter_map(|name| Self::parse(name.to_str()?))
            .collect()
    }

    /// The value as a whole number, or `None` if it is something else.
    pub fn number(&self) -> Option<Option<i128>> {
        match self.value.as_deref() {
            None => Some(None),
            Some("true") => Some(Some(1)),
            Some("false") => Some(Some(0)),
            Some(digits) => digits.parse().ok().map(Some),
        }
    }

    fn parse(folder: &str) -> Option<Self> {
        let (column, encoded) = folder.split_once('=')?;
        let decoded = percent_decode_str(encoded).decode_utf8_lossy();
        Some(Self {
            column: column.to_owned(),
            value: (!NULLS.contains(&encoded)).then(|| decoded.into_owned()),
        })
    }
}
