//! Runs the user's workload, each time with the same input.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::log;
use super::outputs::Output;
use super::stop::Stop;
use super::watch::{self, Change, Program, Start, Watcher};
use crate::render::command_line;

/// Opening this gives standard input again, from its start.
const STANDARD_INPUT: &str = "/proc/self/fd/0";
/// So many of the files that it writes are compared.
const MOST_FILES: usize = 100;

pub struct Workload<'a> {
    /// Never empty.
    pub command: &'a [OsString],
    stdout: PathBuf,
    stderr: PathBuf,
    stop: &'a Stop,
}

pub struct WorkloadRun {
    pub time: Duration,
    /// Of all its processes, in the kernel too.
    pub cpu_time: Duration,
}

/// The files that one run used.
#[derive(Default)]
pub struct Footprint {
    pub programs: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
}

impl<'a> Workload<'a> {
    pub fn new(command: &'a [OsString], scratch: &Path, stop: &'a Stop) -> Self {
        Self {
            command,
            stdout: scratch.join("workload.out"),
            stderr: scratch.join("workload.err"),
            stop,
        }
    }

    /// Fails unless it ends with status 0.
    pub fn run(&self) -> Result<WorkloadRun> {
        let mut command = self.prepare()?;
        let earlier_cpu_time = cpu_time_of_children()?;
        let start = Instant::now();
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let time = start.elapsed();
        self.require_success(status)?;
        Ok(WorkloadRun {
            time,
            cpu_time: cpu_time_of_children()?.saturating_sub(earlier_cpu_time),
        })
    }

    /// Runs it once under ptrace. One that fails there, as under LeakSanitizer, still tells.
    pub fn footprint(&self) -> Result<Footprint> {
        let mut footprint = Footprint::default();
        watch::run(self.prepare()?, &mut footprint)?;
        self.require_not_stopped()?;
        footprint.written.retain(|path| path.is_file());
        Ok(footprint)
    }

    /// Those of the latest run.
    pub fn outputs(&self, footprint: &Footprint) -> Result<Vec<(String, Output)>> {
        let streams = [
            ("standard output", &self.stdout),
            ("standard error", &self.stderr),
        ];
        let streams = streams.map(|(name, path)| (name.to_owned(), path));
        let files = footprint.written.iter().take(MOST_FILES);
        let files = files.map(|path| (path.display().to_string(), path));

        let mut outputs = Vec::new();
        for (name, path) in streams.into_iter().chain(files) {
            let output = Output::read(path).with_context(|| format!("{name}: cannot read it"))?;
            outputs.push((name, output));
        }
        Ok(outputs)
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

    fn prepare(&self) -> Result<Command> {
        self.require_not_stopped()?;
        let mut command = Command::new(&self.command[0]);
        self.redirect(command.args(&self.command[1..]))?;
        Ok(command)
    }
}

fn cpu_time_of_children() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let time = usage.user_time() + usage.system_time();
    Ok(Duration::from_micros(time.num_microseconds() as u64))
}

impl Watcher for Footprint {
    type Role = ();

    fn on_start(&mut self, (): &mut (), program: &mut Program) -> Result<Start> {
        self.programs
            .extend(program.folder.join(&program.path).canonicalize());
        Ok(Start::Unchanged)
    }

    fn on_change(&mut self, (): &(), change: &Change) -> Result<()> {
        let (Change::Entry(path) | Change::Rename { to: path, .. }) = change;
        self.written.insert(path.clone());
        Ok(())
    }
}
