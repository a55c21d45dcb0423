//! The text of `views.sql`, which gives DuckDB a view of each table and the run's ready-made views.

use std::fs;
use std::path::Path;

use dynoscope_schemas::View;

use crate::core::{Error, Result};
use crate::tables::{Format, VIEWS_FILE};

/// The script starts with this, which tells it from a file of the user's with the same name.
pub const HEADER: &str = "-- Written by dynoscope.";

const ARROW_SETUP: &str = "\
-- Arrow files need DuckDB's community extension: INSTALL nanoarrow FROM community;
LOAD nanoarrow;
";

pub fn script(tables: &[String], views: &[View], format: Format) -> String {
    let mut script = format!("{HEADER} In this folder: duckdb -init {VIEWS_FILE}\n");
    if format == Format::Arrow {
        script += ARROW_SETUP;
    }
    script += "\n";

    let reader = match format {
        Format::Parquet => "read_parquet",
        Format::Arrow => "read_arrow",
    };
    for table in tables {
        let file = format.file_name(table);
        script +=
            &format!("CREATE OR REPLACE VIEW \"{table}\" AS SELECT * FROM {reader}('{file}');\n");
    }

    for view in views {
        script += "\n";
        script += view.sql;
    }
    script
}

/// The ready-made views of a folder's script, without the part that reads its files.
pub fn stored_views(folder: &Path) -> Result<String> {
    let path = folder.join(VIEWS_FILE);
    let script = fs::read_to_string(&path).map_err(|error| Error::io(&path, "read it", &error))?;
    let is_about_files = |line: &str| {
        line.contains("\" AS SELECT * FROM read_") || ARROW_SETUP.lines().any(|setup| setup == line)
    };
    let kept: Vec<&str> = script
        .lines()
        .filter(|line| !is_about_files(line))
        .collect();
    Ok(kept.join("\n"))
}
