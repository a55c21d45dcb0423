//! A SQL view over tables.

/// A view for the `views.sql` of an output folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// The name that its statement gives it.
    pub name: &'static str,
    /// The tables that it reads, also through other views. A folder that lacks one gets no such
    /// view.
    pub tables: &'static [&'static str],
    /// Its `CREATE OR REPLACE VIEW` statement, in DuckDB's SQL.
    pub sql: &'static str,
}

impl View {
    /// A view with these fields.
    pub const fn new(
        name: &'static str,
        tables: &'static [&'static str],
        sql: &'static str,
    ) -> Self {
        Self { name, tables, sql }
    }
}
