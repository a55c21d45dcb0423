//! What to record, and how.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use regex::Regex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Sampled,
    Exact,
    Simulated,
}

impl Method {
    /// Our own recorder translates only x86-64.
    pub const COUNTING: Self = if cfg!(target_arch = "x86_64") {
        Self::Exact
    } else {
        Self::Simulated
    };

    /// As the `runs` table has it.
    pub fn recorder(self) -> &'static str {
        match self {
            Self::Sampled => "perf",
            Self::Exact => "dynoscope",
            Self::Simulated => "callgrind",
        }
    }
}

pub struct Profiler<'a> {
    /// Empty if it attaches to `pid`.
    pub command: &'a [OsString],
    pub pid: Option<u32>,
    pub method: Method,
    pub keeps_stacks: bool,
    /// The function that counting is limited to.
    pub only: Option<&'a str>,
    /// The programs that counting is limited to.
    pub process: Option<&'a Regex>,
    #[cfg_attr(
        not(target_arch = "x86_64"),
        expect(dead_code, reason = "only our own recorder opens binaries")
    )]
    pub sysroot: Option<&'a Path>,
    pub has_clean_environment: bool,
    pub frequency: Option<u32>,
    pub duration: Option<Duration>,
    /// Sets the standard streams, which the program inherits from the profiler.
    pub redirect: &'a (dyn Fn(&mut Command) -> io::Result<()> + Sync),
    /// Tells the user what kind of recording starts.
    pub announce: &'a (dyn Fn(&str) + Sync),
}
