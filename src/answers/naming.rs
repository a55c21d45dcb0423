//! How `--json` names a function and a place. Every command flattens these into its objects.

use std::borrow::Cow;

use dynoscope_schemas::tables::FunctionRow;
use serde::Serialize;

use crate::results::{AnalyzedBinary, FunctionExt};

#[derive(Clone, Default, Serialize)]
pub struct FunctionKeys<'a> {
    /// Whole, however long.
    pub demangled: Option<Cow<'a, str>>,
    pub binary_id: Option<String>,
    /// `None` for code that has no row in `functions`, as inlined code and the kernel have none.
    pub function_address: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct PlaceKeys<'a> {
    /// The whole path.
    pub file: Option<&'a str>,
    pub line: Option<i64>,
}

impl<'a> FunctionKeys<'a> {
    pub fn of(binary: &AnalyzedBinary, row: &FunctionRow) -> Self {
        Self {
            demangled: Some(row.plain_name().into_owned().into()),
            binary_id: Some(binary.id.to_string()),
            function_address: Some(row.address.0),
        }
    }

    /// For code of which only the name is known.
    pub fn named(name: &'a str) -> Self {
        Self {
            demangled: Some(name.into()),
            ..Self::default()
        }
    }

    pub fn name(&self) -> &str {
        self.demangled.as_deref().unwrap_or_default()
    }
}
