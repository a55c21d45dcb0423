//! The tables of binaries, counters and functions, which `--verbose` adds to the summary.

use std::cmp::Reverse;

use dynoscope_schemas::{Counter, Counters};

use super::{BinarySummary, LISTED_FUNCTIONS, Summary};
use crate::answers::quality::{ProfileQuality, UnanalyzedShare};
use crate::render::{
    HEADING, ShortNames, TextTable, clean, number, number_or_unknown, paint, percent,
};

const LISTED_BINARIES: usize = 6;

/// The counters that are shown, two to a line.
const COUNTER_LINES: [[Counter; 2]; 5] = [
    [Counter::Instructions, Counter::Calls],
    [Counter::Loads, Counter::IndirectCalls],
    [Counter::Stores, Counter::JumpTableBranches],
    [Counter::Branches, Counter::Returns],
    [Counter::BranchesTaken, Counter::Mispredicts],
];

pub struct Details<'a> {
    whole: &'a Summary<'a>,
    /// The hottest first.
    summaries: Vec<&'a BinarySummary<'a>>,
    /// That of the hottest binary, which speaks for all.
    pub quality: &'a ProfileQuality,
    /// The code that was not analysed, as far as its cost is known.
    elsewhere: Vec<&'a UnanalyzedShare>,
    /// The cost of the binaries and of that code.
    pub whole_cost: i64,
}

/// A row of the table of binaries.
struct BinaryLine {
    cost: i64,
    samples: i64,
    functions: String,
    name: String,
}

impl<'a> Details<'a> {
    /// `None` if no binary was analysed.
    pub fn of(whole: &'a Summary) -> Option<Self> {
        let mut summaries: Vec<&BinarySummary> = whole.binaries.iter().collect();
        summaries.sort_by_key(|summary| Reverse(summary.self_cost));
        let elsewhere: Vec<_> = whole
            .elsewhere
            .iter()
            .filter(|place| place.spending.cost > 0)
            .collect();
        let analyzed = summaries.iter().filter_map(|summary| summary.self_cost);
        let unanalyzed = elsewhere.iter().map(|place| place.spending.cost);
        Some(Self {
            whole,
            quality: &summaries.first()?.quality,
            whole_cost: analyzed.chain(unanalyzed).fold(0, i64::saturating_add),
            summaries,
            elsewhere,
        })
    }

    pub fn to_text(&self) -> String {
        let mut text = self.heading() + &self.quality.describe();
        text.extend(self.whole.times.map(|times| times.cpu_sentence()));
        if self.quality.sample_columns.is_none() {
            text += &format!("\n{}", self.counters());
        }
        text + &format!("\n{}", self.hottest_functions(LISTED_FUNCTIONS))
    }

    /// Names the binary, or lists the hottest places if there are several.
    fn heading(&self) -> String {
        let verb = if self.quality.estimated {
            "seen"
        } else {
            "ran"
        };
        let title = match self.summaries[..] {
            [summary] => format!(
                "{}: {} functions {verb}",
                binary_title(summary),
                functions_run(summary)
            ),
            _ => paint(HEADING, &format!("{} binaries", self.summaries.len())),
        };
        let lines = self.binary_lines();
        if lines.len() == 1 {
            return title + "\n";
        }

        let others = [&format!("functions {verb}"), "<binary"];
        let mut table = match &self.quality.sample_columns {
            Some(columns) => columns.table(&others),
            None => TextTable::new(
                &[
                    &[&*self.quality.label("instructions"), "share"],
                    &others[..],
                ]
                .concat(),
            ),
        };
        for line in lines {
            let others = [line.functions, line.name];
            match &self.quality.sample_columns {
                Some(columns) => {
                    table.row(columns.row(Some(line.cost), Some(line.samples), others))
                }
                None => table.row(
                    [number(line.cost), self.share(line.cost)]
                        .into_iter()
                        .chain(others),
                ),
            }
        }
        format!("{title}\n{table}\n")
    }

