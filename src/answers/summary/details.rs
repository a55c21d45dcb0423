//! The one screen of text that `analyze`, `record` and `demo` print.

use std::cmp::Reverse;

use dynoscope_schemas::{Counter, Counters, Evidence};
use dynoscope_systems::core::diagnostics::some_of;
use dynoscope_systems::profile::CostUnit;
use dynoscope_systems::profile::event_name::is_user_only;

use super::times::RunTimes;
use super::{BinarySummary, HotFunction, LISTED_FUNCTIONS, Summary};
use crate::answers::advice::Advice;
use crate::answers::own_lines::NO_LINES;
use crate::answers::quality::{ProfileQuality, UnanalyzedShare};
use crate::render::{
    HEADING, ShortNames, TextTable, WARNING, clean, number, number_or_unknown, paint, percent,
    shortened,
};

const LISTED_BINARIES: usize = 6;

/// Waits and the kernel are spoken of from one part in this many of the time on.
const NOTABLE_PARTS_OF_TIME: i64 = 10;

const NO_SAMPLES: &str =
    "No sample fell in the program's code. `record --exact` works however short the run.\n";
const WAITS_ON_NO_LINE: &str =
    "The waiting is on no line of your own; `tree --waiting` shows where.";
const KERNEL_LEFT_OUT: &str = "These figures leave out the kernel, which took much of the time; `record --event cpu-clock` samples time.";

/// A template's name can fill the screen by itself, also in a log.
const NAME_LENGTH: usize = 160;

/// The counters that are shown, two to a line.
const COUNTER_LINES: [[Counter; 2]; 5] = [
    [Counter::Instructions, Counter::Calls],
    [Counter::Loads, Counter::IndirectCalls],
    [Counter::Stores, Counter::JumpTableBranches],
    [Counter::Branches, Counter::Returns],
    [Counter::BranchesTaken, Counter::Mispredicts],
];

struct Screen<'a> {
    /// The hottest first.
    summaries: &'a [&'a BinarySummary<'a>],
    /// That of the hottest binary, which speaks for all.
    quality: &'a ProfileQuality,
    totals: Counters,
    /// The code that was not analysed, as far as its cost is known.
    elsewhere: Vec<&'a UnanalyzedShare>,
    /// The cost of the binaries and of that code.
    whole_cost: i64,
    whole_samples: i64,
    labelled: &'a [(&'a str, i64)],
}

/// A row of the table of binaries.
struct BinaryLine {
    cost: i64,
    samples: i64,
    functions: String,
    name: String,
}

impl Summary<'_> {
    pub fn to_text(&self) -> String {
        let Some(times) = self.times else {
            return self.costs_text("");
        };
        let first_line = times.line();
        if self.binaries.is_empty()
            && self
                .elsewhere
                .iter()
                .all(|place| place.name.starts_with('['))
        {
            return format!("{first_line}{NO_SAMPLES}");
        }
        let waits = self.waits_text(&times);
        if 2 * times.waiting_time > times.elapsed {
            format!("{first_line}\n{waits}{}", self.costs_text(""))
        } else {
            format!("{first_line}\n{}", self.costs_text(&waits))
        }
    }

    /// Empty unless they take a notable part of the time.
    fn waits_text(&self, times: &RunTimes) -> String {
        let is_notable = |time: i64| time > times.elapsed / NOTABLE_PARTS_OF_TIME;
        match &self.waits {
            Some(waits) if !is_notable(waits.paths.total() - waits.paths.queue_wait) => {
                String::new()
            }
            Some(waits) if !waits.is_empty() => format!("{}\n", waits.table()),
            Some(_) if is_notable(times.waiting_time) => {
                format!("{}\n\n", paint(WARNING, WAITS_ON_NO_LINE))
            }
            _ => String::new(),
        }
    }

    /// `waits` follows the table of lines.
    fn costs_text(&self, waits: &str) -> String {
        let lines = self.lines.as_ref();
        let mut summaries: Vec<&BinarySummary> = self.binaries.iter().collect();
        summaries.sort_by_key(|summary| Reverse(summary.self_cost));
        let Some(hottest) = summaries.first() else {
            let names = some_of(self.elsewhere.iter().map(|place| clean(&place.name)));
            return format!("No binary was analysed. The profile is of {names}\n");
        };
        let quality = &hottest.quality;
        if summaries.len() == 1 && !quality.has_profile() {
            let title = binary_title(hottest);
            let functions = number_or_unknown(hottest.functions);
            return format!("{title}: {functions} functions\n{}", quality.describe());
        }

        let screen = Screen::new(&summaries, self);
        let mut text = String::new();
        if let Some(lines) = lines.filter(|lines| !lines.is_empty()) {
            text += &format!("{}{}\n", lines.table(), lines.caveats());
        }
        text += waits;
        text += &(screen.heading() + &quality.describe_source());
        if let Some(times) = self.times
            && quality.cost_unit.as_deref() != Some(CostUnit::Nanoseconds.label())
            && times.system_time > times.cpu_time() / NOTABLE_PARTS_OF_TIME
            && quality.event.as_deref().is_some_and(is_user_only)
        {
            text += &format!("{}\n", paint(WARNING, KERNEL_LEFT_OUT));
        }
        if let Some(lines) = lines.filter(|lines| lines.is_empty()) {
            text += &lines.paths.describe(Evidence::Recorded);
            if !lines.costs.lines.iter().any(|line| line.row.is_own) {
                text += NO_LINES;
            }
        }
        if screen.elsewhere.is_empty() {
            text += &quality.describe_elsewhere();
        }
        if quality.sample_columns.is_none() {
            text += &format!("\n{}", screen.counters());
        }
        text += &format!("\n{}", screen.hottest_functions());
        if let Some(caches) = &self.caches {
            text += &format!("\n{}", caches.table());
        }
        let findings = self
            .advice
            .as_ref()
            .map(Advice::listing)
            .unwrap_or_default();
        if !findings.is_empty() {
            text += &format!("\n{}\n{findings}", paint(HEADING, "What to change"));
        }
        text
    }
}

