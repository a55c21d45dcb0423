//! The arguments of each command.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use dynoscope_recorder::sample;
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::profile::SampleFilter;
use regex::Regex;

use super::destination::Destination;
use super::inputs::{
    FilterArgs, InputArgs, MatchingArgs, PROFILE_HELP, ProfileArgs, ReadingArgs, RunInputArgs,
    SOURCE_HELP,
};
use super::promotion::PromotionArgs;
use super::values::{
    parse_measure, parse_percent, parse_seconds, parse_size, parse_time, parse_top,
};
use crate::answers::diff::{Divisor, Gate, Measure, Scope};
use crate::answers::stats::{SortKey, StatsOptions};
use crate::record::profiler::Method;

const REPORT_SIZE: &str = "10M";

#[derive(Args)]
pub struct DemoArgs {
    /// Also write the tables to this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct AnalyzeArgs {
    /// An ELF program or library, or an output folder to run --plugin on [default: every binary that the profile names]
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
    pub matching: MatchingArgs,
    #[command(flatten)]
    pub promotion: PromotionArgs,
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
    #[arg(long, value_name = "COUNTER,...", value_delimiter = ',')]
    pub sort_by: Vec<SortKey>,
    /// Rank the smallest first
    #[arg(long, requires = "sort_by")]
    pub ascending: bool,
    /// How many functions to list; 0 for all [default: 20; with --bolt, 100]
    #[arg(long, value_name = "N", value_parser = parse_top)]
    pub top: Option<usize>,
    /// Multiply every count by K
    #[arg(
        long,
        alias = "dyno-stats-scale",
        value_name = "K",
        default_value_t = 1
    )]
    #[arg(value_parser = value_parser!(i64).range(1..))]
    pub scale: i64,
    #[command(flatten)]
    pub inputs: InputArgs,
}

impl StatsArgs {
    pub fn options(&self) -> StatsOptions {
        StatsOptions {
            sort_by: self.sort_by.clone(),
            is_ascending: self.ascending,
            top: self.top,
            scale: self.scale,
            opcode_places: self.opcodes.map(usize::from),
            shows_bolt_gap: self.bolt_gap,
        }
    }
}

#[derive(Args)]
pub struct FunctionsArgs {
    /// List only functions whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    pub filter: Option<Regex>,
    /// List the functions that did not run, or that no sample hit
    #[arg(long)]
    pub unexecuted: bool,
    /// How many functions to list; 0 for all [default: all]
    #[arg(long, value_name = "N", value_parser = parse_top)]
    pub top: Option<usize>,
    /// Write function, line and branch coverage for genhtml
    #[arg(long, value_name = "FILE")]
    pub lcov: Option<PathBuf>,
    #[command(flatten)]
    pub inputs: InputArgs,
}

#[derive(Args)]
pub struct LinesArgs {
    /// Only what is spent in this function and its callees: a name, a unique part of one, or an address
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    #[arg(long, value_name = "DIR", help = SOURCE_HELP)]
    pub source: Vec<PathBuf>,
    /// Rank by time off the CPU: sleeps, locks, pipes and disks
    #[arg(long)]
    pub waiting: bool,
    /// How many lines to list; 0 for all
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = parse_top)]
    pub top: usize,
    #[command(flatten)]
    pub inputs: RunInputArgs,
}

#[derive(Args)]
pub struct AdviseArgs {
    /// The output folder of a run on a smaller input, to find what grows faster than the input
    #[arg(long, value_name = "FOLDER")]
    pub smaller: Option<PathBuf>,
    #[arg(long, value_name = "DIR", help = SOURCE_HELP)]
    pub source: Vec<PathBuf>,
    /// How many findings to list; 0 for all
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = parse_top)]
    pub top: usize,
    #[command(flatten)]
    pub inputs: RunInputArgs,
}

