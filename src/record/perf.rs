//! Records with perf: branch stacks where the machine has them, else plain samples.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

use super::find_program;
use crate::cli::Console;

/// The best first. Each is tried on a trivial command.
const MODES: [(&str, &[&str]); 4] = [
    (
        "branch stacks",
        &["-e", "branches:u", "-j", "any,u", "-c", "100003"],
    ),
    (
        "branch stacks",
        &["-e", "cycles:u", "-j", "any,u", "-c", "400009"],
    ),
    (
        "plain samples of instructions (this machine has no branch stacks)",
        &["-e", "instructions:u", "-c", "400009"],
    ),
    (
        "plain samples of cpu-clock (this machine has no branch stacks)",
        &["-e", "cpu-clock:u", "-c", "100000"],
    ),
];

pub fn record(
    command: &[OsString],
    raw: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<ExitStatus> {
    let Some(perf) = find_program("perf".as_ref()) else {
        bail!(
            "perf is not installed; run `sudo apt install linux-perf` (Ubuntu: linux-tools-generic, Fedora: perf), or use --exact"
        );
    };
    // Build ids are read from the files, which are still in place, so perf need not copy them to its cache.
    let recorder = |options: &[&str], output: &Path| {
        let mut recorder = Command::new(&perf);
        recorder
            .args([
                "record",
                "--no-buildid",
                "--no-buildid-cache",
                "--no-bpf-event",
            ])
            .args(options)
            .arg("-o")
            .arg(output);
        recorder
    };
    let mut complaint = String::new();
    for (description, options) in MODES {
        let mut probe = recorder(options, &scratch.join("probe.data"));
        let probe = probe
            .arg("--")
            .arg(&perf)
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .context("cannot run perf")?;
        if probe.status.success() {
            console.say(&format!("Recording {description}.\n"));
            return recorder(options, &raw.join("perf.data"))
                .args(["--quiet", "--"])
                .args(command)
                .status()
                .context("cannot run perf");
        }
        complaint = String::from_utf8_lossy(&probe.stderr).into_owned();
    }
    if complaint.contains("perf_event_paranoid") || complaint.contains("ermission") {
        bail!(
            "the kernel does not let perf record; run `sudo sysctl kernel.perf_event_paranoid=2` \
             (in a container, start it with --cap-add PERFMON), or use --exact"
        );
    }
    bail!(
        "perf cannot record on this machine; --exact works without it. It says:\n{}",
        complaint.trim()
    )
}
