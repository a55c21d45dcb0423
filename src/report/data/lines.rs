//! The source lines that cost something, by file.

use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_systems::analysis::own_lines::LineKey;
use dynoscope_systems::analysis::own_lines::text::trimmed;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::run::Run;
use crate::answers::own_lines::{LineCost, LineCosts, OwnLines, on_no_line};
use crate::answers::spent::Spent;
use crate::render::{shortened, shortest_name};

/// Characters of a line's text. The whole of it is in the file that is attached.
const TEXT_LENGTH: usize = 160;

/// What one binary has of a file.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageFile {
    path: String,
    binary: Option<usize>,
    /// Whether the output folder has its text.
    has_text: bool,
    /// Since the build.
    is_changed: bool,
    is_own: bool,
    lines: Vec<PageLine>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageLine {
    /// What frames and samples call it.
    number: usize,
    line: Option<i64>,
    self_cost: i64,
    own_cost: i64,
    inclusive_cost: i64,
    /// Left out if waits were not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    own_wait: Option<i64>,
    /// Its text or, without that, the function that it is in. Only own lines have one.
    text: Option<String>,
    /// The library function that takes the most of its own cost, and how much.
    spent_in: Option<(String, i64)>,
    /// The same for its own wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_in: Option<(String, i64)>,
}

type Waits<'a> = FxHashMap<(&'a str, &'a str, LineKey<'a>), &'a LineCost<'a>>;

/// `None` if the folder lacks their table.
pub fn by_file(run: &Run) -> Result<Option<Vec<PageFile>>> {
    let Some(OwnLines { costs, paths, .. }) = &run.lines else {
        return Ok(None);
    };
    let by_wait = paths
        .total_wait
        .map(|_| LineCosts::read(run.results, Spent::Wait))
        .transpose()?;
    let waiting = by_wait.iter().flat_map(LineCosts::own);
    let waits: Waits = waiting.map(|line| (key_of(line), line)).collect();

    let mut files: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    for (number, line) in costs.lines.iter().enumerate() {
        files
            .entry((line.row.file, &line.binary_id))
            .or_default()
            .push(number);
    }

    let mut listed = Vec::with_capacity(files.len());
    for ((path, binary_id), lines) in files {
        let source = costs.file(path);
        let texts: Vec<&str> = source.iter().flat_map(|file| file.text.lines()).collect();
        listed.push(PageFile {
            path: path.to_owned(),
            binary: run.results.binary_index(binary_id),
            has_text: source.is_some(),
            is_changed: costs.is_changed(path),
            is_own: costs.lines[lines[0]].row.is_own,
            lines: lines
                .into_iter()
                .map(|number| PageLine::of(number, &costs.lines[number], &texts, &waits))
                .collect(),
        });
    }
    Ok(Some(listed))
}

/// A line's text, as a list shows it.
pub fn quoted(text: &str) -> String {
    shortened(&trimmed(text), TEXT_LENGTH)
}

fn key_of<'a>(line: &'a LineCost) -> (&'a str, &'a str, LineKey<'a>) {
    let row = &line.row;
    (
        &line.binary_id,
        row.file,
        LineKey::new(row.line, row.function),
    )
}

fn largest_part(line: &LineCost) -> Option<(String, i64)> {
    let (callee, part) = line.spent_in.first()?;
    Some((shortest_name(callee), *part))
}

impl PageLine {
    fn of(number: usize, line: &LineCost, texts: &[&str], waits: &Waits) -> Self {
        let cost = &line.row;
        let text = cost
            .line
            .and_then(|line| texts.get((line as usize).checked_sub(1)?));
        let text = text.map(|text| quoted(text));
        let place = || match cost.line {
            Some(_) => Some(format!("in {}", shortest_name(cost.function?))),
            None => Some(on_no_line(cost.function.map(shortest_name).as_deref())),
        };
        Self {
            number,
            line: cost.line,
            own_wait: cost.own_wait,
            self_cost: cost.self_cost,
            own_cost: cost.own_cost,
            inclusive_cost: cost.inclusive_cost,
            text: text.or_else(place).filter(|_| cost.is_own),
            spent_in: largest_part(line),
            waited_in: waits.get(&key_of(line)).and_then(|line| largest_part(line)),
        }
    }
}
