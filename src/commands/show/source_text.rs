//! The text of source lines, from the files that the debug information names.

use std::collections::HashMap;
use std::path::Path;

use dynoscope_systems::analysis::own_lines::text::{SourceFile, read_source, trimmed};

#[derive(Default)]
pub struct SourceText {
    lines_by_path: HashMap<String, Vec<String>>,
}

impl SourceText {
    /// These files are taken as they are given, and any other from the disk.
    pub fn with(files: &[SourceFile]) -> Self {
        let files = files
            .iter()
            .map(|file| (file.name.to_string(), split(&file.text)));
        Self {
            lines_by_path: files.collect(),
        }
    }

    /// A line, counted from 1, without its indentation. Empty if it cannot be read.
    pub fn line(&mut self, path: &str, line: u32) -> &str {
        let lines = self
            .lines_by_path
            .entry(path.to_owned())
            .or_insert_with(|| split(&read_source(Path::new(path)).unwrap_or_default()));
        let index = (line as usize).saturating_sub(1);
        lines.get(index).map_or("", String::as_str)
    }
}

fn split(text: &str) -> Vec<String> {
    text.lines().map(trimmed).collect()
}
