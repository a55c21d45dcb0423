//! Writing and reading tables and the output folder, and `--plugin`. It knows no table by name.

mod contain;
mod encode;
pub mod external;
pub mod folder;
mod pages;
mod sink;
pub mod stored;

pub(crate) use sink::BATCH_ROWS;
pub use sink::{Output, Tables};

pub const VIEWS_FILE: &str = "views.sql";

/// Keys in the metadata of every table file.
const VERSION_KEY: &str = "dynoscope.schema_version";

const TABLE_KEY: &str = "dynoscope.table";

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
}
