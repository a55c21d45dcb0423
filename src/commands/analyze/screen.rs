//! The one screen of text that `analyze`, `record` and `demo` print.

use std::cmp::Reverse;

use dynoscope_schemas::{Counter, Counters};

use super::summary::{BinarySummary, LISTED_FUNCTIONS, LISTED_PROMOTIONS};
use crate::render::quality::ProfileQuality;
use crate::render::{
    HEADING, TextTable, clean, number, number_or_unknown, paint, percent, shortened,
};

const LISTED_BINARIES: usize = 6;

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
    summaries: &'a [BinarySummary],
    /// That of the hottest binary, which speaks for all.
    quality: &'a ProfileQuality,
    totals: Counters,
}

pub fn text(summaries: &mut [BinarySummary]) -> String {
    summaries.sort_by_key(|summary| Reverse(summary.instructions()));
    let Some(hottest) = summaries.first() else {
        return "No binary was analysed.\n".to_owned();
    };
    let quality = &hottest.quality;
    if summaries.len() == 1 && !quality.has_profile() {
        let title = binary_title(hottest);
        let functions = number(hottest.functions.total);
        return format!("{title}: {functions} functions\n{}", quality.describe());
    }

    let screen = Screen {
        summaries,
        quality,
        totals: summaries.iter().map(|summary| &summary.counters).sum(),
    };
    let mut text = screen.heading();
    text += &format!("{}\n", quality.describe());
    text += &format!("{}\n{}", screen.counters(), screen.hottest_functions());
    if let Some(promotions) = screen.promotions() {
        text += &format!("\n{promotions}");
    }
    text
}

impl Screen<'_> {
    /// Names the binary, or lists the hottest if there are several.
    fn heading(&self) -> String {
        let verb = if self.quality.estimated {
            "seen"
        } else {
            "ran"
        };
        if let [summary] = self.summaries {
            let title = binary_title(summary);
            return format!("{title}: {} functions {verb}\n", functions_run(summary));
        }

        let mut table = TextTable::new(&[
            &self.quality.label("instructions"),
            "share",
            &format!("functions {verb}"),
            "<binary",
        ]);
        for summary in self.summaries.iter().take(LISTED_BINARIES) {
            table.row([
                number(summary.instructions()),
                self.share(summary.instructions()),
                functions_run(summary),
                summary.binary.path().display().to_string(),
            ]);
        }
        let title = paint(HEADING, &format!("{} binaries", self.summaries.len()));
        format!("{title}\n{table}\n")
    }

    fn counters(&self) -> TextTable {
        let mut table = TextTable::new(&["", "<", "", "<"]);
        for [left, right] in COUNTER_LINES {
            table.row([
                number(self.totals[left]),
                left.label().to_owned(),
                number(self.totals[right]),
                right.label().to_owned(),
            ]);
        }
        table
    }

    fn hottest_functions(&self) -> TextTable {
        let mut functions = Vec::new();
        for summary in self.summaries {
            functions.extend(summary.hottest.iter().map(|function| (function, summary)));
        }
        functions.sort_by_key(|(function, _)| Reverse(function.instructions));

        let count_heading = self.quality.label("instructions");
        let mut table = TextTable::new(&[&count_heading, "share", "hits", "<function"]);
        let mut unlisted = self.totals[Counter::Instructions];
        for (function, summary) in functions.into_iter().take(LISTED_FUNCTIONS) {
            table.row([
                number(function.instructions),
                self.share(function.instructions),
                number_or_unknown(function.hits),
                self.qualified(summary, &function.name),
            ]);
            unlisted = unlisted.saturating_sub(function.instructions);
        }
        if unlisted > 0 {
            table.row([
                number(unlisted),
                self.share(unlisted),
                String::new(),
                "[all others]".to_owned(),
            ]);
        }
        table
    }

    /// `None` if nothing is worth promoting.
    fn promotions(&self) -> Option<TextTable> {
        let mut sites = 0;
        let mut promoted_sites = 0;
        let mut lines = Vec::new();
        for summary in self.summaries {
            let plan = summary.promotion.as_ref()?;
            sites += plan.sites;
            promoted_sites += plan.promoted_sites;
            lines.extend(plan.best.iter().map(|line| (line, summary)));
        }
        if lines.is_empty() {
            return None;
        }
        lines.sort_by_key(|(line, _)| Reverse(line.made_direct));

        let heading = format!(
            "<worth promoting ({} of {} indirect sites)",
            number(promoted_sites),
            number(sites)
        );
        let mut table = TextTable::new(&["made direct", "of site", &heading]);
        for (line, summary) in lines.into_iter().take(LISTED_PROMOTIONS) {
            table.row([
                number(line.made_direct),
                percent(line.made_direct, line.transfers),
                self.qualified(summary, &line.description),
            ]);
        }
        Some(table)
    }

    fn share(&self, instructions: i64) -> String {
        percent(instructions, self.totals[Counter::Instructions])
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
    let name = paint(HEADING, &clean(&summary.binary.file_name()));
    format!("{name} ({})", summary.binary.architecture().label())
}

fn functions_run(summary: &BinarySummary) -> String {
    let tally = summary.functions;
    format!("{} of {}", number(tally.run), number(tally.total))
}