#[derive(Args)]
pub struct TreeArgs {
    /// Start at this function: a name, a unique part of one, or an address
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Go up to the callers, from --function or else from wherever the cost is
    #[arg(long)]
    pub callers: bool,
    /// Also show the runtime's frames, from `_start` to `main`
    #[arg(long)]
    pub start_up: bool,
    /// Show time off the CPU in place of cost
    #[arg(long)]
    pub waiting: bool,
    /// Sum the branches that have less than this share of the tree
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = parse_percent)]
    pub min_share: f64,
    #[command(flatten)]
    pub inputs: RunInputArgs,
}

#[derive(Args)]
pub struct IcpArgs {
    /// Decide as llvm-bolt does, and print its text
    #[arg(long)]
    pub bolt: bool,
    /// How many promoted sites, and how many rejected ones, to list; 0 for all
    #[arg(long, value_name = "N", default_value_t = 25, value_parser = parse_top)]
    pub top: usize,
    #[command(flatten)]
    pub promotion: Option<PromotionArgs>,
    #[command(flatten)]
    pub inputs: InputArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    /// Print the weighted control-flow graph for Graphviz
    #[arg(long)]
    pub dot: bool,
    /// A folder whose files may be quoted [default: the repository that you are in]
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    pub inputs: InputArgs,
    /// A mangled or demangled name, a unique part of one, or an address such as 0x4011a0
    #[arg(help_heading = None)]
    pub function: String,
}

impl ShowArgs {
    pub fn sources(&self) -> SourceOptions {
        SourceOptions {
            folders: self.source.clone(),
            ..SourceOptions::default()
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ConvertFormat {
    /// BOLT's profile of one binary
    Fdata,
    /// Pre-aggregated text of one binary, for perf2bolt
    Preagg,
    /// Counts by source line, for clang and rustc
    LlvmSample,
    /// Counts by source line, for gcc
    GccAfdo,
    /// Call paths, for `go tool pprof`
    Pprof,
    /// Call paths, for flame graphs
    Folded,
}

const FORMATS_OF_ONE_BINARY: [&str; 4] = ["fdata", "preagg", "llvm-sample", "gcc-afdo"];

#[derive(Args)]
pub struct ConvertArgs {
    /// The format to write
    #[arg(long, value_enum, requires_ifs = FORMATS_OF_ONE_BINARY.map(|name| (name, "binary")))]
    pub to: ConvertFormat,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub inputs: ProfileArgs,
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
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct RecordArgs {
    /// Count every instruction, branch and call path, at a few times the program's own time
    #[arg(long, group = "counting")]
    exact: bool,
    /// Count with callgrind, which also simulates mispredicts and cache misses, far more slowly
    #[arg(long, group = "counting")]
    simulate: bool,
    /// Keep the raw recording in this new folder
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
    /// Write the summary, or the error, to this file, where the program's output cannot mix with it
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Attach to this running process, and leave it running
    #[arg(long, value_name = "N", conflicts_with_all = ["counting", "command"])]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub pid: Option<u32>,
    /// Stop after this long. A program that was started here is ended
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub duration: Option<Duration>,
    /// Leave out the first seconds, such as a server's start-up. --duration counts from then
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, conflicts_with = "counting")]
    pub delay: Option<Duration>,
    /// Sample this event, such as page-faults or cache-misses [default: branch stacks, or else time]
    #[arg(long, value_name = "NAME", conflicts_with = "counting")]
    event: Option<String>,
    /// Sample time by ptrace, which shows an ordinary user the lines behind the kernel's time
    #[arg(long, conflicts_with_all = ["counting", "event"])]
    ptrace: bool,
    /// Samples a second [default: about 2,000; 10,000 without stacks; 1,000 by ptrace]
    #[arg(long, value_name = "HZ", conflicts_with = "counting")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    frequency: Option<u32>,
    /// Count only inside this function and what it calls
    #[arg(long, value_name = "FUNCTION", requires = "counting")]
    pub only: Option<String>,
    /// Count only the programs whose path matches; the others run at full speed
    #[arg(
        long,
        value_name = "REGEX",
        requires = "exact",
        conflicts_with = "simulate"
    )]
    pub process: Option<Regex>,
    /// Run with a fixed environment, addresses and random bytes, so that counts repeat
    #[arg(long, conflicts_with = "pid")]
    pub clean_env: bool,
    /// Record no callers, which is faster
    #[arg(long)]
    pub no_stacks: bool,
    /// A folder that holds the binaries and their debug files, such as /proc/PID/root
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub destination: Destination,
}

