//! Runs a program under perf or callgrind.

mod callgrind;
mod environment;
pub mod occasion;
mod perf;
pub mod profiler;
pub mod program;
pub mod signals;

use std::path::Path;
use std::process::ExitStatus;

use anyhow::Result;

use self::profiler::Profiler;
use self::signals::Timer;

pub struct ProfilerOutcome {
    pub status: ExitStatus,
    pub has_timed_out: bool,
    /// Each reason why the recording may not hold the whole run.
    pub gaps: Vec<String>,
}

impl Profiler<'_> {
    /// Both folders are empty, and their paths absolute.
    pub fn run(&self, recording: &Path, scratch: &Path) -> Result<ProfilerOutcome> {
        if self.has_clean_environment && !environment::fix_addresses() && !self.is_exact {
            (self.announce)("This system does not let address randomisation be turned off.\n");
        }
        let timer = Timer::new(self.duration);
        let mut gaps = Vec::new();
        let status = if self.is_exact {
            timer.start()?;
            callgrind::record(self, recording, scratch, &mut gaps)?
        } else {
            perf::record(self, recording, scratch, &timer)?
        };
        Ok(ProfilerOutcome {
            status,
            has_timed_out: timer.cancel(),
            gaps,
        })
    }
}
