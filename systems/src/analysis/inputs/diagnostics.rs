//! The `diagnostics` table. No system writes it, since the last system of a run may still add to
//! it.

use dynoscope_schemas::table;

use crate::core::{Diagnostic, Diagnostics, Result};
use crate::tables::Tables;

table! {
    /// Something that was skipped or is in doubt.
    pub struct DiagnosticRow<'a> as "diagnostics" {
        /// `warning` or `note`.
        severity: &'static str,
        /// A stable name for the cause; for records that were not attached, their `status`.
        code: &'a str,
        /// How many records or functions it concerns.
        records: Option<i64>,
        /// The sum of their counts.
        weight: Option<i64>,
        /// What happened, and what to do.
        message: &'a str,
    }
}

/// Writes what has been reported, and returns it.
pub fn write_diagnostics(tables: &Tables, diagnostics: &Diagnostics) -> Result<Vec<Diagnostic>> {
    let reported = diagnostics.sorted();
    tables.write(reported.iter().map(|diagnostic| DiagnosticRow {
        severity: diagnostic.severity.label(),
        code: diagnostic.code,
        records: diagnostic.records,
        weight: diagnostic.weight,
        message: &diagnostic.message,
    }));
    match diagnostics.failure() {
        Some(error) => Err(error),
        None => Ok(reported),
    }
}