impl<'a> Screen<'a> {
    fn new(summaries: &'a [&'a BinarySummary<'a>], whole: &'a Summary) -> Self {
        let elsewhere: Vec<_> = whole
            .elsewhere
            .iter()
            .filter(|place| place.spending.cost > 0)
            .collect();
        let analyzed = summaries.iter().filter_map(|summary| summary.self_cost);
        let unanalyzed = elsewhere.iter().map(|place| place.spending.cost);
        Self {
            summaries,
            quality: &summaries[0].quality,
            totals: summaries.iter().map(|summary| &summary.counters).sum(),
            whole_cost: analyzed.chain(unanalyzed).fold(0, i64::saturating_add),
            whole_samples: whole.whole_samples,
            labelled: &whole.labelled,
            elsewhere,
        }
    }

    /// Names the binary, or lists the hottest places if there are several.
    fn heading(&self) -> String {
        let verb = if self.quality.estimated {
            "seen"
        } else {
            "ran"
        };
        let title = match self.summaries {
            [summary] => format!(
                "{}: {} functions {verb}",
                binary_title(summary),
                functions_run(summary)
            ),
            several => paint(HEADING, &format!("{} binaries", several.len())),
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
        let totals = self.quality.known(&self.totals);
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

    fn hottest_functions(&self) -> TextTable {
        let labelled: Vec<_> = self
            .labelled
            .iter()
            .map(|(name, cost)| HotFunction {
                demangled: (*name).to_owned(),
                instructions: None,
                hit_count: None,
                self_cost: Some(*cost),
                samples: None,
            })
            .collect();
        let mut functions = Vec::new();
        for summary in self.summaries {
            functions.extend(
                summary
                    .hottest
                    .iter()
                    .map(|function| (function, Some(summary))),
            );
        }
        functions.extend(labelled.iter().map(|function| (function, None)));
        functions.sort_by_key(|(function, _)| Reverse(function.self_cost));
        functions.truncate(LISTED_FUNCTIONS);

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
        let names = ShortNames::of(
            functions
                .iter()
                .map(|(function, _)| function.demangled.as_str()),
        );

        let mut unlisted_cost = self.whole_cost;
        let mut unlisted_samples = Some(self.whole_samples);
        for (function, summary) in functions {
            let cost = function.self_cost.unwrap_or(0);
            let name = match summary {
                Some(summary) => self.qualified(summary, names.get(&function.demangled)),
                None => shortened(&function.demangled, NAME_LENGTH),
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

    /// A name, after that of its binary if there are several.
    fn qualified(&self, summary: &BinarySummary, name: &str) -> String {
        if self.summaries.len() == 1 {
            return shortened(name, NAME_LENGTH);
        }
        let qualified = format!("{}: {name}", summary.binary.file_name());
        shortened(&qualified, NAME_LENGTH)
    }
}

fn binary_title(summary: &BinarySummary) -> String {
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
