//! `dynoscope record`: runs a command under a profiler, then analyses every binary that ran.
//!
//! Standard input and output are the program's alone, so the summary goes to standard error.

mod callgrind;
mod perf;
mod program;
mod signals;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::Error;
use dynoscope_systems::profile::{Ending, RecordingNotes};
use dynoscope_systems::run::Request;
use signal_hook::consts::SIGTERM;

use self::program::{exit_code, find_program};
use self::signals::StopRequest;
use super::analyze::{check_destination, make_tables};
use super::invocation::Invocation;
use crate::args::RecordArgs;
use crate::console::Console;
use crate::render::clean;

pub fn run(args: &RecordArgs, invocation: &Invocation) -> Result<ExitCode> {
    let console = invocation.console;
    let program = args.command[0].display();
    check_destination(&args.destination, invocation)?;
    if find_program(&args.command[0]).is_none() {
        bail!("{program}: no such program, or it is not executable; check the name and $PATH");
    }

    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set $TMPDIR")?;
    let recording = make_recording_folder(args, scratch.path())?;
    let status = profile_command(args, &recording, scratch.path(), console)?;
    let ending = format!("{program} ended with {status}");

    let request = Request {
        profiles: vec![recording.into()],
        ..Request::default()
    };
    let options = promotion::Options::DEFAULT;
    let outcome = make_tables(request, Some(&args.destination), &options, invocation)
        .with_context(|| failure_context(args, &ending))?;

    if console.json {
        console.say(&format!("{:#}\n", outcome.json));
    } else if status.success() {
        console.say(&format!("\n{}", outcome.text));
    } else {
        console.say(&format!("\n{}{}\n", outcome.text, clean(&ending)));
    }

    if outcome.has_failed_plugin {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(exit_code(status))
    }
}

/// An empty folder for the raw recording. Its path is absolute, as the program may change
/// directory.
fn make_recording_folder(args: &RecordArgs, scratch: &Path) -> Result<PathBuf> {
    let folder = match &args.keep {
        Some(kept) => path::absolute(kept)?,
        None => path::absolute(scratch.join("recording"))?,
    };
    fs::create_dir_all(&folder).map_err(|error| Error::io(&folder, "create it", &error))?;
    if folder.read_dir()?.next().is_some() {
        bail!(
            "{}: this folder is not empty; give --keep a new one",
            folder.display()
        );
    }
    Ok(folder)
}

/// Runs the command under its profiler. Says how it ended, and notes that in the recording.
fn profile_command(
    args: &RecordArgs,
    recording: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<ExitStatus> {
    let stop = StopRequest::listen()?;
    let mut notes = RecordingNotes::default();
    let mut status = if args.exact {
        callgrind::record(&args.command, recording, scratch, &mut notes.gaps, console)?
    } else {
        perf::record(&args.command, recording, scratch, console)?
    };

    if let Some(signal) = stop.signal() {
        // On Ctrl-C perf sends the program a SIGTERM of its own, and reports that.
        if status.signal() == Some(SIGTERM) {
            status = ExitStatus::from_raw(signal);
        }
        let gap = "the recording was stopped before the program finished";
        notes.gaps.push(gap.to_owned());
    }

    notes.ending = match status.signal() {
        Some(signal) => Some(Ending::Signal(signal.into())),
        None => status.code().map(|code| Ending::ExitStatus(code.into())),
    };
    notes.write_into(recording)?;
    Ok(status)
}

fn failure_context(args: &RecordArgs, ending: &str) -> String {
    if args.exact {
        return ending.to_owned();
    }
    format!("{ending}, but could not be analysed (`record --exact` works however short the run)")
}
