//! What to record, and how.

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::Duration;

pub struct Profiler<'a> {
    /// Empty if it attaches to `pid`.
    pub command: &'a [OsString],
    pub pid: Option<u32>,
    pub is_exact: bool,
    pub keeps_stacks: bool,
    /// The function that counting is limited to.
    pub only: Option<&'a str>,
    pub has_clean_environment: bool,
    pub frequency: Option<u32>,
    pub duration: Option<Duration>,
    /// Sets the standard streams, which the program inherits from the profiler.
    pub redirect: &'a dyn Fn(&mut Command) -> io::Result<()>,
    /// Tells the user what kind of recording starts.
    pub announce: &'a dyn Fn(&str),
}
