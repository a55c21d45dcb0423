//! `dynoscope optimize`: rebuilds a program with a profile of it, and measures the gain.

use anyhow::Result;

use crate::args::OptimizeArgs;
use crate::invocation::Invocation;
use crate::optimize::optimize;

pub fn run(args: &OptimizeArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let summary = optimize(&args.job(), invocation)?;
    if console.json {
        console.print_json(&summary.to_json())
    } else {
        console.print(&summary.to_text())
    }
}
