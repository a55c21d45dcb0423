//! The text of the source files that debug information names.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use md5::{Digest, Md5};

/// The paths come from the binary, so only an ordinary file below this size is read.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct CompiledText {
    /// Empty if its checksum shows that the file is not what was compiled.
    pub text: String,
    /// By its checksum or, without one, because it is newer than its binary.
    pub is_changed: bool,
}

impl CompiledText {
    pub(super) fn read(
        path: &Path,
        md5: Option<[u8; 16]>,
        built: Option<SystemTime>,
    ) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        // Files under /proc claim to be empty, and some never end.
        if !metadata.is_file() || !(1..MAX_SOURCE_BYTES).contains(&metadata.len()) {
            return None;
        }
        let bytes = fs::read(path).ok()?;
        let is_changed = match md5 {
            Some(md5) => !has_checksum(&bytes, md5),
            None => built.is_some() && metadata.modified().ok() > built,
        };
        let is_other_text = is_changed && md5.is_some();
        let quoted = if is_other_text { &[] } else { &bytes[..] };
        Some(Self {
            text: String::from_utf8_lossy(quoted).into_owned(),
            is_changed,
        })
    }
}

/// A checkout may have other line ends than the one that was compiled.
fn has_checksum(bytes: &[u8], md5: [u8; 16]) -> bool {
    let with_line_ends = |line_end: &[u8]| {
        let lines = bytes.split(|byte| *byte == b'\n');
        let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        Md5::digest(Vec::from_iter(lines).join(line_end))
    };
    Md5::digest(bytes) == md5 || with_line_ends(b"\n") == md5 || with_line_ends(b"\r\n") == md5
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// A line without its indentation, fit for one row of a table.
pub fn trimmed(line: &str) -> String {
    line.trim_start_matches('\u{feff}')
        .trim()
        .replace('\t', " ")
}
