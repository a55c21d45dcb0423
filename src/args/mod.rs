//! The commands and their flags. Help and completions derive from this.

mod commands;
mod destination;
mod inputs;
mod optimization;
mod promotion;
mod values;

use clap::{Parser, Subcommand, value_parser};

pub use self::commands::*;
pub use self::destination::Destination;
pub use self::inputs::Subject;
pub use self::optimization::{LayoutArgs, OptimizeArgs};
pub use self::promotion::PromotionArgs;

/// What the CPU executed, from an ELF binary and a profile.
#[derive(Parser)]
#[command(
    name = "dynoscope",
    version,
    after_help = "\
Examples:
  dynoscope demo
  dynoscope record -o out -- ./app input.txt
  dynoscope advise out
  dynoscope diff out new

Exit status: 0 done, 1 bad input or failure, 2 usage, 3 a --fail-above gate tripped."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results as JSON
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// Cores to use [default: all]
    #[arg(short, long, global = true, help_heading = "General")]
    #[arg(value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Print the time of each stage to standard error
    #[arg(long, global = true, help_heading = "General")]
    pub timings: bool,
    /// Also print the details: counters, binaries, and how well the profile fits
    #[arg(short, long, global = true, help_heading = "General")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Analyse a small built-in C++ program
    #[command(after_help = "Example:
  dynoscope demo -o out")]
    Demo(DemoArgs),
    /// Write the tables, and print a summary
    #[command(after_help = "Examples:
  dynoscope analyze ./app -p app.fdata -o out
  dynoscope analyze -p perf.data -o out
  dynoscope analyze ./app
  dynoscope analyze out --plugin ./my-plugin")]
    Analyze(AnalyzeArgs),
    /// List your own source lines by what they cost, library calls included
    #[command(after_help = "Examples:
  dynoscope lines -p perf.data
  dynoscope lines ./app -p callgrind.out --source src --top 5")]
    Lines(LinesArgs),
    /// Say what to change: the line, the cause and the remedy
    #[command(after_help = "Examples:
  dynoscope advise out
  dynoscope advise large --smaller small")]
    Advise(AdviseArgs),
    /// Print the call paths, top down or up from a function
    #[command(after_help = "Examples:
  dynoscope tree -p perf.data
  dynoscope tree -p perf.data --function malloc --callers")]
    Tree(TreeArgs),
    /// Count the instructions, loads, branches and calls that ran
    #[command(after_help = "Examples:
  dynoscope stats ./app -p app.fdata --sort-by loads --opcodes 2
  dynoscope stats ./app -p app.fdata --bolt")]
    Stats(StatsArgs),
    /// List functions with their hit counts and costs
    #[command(after_help = "Examples:
  dynoscope functions ./app -p app.fdata --filter 'Parser::'
  dynoscope functions ./app -p callgrind.out --lcov app.info")]
    Functions(FunctionsArgs),
    /// Decide which indirect calls and jump tables to make direct
    #[command(after_help = "Examples:
  dynoscope icp ./app -p app.fdata
  dynoscope icp ./app -p app.fdata --bolt --icp=calls --icp-topn=1")]
    Icp(IcpArgs),
    /// Print what a better order of blocks and functions would save
    #[command(after_help = "Examples:
  dynoscope layout ./app -p app.fdata
  dynoscope layout ./app -p perf.data --order-file app.order --for lld")]
    Layout(LayoutArgs),
    /// Rebuild a program with a profile of it, and measure the gain
    #[command(after_help = "Examples:
  dynoscope optimize --build make --binary app -- ./app input.txt
  dynoscope optimize --build 'cargo build -r' --binary target/release/app --exact -- ./bench.sh")]
    Optimize(OptimizeArgs),
    /// Print one function's code with its counts
    #[command(after_help = "Examples:
  dynoscope show ./app -p app.fdata Parser::next
  dynoscope show ./app -p app.fdata 0x4011a0 --dot | dot -Tsvg > cfg.svg")]
    Show(ShowArgs),
    /// Write any profile for a compiler, BOLT, pprof or a flame graph
    #[command(after_help = "Examples:
  dynoscope convert ./app -p perf.data --to fdata -o app.fdata
  dynoscope convert ./app -p perf.data --to llvm-sample -o app.prof
  dynoscope convert -p perf.data --to folded -o - | flamegraph.pl > app.svg")]
    Convert(ConvertArgs),
    /// Add profiles up into one file
    #[command(after_help = "Examples:
  dynoscope merge a.fdata b.fdata -o all.fdata
  dynoscope merge recordings/ -o all.parquet")]
    Merge(MergeArgs),
    /// Run a command, profile it, and analyse every binary that ran
    #[command(after_help = "Examples:
  dynoscope record -- gzip -k big.log
  dynoscope record --pid 4242 --duration 10
  dynoscope record --exact -o out -- ./app input.txt")]
    Record(RecordArgs),
    /// Compare two runs: faster or slower, and on which lines
    #[command(after_help = "Examples:
  dynoscope diff before after --fail-above instructions=2 --markdown
  dynoscope diff before after --function '^parse' --per parse_file --fail-above inclusive_cost=1")]
    Diff(DiffArgs),
    /// Turn an output folder into one HTML file
    #[command(after_help = "Example:
  dynoscope report out -o report.html")]
    Report(ReportArgs),
    /// Describe the tables and their columns
    #[command(after_help = "Example:
  dynoscope schema edges")]
    Schema(SchemaArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:
  source <(dynoscope completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    use super::Cli;

    /// Every spelling of every flag, each after its command, as in `stats --bolt`.
    fn present_flags() -> BTreeSet<String> {
        let mut cli = Cli::command();
        cli.build();

        let mut flags = BTreeSet::new();
        for command in cli.get_subcommands() {
            let name = command.get_name();
            for argument in command.get_arguments() {
                if let Some(long) = argument.get_long() {
                    flags.insert(format!("{name} --{long}"));
                }
                for alias in argument.get_all_aliases().unwrap_or_default() {
                    flags.insert(format!("{name} --{alias}"));
                }
                if let Some(letter) = argument.get_short() {
                    flags.insert(format!("{name} -{letter}"));
                }
            }
        }
        flags
    }

    /// Each line of the list is a command and its flags. Add to it; never take from it.
    fn released_flags() -> BTreeSet<String> {
        let mut flags = BTreeSet::new();
        for line in include_str!("released.txt").lines() {
            let (name, spellings) = line.split_once(' ').unwrap();
            for flag in spellings.split(' ') {
                flags.insert(format!("{name} {flag}"));
            }
        }
        flags
    }

    #[test]
    fn no_command_or_flag_is_removed() {
        let present = present_flags();
        let released = released_flags();

        let removed: Vec<_> = released.difference(&present).collect();
        assert!(removed.is_empty(), "removed: {removed:?}");
        let added: Vec<_> = present.difference(&released).collect();
        assert!(added.is_empty(), "add to released.txt: {added:?}");
    }
}
