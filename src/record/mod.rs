//! Runs a program under one of our own recorders, or callgrind.

mod callgrind;
mod environment;
#[cfg(target_arch = "x86_64")]
mod exact;
pub mod inherited;
pub mod occasion;
mod only;
pub mod profiler;
pub mod program;
mod sampled;
pub mod signals;

use std::path::Path;
use std::process::ExitStatus;

use anyhow::Result;
use dynoscope_recorder::sample::Times;
use dynoscope_systems::emit::branch_records;
use dynoscope_systems::profile::{OwnRecording, RecordingNotes};
use dynoscope_systems::run::Request;

use self::profiler::{Method, Profiler};
use self::signals::Timer;
use crate::output_file::write_file;

const KEPT_TABLE: &str = "recording.parquet";

#[derive(Default)]
pub struct ProfilerOutcome {
    pub status: ExitStatus,
    pub has_timed_out: bool,
    /// Each reason why the recording may not hold the whole run.
    pub gaps: Vec<String>,
    /// As the `runs` table has it.
    pub recorder: &'static str,
    /// Only the sampler can tell the program's times from its own.
    pub times: Option<Times>,
    pub recording: Recording,
}

#[derive(Default)]
pub enum Recording {
    #[default]
    InFolder,
    InMemory(OwnRecording),
}

impl Profiler<'_> {
    /// Both folders are empty, and their paths absolute. Only callgrind uses them.
    pub fn run(&self, recording: &Path, scratch: &Path) -> Result<ProfilerOutcome> {
        if self.has_clean_environment
            && !environment::fix_addresses()
            && self.method != Method::Simulated
        {
            (self.announce)("This system does not let address randomisation be turned off.\n");
        }
        if self.method == Method::Sampled {
            return sampled::record(self);
        }

        let timer = Timer::start(self.duration)?;
        let mut outcome = ProfilerOutcome::default();
        match self.method {
            #[cfg(target_arch = "x86_64")]
            Method::Exact => outcome = exact::record(self, &timer)?,
            _ => {
                outcome.recorder = "callgrind";
                outcome.status = callgrind::record(self, recording, scratch, &mut outcome.gaps)?;
            }
        }
        outcome.has_timed_out = timer.cancel();
        Ok(outcome)
    }
}

impl Recording {
    /// Leaves all of it in its folder, which `-p` then takes.
    pub fn store(&self, folder: &Path, notes: &RecordingNotes) -> Result<()> {
        notes.write_into(folder)?;
        if let Self::InMemory(own) = self {
            let contents = branch_records::of_own(own)?;
            write_file(&folder.join(KEPT_TABLE), |file| contents(file))?;
        }
        Ok(())
    }

    /// Has a request read it. Our own recordings stay in memory, and reach the folder only if it
    /// `is_kept`.
    pub fn add_to(
        self,
        request: &mut Request,
        folder: &Path,
        notes: RecordingNotes,
        is_kept: bool,
    ) -> Result<()> {
        if is_kept || matches!(self, Self::InFolder) {
            self.store(folder, &notes)?;
        }
        match self {
            Self::InFolder => request.profiles = vec![folder.into()],
            Self::InMemory(own) => {
                let path = is_kept.then(|| folder.to_string_lossy());
                own.describe(path.as_deref().unwrap_or("the recording"), notes);
                request.recorded = Some(own);
            }
        }
        Ok(())
    }
}
