//! `dynoscope record`: runs a command under a profiler, then analyses every binary that ran.
//!
//! Standard input and output are the program's alone, so the summary goes to standard error.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::ExitStatus;

use anstream::StripStream;
use anyhow::{Context, Result, bail};
use dynoscope_recorder::sample::{is_running, nanoseconds};
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::Error;
use dynoscope_systems::core::stamp::is_same_file;
use dynoscope_systems::profile::{Ending, RecordingNotes};
use dynoscope_systems::run::Request;
use serde_json::json;
use tempfile::TempDir;

use super::analyze::{check_destination, make_tables};
use crate::args::RecordArgs;
use crate::console::Console;
use crate::invocation::Invocation;
use crate::output_file::write_file;
use crate::record::occasion::Start;
use crate::record::profiler::{Method, Profiler};
use crate::record::program::{exit_code, find_program};
use crate::record::signals::{listen_for_stop, requested_stop};
use crate::record::{ProfilerOutcome, Recording};
use crate::render::Screen;

pub fn run(args: &RecordArgs, invocation: &Invocation) -> Result<u8> {
    let console = invocation.console;
    let Some(path) = &args.summary else {
        Screen::StandardError.choose();
        let (summary, status) = record(args, invocation)?;
        // It parts the summary from the program's own output.
        let gap = if console.json { "" } else { "\n" };
        console.say(&format!("{gap}{summary}"));
        return Ok(status);
    };

    Screen::File.choose();
    let outcome = record(args, invocation);
    let text = match &outcome {
        Ok((summary, _)) => summary.clone(),
        Err(error) if console.json => format!("{:#}\n", json!({ "error": format!("{error:#}") })),
        Err(error) => format!("error: {error:#}\n"),
    };
    write_file(path, |file| {
        StripStream::new(file).write_all(text.as_bytes())
    })?;
    Ok(outcome?.1)
}

/// Returns the summary, and the status to exit with.
fn record(args: &RecordArgs, invocation: &Invocation) -> Result<(String, u8)> {
    let console = invocation.console;
    check_destination(&args.destination, invocation)?;
    let mut request = Request {
        sources: args.destination.sources(),
        ..Request::default()
    };
    request.sources.is_trusted = true;
    request.sources.check()?;
    check_target(args)?;
    let sysroot = args.sysroot.clone().or_else(|| root_of(args.pid?));

    let scratch = (args.method() == Method::Simulated)
        .then(tempfile::tempdir)
        .transpose();
    let scratch = scratch.context("cannot make a temporary folder; set $TMPDIR")?;
    let scratch = scratch.as_ref().map(TempDir::path);
    let recording = make_recording_folder(args, scratch)?;
    listen_for_stop(scratch.map(Path::to_owned))?;
    let folders = [&*recording, scratch.unwrap_or(&recording)];
    let (status, notes, recorded) = profile_command(args, folders, sysroot.as_deref(), console)?;
    request.options.sysroot = sysroot;
    let ending = match (status, args.command.first()) {
        (Some(status), Some(program)) => format!("{} ended with {status}", program.display()),
        _ => "the recording ended".to_owned(),
    };

    recorded.add_to(&mut request, &recording, notes, args.keep.is_some())?;
    let options = promotion::Options::DEFAULT;
    let has_failed = status.is_some_and(|status| !status.success());
    let remark = has_failed.then(|| ending.clone());
    let destination = Some(&args.destination);
    let outcome = make_tables(request, destination, &options, remark, invocation)
        .with_context(|| failure_context(args, &ending))?;

    if outcome.has_failed_plugin {
        Ok((outcome.summary, 1))
    } else {
        Ok((outcome.summary, status.map_or(0, exit_code)))
    }
}

fn check_target(args: &RecordArgs) -> Result<()> {
    if args.process.is_some() && args.method() != Method::Exact {
        bail!("--process needs the recorder for x86-64; record the program itself");
    }
    if let Some(program) = args.command.first()
        && find_program(program).is_none()
    {
        let program = program.display();
        bail!("{program}: no such program, or it is not executable; check the name and $PATH");
    }
    if let Some(pid) = args.pid
        && !is_running(pid)
    {
        bail!("there is no process {pid}, or it has ended; `pgrep NAME` finds one");
    }
    Ok(())
}

/// That of a process in a container; `None` if it has the same as we.
fn root_of(pid: u32) -> Option<PathBuf> {
    let root = PathBuf::from(format!("/proc/{pid}/root"));
    let is_ours = is_same_file(&root.metadata().ok()?, &Path::new("/").metadata().ok()?);
    (!is_ours).then_some(root)
}

/// An empty folder for the raw recording, unless that stays in memory. Its path is absolute, as the
/// program may change directory.
fn make_recording_folder(args: &RecordArgs, scratch: Option<&Path>) -> Result<PathBuf> {
    let folder = match (&args.keep, scratch) {
        (Some(kept), _) => path::absolute(kept)?,
        (None, Some(scratch)) => path::absolute(scratch.join("recording"))?,
        (None, None) => return Ok(PathBuf::new()),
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

/// Runs the profiler. The status is `None` if the program goes on, or if `--duration` ended it.
fn profile_command(
    args: &RecordArgs,
    [recording, scratch]: [&Path; 2],
    sysroot: Option<&Path>,
    console: &Console,
) -> Result<(Option<ExitStatus>, RecordingNotes, Recording)> {
    let profiler = Profiler {
        command: &args.command,
        pid: args.pid,
        method: args.method(),
        keeps_stacks: !args.no_stacks,
        only: args.only.as_deref(),
        process: args.process.as_ref(),
        sysroot,
        has_clean_environment: args.clean_env,
        sampling: args.sampling(),
        duration: args.duration,
        redirect: &|_| Ok(()),
        announce: &|text| console.say(text),
    };
    let start = Start::now();
    let outcome = profiler.run(recording, scratch)?;
    let occasion = start.occasion(&profiler, &outcome);
    let ProfilerOutcome {
        status,
        has_timed_out,
        gaps,
        recording,
        ..
    } = outcome;
    let mut notes = RecordingNotes {
        gaps,
        only: args.only.clone(),
        is_attached: args.pid.is_some(),
        occasions: vec![occasion],
        window: args.delay.map(|delay| nanoseconds(delay)..u64::MAX),
        labels: args.destination.label.iter().cloned().collect(),
        ..RecordingNotes::default()
    };
    if args.pid.is_some() {
        return Ok((None, notes, recording));
    }

    if has_timed_out {
        notes
            .gaps
            .push("--duration ended the program before it finished".to_owned());
    }
    if requested_stop().is_some() {
        let gap = "the recording was stopped before the program finished";
        notes.gaps.push(gap.to_owned());
    }

    notes.ending = match status.signal() {
        Some(signal) => Some(Ending::Signal(signal.into())),
        None => status.code().map(|code| Ending::ExitStatus(code.into())),
    };
    Ok((Some(status).filter(|_| !has_timed_out), notes, recording))
}

fn failure_context(args: &RecordArgs, ending: &str) -> String {
    match &args.only {
        Some(function) => {
            format!("{ending}; check that `{function}` is called, and is not inlined")
        }
        None => ending.to_owned(),
    }
}
