//! Finds the files that hold a binary's debug information apart from it.

mod debuginfod;
mod parts;
mod roots;
mod separate;

use std::path::{Path, PathBuf};

pub use self::debuginfod::download;
pub use self::parts::{package, split_files, supplement};
pub use self::roots::is_of_a_package;
pub use self::separate::{DebugSearch, find, stated};

/// A file of debug information that is needed, and cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingFile {
    pub role: DebugRole,
    pub cause: Absence,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DebugRole {
    /// It holds the line tables.
    Main,
    /// A `.dwo` or `.dwp` file, which holds the functions and their inlined calls.
    Split,
    /// What dwz has moved out of several debug files, such as names.
    Supplement,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    NotFound,
    OfAnotherBuild,
    /// With what is wrong.
    Damaged(String),
    /// With the server, and how it failed.
    NotServed(String),
}

impl DebugRole {
    pub fn missing(self, path: &Path, cause: Absence) -> MissingFile {
        MissingFile {
            role: self,
            cause,
            path: path.to_owned(),
        }
    }
}
