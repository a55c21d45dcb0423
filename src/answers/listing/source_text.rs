//! The text of source lines, from the files that the debug information names.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_systems::analysis::own_lines::text::trimmed;

use crate::answers::own_lines::changes_since_build;
use crate::results::Sources;

/// That of one binary.
pub struct SourceText<'r> {
    sources: Sources<'r>,
    binary_id: Arc<str>,
    files: BTreeMap<&'r str, SplitFile>,
}

#[derive(Default)]
struct SplitFile {
    lines: Vec<String>,
    is_changed: bool,
}

impl<'r> SourceText<'r> {
    pub fn new(sources: Sources<'r>, binary_id: Arc<str>) -> Self {
        Self {
            sources,
            binary_id,
            files: BTreeMap::new(),
        }
    }

    /// A line, counted from 1, without its indentation. Empty if it cannot be read.
    pub fn line(&mut self, path: &'r str, line: i64) -> &str {
        let file = self.files.entry(path).or_insert_with(|| {
            let contents = self.sources.text(&self.binary_id, path);
            contents.map_or_else(SplitFile::default, |contents| SplitFile {
                lines: contents.text.lines().map(trimmed).collect(),
                is_changed: contents.is_changed,
            })
        });
        let index = (line as usize).saturating_sub(1);
        file.lines.get(index).map_or("", String::as_str)
    }

    /// Of the files that were asked for.
    pub fn warnings(&self) -> Vec<String> {
        let changed = self.files.iter().filter(|(_, file)| file.is_changed);
        let changed = changed.map(|(path, file)| (*path, !file.lines.is_empty()));
        let mut warnings = changes_since_build(changed);
        warnings.extend(self.sources.reader.withheld());
        warnings
    }
}
