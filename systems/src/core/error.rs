//! The one error type. Its message names the file, the cause and the remedy.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Why a run could not finish.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    is_plugin_fault: bool,
}

/// A result with dynoscope's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error that concerns no single file.
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            is_plugin_fault: false,
        }
    }

    /// A mistake in a plugin, without which the run could have finished.
    pub(crate) fn of_plugin(message: impl Display) -> Self {
        Self {
            is_plugin_fault: true,
            ..Self::new(message)
        }
    }

    #[doc(hidden)]
    pub fn is_plugin_fault(&self) -> bool {
        self.is_plugin_fault
    }

    /// An error in `file`.
    pub fn in_file(file: impl AsRef<Path>, cause: impl Display, remedy: impl Display) -> Self {
        let file = file.as_ref().display();
        Self::new(format_args!("{file}: {cause}; {remedy}"))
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
