//! Runs the user's workload, each time with the same input.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3;

use super::log;
use crate::commands::apply_with_bolt::command_line;
use crate::commands::record::signals::StopRequest;

/// Opening this gives standard input again, from its start.
const STANDARD_INPUT: &str = "/proc/self/fd/0";

pub struct Workload<'a> {
    /// Never empty.
    pub command: &'a [OsString],
    stdout: PathBuf,
    stderr: PathBuf,
    stop: &'a StopRequest,
}

pub struct WorkloadRun {
    pub time: Duration,
    pub output_hash: u64,
}

impl<'a> Workload<'a> {
    pub fn new(command: &'a [OsString], scratch: &Path, stop: &'a StopRequest) -> Self {
        Self {
            command,
            stdout: scratch.join("workload.out"),
            stderr: scratch.join("workload.err"),
            stop,
        }
    }

    /// Fails unless it ends with status 0.
    pub fn run(&self) -> Result<WorkloadRun> {
        let mut command = Command::new(&self.command[0]);
        self.redirect(command.args(&self.command[1..]))?;

        let start = Instant::now();
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let time = start.elapsed();
        self.require_success(status)?;

        let mut hasher = Xxh3::new();
        io::copy(&mut File::open(&self.stdout)?, &mut hasher)?;
        Ok(WorkloadRun {
            time,
            output_hash: hasher.digest(),
        })
    }

    /// Standard input is passed on only if it is a file, since nothing else can be read twice.
    pub fn redirect(&self, command: &mut Command) -> io::Result<()> {
        let input = if Path::new(STANDARD_INPUT).is_file() {
            File::open(STANDARD_INPUT)?.into()
        } else {
            Stdio::null()
        };
        command
            .stdin(input)
            .stdout(File::create(&self.stdout)?)
            .stderr(File::create(&self.stderr)?);
        Ok(())
    }

    pub fn require_success(&self, status: ExitStatus) -> Result<()> {
        self.require_not_stopped()?;
        if status.success() {
            return Ok(());
        }
        let words: Vec<_> = self
            .command
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        Err(log::failure(&command_line(&words), status, &self.stderr))
    }

    pub fn require_not_stopped(&self) -> Result<()> {
        self.stop.require_none()
    }
}
