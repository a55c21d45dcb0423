//! The one error type. Its message names the file, the cause and the remedy.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Why a run could not finish.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A result with dynoscope's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error that concerns no single file.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    /// An error in `file`.
    pub fn in_file(file: impl AsRef<Path>, cause: impl Display, remedy: impl Display) -> Self {
        Self(format!("{}: {cause}; {remedy}", file.as_ref().display()))
    }

    /// An I/O error in `file`. `action` completes "cannot", as in "read it".
    #[doc(hidden)]
    pub fn io(file: impl AsRef<Path>, action: &str, error: &io::Error) -> Self {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "check the path",
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "check its permissions"
            }
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => "free some space or choose another place",
            _ => "check the path and try again",
        };
        Self::in_file(file, format_args!("cannot {action}: {error}"), remedy)
    }
}
