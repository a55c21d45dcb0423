//! The text of source lines, from the files that the debug information names.

use std::collections::HashMap;
use std::fs;

/// The paths come from the binary, so only an ordinary file below this size is read.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct SourceText {
    lines_by_path: HashMap<String, Vec<String>>,
}

impl SourceText {
    /// A line, counted from 1, without its indentation. Empty if it cannot be read.
    pub fn line(&mut self, path: &str, line: u32) -> &str {
        let lines = self
            .lines_by_path
            .entry(path.to_owned())
            .or_insert_with(|| read_lines(path).unwrap_or_default());
        let index = (line as usize).saturating_sub(1);
        lines.get(index).map_or("", String::as_str)
    }
}

fn read_lines(path: &str) -> Option<Vec<String>> {
    let metadata = fs::metadata(path).ok()?;
    // Files under /proc claim to be empty, and some never end.
    if !metadata.is_file() || !(1..MAX_SOURCE_BYTES).contains(&metadata.len()) {
        return None;
    }
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().map(|line| line.trim().replace('\t', " "));
    Some(lines.collect())
}
