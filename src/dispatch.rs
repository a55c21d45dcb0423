//! Parses the command line, runs a command, and turns its outcome into an exit status.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::Parser;
use rayon::ThreadPoolBuilder;

use crate::args::{Cli, Command};
use crate::bus_error;
use crate::commands;
use crate::console::Console;
use crate::extensions::Extensions;
use crate::invocation::Invocation;

pub fn main(arguments: Vec<OsString>, extensions: &Extensions) -> u8 {
    let cli = Cli::parse_from(arguments);
    let console = Console::new(cli.json, cli.verbose);
    let invocation = Invocation {
        console: &console,
        extensions,
    };

    let outcome = run(&cli, &invocation);
    console.finish();
    if cli.timings {
        console.say_timings();
    }

    match outcome {
        Ok(status) => status,
        Err(error) => {
            // Whether -p may be left out depends on what the path is, which clap does not look at.
            if let Some(misuse) = error.downcast_ref::<clap::Error>() {
                misuse.exit();
            }
            console.error(&format!("{error:#}"));
            1
        }
    }
}

fn run(cli: &Cli, invocation: &Invocation) -> Result<u8> {
    bus_error::exit_with_message().context("cannot start a thread")?;
    if let Some(jobs) = cli.jobs {
        ThreadPoolBuilder::new()
            .num_threads(jobs.into())
            .build_global()
            .context("cannot start the threads; lower --jobs")?;
    }

    let console = invocation.console;
    match &cli.command {
        // These three have an exit status of their own.
        Command::Analyze(args) => return commands::analyze::run(args, invocation),
        Command::Record(args) => return commands::record::run(args, invocation),
        Command::Diff(args) => return commands::diff::run(args, console),

        Command::Demo(args) => commands::demo::run(args, invocation)?,
        Command::Lines(args) => commands::lines::run(args, invocation)?,
        Command::Advise(args) => commands::advise::run(args, invocation)?,
        Command::Tree(args) => commands::tree::run(args, invocation)?,
        Command::Stats(args) => commands::stats::run(args, invocation)?,
        Command::Functions(args) => commands::functions::run(args, invocation)?,
        Command::Icp(args) => commands::icp::run(args, invocation)?,
        Command::Layout(args) => commands::layout::run(args, invocation)?,
        Command::Optimize(args) => commands::optimize::run(args, invocation)?,
        Command::Show(args) => commands::show::run(args, invocation)?,
        Command::Convert(args) => commands::convert::run(args, invocation)?,
        Command::Merge(args) => commands::merge::run(args, invocation)?,
        Command::Report(args) => commands::report::run(args, console)?,
        Command::Schema(args) => commands::schema::run(args, invocation)?,
        Command::Completions { shell } => commands::completions::run(*shell, console)?,
    }
    Ok(0)
}
