//! Which tables there are, and which of them a run is to write.

use std::sync::Arc;

use dynoscope_schemas::row::{Declaration, Row};
use dynoscope_schemas::tables::DiagnosticRow;

use super::default_engine;
use crate::core::{Error, Plugin, Result};

/// Every output folder has these, since they say what the others rest on.
const ALWAYS_WRITTEN: [&str; 4] = ["runs", "binaries", "profiles", "diagnostics"];

/// The built-in tables, and then those that the given plugins declare.
pub fn declared_tables(plugins: &[Arc<dyn Plugin>]) -> Vec<Declaration> {
    let mut engine = default_engine();
    let built_in = engine.registry().tables.len();
    for plugin in plugins {
        plugin.build(&mut engine);
    }
    let registered = engine.registry().tables.drain(..);
    let mut tables: Vec<Declaration> = registered.map(|table| table.declaration).collect();
    tables.insert(built_in, DiagnosticRow::declaration());
    tables
}

/// The tables that a run writes.
#[derive(Clone, Debug, Default)]
pub enum TableSelection {
    /// Every table that need not be asked for.
    #[default]
    Usual,
    All,
    /// These, and the ones that are always written.
    Only(Vec<String>),
    /// For a question, which keeps what it reads in memory.
    None,
}

impl TableSelection {
    /// What `--tables` means by these names. An empty list selects the default.
    pub fn new(names: &[String], plugins: &[Arc<dyn Plugin>]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::default());
        }
        let declared = declared_tables(plugins);
        let known: Vec<&str> = declared.iter().map(|table| table.name).collect();
        // People type a space after a comma, or leave a comma at the end.
        let names: Vec<&str> = names
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty())
            .collect();
        if names.is_empty() {
            return Err(unknown_table("", &known));
        }
        if let Some(name) = names
            .iter()
            .find(|name| **name != "all" && !known.contains(name))
        {
            return Err(unknown_table(name, &known));
        }
        if names.contains(&"all") {
            return Ok(Self::All);
        }
        Ok(Self::Only(names.into_iter().map(str::to_owned).collect()))
    }

    /// Whether a table is written. One that is written only on request must be asked for.
    pub fn includes(&self, table: &str, is_on_request: bool) -> bool {
        match self {
            Self::Usual => !is_on_request,
            Self::All => true,
            Self::Only(names) => {
                ALWAYS_WRITTEN.contains(&table) || names.iter().any(|name| name == table)
            }
            Self::None => false,
        }
    }

    /// The built-in tables among them.
    pub fn built_in_names(&self) -> Vec<&'static str> {
        let mut engine = default_engine();
        let tables = engine.registry().tables.iter();
        let included =
            tables.filter(|table| self.includes(table.declaration.name, table.is_on_request));
        let names = included.map(|table| table.declaration.name);
        names.chain([DiagnosticRow::declaration().name]).collect()
    }
}

fn unknown_table(name: &str, known: &[&str]) -> Error {
    Error::new(format_args!(
        "there is no table `{name}`; give `all`, or some of {}",
        known.join(", ")
    ))
}
