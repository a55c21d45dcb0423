//! Builds and checks the Arrow schema of a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use dynoscope_schemas::SCHEMA_VERSION;
use dynoscope_schemas::row::{Declaration, id_columns};

use super::{TABLE_KEY, VERSION_KEY};
use crate::core::{Error, Result};

const MAX_NAME_LENGTH: usize = 64;

/// An error quotes this many characters of a name that is not allowed.
const QUOTED_NAME_LENGTH: usize = 80;

/// The schema of a declared table, which starts with the two id columns.
pub fn from_declaration(declaration: &Declaration) -> Result<SchemaRef> {
    let fields = id_columns()
        .iter()
        .chain(&declaration.columns)
        .map(|column| Field::new(column.name, column.data_type.clone(), column.nullable))
        .collect();
    from_fields(declaration.name, fields)
}

/// A schema with the table's name and the schema version in its metadata.
pub fn from_fields(name: &str, fields: Vec<Field>) -> Result<SchemaRef> {
    check_table_name(name)?;
    check_column_names(name, &fields)?;

    let metadata = HashMap::from([
        (VERSION_KEY.to_owned(), SCHEMA_VERSION.to_string()),
        (TABLE_KEY.to_owned(), name.to_owned()),
    ]);
    Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
}

fn check_table_name(name: &str) -> Result<()> {
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    let is_snake_case = name
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if starts_with_letter && is_snake_case && name.len() <= MAX_NAME_LENGTH {
        return Ok(());
    }

    let quoted: String = name.escape_debug().take(QUOTED_NAME_LENGTH).collect();
    Err(Error::of_plugin(format_args!(
        "`{quoted}` is no table name; use up to {MAX_NAME_LENGTH} of a-z, 0-9 and _, starting with a letter"
    )))
}

fn check_column_names(table: &str, fields: &[Field]) -> Result<()> {
    for (index, field) in fields.iter().enumerate() {
        let name = field.name();
        if fields[..index].iter().any(|earlier| earlier.name() == name) {
            return Err(Error::of_plugin(format_args!(
                "table `{table}` has two columns named `{name}`; rename one"
            )));
        }
    }
    Ok(())
}
