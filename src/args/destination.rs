//! The flags that say which tables to write, and where.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::tables::Format;

use super::inputs::SOURCE_HELP;
use super::values::parse_label;

const DEFAULT_OUTPUT: &str = "dynoscope-out";
const DEFAULT_PLUGIN_SECONDS: u32 = 60;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Destination {
    /// The folder for the tables
    #[arg(short, long, value_name = "DIR", default_value = DEFAULT_OUTPUT)]
    pub output: PathBuf,
    /// The tables' file format
    #[arg(long, value_enum, default_value_t)]
    format: TableFormat,
    /// Make only these tables, and runs, binaries, profiles and diagnostics [default: all but layout's, BOLT's and executed_instructions]
    #[arg(long, value_name = "NAME,...|all", value_delimiter = ',')]
    pub tables: Vec<String>,
    #[arg(long, value_name = "DIR", help = SOURCE_HELP)]
    source: Vec<PathBuf>,
    /// Leave the text of your source files out of the tables
    #[arg(long)]
    no_source: bool,
    /// Store this in the table `runs`, to tell the run from others; may be given several times
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    pub label: Vec<(String, String)>,
    /// A program that gets tables and returns more; it is split into words, but no shell runs
    #[arg(long, value_name = "COMMAND")]
    pub plugin: Vec<String>,
    /// How long each plugin may take
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_PLUGIN_SECONDS)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    plugin_timeout: u32,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum TableFormat {
    #[default]
    Parquet,
    Arrow,
}

impl Destination {
    /// A folder, with the default for every other flag.
    pub fn folder(output: PathBuf) -> Self {
        Self {
            output,
            format: TableFormat::default(),
            tables: Vec::new(),
            source: Vec::new(),
            no_source: false,
            label: Vec::new(),
            plugin: Vec::new(),
            plugin_timeout: DEFAULT_PLUGIN_SECONDS,
        }
    }

    /// The flags that say how to make a folder, each with whether it was given.
    pub fn flags_of_making(&self) -> [(&'static str, bool); 6] {
        [
            ("--output", self.output != Path::new(DEFAULT_OUTPUT)),
            ("--format", self.format() != Format::Parquet),
            ("--tables", !self.tables.is_empty()),
            ("--source", !self.source.is_empty()),
            ("--no-source", self.no_source),
            ("--label", !self.label.is_empty()),
        ]
    }

    pub fn sources(&self) -> SourceOptions {
        SourceOptions {
            folders: self.source.clone(),
            omits_text: self.no_source,
            ..SourceOptions::default()
        }
    }

    pub fn format(&self) -> Format {
        match self.format {
            TableFormat::Parquet => Format::Parquet,
            TableFormat::Arrow => Format::Arrow,
        }
    }

    pub fn plugin_timeout(&self) -> Duration {
        Duration::from_secs(self.plugin_timeout.into())
    }
}
