//! `dynoscope schema`: describes the tables, those of plugins included.

use anyhow::{Result, bail};
use dynoscope_schemas::SCHEMA_VERSION;
use dynoscope_schemas::row::{Column, Declaration, id_columns};
use dynoscope_systems::run::declared_tables;
use serde_json::{Value, json};

use crate::args::SchemaArgs;
use crate::invocation::Invocation;
use crate::render::{HEADING, TextTable, paint};

pub fn run(args: &SchemaArgs, invocation: &Invocation) -> Result<()> {
    let mut tables = declared_tables(&invocation.extensions.plugins);
    if let Some(name) = &args.table {
        let known: Vec<&str> = tables.iter().map(|table| table.name).collect();
        if !known.contains(&name.as_str()) {
            let known = known.join(", ");
            bail!("there is no table `{name}`; the tables are {known}");
        }
        tables.retain(|table| table.name == name);
    }

    let console = invocation.console;
    if args.markdown {
        console.print(&markdown_page(&tables))
    } else if console.json {
        let tables: Value = tables.iter().map(table_json).collect();
        console.print_json(&json!({"schema_version": SCHEMA_VERSION, "tables": tables}))
    } else {
        let sections: Vec<String> = tables.iter().map(table_text).collect();
        console.print(&sections.join("\n"))
    }
}

fn table_text(table: &Declaration) -> String {
    let mut columns = TextTable::new(&["<", "<", "<"]);
    for column in id_columns().iter().chain(&table.columns) {
        columns.row([
            column.name.to_owned(),
            type_name(column),
            column.description.to_owned(),
        ]);
    }
    let name = paint(HEADING, table.name);
    format!("{name}: {}\n{columns}", table.description)
}

fn table_json(table: &Declaration) -> Value {
    let ids = id_columns();
    let columns: Value = ids.iter().chain(&table.columns).map(column_json).collect();
    json!({"name": table.name, "description": table.description, "columns": columns})
}

fn column_json(column: &Column) -> Value {
    json!({
        "name": column.name,
        "type": column.data_type.to_string(),
        "nullable": column.nullable,
        "description": column.description,
    })
}

/// The text of `docs/tables.md`.
fn markdown_page(tables: &[Declaration]) -> String {
    let mut page = format!(
        "# Tables\n\n\
         Schema version {SCHEMA_VERSION}. `dynoscope schema --markdown` prints this page.\n\n\
         Every table starts with these two columns. A `?` marks a column that can be null.\n\n"
    );
    page += &markdown_columns(&id_columns());
    for table in tables {
        page += &format!("\n## {}\n\n{}\n\n", table.name, table.description);
        page += &markdown_columns(&table.columns);
    }
    page
}

fn markdown_columns(columns: &[Column]) -> String {
    let mut text = "| Column | Type | Meaning |\n|---|---|---|\n".to_owned();
    for column in columns {
        let type_name = type_name(column);
        text += &format!(
            "| `{}` | {type_name} | {} |\n",
            column.name, column.description
        );
    }
    text
}

fn type_name(column: &Column) -> String {
    let null_mark = if column.nullable { "?" } else { "" };
    format!("{}{null_mark}", column.data_type)
}
