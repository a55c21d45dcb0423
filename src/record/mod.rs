//! `dynoscope record`: runs a command under a profiler, then analyses every binary that ran.
//!
//! Standard input and output are the program's alone, so the summary goes to standard error.

mod callgrind;
mod perf;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::Error;
use dynoscope_systems::run::Request;
use dynoscope_systems::tables::folder;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::cli::Console;
use crate::cli::args::RecordArgs;
use crate::commands::analyze::analyze;

pub fn run(args: &RecordArgs, console: &Console) -> Result<ExitCode> {
    folder::check(
        &args.destination.output,
        args.destination.format(),
        &crate::commands::analyze::table_names(),
    )?;
    if find_program(&args.command[0]).is_none() {
        bail!(
            "{}: no such program, or it is not executable; check the name and $PATH",
            args.command[0].display()
        );
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set $TMPDIR")?;
    let raw = std::path::absolute(
        args.keep
            .clone()
            .unwrap_or_else(|| scratch.path().join("recording")),
    )?;
    std::fs::create_dir_all(&raw).map_err(|error| Error::io(&raw, "create it", &error))?;
    if raw.read_dir()?.next().is_some() {
        bail!(
            "{}: this folder is not empty; give --keep a new one",
            raw.display()
        );
    }
    // Ctrl-C reaches the program too. We outlive it, to analyse what ran until then; a second one ends us.
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
    signal_hook::flag::register(SIGINT, Arc::clone(&interrupted))?;
    let profiler = if args.exact {
        callgrind::record
    } else {
        perf::record
    };
    let status = profiler(&args.command, &raw, scratch.path(), console)?;
    // On Ctrl-C perf sends the program a SIGTERM of its own, and reports that.
    let was_interrupted = interrupted.load(Ordering::Relaxed) && status.signal() == Some(SIGTERM);
    let status = if was_interrupted {
        ExitStatus::from_raw(SIGINT)
    } else {
        status
    };
    let request = Request {
        profiles: vec![raw.into()],
        ..Request::default()
    };
    let ending = format!("{} ended with {status}", args.command[0].display());
    let advice = if args.exact {
        ""
    } else {
        ", but could not be analysed (`record --exact` works however short the run)"
    };
    let outcome = analyze(
        &request,
        Some(&args.destination),
        &promotion::Options::DEFAULT,
        console,
    )
    .with_context(|| format!("{ending}{advice}"))?;
    match console.json {
        true => console.say(&format!("{:#}\n", outcome.json)),
        false => console.say(&format!(
            "\n{}{}",
            outcome.text,
            if status.success() {
                String::new()
            } else {
                crate::render::clean(&ending).into_owned() + "\n"
            }
        )),
    }
    Ok(if outcome.has_failed_plugin {
        ExitCode::FAILURE
    } else {
        exit_code(status)
    })
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    )
}

fn find_program(name: &OsStr) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(name)).filter(is_executable);
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| Path::join(&folder, name))
        .find(is_executable)
}
