//! Finds a program as a shell would, and reports how it ended as a shell would.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

const ANY_EXECUTE_BIT: u32 = 0o111;

/// A shell's exit status for a program that a signal ended is this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// A name with a slash is a path. Any other is looked up in `$PATH`.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        let path = PathBuf::from(name);
        return is_executable(&path).then_some(path);
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| is_executable(path))
}

pub fn exit_code(status: ExitStatus) -> u8 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => (SIGNAL_STATUS_BASE + signal) as u8,
        (None, None) => 1,
    }
}

fn is_executable(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else {
        return false;
    };
    metadata.is_file() && metadata.permissions().mode() & ANY_EXECUTE_BIT != 0
}