    /// The most costly first, and one line for all beyond [`LISTED_BINARIES`].
    fn binary_lines(&self) -> Vec<BinaryLine> {
        let analyzed = self.summaries.iter().map(|summary| BinaryLine {
            cost: summary.self_cost.unwrap_or(0),
            samples: summary.samples,
            functions: functions_run(summary),
            name: summary.binary.path.clone(),
        });
        let unanalyzed = self.elsewhere.iter().map(|place| BinaryLine {
            cost: place.spending.cost,
            samples: place.spending.observations,
            functions: "not analysed".to_owned(),
            name: place.name.clone(),
        });
        let mut lines: Vec<BinaryLine> = analyzed.chain(unanalyzed).collect();
        lines.sort_by_key(|line| Reverse(line.cost));

        if lines.len() > LISTED_BINARIES + 1 {
            let rest = lines.split_off(LISTED_BINARIES);
            lines.push(BinaryLine {
                cost: rest
                    .iter()
                    .map(|line| line.cost)
                    .fold(0, i64::saturating_add),
                samples: rest
                    .iter()
                    .map(|line| line.samples)
                    .fold(0, i64::saturating_add),
                functions: String::new(),
                name: format!("[{} others]", rest.len()),
            });
        }
        lines
    }

    fn counters(&self) -> TextTable {
        let totals: Counters = self.summaries.iter().map(|summary| &summary.counters).sum();
        let totals = self.quality.known(&totals);
        let mut table = TextTable::new(&["", "<", "", "<"]);
        for [left, right] in COUNTER_LINES {
            table.row([
                number_or_unknown(totals.get(left)),
                left.label().to_owned(),
                number_or_unknown(totals.get(right)),
                right.label().to_owned(),
            ]);
        }
        table
    }

    pub fn hottest_functions(&self, count: usize) -> TextTable {
        let mut functions = Vec::new();
        for summary in &self.summaries {
            let hottest = summary.hottest.iter();
            functions.extend(hottest.map(|function| (function, Some(*summary))));
        }
        functions.extend(self.whole.labelled.iter().map(|function| (function, None)));
        functions.sort_by_key(|(function, _)| Reverse(function.self_cost));
        functions.truncate(count);

        let columns = self.quality.sample_columns.as_ref();
        let mut table = match columns {
            Some(columns) => columns.table(&["<function"]),
            None => TextTable::new(&[
                &self.quality.label("instructions"),
                "share",
                "hits",
                "<function",
            ]),
        };
        let mut add_row =
            |cost: i64, samples: Option<i64>, hits: String, name: String| match columns {
                Some(columns) => table.row(columns.row(Some(cost), samples, [name])),
                None => table.row([number(cost), self.share(cost), hits, name]),
            };
        let names = ShortNames::of(functions.iter().map(|(function, _)| function.keys.name()));

        let mut unlisted_cost = self.whole_cost;
        let mut unlisted_samples = Some(self.whole.whole_samples);
        for (function, summary) in functions {
            let cost = function.self_cost.unwrap_or(0);
            let name = names.get(function.keys.name());
            let name = match summary.filter(|_| self.summaries.len() > 1) {
                Some(summary) => format!("{}: {name}", summary.binary.file_name()),
                None => name.to_owned(),
            };
            add_row(
                cost,
                function.samples,
                number_or_unknown(function.hit_count),
                name,
            );
            unlisted_cost = unlisted_cost.saturating_sub(cost);
            unlisted_samples = unlisted_samples
                .zip(function.samples)
                .map(|(all, listed)| all.saturating_sub(listed));
        }
        if unlisted_cost > 0 {
            add_row(
                unlisted_cost,
                unlisted_samples,
                String::new(),
                "[all others]".to_owned(),
            );
        }
        table
    }

    fn share(&self, cost: i64) -> String {
        percent(cost, self.whole_cost)
    }
}

pub fn binary_title(summary: &BinarySummary) -> String {
    let name = paint(HEADING, &clean(summary.binary.file_name()));
    format!("{name} ({})", summary.architecture)
}

fn functions_run(summary: &BinarySummary) -> String {
    format!(
        "{} of {}",
        number_or_unknown(summary.functions_run),
        number_or_unknown(summary.functions)
    )
}
