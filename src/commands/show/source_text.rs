//! The text of source lines, from the files that the debug information names.

use std::collections::HashMap;
use std::path::Path;

use dynoscope_systems::analysis::own_lines::text::{read_source, trimmed};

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
    Some(read_source(Path::new(path))?.lines().map(trimmed).collect())
}
