//! `dynoscope completions`: prints a shell's completion script.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::{Shell, generate};

use crate::args::Cli;
use crate::console::Console;

pub fn run(shell: Shell, console: &Console) -> Result<()> {
    let mut script = Vec::new();
    generate(shell, &mut Cli::command(), "dynoscope", &mut script);
    console.print(&String::from_utf8_lossy(&script))
}
