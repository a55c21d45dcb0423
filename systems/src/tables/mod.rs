//! Writing and reading tables and the output folder, and `--plugin`. It knows no table by name.

mod constant_column;
mod contain;
pub mod external;
pub mod folder;
mod held;
mod ipc;
mod kept;
mod output;
mod paths;
mod pending;
mod registry;
mod row_groups;
mod schema;
mod sink;
pub mod stored;
#[cfg(test)]
mod tests;
mod text_arrays;
mod wanted;

use std::path::Path;

pub use held::HeldTable;
pub use kept::KeptTable;
pub use output::{ExternalTable, Output};
pub use registry::TableSystems;
pub(crate) use sink::BATCH_ROWS;
pub use sink::Tables;
pub use wanted::Wanted;

/// The DuckDB script in every output folder.
pub const VIEWS_FILE: &str = "views.sql";

/// The metadata key under which every table file holds its schema version.
const VERSION_KEY: &str = "dynoscope.schema_version";

/// The metadata key under which every table file holds the name of its table.
const TABLE_KEY: &str = "dynoscope.table";

/// The file format of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Arrow,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Parquet, Self::Arrow];

    pub const fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Arrow => "arrow",
        }
    }

    /// The format that a file's extension names.
    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL
            .into_iter()
            .find(|format| extension == format.extension())
    }

    pub(crate) fn file_name(self, table: &str) -> String {
        format!("{table}.{}", self.extension())
    }
}
