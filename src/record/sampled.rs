//! Records with our own sampler.

use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, anyhow, bail};
use dynoscope_recorder::sample::{self, Ending, Options, Outcome, Sampler, Source, Target};
use dynoscope_systems::profile::{LiveReader, ReadOptions};
use rustix::process::Signal;
use signal_hook::consts::SIGINT;

use super::profiler::Profiler;
use super::signals::{self, requested_stop};
use super::{ProfilerOutcome, Recording, environment};

/// A file's time can lag the clock by this much.
const FILE_TIME_SLACK: Duration = Duration::from_secs(2);
/// The program gets this long to answer a request to stop, which it has had too.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

const LEFT_RUNNING: &str =
    "The command has ended, and so has sampling. A process that it started runs on.\n";

pub fn record(profiler: &Profiler) -> Result<ProfilerOutcome> {
    let sampling = &profiler.sampling;
    let options = Options {
        keeps_stacks: profiler.keeps_stacks,
        duration: profiler.duration,
        ..sampling.clone()
    };
    let (target, subject) = match profiler.pid {
        Some(pid) => (Target::Process(pid), format!("process {pid}")),
        None => (
            Target::Command(environment::command(profiler)?.into()),
            profiler.command[0].display().to_string(),
        ),
    };
    let explain = |error| explain(error, &subject, profiler);
    let sampler = Sampler::new(target, options).map_err(explain)?;
    (profiler.announce)(&announcement(&sampler.source, profiler));

    let started = profiler
        .pid
        .is_none()
        .then(|| SystemTime::now() - FILE_TIME_SLACK);
    let options = ReadOptions {
        sysroot: profiler.sysroot.map(Into::into),
        ..ReadOptions::default()
    };
    let mut reader = LiveReader::new(&sampler.source, profiler.keeps_stacks, started, &options);
    let recorder = match sampler.source.layout {
        Some(_) => "perf_events",
        None => "ptrace",
    };
    let outcome = sampler
        .run(&mut reader, &|| requested_stop().is_some())
        .map_err(explain)?;

    let Outcome {
        times,
        has_timed_out,
        ..
    } = outcome;
    if matches!(outcome.ending, Ending::Ended(_))
        && requested_stop().is_none()
        && outcome.processes.iter().any(|pid| sample::is_running(*pid))
    {
        (profiler.announce)(LEFT_RUNNING);
    }
    let status = match profiler.pid {
        Some(_) => ExitStatus::default(),
        None => end_command(outcome)?,
    };
    if times.elapsed == 0 && !sampling.delay.is_zero() {
        bail!("{subject} or its recording ended before the --delay did; give a shorter one");
    }
    Ok(ProfilerOutcome {
        status,
        has_timed_out,
        gaps: Vec::new(),
        recorder,
        times: Some(times),
        recording: Recording::InMemory(reader.finish(&times)),
    })
}

/// After a request to stop, a program may take as long as it needs. A second request kills it.
fn end_command(outcome: Outcome) -> Result<ExitStatus> {
    let processes = &outcome.processes;
    if outcome.has_timed_out {
        signals::end_processes(processes);
    } else if let Some(signal) = requested_stop()
        && !signals::have_ended_within(TIME_TO_ANSWER, processes)
    {
        // Our descendants have been sent any other signal already.
        let mut left = processes.clone();
        if signal != SIGINT {
            let told = signals::descendants();
            left.retain(|pid| !told.contains(pid));
        }
        signals::send(&left, Signal::TERM);
    }
    match outcome.ending {
        Ending::Ended(status) => Ok(status),
        Ending::StillRunning(mut child) => Ok(child.wait()?),
        Ending::Detached => Ok(ExitStatus::default()),
    }
}

fn announcement(source: &Source, profiler: &Profiler) -> String {
    let what = match source.layout {
        Some(layout) if layout.branch_sample_type != 0 => "branch stacks",
        _ if source.covers_cpu_time => "time",
        _ => &source.event,
    };
    let how = match source.layout {
        Some(_) => "",
        None if profiler.sampling.uses_ptrace => " by ptrace",
        None => " by ptrace, since perf events are refused here",
    };
    let until = match (profiler.pid, profiler.duration) {
        (Some(_), None) => " Ctrl-C stops.",
        _ => "",
    };
    format!("Recording samples of {what}{how}.{until}\n")
}

fn explain(error: sample::Error, subject: &str, profiler: &Profiler) -> Error {
    let remedy = match &error {
        sample::Error::NotStarted(_) => "check the file".to_owned(),
        sample::Error::UnknownEvent(_, names) => {
            return anyhow!("{error}; give one of {}, or a raw one such as r00c0", names.join(", "));
        }
        sample::Error::UnsupportedEvent(..) => {
            return anyhow!("{error}; a virtual machine often has no counters, and --simulate gives cache misses and mispredicts without them");
        }
        sample::Error::EventRefused(..) => {
            return anyhow!("{error}; run `sudo sysctl kernel.perf_event_paranoid=1` (in a container, --cap-add PERFMON), or drop --event");
        }
        sample::Error::NotAllowed(_) if profiler.pid.is_some() => {
            "run as its user or with sudo (in a container, --cap-add SYS_PTRACE), or have `record` start it".to_owned()
        }
        sample::Error::NotAllowed(_) => {
            "run outside a debugger (in a container, --cap-add SYS_PTRACE), or use --simulate".to_owned()
        }
    };
    anyhow!("{subject}: {error}; {remedy}")
}
