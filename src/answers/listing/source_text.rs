//! The text of source lines, from the files that the debug information names.

use std::collections::HashMap;
use std::path::Path;

use dynoscope_schemas::tables::SourceFileRow;
use dynoscope_systems::analysis::own_lines::SourceReader;
use dynoscope_systems::analysis::own_lines::text::trimmed;

pub struct SourceText {
    lines_by_path: HashMap<String, Vec<String>>,
    pub reader: SourceReader,
}

impl SourceText {
    /// These files are taken as they are given, and any other from `reader`.
    pub fn new(files: &[SourceFileRow], reader: SourceReader) -> Self {
        let files = files
            .iter()
            .map(|file| (file.file.to_owned(), split(file.text)));
        Self {
            lines_by_path: files.collect(),
            reader,
        }
    }

    /// A line, counted from 1, without its indentation. Empty if it cannot be read.
    pub fn line(&mut self, path: &str, line: i64) -> &str {
        let lines = self
            .lines_by_path
            .entry(path.to_owned())
            .or_insert_with(|| split(&self.reader.read(Path::new(path)).unwrap_or_default()));
        let index = (line as usize).saturating_sub(1);
        lines.get(index).map_or("", String::as_str)
    }
}

fn split(text: &str) -> Vec<String> {
    text.lines().map(trimmed).collect()
}
