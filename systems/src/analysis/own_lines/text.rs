//! The text of the source files that debug information names.

use std::fs;
use std::path::Path;
use std::sync::Arc;

/// The paths come from the binary, so only an ordinary file below this size is read.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

pub struct SourceFile {
    pub binary_id: Arc<str>,
    /// As the compiler saw it.
    pub name: Arc<str>,
    pub text: String,
    /// It is newer than its binary, so its lines may have moved.
    pub is_changed: bool,
}

pub(super) fn read_source(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    // Files under /proc claim to be empty, and some never end.
    if !metadata.is_file() || !(1..MAX_SOURCE_BYTES).contains(&metadata.len()) {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// A line without its indentation, fit for one row of a table.
pub fn trimmed(line: &str) -> String {
    line.trim_start_matches('\u{feff}')
        .trim()
        .replace('\t', " ")
}
