//! The `diagnostics` table. No system writes it, since the last system of a run may still add to
//! it.

use dynoscope_schemas::tables::DiagnosticRow;

use crate::core::{Diagnostic, Diagnostics, Result};
use crate::tables::Tables;

/// Writes what has been reported, and returns it.
pub fn write_diagnostics(tables: &Tables, diagnostics: &Diagnostics) -> Result<Vec<Diagnostic>> {
    let reported = diagnostics.sorted();
    tables.write(reported.iter().map(|diagnostic| DiagnosticRow {
        severity: diagnostic.severity,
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
