//! What each source line cost, with the text of the user's own files.

use std::cmp::Reverse;
use std::iter::once;
use std::sync::{Arc, OnceLock};

use dynoscope_schemas::Evidence;
use dynoscope_schemas::tables::{SourceCalleeRow, SourceFileRow, SourceLineRow};
use dynoscope_systems::analysis::own_lines::LineKey;
use dynoscope_systems::analysis::own_lines::text::trimmed;
use dynoscope_systems::core::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::answers::spent::Spent;
use crate::render::Places;
use crate::results::{Question, Results};

pub struct LineCosts<'r> {
    /// By what they have spent, the most first.
    pub lines: Vec<LineCost<'r>>,
    /// That of the own and inclusive costs.
    pub evidence: Evidence,
    /// None if the folder was written with `--no-source`.
    pub files: Vec<SourceFileRow<'r>>,
    changed: FxHashSet<&'r str>,
    /// By path, for the files that have their text.
    texts: FxHashMap<&'r str, FileText>,
}

struct FileText {
    /// In [`LineCosts::files`].
    position: usize,
    /// Found when the file is first quoted.
    line_starts: OnceLock<Vec<usize>>,
}

pub struct LineCost<'r> {
    pub binary_id: Arc<str>,
    pub row: SourceLineRow<'r>,
    /// Its own cost, or its own wait.
    pub spent: i64,
    /// The library functions that it calls or inlines, each with its part of that, the largest first.
    pub spent_in: Vec<(&'r str, i64)>,
}

impl<'r> LineCosts<'r> {
    pub fn add_to(question: Question) -> Question {
        question
            .reads::<SourceLineRow>()
            .reads::<SourceCalleeRow>()
            .reads::<SourceFileRow>()
    }

    pub fn read(results: &'r Results, spent: Spent) -> Result<Self> {
        let rows = results.all::<SourceLineRow>()?;
        let mut callees: FxHashMap<_, Vec<(&str, i64)>> = FxHashMap::default();
        for (binary_id, callee) in results.all::<SourceCalleeRow>()? {
            callees
                .entry((
                    binary_id,
                    callee.file,
                    LineKey::new(callee.line, callee.function),
                ))
                .or_default()
                .push((callee.callee, spent.in_callee(&callee)));
        }

        let mut lines = Vec::with_capacity(rows.len());
        for (binary_id, row) in rows {
            let key = LineKey::new(row.line, row.function);
            let mut spent_in = callees
                .remove(&(binary_id.clone(), row.file, key))
                .unwrap_or_default();
            spent_in.retain(|(_, part)| *part > 0);
            spent_in.sort_by_key(|(_, part)| Reverse(*part));
            lines.push(LineCost {
                binary_id,
                spent: spent.by_line(&row),
                row,
                spent_in,
            });
        }
        lines.sort_unstable_by(|left, right| left.rank().cmp(&right.rank()));

        let files = source_files(results)?;
        let mut texts = FxHashMap::default();
        for (position, file) in files.iter().enumerate() {
            if !file.text.is_empty() {
                let line_starts = OnceLock::new();
                texts.entry(file.file).or_insert(FileText {
                    position,
                    line_starts,
                });
            }
        }
        Ok(Self {
            changed: (files.iter().filter(|file| file.is_changed))
                .map(|file| file.file)
                .collect(),
            texts,
            evidence: lines
                .first()
                .map_or(Evidence::Estimated, |line| line.row.evidence),
            lines,
            files,
        })
    }

    pub fn own(&self) -> impl Iterator<Item = &LineCost<'r>> {
        self.lines.iter().take_while(|line| line.spent > 0)
    }

    pub fn places(&self) -> Places {
        Places::among(self.lines.iter().map(|line| line.row.file))
    }

    /// Whether any line is the user's own, though it may have spent nothing.
    pub fn has_own_source(&self) -> bool {
        self.lines.iter().any(|line| line.row.is_own)
    }

    pub fn is_changed(&self, path: &str) -> bool {
        self.changed.contains(path)
    }

    /// One that has its text.
    pub fn file(&self, path: &str) -> Option<&SourceFileRow<'r>> {
        Some(&self.files[self.texts.get(path)?.position])
    }

    /// A line without its indentation.
    pub fn text_of(&self, line: &SourceLineRow) -> Option<String> {
        self.text_at(line.file, line.line?)
    }

    pub fn text_at(&self, file: &str, line: i64) -> Option<String> {
        let index = usize::try_from(line).ok()?.checked_sub(1)?;
        let known = self.texts.get(file)?;
        let text = self.files[known.position].text;
        let starts = known.line_starts.get_or_init(|| {
            let later = text.match_indices('\n').map(|(end, _)| end + 1);
            once(0).chain(later).collect()
        });
        text[*starts.get(index)?..].lines().next().map(trimmed)
    }

    /// How many files it has the text of. Several binaries may share one.
    pub fn count_files(&self) -> usize {
        self.texts.len()
    }
}

pub fn source_files(results: &Results) -> Result<Vec<SourceFileRow<'_>>> {
    Ok(results
        .all_if_there()?
        .into_iter()
        .map(|(_, file)| file)
        .collect())
}

impl LineCost<'_> {
    fn rank(&self) -> impl Ord {
        let row = &self.row;
        (
            Reverse((self.spent, row.inclusive_cost)),
            row.file,
            row.line,
            &self.binary_id,
            row.function,
        )
    }
}
