//! The commands and their flags. Help and completions derive from this.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use dynoscope_schemas::Counter;
use dynoscope_systems::bolt;
use dynoscope_systems::profile::ReadOptions;
use dynoscope_systems::run::Request;
use dynoscope_systems::tables::Format;

use super::Console;
pub use super::icp_args::IcpOptions;

/// What the CPU executed, from an ELF binary and a profile.
#[derive(Parser)]
#[command(
    name = "dynoscope",
    version,
    after_help = "\
Examples:
  dynoscope demo
  dynoscope record --exact -- ./app input.txt
  dynoscope analyze ./app -p perf.data -o out

Exit status: 0 done, 1 bad input or failure, 2 usage, 3 a --fail-above gate tripped."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results as JSON
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// Cores to use [default: all]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "General")]
    pub jobs: Option<u16>,
    /// Print the time of each stage to standard error
    #[arg(long, global = true, help_heading = "General")]
    pub timings: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Analyse a small built-in C++ program
    #[command(after_help = "Example:\n  dynoscope demo -o out")]
    Demo(DemoArgs),
    /// Write every table, and print a summary
    #[command(
        after_help = "Examples:\n  dynoscope analyze ./app -p app.fdata -o out\n  dynoscope analyze -p perf.data -o out\n  dynoscope analyze ./app"
    )]
    Analyze(AnalyzeArgs),
    /// Print the dyno stats
    #[command(
        after_help = "Examples:\n  dynoscope stats ./app -p app.fdata --sort-by loads --opcodes 2\n  dynoscope stats ./app -p app.fdata --bolt"
    )]
    Stats(StatsArgs),
    /// List functions with their hit counts
    #[command(
        after_help = "Examples:\n  dynoscope functions ./app -p app.fdata --filter 'Parser::'\n  dynoscope functions ./app -p callgrind.out --lcov app.info"
    )]
    Functions(FunctionsArgs),
    /// Decide which indirect calls and jump tables to promote
    #[command(
        after_help = "Examples:\n  dynoscope icp ./app -p app.fdata\n  dynoscope icp ./app -p app.fdata --bolt --icp=calls --icp-topn=1"
    )]
    Icp(IcpArgs),
    /// Print one function's code with its counts
    #[command(
        after_help = "Examples:\n  dynoscope show ./app -p app.fdata Parser::next\n  dynoscope show ./app -p app.fdata 0x4011a0 --dot | dot -Tsvg > cfg.svg"
    )]
    Show(ShowArgs),
    /// Write any profile in one of BOLT's formats
    #[command(
        after_help = "Example:\n  dynoscope convert ./app -p perf.data --to fdata -o app.fdata"
    )]
    Convert(ConvertArgs),
    /// Add profiles up into one file
    #[command(
        after_help = "Examples:\n  dynoscope merge a.fdata b.fdata -o all.fdata\n  dynoscope merge recordings/ -o all.parquet"
    )]
    Merge(MergeArgs),
    /// Run a command, profile it, and analyse every binary that ran
    #[command(
        after_help = "Examples:\n  dynoscope record -- gzip -k big.log\n  dynoscope record --exact -o out -- ./app input.txt"
    )]
    Record(RecordArgs),
    /// Compare two output folders
    #[command(
        after_help = "Example:\n  dynoscope diff before after --fail-above instructions=2 --markdown"
    )]
    Diff(DiffArgs),
    /// Turn an output folder into one HTML file
    #[command(after_help = "Example:\n  dynoscope report out -o report.html")]
    Report(ReportArgs),
    /// Describe the tables and their columns
    #[command(after_help = "Example:\n  dynoscope schema edges")]
    Schema(SchemaArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(dynoscope completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Default)]
#[command(next_help_heading = "Reading profiles")]
pub struct Reading {
    /// The event to use, of a recording with several
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Use only the samples of these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Use only the samples of these threads
    #[arg(long, value_delimiter = ',')]
    tid: Vec<u32>,
}

