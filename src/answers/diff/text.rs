//! The findings of `diff` for a terminal: one screen, and the details that `--verbose` adds.

use anstyle::Style;

use super::findings::DiffFindings;
use super::gates::GateOutcome;
use super::leading::Causes;
use super::sections::{RowKind, Section};
use super::verdict::Outcome;
use crate::answers::Answer;
use crate::render::{
    FAINT, GOOD, HEADING, HOT, TextTable, WARNING, clean, paint, paragraph, wrapped,
};

/// Of a screen of 24 rows, the command and the next prompt take one each.
const SCREEN_ROWS: usize = 22;
/// What a row of 80 columns holds of wrapped prose, at least.
const PROSE_PER_ROW: usize = 70;
/// The leading section's title and headings, the next step, and the gaps before them.
const FRAME_ROWS: usize = 6;
/// However little room the caveats leave.
const FEWEST_CAUSES: usize = 2;

impl Answer for DiffFindings<'_> {
    fn to_text(&self) -> String {
        let leading = self.leading_section(self.room_for_causes());
        let mut paragraphs = vec![self.head()];
        paragraphs.extend(leading.as_ref().map(section_text));
        paragraphs.extend(self.next_step(leading.as_ref()));
        paragraphs.join("\n")
    }

    fn details(&self) -> String {
        let leading = self.leading_section(self.room_for_causes());
        let sections = self.detail_sections(leading.as_ref());
        let paragraphs: Vec<String> = sections.iter().map(section_text).collect();
        paragraphs.join("\n")
    }
}

impl DiffFindings<'_> {
    /// The verdict and its figure.
    fn head(&self) -> String {
        let mut head = prose(self.verdict_style(), &self.verdict_sentence());
        if let Some(table) = self.figure_table() {
            let scope = self.scope_sentence();
            let scope = scope.map(|scope| paragraph(&scope));
            head += &format!("\n{}{table}", scope.unwrap_or_default());
        }
        head
    }

    fn verdict_style(&self) -> Style {
        match self.verdict.outcome {
            Outcome::Gate(judged) => match judged.outcome {
                GateOutcome::Tripped => HOT,
                GateOutcome::NotJudged => WARNING,
                GateOutcome::Passed => GOOD,
            },
            Outcome::Slower => HOT,
            Outcome::Faster => GOOD,
            Outcome::NotComparable => WARNING,
            Outcome::Unchanged | Outcome::WithinNoise => HEADING,
        }
    }

    /// The caveats go to standard error, but share the screen.
    fn room_for_causes(&self) -> usize {
        let rows_of = |caveat: &String| ("warning: ".len() + caveat.len()).div_ceil(PROSE_PER_ROW);
        let caveat_rows: usize = self.caveats().map(rows_of).sum();
        let taken = self.head().lines().count() + caveat_rows + FRAME_ROWS;
        let rows_for_each = match self.leading.causes {
            Causes::Functions(_) if self.verdict.decisive_waits().is_none() => 1,
            _ => 2,
        };
        (SCREEN_ROWS.saturating_sub(taken) / rows_for_each).max(FEWEST_CAUSES)
    }

    fn next_step(&self, leading: Option<&Section>) -> Option<String> {
        let mut steps = Vec::new();
        if leading.is_some() && !self.comparison.has_lines() {
            steps.push("Build with -g to see lines.");
        }
        let has_details = || !self.detail_sections(leading).is_empty();
        if !self.options.is_verbose && self.verdict.is_judged() && has_details() {
            steps.push("Add --verbose for all else that changed, or --html FILE to explore it.");
        }
        (!steps.is_empty()).then(|| prose(FAINT, &steps.join(" ")))
    }
}

fn section_text(section: &Section) -> String {
    let body = match section.kind {
        RowKind::Counter => section.full_table().to_string(),
        RowKind::Line => narrow_table(section, "<line").to_string(),
        RowKind::Function => narrow_table(section, "<function").to_string(),
        RowKind::Path => paths_text(section),
    };
    prose(HEADING, &section.title) + &body
}

/// Without the old and new values, which would leave a name a third of the screen.
fn narrow_table(section: &Section, heading: &str) -> TextTable {
    let mut table = TextTable::new(&["change", "", heading]);
    for row in &section.rows {
        let [_, _, change, percent] = row.amounts.clone();
        table.row([change, percent, row.name.clone()]);
        if let Some(function) = &row.function {
            table.row([String::new(), String::new(), format!("└ in {function}")]);
        }
    }
    table
}

/// A table would cut off the ends of paths, which tell them apart.
fn paths_text(section: &Section) -> String {
    let mut text = String::new();
    for row in &section.rows {
        let [old, new, change, percent] = &row.amounts;
        text += &format!("  {change} ({percent}), from {old} to {new}\n");
        text += &wrapped(&clean(&row.name), "    ");
    }
    text
}

fn prose(style: Style, text: &str) -> String {
    paint(style, paragraph(text).trim_end()) + "\n"
}
