//! `dynoscope schema`.

use anyhow::{Result, bail};
use dynoscope_schemas::SCHEMA_VERSION;
use dynoscope_schemas::row::{Column, Declaration, id_columns};
use serde_json::{Value, json};

use crate::cli::Console;
use crate::cli::args::SchemaArgs;
use crate::render::{HEADING, Table, paint};

pub fn run(args: &SchemaArgs, console: &Console) -> Result<()> {
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        dynoscope_systems::run::declared_tables(&console.extensions.plugins)
            .into_iter()
            .partition(|it| args.table.as_ref().is_none_or(|name| name == it.name));
    if let (Some(name), []) = (&args.table, &chosen[..]) {
        bail!(
            "there is no table `{name}`; the tables are {}",
            others
                .iter()
                .map(|it| it.name)
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    if args.markdown {
        let ids = format!(
            "Every table starts with these two columns. A `?` marks a column that can be null.\n\n{}",
            markdown(&id_columns())
        );
        let section = |it: &Declaration| {
            format!(
                "\n## {}\n\n{}\n\n{}",
                it.name,
                it.description,
                markdown(&it.columns)
            )
        };
        let heading = format!(
            "# Tables\n\nSchema version {SCHEMA_VERSION}. `dynoscope schema --markdown` prints this page.\n\n"
        );
        return console.print(&(heading + &ids + &chosen.iter().map(section).collect::<String>()));
    }
    chosen
        .iter_mut()
        .for_each(|table| drop(table.columns.splice(..0, id_columns())));
    if console.json {
        let column = |it: &Column| json!({"name": it.name, "type": it.data_type.to_string(), "nullable": it.nullable, "description": it.description});
        let table = |it: &Declaration| json!({"name": it.name, "description": it.description, "columns": it.columns.iter().map(column).collect::<Value>()});
        return console.print_json(
            &json!({"schema_version": SCHEMA_VERSION, "tables": chosen.iter().map(table).collect::<Value>()}),
        );
    }
    let section = |table: &Declaration| {
        let rows = table
            .columns
            .iter()
            .map(|it| [it.name.to_owned(), type_of(it), it.description.to_owned()]);
        format!(
            "{}: {}\n{}",
            paint(HEADING, table.name),
            table.description,
            Table::new(&["<", "<", "<"]).with_rows(rows)
        )
    };
    console.print(&chosen.iter().map(section).collect::<Vec<_>>().join("\n"))
}

fn type_of(column: &Column) -> String {
    format!(
        "{}{}",
        column.data_type,
        if column.nullable { "?" } else { "" }
    )
}

fn markdown(columns: &[Column]) -> String {
    let rows: String = columns
        .iter()
        .map(|it| format!("| `{}` | {} | {} |\n", it.name, type_of(it), it.description))
        .collect();
    format!("| Column | Type | Meaning |\n|---|---|---|\n{rows}")
}
