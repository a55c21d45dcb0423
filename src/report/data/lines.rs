//! The source lines that cost something, by file.

use std::collections::BTreeMap;

use dynoscope_systems::analysis::own_lines::text::trimmed;
use serde::Serialize;

use super::run::Run;
use crate::answers::own_lines::{LineCost, LineCosts, on_no_line};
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
    lines: Vec<PageLine>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageLine {
    line: Option<i64>,
    self_cost: i64,
    own_cost: i64,
    inclusive_cost: i64,
    /// Its text or, without that, the function that it is in. Only own lines have one.
    text: Option<String>,
    /// The library function that takes the most of its own cost, and how much.
    spent_in: Option<(String, i64)>,
}

pub fn by_file(run: &Run, costs: &LineCosts) -> Vec<PageFile> {
    let mut files: BTreeMap<(&str, &str), Vec<&LineCost>> = BTreeMap::new();
    for line in &costs.lines {
        files
            .entry((line.row.file, &line.binary_id))
            .or_default()
            .push(line);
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
            lines: lines
                .into_iter()
                .map(|line| PageLine::of(line, &texts))
                .collect(),
        });
    }
    listed
}

impl PageLine {
    fn of(line: &LineCost, texts: &[&str]) -> Self {
        let cost = &line.row;
        let text = cost
            .line
            .and_then(|line| texts.get((line as usize).checked_sub(1)?));
        let text = text.map(|text| shortened(&trimmed(text), TEXT_LENGTH));
        let place = || match cost.line {
            Some(_) => Some(format!("in {}", shortest_name(cost.function?))),
            None => Some(on_no_line(cost.function.map(shortest_name).as_deref())),
        };
        Self {
            line: cost.line,
            self_cost: cost.self_cost,
            own_cost: cost.own_cost,
            inclusive_cost: cost.inclusive_cost,
            text: text.or_else(place).filter(|_| cost.is_own),
            spent_in: line
                .spent_in
                .first()
                .map(|(callee, cost)| (shortest_name(callee), *cost)),
        }
    }
}