impl RecordArgs {
    pub fn sampling(&self) -> sample::Options {
        sample::Options {
            event: self.event.clone(),
            frequency: self.frequency,
            uses_ptrace: self.ptrace,
            delay: self.delay.unwrap_or_default(),
            ..sample::Options::default()
        }
    }

    pub fn method(&self) -> Method {
        match (self.exact, self.simulate) {
            (true, _) => Method::COUNTING,
            (_, true) => Method::Simulated,
            _ => Method::Sampled,
        }
    }
}

#[derive(Args)]
pub struct DiffArgs {
    /// The output folder to compare with
    pub old_dir: PathBuf,
    /// The output folder to judge
    pub new_dir: PathBuf,
    /// Exit 3 if a counter, self_cost or inclusive_cost grew by more than this, and than the noise
    #[arg(long, value_name = "COUNTER=PERCENT")]
    pub fail_above: Vec<Gate>,
    /// Rank functions by this counter's change [default: that of a tripped gate, else instructions]
    #[arg(long, value_name = "COUNTER", value_parser = parse_measure)]
    pub sort_by: Option<Measure>,
    /// How many lines or functions to list; 0 for all [default: what fits one screen]
    #[arg(long, value_name = "N", value_parser = parse_top)]
    pub top: Option<usize>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Also write the new folder's report, with the change in each view
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// The most that that file may take, such as 500k or 20M
    #[arg(long, value_name = "BYTES", default_value = REPORT_SIZE, value_parser = parse_size)]
    #[arg(requires = "html")]
    pub max_size: usize,
    /// Compare only the functions whose mangled or demangled name matches, and what they call
    #[arg(long, value_name = "REGEX", help_heading = "Scope")]
    function: Option<Regex>,
    /// Compare only this binary, and what it calls
    #[arg(long, value_name = "NAME", help_heading = "Scope")]
    binary: Option<String>,
    /// Divide by the calls of this function, so that runs of unlike length compare
    #[arg(long, value_name = "FUNCTION", help_heading = "Scope")]
    per: Option<String>,
    /// Compare shares of the whole run
    #[arg(long, conflicts_with = "per", help_heading = "Scope")]
    shares: bool,
    /// Compare only the samples from START to END, in seconds; either may be left out
    #[arg(long, value_name = "START,END", value_parser = parse_time, help_heading = "Scope")]
    time: Option<Range<u64>>,
    /// Compare only the samples of these threads, of either run
    #[arg(long, value_delimiter = ',', help_heading = "Scope")]
    tid: Vec<u32>,
}

impl DiffArgs {
    pub fn filter(&self) -> SampleFilter {
        SampleFilter {
            pids: Vec::new(),
            tids: self.tid.clone(),
            time: self.time.clone(),
        }
    }

    pub fn scope(&self) -> Scope {
        Scope {
            function: self.function.clone(),
            binary: self.binary.clone(),
            divisor: match &self.per {
                Some(function) => Divisor::Calls(function.clone()),
                None if self.shares => Divisor::WholeRun,
                None => Divisor::None,
            },
        }
    }
}

#[derive(Args)]
pub struct ReportArgs {
    /// An output folder
    pub dir: PathBuf,
    /// The file to write [default: DIR/report.html]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The most that the file may take, such as 500k or 20M. The coldest code is left out to fit
    #[arg(long, value_name = "BYTES", default_value = REPORT_SIZE, value_parser = parse_size)]
    pub max_size: usize,
    #[command(flatten)]
    pub filter: FilterArgs,
}

#[derive(Args)]
pub struct SchemaArgs {
    /// The table to describe [default: all]
    pub table: Option<String>,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}
