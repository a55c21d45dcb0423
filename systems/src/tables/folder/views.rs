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

/// The variable that holds the folder's path, with its last slash.
const FOLDER: &str = "dynoscope_folder";

/// `folder` is absolute.
pub fn script(
    folder: &Path,
    run_id: &str,
    tables: &[String],
    views: &[View],
    format: Format,
) -> String {
    let mut script = format!("{HEADER} Use it with: duckdb -init FOLDER/{VIEWS_FILE}\n");
    if format == Format::Arrow {
        script += ARROW_SETUP;
    }
    script += &find_folder(folder, run_id);

    let reader = match format {
        Format::Parquet => "read_parquet",
        Format::Arrow => "read_arrow",
    };
    for table in tables {
        let file = format.file_name(table);
        let path = format!("coalesce(getvariable('{FOLDER}'), '') || '{file}'");
        script +=
            &format!("CREATE OR REPLACE VIEW \"{table}\" AS SELECT * FROM {reader}({path});\n");
    }

    for view in views {
        script += "\n";
        script += view.sql;
    }
    script
}

/// A script cannot tell where it is. So it looks for itself where it was written and, in case the
/// folder has moved, in the working folder. Another run may lie in either place.
fn find_folder(folder: &Path, run_id: &str) -> String {
    let mut written_to = String::new();
    for letter in folder.to_string_lossy().chars() {
        match letter {
            '\'' => written_to += "''",
            '*' | '?' | '[' => written_to += &format!("[{letter}]"),
            // It would end the statement's line, and any letter matches it.
            _ if letter.is_control() => written_to.push('?'),
            _ => written_to.push(letter),
        }
    }
    let holds_this_run = |folder: &str| {
        format!(
            "EXISTS (FROM read_text('{folder}{VIEWS_FILE}') WHERE starts_with(split_part(content, chr(10) || '-- run ', 2), '{run_id}'))"
        )
    };
    format!(
        "-- run {run_id}\n\
         SET VARIABLE {FOLDER} = (SELECT CASE\n    \
             WHEN {} THEN '{written_to}/'\n    \
             WHEN {} THEN ''\n    \
             ELSE 'this folder has moved, so start DuckDB in it/' END);\n\n",
        holds_this_run(&format!("{written_to}/")),
        holds_this_run(""),
    )
}

pub fn read_script(folder: &Path) -> Result<String> {
    let path = folder.join(VIEWS_FILE);
    fs::read_to_string(&path).map_err(|error| Error::io(&path, "read it", &error))
}

/// The table of which a line of a script makes a view.
fn table_read_by(line: &str) -> Option<&str> {
    let (start, _) = line.split_once("\" AS SELECT * FROM read_")?;
    start.rsplit('"').next()
}

/// Whether a script has a ready-made view of this name.
pub fn has_view(script: &str, name: &str) -> bool {
    script.contains(&format!("VIEW {name} AS"))
}

/// A script with a line for each of these tables that it lacks. The lines are copies of its last
/// such line, since each release finds its files in its own way.
pub fn with_tables(script: &str, tables: &[String], format: Format) -> String {
    let known: Vec<&str> = script.lines().filter_map(table_read_by).collect();
    let mut extended = String::new();
    for line in script.lines() {
        extended += &format!("{line}\n");
        if let Some(model) = table_read_by(line).filter(|table| Some(table) == known.last()) {
            for table in tables
                .iter()
                .filter(|table| !known.contains(&table.as_str()))
            {
                let [old_file, new_file] = [model, table].map(|name| format.file_name(name));
                extended += &line
                    .replace(&format!("\"{model}\""), &format!("\"{table}\""))
                    .replace(&old_file, &new_file);
                extended += "\n";
            }
        }
    }
    extended
}

/// The ready-made views of a folder's script, without the part that reads its files.
pub fn stored_views(folder: &Path) -> Result<String> {
    let script = read_script(folder)?;
    let is_about_files = |line: &str| {
        table_read_by(line).is_some() || ARROW_SETUP.lines().any(|setup| setup == line)
    };
    let kept: Vec<&str> = script
        .lines()
        .filter(|line| !is_about_files(line))
        .collect();
    Ok(kept.join("\n"))
}
