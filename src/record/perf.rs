//! Records with perf: branch stacks where the machine has them, else plain samples.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use anyhow::{Context, Error, Result, anyhow, bail};

use super::environment;
use super::profiler::Profiler;
use super::program::find_program;
use super::signals::Timer;

/// Copies this much of the stack with each sample, which needs no frame pointers.
/// New kernels refuse an ordinary user the kernel's part of a call chain, even for user events.
const STACKS: [&str; 2] = ["--call-graph=dwarf,16384", "--user-callchains"];
/// Samples with stacks are large, so they are taken this many times less often.
const STACK_PERIOD_FACTOR: u64 = 5;

/// Of each list, the first option that works is used. The kernel records build ids from 5.12 on,
/// and limits the buffers of users other than root.
const IMPROVEMENTS: [&[&str]; 2] = [&["--buildid-mmap"], &["--mmap-pages=8M", "--mmap-pages=2M"]];

/// One way to run `perf record`.
struct SamplingMode {
    description: &'static str,
    options: &'static [&'static str],
    period: u64,
}

/// The best mode comes first.
const SAMPLING_MODES: [SamplingMode; 4] = [
    SamplingMode {
        description: "branch stacks",
        options: &["-e", "branches:u", "-j", "any,u"],
        period: 100_003,
    },
    SamplingMode {
        description: "branch stacks",
        options: &["-e", "cycles:u", "-j", "any,u"],
        period: 400_009,
    },
    SamplingMode {
        description: "plain samples of instructions (this machine has no branch stacks)",
        options: &["-e", "instructions:u"],
        period: 400_009,
    },
    SamplingMode {
        description: "plain samples of cpu-clock (this machine has no branch stacks)",
        options: &["-e", "cpu-clock:u"],
        period: 100_000,
    },
];

struct Perf<'a> {
    program: PathBuf,
    scratch: &'a Path,
}

/// Records in the best mode that works, and leaves `perf.data` in the folder `recording`.
pub fn record(
    profiler: &Profiler,
    recording: &Path,
    scratch: &Path,
    timer: &Timer,
) -> Result<ExitStatus> {
    let Some(program) = find_program("perf".as_ref()) else {
        bail!(
            "perf is not installed; run `sudo apt install linux-perf` \
             (Ubuntu: linux-tools-generic, Fedora: perf), or use --exact"
        );
    };
    let perf = Perf { program, scratch };
    let (mode, mut options) = perf.best_working_mode(profiler)?;
    for choices in IMPROVEMENTS {
        perf.add_first_that_works(choices, &mut options)?;
    }
    if let Some(pid) = profiler.pid {
        options.push(format!("--pid={pid}"));
        perf.check_attachment(pid, &options)?;
    }

    let callers = if profiler.keeps_stacks {
        ", with their callers"
    } else {
        ""
    };
    let until = if profiler.pid.is_some() && profiler.duration.is_none() {
        " Ctrl-C stops."
    } else {
        ""
    };
    (profiler.announce)(&format!(
        "Recording {}{callers}.{until}\n",
        mode.description
    ));
    timer.start()?;
    let mut command = perf.command(&options, &recording.join("perf.data"));
    environment::add_program(command.arg("--quiet"), profiler)?;
    command.status().context("cannot run perf")
}

impl SamplingMode {
    fn options_for(&self, profiler: &Profiler) -> Vec<String> {
        let mut options: Vec<String> = self
            .options
            .iter()
            .map(|option| option.to_string())
            .collect();
        let mut period = self.period;
        if profiler.keeps_stacks {
            options.extend(STACKS.map(str::to_owned));
            period *= STACK_PERIOD_FACTOR;
        }
        options.push(match profiler.frequency {
            Some(frequency) => format!("--freq={frequency}"),
            None => format!("--count={period}"),
        });
        options
    }
}

impl Perf<'_> {
    fn best_working_mode(
        &self,
        profiler: &Profiler,
    ) -> Result<(&'static SamplingMode, Vec<String>)> {
        let mut last_stderr = Vec::new();
        for mode in &SAMPLING_MODES {
            let options = mode.options_for(profiler);
            let probe = self.probe(&options)?;
            if probe.status.success() {
                return Ok((mode, options));
            }
            last_stderr = probe.stderr;
        }
        Err(explain_failure(&String::from_utf8_lossy(&last_stderr)))
    }

    fn add_first_that_works(&self, choices: &[&str], options: &mut Vec<String>) -> Result<()> {
        for choice in choices {
            options.push(choice.to_string());
            if self.probe(options)?.status.success() {
                break;
            }
            options.pop();
        }
        Ok(())
    }

    fn check_attachment(&self, pid: u32, options: &[String]) -> Result<()> {
        let probe = self.probe(options)?;
        if probe.status.success() {
            return Ok(());
        }
        bail!(
            "perf cannot attach to process {pid}; run as its user, or with sudo \
             (in a container, start it with --cap-add SYS_PTRACE). It says:\n{}",
            String::from_utf8_lossy(&probe.stderr).trim()
        )
    }

    /// Tries options for as long as a trivial command takes, `perf --version`.
    fn probe(&self, options: &[String]) -> Result<Output> {
        self.command(options, &self.scratch.join("probe.data"))
            .arg("--")
            .arg(&self.program)
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .context("cannot run perf")
    }

    /// A `perf record` command line, up to the command to record.
    fn command(&self, options: &[String], output: &Path) -> Command {
        let mut command = Command::new(&self.program);
        // The files are still in place for the analysis, so perf need not copy them to its cache.
        command
            .args([
                "record",
                "--no-buildid",
                "--no-buildid-cache",
                "--no-bpf-event",
            ])
            .args(options)
            .arg("-o")
            .arg(output);
        command
    }
}

/// perf's exit status does not tell a lack of permission from other failures; only its text does.
fn explain_failure(stderr: &str) -> Error {
    // perf writes both "Permission" and "permission".
    let lacks_permission = stderr.contains("perf_event_paranoid") || stderr.contains("ermission");
    if lacks_permission {
        anyhow!(
            "the kernel does not let perf record; run `sudo sysctl kernel.perf_event_paranoid=2` \
             (in a container, start it with --cap-add PERFMON), or use --exact"
        )
    } else {
        anyhow!(
            "perf cannot record on this machine; --exact works without it. It says:\n{}",
            stderr.trim()
        )
    }
}
