//! Records with perf: branch stacks where the machine has them, else plain samples.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};

use anyhow::{Context, Error, Result, anyhow, bail};

use super::program::find_program;
use crate::console::Console;

/// Has the kernel, from 5.12 on, record the build id of each mapped file.
const BUILD_IDS: &str = "--buildid-mmap";

/// One way to run `perf record`.
struct SamplingMode {
    description: &'static str,
    options: &'static [&'static str],
}

/// The best mode comes first.
const SAMPLING_MODES: [SamplingMode; 4] = [
    SamplingMode {
        description: "branch stacks",
        options: &["-e", "branches:u", "-j", "any,u", "-c", "100003"],
    },
    SamplingMode {
        description: "branch stacks",
        options: &["-e", "cycles:u", "-j", "any,u", "-c", "400009"],
    },
    SamplingMode {
        description: "plain samples of instructions (this machine has no branch stacks)",
        options: &["-e", "instructions:u", "-c", "400009"],
    },
    SamplingMode {
        description: "plain samples of cpu-clock (this machine has no branch stacks)",
        options: &["-e", "cpu-clock:u", "-c", "100000"],
    },
];

/// Runs `command` in the best mode that works, and leaves `perf.data` in the folder `recording`.
pub fn record(
    command: &[OsString],
    recording: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<ExitStatus> {
    let Some(perf) = find_program("perf".as_ref()) else {
        bail!(
            "perf is not installed; run `sudo apt install linux-perf` \
             (Ubuntu: linux-tools-generic, Fedora: perf), or use --exact"
        );
    };
    let mode = best_working_mode(&perf, scratch)?;
    let names_builds = probe_mode(&perf, mode, &[BUILD_IDS], scratch)?
        .status
        .success();

    console.say(&format!("Recording {}.\n", mode.description));
    perf_record(&perf, mode, &recording.join("perf.data"))
        .args(names_builds.then_some(BUILD_IDS))
        .args(["--quiet", "--"])
        .args(command)
        .status()
        .context("cannot run perf")
}

fn best_working_mode(perf: &Path, scratch: &Path) -> Result<&'static SamplingMode> {
    let mut last_stderr = Vec::new();
    for mode in &SAMPLING_MODES {
        let probe = probe_mode(perf, mode, &[], scratch)?;
        if probe.status.success() {
            return Ok(mode);
        }
        last_stderr = probe.stderr;
    }
    Err(explain_failure(&String::from_utf8_lossy(&last_stderr)))
}

/// Tries a mode on a trivial command, `perf --version`.
fn probe_mode(
    perf: &Path,
    mode: &SamplingMode,
    options: &[&str],
    scratch: &Path,
) -> Result<Output> {
    perf_record(perf, mode, &scratch.join("probe.data"))
        .args(options)
        .arg("--")
        .arg(perf)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .context("cannot run perf")
}

/// A `perf record` command line, up to the command to record.
fn perf_record(perf: &Path, mode: &SamplingMode, output: &Path) -> Command {
    let mut command = Command::new(perf);
    // The files are still in place for the analysis, so perf need not copy them to its cache.
    command
        .args([
            "record",
            "--no-buildid",
            "--no-buildid-cache",
            "--no-bpf-event",
        ])
        .args(mode.options)
        .arg("-o")
        .arg(output);
    command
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
