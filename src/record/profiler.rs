//! What to record, and how.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use dynoscope_recorder::sample;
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
    pub sysroot: Option<&'a Path>,
    pub has_clean_environment: bool,
    /// Its stacks and its duration are those given here.
    pub sampling: sample::Options,
    pub duration: Option<Duration>,
    /// Sets the standard streams, which the program inherits from the profiler.
    pub redirect: &'a (dyn Fn(&mut Command) -> io::Result<()> + Sync),
    /// Tells the user what kind of recording starts.
    pub announce: &'a (dyn Fn(&str) + Sync),
}
