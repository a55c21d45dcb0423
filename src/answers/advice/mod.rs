//! The answer of `advise`: what to change, the most rewarding first.

mod growth;

use dynoscope_schemas::tables::FindingRow;
use dynoscope_systems::core::Result;
use dynoscope_systems::core::diagnostics::plural;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Answer;
use super::own_lines::{LineCosts, why_no_lines};
use super::paths::PathCosts;
use super::spent::Spent;
use crate::render::{
    FAINT, GOOD, HEADING, Places, clean, paint, screen_width, shortened, words, wrapped,
};
use crate::results::{Filed, Question, Results};

/// Characters of a source line.
const TEXT_LENGTH: usize = 96;
const QUOTE_INDENT: &str = "     ";

const NOTHING: &str =
    "No known fault stands out. Start at the costliest line of `dynoscope lines`.\n";
const COUNT_FOR_MORE: &str = "Samples cannot show every kind of finding; `record --exact` can.";

pub struct Advice<'r> {
    /// By rank.
    pub findings: Vec<QuotedFinding<'r>>,
    /// How many of them are listed.
    count: usize,
    paths: PathCosts,
    places: Places,
    /// Present if no source is the user's own.
    why_no_lines: Option<String>,
    has_counts: bool,
}

pub struct QuotedFinding<'r> {
    pub finding: Filed<FindingRow<'r>>,
    pub text: Option<String>,
}

impl<'r> Advice<'r> {
    pub fn add_to(question: Question) -> Question {
        let question = LineCosts::add_to(question).reads::<FindingRow>();
        question.reads_part(PathCosts::roots_and_labels())
    }

    /// `smaller` is a run of the same program on a smaller input.
    pub fn of(results: &'r Results, smaller: Option<&Results>, top: usize) -> Result<Self> {
        let lines = LineCosts::read(results, Spent::Cost)?;
        let mut findings = results.all::<FindingRow>()?;
        if let Some(smaller) = smaller {
            findings.extend(growth::findings(results, &lines, smaller)?);
        }
        let paths = PathCosts::read(results, Spent::Cost)?;
        Self::new(results, findings, &lines, paths, top)
    }

    pub fn new(
        results: &Results,
        mut findings: Vec<Filed<FindingRow<'r>>>,
        lines: &LineCosts,
        paths: PathCosts,
        top: usize,
    ) -> Result<Self> {
        findings.sort_by(|(_, left), (_, right)| {
            right
                .saving
                .total_cmp(&left.saving)
                .then(left.rank.cmp(&right.rank))
        });
        let quote = |(rank, mut finding): (i64, Filed<FindingRow<'r>>)| {
            finding.1.rank = rank;
            let place = finding.1.file.zip(finding.1.line);
            let text = place.and_then(|(file, line)| lines.text_at(file, line));
            QuotedFinding { finding, text }
        };
        Ok(Self {
            count: findings.len().min(top),
            findings: (1..).zip(findings).map(quote).collect(),
            paths,
            places: lines.places(),
            why_no_lines: (!lines.has_own_source()).then(|| why_no_lines(results)),
            has_counts: !results.facts()?.has_plain_samples(),
        })
    }

    pub fn len(&self) -> usize {
        self.findings.len()
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Each in a few lines.
    pub fn first(&self, count: usize) -> String {
        let listed = self.findings.iter().take(count);
        Vec::from_iter(listed.map(|quoted| quoted.to_text(&self.places))).join("\n")
    }

    pub fn to_json(&self) -> Value {
        let listed = self.findings[..self.count].iter();
        listed.map(QuotedFinding::to_json).collect()
    }
}

impl QuotedFinding<'_> {
    fn to_text(&self, places: &Places) -> String {
        let (_, row) = &self.finding;
        let place = match row.file.zip(row.line) {
            Some((file, line)) => places.of(file, Some(line)) + ": ",
            None => String::new(),
        };
        let title = format!("{}. {place}{}", row.rank, words(row.kind));
        let saving = format!("may save about {:.0}% of the time", 100.0 * row.saving);
        let title = clean(&title);
        let mut text = wrapped(&format!("{title}, {saving}"), "");
        text = text.replacen(&*title, &paint(HEADING, &title), 1);
        if let Some(source) = &self.text {
            let room = screen_width().map(|width| width.saturating_sub(QUOTE_INDENT.len() + 1));
            let source = shortened(&clean(source), room.unwrap_or(usize::MAX).min(TEXT_LENGTH));
            text += &format!("{QUOTE_INDENT}{}\n", paint(FAINT, &source));
        }
        text += &wrapped(&clean(&row.detail), "   ");
        text + &paint(GOOD, wrapped(&clean(&row.remedy), "   ").trim_end()) + "\n"
    }

    fn to_json(&self) -> Value {
        let (binary_id, row) = &self.finding;
        json!({
            "rank": row.rank,
            "kind": row.kind,
            "binary_id": &**binary_id,
            "file": row.file,
            "line": row.line,
            "function": row.function,
            "demangled": row.function,
            "function_address": row.function_address.map(|address| address.0),
            "address": row.address.map(|address| address.0),
            "text": self.text,
            "cost": row.cost,
            "saving": row.saving,
            "evidence": row.evidence.label(),
            "detail": row.detail,
            "remedy": row.remedy,
        })
    }
}

impl Answer for Advice<'_> {
    fn to_text(&self) -> String {
        if self.is_empty() {
            return NOTHING.to_owned();
        }
        let mut text = self.first(self.count);
        if self.count < self.len() {
            let more = plural(self.len() - self.count, "smaller finding");
            text += &format!("\n`dynoscope advise --top 0` lists {more} too.\n");
        }
        text
    }

    fn caveats(&self) -> Vec<String> {
        match &self.why_no_lines {
            Some(why) => vec![why.clone()],
            None => Vec::from_iter((!self.has_counts).then(|| COUNT_FOR_MORE.to_owned())),
        }
    }
}

impl Serialize for Advice<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"findings": self.to_json(), "findings_total": self.len(), "paths": self.paths})
            .serialize(serializer)
    }
}
