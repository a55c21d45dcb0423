//! Parses the command line, runs a command, and turns its outcome into an exit status.

pub mod args;
mod console;
mod icp_args;

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
pub use console::Console;

use self::args::{Cli, Command};
use crate::commands::{analyze, convert, demo, diff, functions, icp, schema, show, stats};
use crate::{Dynoscope, record, report};

pub fn main(extensions: Dynoscope) -> ExitCode {
    let cli = Cli::parse();
    let console = Console::new(extensions, cli.json);
    let outcome = run(&cli, &console);
    console.finish(cli.timings);
    match outcome {
        Ok(status) => status,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            console.error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli, console: &Console) -> Result<ExitCode> {
    if let Some(jobs) = cli.jobs {
        rayon::ThreadPoolBuilder::new()
            .num_threads(jobs.into())
            .build_global()
            .context("cannot start the threads; lower --jobs")?;
    }
    match &cli.command {
        Command::Analyze(args) => return analyze::run(args, console),
        Command::Record(args) => return record::run(args, console),
        Command::Diff(args) => return diff::run(args, console),
        Command::Demo(args) => demo::run(args, console),
        Command::Stats(args) => stats::run(args, console),
        Command::Functions(args) => functions::run(args, console),
        Command::Icp(args) => icp::run(args, console),
        Command::Show(args) => show::run(args, console),
        Command::Convert(args) => convert::run(args, console),
        Command::Merge(args) => convert::merge(args, console),
        Command::Report(args) => report::run(args, console),
        Command::Schema(args) => schema::run(args, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "dynoscope", &mut script);
            console.print(&String::from_utf8_lossy(&script))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
