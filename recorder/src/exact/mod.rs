//! Counts every instruction, branch and call path of an x86-64 program.
//!
//! The program runs a copy of its own code that also writes a log, and all the thinking is done
//! here, outside it:
//!
//! - [`translate`] makes the copy, a fragment at a time. A *run* is straight code from a label to
//!   where control left it, and each run that the program executes adds one word to the log.
//! - [`cache`] holds a process's fragments and links them. It can tell the program's own state at
//!   any instruction of the copy, which is what signal handlers, children and core dumps see.
//! - [`replay`] reads the logs on other cores, and adds up counts and call paths.
//! - [`follow`] answers ptrace's stops: code that is not yet translated, signals, children, and the
//!   few system calls that change code.
//!
//! The stack holds only the program's own return addresses. So a program that cannot be counted
//! can be let go at any moment, and runs on unharmed.

mod cache;
mod code;
mod error;
mod follow;
mod replay;
mod shared;
#[cfg(test)]
mod tests;
mod translate;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{panic, thread};

pub use self::error::{Error, Refusal};
use crate::counts::{Branch, CallPath, Counts, Executed, MOST_PATHS, Object, Place};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub keeps_paths: bool,
    /// Counts only inside the functions that are [wanted](FunctionPart::is_wanted).
    pub is_scoped: bool,
    /// Gives the program the same bytes in each run, where it asks the kernel for random ones.
    pub fixes_randomness: bool,
}

/// What the recorder asks of its caller, and tells it.
pub trait Host: Send {
    /// The other programs run at full speed.
    fn should_count(&mut self, program: &Path) -> bool;

    /// Whether a program holds LeakSanitizer, which cannot work in a traced process.
    fn checks_for_leaks(&mut self, program: &Path) -> bool;

    /// A number for a mapped file. `None` if it is no program or library.
    fn open(&mut self, path: &Path) -> Option<usize>;

    /// The function, or cold part of one, at an offset of an opened file.
    fn function_at(&self, file: usize, offset: u64) -> Option<FunctionPart>;

    /// Whether to stop waiting for processes that outlive the command.
    fn has_given_up(&self) -> bool;

    fn notify(&mut self, notice: Notice);
}

/// In offsets of its file.
pub struct FunctionPart {
    pub extent: Range<u64>,
    /// The first instruction of the whole function.
    pub entry: u64,
    pub role: Role,
    pub is_wanted: bool,
}

/// How a function shows in call paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Ordinary,
    /// It only passes a call on, so its target takes its place.
    Stub,
    /// It is a fragment of code whose functions are not known. So is what it jumps to.
    Unnamed,
    /// Its callers may go on in a larger copy of their stack, as after Go's `morestack`.
    MovesStack,
}

pub enum Notice<'a> {
    /// The command has ended, and these programs have not.
    Outlived(Vec<PathBuf>),
    LeakDetectionOff(&'a Path),
    /// The command runs on, uncounted, and then the recording fails.
    LettingGo(&'a Error),
}

pub struct Recorded {
    pub status: ExitStatus,
    pub counts: Counts,
    /// How many counted threads were still running when the host gave up.
    pub abandoned_threads: usize,
    /// How many threads died too suddenly for the end of their logs to be found.
    pub lost_threads: usize,
}

impl Options {
    fn follows_calls(self) -> bool {
        self.keeps_paths || self.is_scoped
    }
}

pub fn record(command: Command, options: Options, host: &mut dyn Host) -> Result<Recorded, Error> {
    // On a thread of its own, it waits for no other child of this process.
    thread::scope(|scope| {
        let tracer =
            thread::Builder::new().spawn_scoped(scope, || follow::run(command, options, host))?;
        tracer
            .join()
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}
