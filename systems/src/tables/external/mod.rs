//! Runs plugins that are other programs. `docs/plugin-protocol.md` defines what they speak.
//!
//! Errors in this module are causes that speak of the plugin as "it". [`run`] puts its command
//! first.

mod process;
mod reply;
mod stored;

use std::time::Duration;

use serde::Deserialize;

use self::process::{PluginProcess, RequestedTable};
pub use self::stored::run_on_folder;
use super::contain::contain_panic;
use super::output::{ExternalTable, Output};
use crate::core::{Error, Result};

const PROTOCOL: u32 = 1;

/// An error quotes this many bytes of a first line that is no greeting.
const QUOTED_LINE_BYTES: usize = 60;

/// A plugin's first line.
#[derive(Deserialize)]
struct Greeting {
    protocol: u32,
    tables: Vec<String>,
}

/// Finds a table that a plugin asks for.
type TableLookup<'a> = &'a dyn Fn(&str) -> Result<RequestedTable, String>;

/// Runs one plugin, and adds its tables to the output: all of them, or none if it fails.
///
/// `binary_id` goes into the tables that lack that column.
pub fn run(
    command: &str,
    timeout: Duration,
    output: &Output,
    binary_id: Option<&str>,
) -> Result<()> {
    let table_of = |name: &str| requested_table(output, name);
    run_with(command, timeout, &table_of, output, binary_id)
}

fn run_with(
    command: &str,
    timeout: Duration,
    table_of: TableLookup,
    output: &Output,
    binary_id: Option<&str>,
) -> Result<()> {
    collect_reply(command, timeout, table_of)
        .and_then(|reply| contain_panic(|| reply::read_tables(&reply)))
        .and_then(|tables| add_tables(tables, output, binary_id))
        .map_err(|cause| failure(command, &cause))
}

fn failure(command: &str, cause: &str) -> Error {
    Error::new(format_args!("plugin `{command}`: {cause}"))
}

/// Runs the plugin to its end, and returns what it wrote after its greeting.
fn collect_reply(
    command: &str,
    timeout: Duration,
    table_of: TableLookup,
) -> Result<Vec<u8>, String> {
    let mut process = PluginProcess::spawn(command, timeout)?;
    let reply = converse(&mut process, table_of);
    if reply.is_err() {
        process.kill();
    }
    reply
}

fn converse(process: &mut PluginProcess, table_of: TableLookup) -> Result<Vec<u8>, String> {
    let greeting = parse_greeting(&process.first_line()?)?;

    let mut tables = Vec::new();
    for name in &greeting.tables {
        tables.push(table_of(name)?);
    }
    process.send(tables)?;

    process.reply()
}

fn parse_greeting(line: &[u8]) -> Result<Greeting, String> {
    let Ok(greeting) = serde_json::from_slice::<Greeting>(line) else {
        let start = &line[..line.len().min(QUOTED_LINE_BYTES)];
        let quoted = start.trim_ascii().escape_ascii();
        let example = r#"{"protocol": 1, "tables": ["functions"]}"#;
        return Err(format!(
            "its first line is `{quoted}`, but must be like {example}"
        ));
    };
    if greeting.protocol != PROTOCOL {
        return Err(format!(
            "it speaks protocol {}, and this dynoscope speaks {PROTOCOL}",
            greeting.protocol
        ));
    }
    Ok(greeting)
}

fn requested_table(output: &Output, name: &str) -> Result<RequestedTable, String> {
    if let Some((schema, batches)) = output.batches(name) {
        return Ok(RequestedTable { schema, batches });
    }
    if output.is_omitted(name) {
        return Err(left_out(name));
    }
    Err(unknown(name, &output.names()))
}

fn left_out(name: &str) -> String {
    format!(
        "it asks for table `{name}`, which this run left out; add `{name}` to `--tables`, or use `--tables all`"
    )
}

fn unknown(name: &str, available: &[String]) -> String {
    format!(
        "it asks for table `{name}`; there are {}",
        available.join(", ")
    )
}

/// Adds the tables that a plugin returned to the output: all of them, or none if one is refused.
pub fn add_tables(
    returned: Vec<ExternalTable>,
    output: &Output,
    binary_id: Option<&str>,
) -> Result<(), String> {
    contain_panic(|| {
        let tables = (returned.into_iter())
            .map(|table| reply::complete_table(table, output.run_id(), binary_id))
            .collect::<Result<_, _>>()?;
        output.add_all(tables).map_err(|error| error.to_string())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of_plugin_that_asks_for(table: &str) -> String {
        let keeps_batches = true;
        let output = Output::new("run".to_owned(), None, keeps_batches);
        output.omit("left_out");

        let command = format!(r#"echo '{{"protocol": 1, "tables": ["{table}"]}}'"#);
        let outcome = run(&command, Duration::from_secs(60), &output, None);
        outcome.unwrap_err().to_string()
    }

    #[test]
    fn a_plugin_is_told_how_to_get_an_omitted_table() {
        let error = error_of_plugin_that_asks_for("left_out");
        assert!(error.contains("add `left_out` to `--tables`"), "{error}");
    }

    #[test]
    fn an_unknown_table_is_not_said_to_be_omitted() {
        let error = error_of_plugin_that_asks_for("unknown");
        assert!(error.contains("table `unknown`; there are"), "{error}");
    }
}
