//! Runs a program under our own recorder, perf or callgrind.

mod callgrind;
mod environment;
#[cfg(target_arch = "x86_64")]
mod exact;
pub mod inherited;
pub mod occasion;
mod only;
mod perf;
pub mod profiler;
pub mod program;
pub mod signals;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;
use dynoscope_recorder::counts::Counts;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::emit::branch_records;
use dynoscope_systems::profile::{Counted, RecordingNotes};
use dynoscope_systems::run::Request;

use self::profiler::{Method, Profiler};
use self::signals::Timer;
use crate::output_file::write_file;

const TABLE_OF_COUNTS: &str = "counts.parquet";

#[derive(Default)]
pub struct ProfilerOutcome {
    pub status: ExitStatus,
    pub has_timed_out: bool,
    /// Each reason why the recording may not hold the whole run.
    pub gaps: Vec<String>,
    pub recording: Recording,
}

#[derive(Default)]
pub enum Recording {
    #[default]
    InFolder,
    #[cfg_attr(
        not(target_arch = "x86_64"),
        expect(dead_code, reason = "callgrind counts there")
    )]
    InMemory(OwnCounts),
}

pub struct OwnCounts {
    counts: Counts,
    /// Those that the counts refer to.
    files: Vec<Binary>,
    sysroot: Option<PathBuf>,
}

impl OwnCounts {
    fn to_profile(&self, name: &str, notes: RecordingNotes) -> Counted {
        Counted::new(
            &self.counts,
            self.files.clone(),
            self.sysroot.as_deref(),
            name,
            notes,
        )
    }
}

impl Profiler<'_> {
    /// Both folders are empty, and their paths absolute.
    pub fn run(&self, recording: &Path, scratch: &Path) -> Result<ProfilerOutcome> {
        if self.has_clean_environment
            && !environment::fix_addresses()
            && self.method != Method::Simulated
        {
            (self.announce)("This system does not let address randomisation be turned off.\n");
        }
        let timer = Timer::new(self.duration);
        let mut outcome = ProfilerOutcome::default();
        match self.method {
            Method::Sampled => outcome.status = perf::record(self, recording, scratch, &timer)?,
            #[cfg(target_arch = "x86_64")]
            Method::Exact => {
                timer.start()?;
                outcome = exact::record(self, &timer)?;
            }
            _ => {
                timer.start()?;
                outcome.status = callgrind::record(self, recording, scratch, &mut outcome.gaps)?;
            }
        }
        outcome.has_timed_out = timer.cancel();
        Ok(outcome)
    }
}

impl Recording {
    /// Leaves all of it in its folder, which `-p` then takes.
    pub fn store(self, folder: &Path, notes: RecordingNotes) -> Result<()> {
        notes.write_into(folder)?;
        if let Self::InMemory(own) = self {
            let counted = own.to_profile(TABLE_OF_COUNTS, RecordingNotes::default());
            let contents = branch_records::of_counted(&counted)?;
            write_file(&folder.join(TABLE_OF_COUNTS), |file| contents(file))?;
        }
        Ok(())
    }

    /// Has a request read it. Counts stay in memory, and reach the folder only if it `is_kept`.
    pub fn add_to(
        self,
        request: &mut Request,
        folder: &Path,
        notes: RecordingNotes,
        is_kept: bool,
    ) -> Result<()> {
        let Self::InMemory(own) = &self else {
            request.profiles = vec![folder.into()];
            return self.store(folder, notes);
        };
        let name = if is_kept {
            folder.to_string_lossy()
        } else {
            "the recording".into()
        };
        request.counted = Some(own.to_profile(&name, notes.clone()));
        if is_kept {
            self.store(folder, notes)?;
        }
        Ok(())
    }
}