impl Reading {
    pub fn options(&self, console: &Console) -> ReadOptions {
        let formats = console.extensions.formats.clone();
        ReadOptions {
            formats,
            event: self.event.clone(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            ..ReadOptions::default()
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Matching the binary")]
pub struct Matching {
    /// The binary's separate debug file
    #[arg(long, value_name = "FILE", requires = "binary")]
    debug_file: Option<PathBuf>,
    /// A folder that holds the recorded binaries and their debug files
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// The binary's file name when it was recorded, if the recording has no build id
    #[arg(long, value_name = "NAME", requires = "binary")]
    recorded_as: Option<String>,
    /// Go on even if the profile seems to be of another build
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Matching {
    pub fn request(
        &self,
        binary: Option<&PathBuf>,
        profiles: &[PathBuf],
        console: &Console,
    ) -> Request {
        Request {
            binary: binary.map(Into::into),
            profiles: profiles.iter().map(Into::into).collect(),
            options: ReadOptions {
                sysroot: self.sysroot.clone(),
                recorded_as: self.recorded_as.clone(),
                ..self.reading.options(console)
            },
            debug_file: self.debug_file.clone(),
            all: false,
            force: self.force,
        }
    }
}

const PROFILE_HELP: &str = "A profile, a folder of them, or - for standard input; several add up";

#[derive(Args)]
#[command(next_help_heading = None)]
pub struct Inputs {
    /// An ELF program or library
    binary: PathBuf,
    #[arg(short, long, required = true, help = PROFILE_HELP)]
    profile: Vec<PathBuf>,
    #[command(flatten)]
    matching: Matching,
}

impl Inputs {
    pub fn request(&self, console: &Console) -> Request {
        self.matching
            .request(Some(&self.binary), &self.profile, console)
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum TableFormat {
    #[default]
    Parquet,
    Arrow,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Destination {
    /// The folder for the tables
    #[arg(short, long, value_name = "DIR", default_value = "dynoscope-out")]
    pub output: PathBuf,
    /// The tables' file format
    #[arg(long, value_enum, default_value_t)]
    format: TableFormat,
    /// A program that gets tables and returns more; it is split into words, but no shell runs
    #[arg(long, value_name = "COMMAND")]
    pub plugin: Vec<String>,
    /// How long each plugin may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    pub plugin_timeout: u32,
}

impl Destination {
    pub fn folder(output: PathBuf) -> Self {
        Self {
            output,
            format: TableFormat::Parquet,
            plugin: Vec::new(),
            plugin_timeout: 0,
        }
    }

    pub fn format(&self) -> Format {
        Format::ALL[self.format as usize]
    }
}

#[derive(Args)]
pub struct DemoArgs {
    /// Also write the tables to this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct AnalyzeArgs {
    /// An ELF program or library [default: every binary that the profile names]
    #[arg(required_unless_present = "profile")]
    pub binary: Option<PathBuf>,
    #[arg(short, long, help = PROFILE_HELP)]
    pub profile: Vec<PathBuf>,
    /// Decode every function, not only those with a profile
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub destination: Destination,
    #[command(flatten)]
    pub matching: Matching,
    #[command(flatten)]
    pub icp: IcpOptions,
}

#[derive(Args)]
pub struct StatsArgs {
    /// Count as llvm-bolt does, and print its text
    #[arg(long)]
    pub bolt: bool,
    /// Show how much BOLT's view leaves out, where and why
    #[arg(long, conflicts_with = "bolt")]
    pub bolt_gap: bool,
    /// Add the opcode histogram, with each opcode's N hottest places
    #[arg(long, value_name = "N")]
    pub opcodes: Option<u16>,
    /// Rank functions by these counters, or by all of them
    #[arg(long, value_name = "COUNTER,...", value_delimiter = ',', value_parser = parse_sort_key)]
    pub sort_by: Vec<Option<Counter>>,
    /// Rank the smallest first
    #[arg(long, requires = "sort_by")]
    pub ascending: bool,
    /// How many functions to list [default: 20; with --bolt, 100]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Multiply every count by K
    #[arg(long, alias = "dyno-stats-scale", value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(i64).range(1..))]
    pub scale: i64,
    #[command(flatten)]
    pub inputs: Inputs,
}

#[derive(Args)]
pub struct FunctionsArgs {
    /// List only functions whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    pub filter: Option<regex::Regex>,
    /// List the functions that did not run, or that no sample hit
    #[arg(long)]
    pub unexecuted: bool,
    /// List at most N
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Write function, line and branch coverage for genhtml
    #[arg(long, value_name = "FILE")]
    pub lcov: Option<PathBuf>,
    #[command(flatten)]
    pub inputs: Inputs,
}

#[derive(Args)]
pub struct IcpArgs {
    /// Decide as llvm-bolt does, and print its text
    #[arg(long)]
    pub bolt: bool,
    /// How many promoted sites, and how many rejected ones, to list; 0 for all
    #[arg(long, value_name = "N", default_value_t = 25)]
    pub top: usize,
    #[command(flatten)]
    pub icp: IcpOptions,
    #[command(flatten)]
    pub inputs: Inputs,
}

#[derive(Args)]
pub struct ShowArgs {
    /// Print the weighted control-flow graph for Graphviz
    #[arg(long)]
    pub dot: bool,
    #[command(flatten)]
    pub inputs: Inputs,
    /// A mangled or demangled name, a unique part of one, or an address such as 0x4011a0
    #[arg(help_heading = None)]
    pub function: String,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum BoltFormat {
    Fdata,
    Preagg,
}

#[derive(Args)]
pub struct ConvertArgs {
    /// The format to write
    #[arg(long, value_enum)]
    pub to: BoltFormat,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub inputs: Inputs,
}

#[derive(Args)]
pub struct MergeArgs {
    /// Profiles of one format, or folders of them
    #[arg(required = true, value_name = "PROFILE")]
    pub profiles: Vec<PathBuf>,
    /// The file to write, in the inputs' format; perf recordings merge to a branch_records table
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct RecordArgs {
    /// Count every instruction with callgrind, at about a fiftieth of the speed
    #[arg(long)]
    pub exact: bool,
    /// Keep the raw recording in this new folder
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub destination: Destination,
}

#[derive(Args)]
pub struct DiffArgs {
    /// The output folder to compare with
    pub old_dir: PathBuf,
    /// The output folder to judge
    pub new_dir: PathBuf,
    /// Exit 3 if the counter grew by more than this
    #[arg(long, value_name = "COUNTER=PERCENT", value_parser = parse_gate)]
    pub fail_above: Vec<(Counter, f64)>,
    /// Rank functions by this counter's change [default: that of a tripped gate, else instructions]
    #[arg(long, value_name = "COUNTER", value_parser = parse_counter)]
    pub sort_by: Option<Counter>,
    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 15)]
    pub top: usize,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Args)]
pub struct ReportArgs {
    /// An output folder
    pub dir: PathBuf,
    /// The file to write [default: DIR/report.html]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct SchemaArgs {
    /// The table to describe [default: all]
    pub table: Option<String>,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

/// BOLT's names for the counters work too.
fn parse_counter(name: &str) -> Result<Counter, String> {
    let known = || {
        Counter::ALL
            .iter()
            .map(|counter| counter.label())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let counter =
        Counter::from_label(&name.replace('-', "_")).or_else(|| bolt::text::counter_for_key(name));
    counter.ok_or_else(|| format!("the counters are {}", known()))
}

fn parse_sort_key(name: &str) -> Result<Option<Counter>, String> {
    (name != "all").then(|| parse_counter(name)).transpose()
}

fn parse_gate(text: &str) -> Result<(Counter, f64), String> {
    let (name, percent) = text
        .split_once('=')
        .ok_or("expected COUNTER=PERCENT, such as instructions=2")?;
    let percent = percent
        .trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent: &f64| percent.is_finite());
    Ok((
        parse_counter(name)?,
        percent.ok_or("the part after = must be a number")?,
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// The list is what has been released. Add to it; never take from it.
    #[test]
    fn no_command_or_flag_is_removed() {
        let mut command = super::Cli::command();
        command.build();
        let mut present = Vec::new();
        for subcommand in command.get_subcommands() {
            for argument in subcommand.get_arguments() {
                let long = argument
                    .get_long()
                    .into_iter()
                    .chain(argument.get_all_aliases().unwrap_or_default());
                let names = long
                    .map(|name| format!("--{name}"))
                    .chain(argument.get_short().map(|letter| format!("-{letter}")));
                present.extend(names.map(|name| format!("{} {name}", subcommand.get_name())));
            }
        }
        let released = include_str!("released.txt").lines().flat_map(|line| {
            let (command, flags) = line.split_once(' ').unwrap();
            flags
                .split(' ')
                .map(move |flag| format!("{command} {flag}"))
        });
        let (kept, removed): (Vec<_>, Vec<_>) = released.partition(|flag| present.contains(flag));
        assert_eq!(removed, [] as [&str; 0]);
        present.retain(|flag| !kept.contains(flag));
        assert_eq!(present, [] as [&str; 0], "add new flags to released.txt");
    }
}
