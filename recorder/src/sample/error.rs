//! Why a program cannot be sampled.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it cannot be started ({0})")]
    NotStarted(io::Error),
    /// With the names that there are.
    #[error("there is no event `{0}`")]
    UnknownEvent(String, Vec<&'static str>),
    #[error("this machine cannot sample {0} ({1})")]
    UnsupportedEvent(String, io::Error),
    #[error("perf events are refused here ({1}), and {0} needs them")]
    EventRefused(String, io::Error),
    #[error("neither perf events nor ptrace may look at it ({0})")]
    NotAllowed(io::Error),
}
