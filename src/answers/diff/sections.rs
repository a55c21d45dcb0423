//! The tables that text and Markdown share.

use super::causes::LineChange;
use super::findings::DiffFindings;
use super::functions::FunctionPair;
use super::leading::Causes;
use super::measure::{CountChange, Measure};
use super::noise::among;
use super::short_paths::short_paths;
use super::wording::{noise_in_percent, time_amounts};
use crate::render::{ShortNames, TextTable, number, shortened, words};

const SOURCE_WIDTH: usize = 100;
/// How many rows a list of functions in the details has without `--top`.
const DETAILED_FUNCTIONS: usize = 15;

/// Changes in one measure, with a title.
pub(super) struct Section {
    pub title: String,
    pub kind: RowKind,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowKind {
    Counter,
    Line,
    Function,
    Path,
}

pub(super) struct Row {
    /// As [`DiffFindings::amounts`].
    pub amounts: [String; 4],
    pub name: String,
    /// Of a line.
    pub function: Option<String>,
}

impl DiffFindings<'_> {
    /// The verdict's figure, or that of each gate. `None` if there is none to show.
    pub(super) fn figure_table(&self) -> Option<TextTable> {
        if !self.comparison.are_alike() || self.comparison.scope.is_share_of_itself() {
            return None;
        }
        let figures = self.figures();
        let has_noise = figures.iter().any(|(_, total, _)| total.noise.is_some());
        let mut headings = vec!["old", "new", "change", ""];
        headings.extend(has_noise.then_some("noise"));
        headings.push(if self.comparison.is_estimated() {
            "<(estimated)"
        } else {
            "<"
        });

        let rows = figures.iter().map(|(measure, total, label)| {
            let noise = has_noise.then(|| noise_in_percent(*total).unwrap_or_default());
            self.amounts(*measure, *total)
                .into_iter()
                .chain(noise)
                .chain([label.clone()])
        });
        let mut table = TextTable::new(&headings).with_rows(rows);
        if let Some(waits) = &self.verdict.waits {
            for (change, label) in [(waits.waiting, "waiting"), (waits.elapsed, "elapsed")] {
                let rest = has_noise
                    .then(String::new)
                    .into_iter()
                    .chain([label.to_owned()]);
                table.row(time_amounts(change).into_iter().chain(rest));
            }
        }
        (!figures.is_empty()).then_some(table)
    }

    fn figures(&self) -> Vec<(Measure, CountChange, String)> {
        let mut labels = Vec::new();
        if self.gates.len() > 1 {
            for judged in &self.gates {
                let (gate, outcome) = (judged.gate, words(judged.outcome.label()));
                let label = format!("{outcome}: {}={}", gate.measure.label(), gate.limit_percent);
                labels.push((gate.measure, label));
            }
        } else {
            labels.push((self.verdict.measure, self.total_label(self.verdict.measure)));
        }
        let with_total = |(measure, label)| Some((measure, self.comparison.total(measure)?, label));
        labels.into_iter().filter_map(with_total).collect()
    }

    /// What is behind the figure, where there is `room` for so many lines or functions.
    pub(super) fn leading_section(&self, room: usize) -> Option<Section> {
        let of_waits = self.verdict.decisive_waits().and(self.waits_section(room));
        of_waits.or_else(|| self.causes_section(room))
    }

    fn waits_section(&self, room: usize) -> Option<Section> {
        let all = &self.verdict.waits.as_ref()?.lines;
        let lines = Vec::from_iter(all.iter().take(self.options.top.unwrap_or(room)));
        (!lines.is_empty()).then(|| Section {
            title: counted(
                "Your lines whose waiting changed, in all threads",
                lines.len(),
                all.len(),
            ),
            kind: RowKind::Line,
            rows: line_rows(&lines, time_amounts),
        })
    }

    fn causes_section(&self, room: usize) -> Option<Section> {
        let shown = self.shown_causes(room);
        let measure = self.leading.measure;
        let (kind, subject, rows) = match &self.leading.causes {
            _ if shown.is_empty() => return None,
            Causes::Lines(lines) => {
                let lines: Vec<_> = shown.iter().map(|position| &lines[*position]).collect();
                let rows = line_rows(&lines, |change| self.amounts(measure, change));
                (RowKind::Line, "Your lines", rows)
            }
            Causes::Functions(pairs) => {
                let pairs: Vec<_> = shown.iter().map(|position| &pairs[*position]).collect();
                (
                    RowKind::Function,
                    "Functions",
                    self.function_rows(measure, &pairs),
                )
            }
        };
        // Unless it was asked for, an inclusive cost is shared out among the rows.
        let title = match self.options.sort_by {
            Some(measure) => self.changed_title(measure),
            None => format!("{subject} whose {} changed", self.unit(measure)),
        };
        Some(Section {
            title: counted(&title, rows.len(), self.leading.len()),
            kind,
            rows,
        })
    }

    /// What else changed. None of them is empty, or repeats the `leading` section.
    pub(super) fn detail_sections(&self, leading: Option<&Section>) -> Vec<Section> {
        let changed = self.changed_title(self.functions.measure);
        let mut sections = vec![
            self.counters_section(),
            self.paths_section(),
            self.functions_section(&changed, self.functions.changed()),
            self.functions_section("Functions added", self.functions.added()),
            self.functions_section("Functions gone", self.functions.gone()),
        ];
        if self.verdict.decisive_waits().is_some() {
            sections.extend(self.causes_section(usize::MAX));
        } else {
            sections.extend(self.waits_section(usize::MAX));
        }
        let is_repeat = |section: &Section| {
            leading.is_some_and(|leading| {
                let mut pairs = leading.rows.iter().zip(&section.rows);
                leading.title == section.title
                    && pairs.all(|(left, right)| left.amounts == right.amounts)
            })
        };
        sections.retain(|section| !section.rows.is_empty() && !is_repeat(section));
        sections
    }

    fn changed_title(&self, measure: Measure) -> String {
        let callees = if measure == Measure::InclusiveCost {
            " with callees"
        } else {
            ""
        };
        format!("Functions whose {}{callees} changed", self.unit(measure))
    }

    fn counters_section(&self) -> Section {
        let comparison = &self.comparison;
        let mut measures = Vec::new();
        if !comparison.scope.is_whole_run() {
            measures.push(Measure::SelfCost);
            measures.extend((!comparison.lacks_stacks()).then_some(Measure::InclusiveCost));
        } else if comparison.tells_only_cost() {
            measures.push(Measure::SelfCost);
        }
        if !comparison.tells_only_cost() {
            measures.extend(Measure::counters().chain(Measure::misses()));
        }

        let figures = self.figures().into_iter();
        let mut shown: Vec<_> = figures
            .map(|(measure, total, _)| (self.unit(measure), total.growth()))
            .collect();
        let mut rows = Vec::new();
        for &measure in &measures {
            let Some(total) = comparison.total(measure) else {
                continue;
            };
            // The costs of an exact run are instructions too, and one change is told once.
            let change = (self.unit(measure), total.growth());
            if !shown.contains(&change) && among(measures.len(), total).is_beyond_noise() {
                shown.push(change);
                rows.push(self.row(measure, total, self.total_label(measure)));
            }
        }
        Section {
            title: "Other counters that changed".to_owned(),
            kind: RowKind::Counter,
            rows,
        }
    }

    fn paths_section(&self) -> Section {
        let paths: Vec<&[String]> = self.paths.iter().map(|path| &path.functions[..]).collect();
        let named = self.paths.iter().zip(short_paths(&paths));
        Section {
            title: format!(
                "Call paths whose {} changed most",
                self.unit(Measure::SelfCost)
            ),
            kind: RowKind::Path,
            rows: named
                .map(|(path, name)| self.row(Measure::SelfCost, path.change, name))
                .collect(),
        }
    }

    /// A function that never ran has no change, and so is left out with those within the noise.
    fn functions_section(
        &self,
        title: &str,
        mut pairs: Vec<&(FunctionPair, CountChange)>,
    ) -> Section {
        pairs.retain(|(_, change)| change.is_beyond_noise());
        let count = pairs.len();
        pairs.truncate(self.options.top.unwrap_or(DETAILED_FUNCTIONS));
        Section {
            title: counted(title, pairs.len(), count),
            kind: RowKind::Function,
            rows: self.function_rows(self.functions.measure, &pairs),
        }
    }

    fn function_rows(&self, measure: Measure, pairs: &[&(FunctionPair, CountChange)]) -> Vec<Row> {
        let names = ShortNames::of(pairs.iter().map(|(pair, _)| pair.function.as_str()));
        let row = |(pair, change): &&(FunctionPair, CountChange)| {
            let mut name = format!("{}{}", names.get(&pair.function), pair.note);
            // It comes last, since a narrow terminal cuts the end.
            if !pair.binary.is_empty() {
                name += &format!(" [{}]", pair.binary);
            }
            self.row(measure, *change, name)
        };
        pairs.iter().map(row).collect()
    }

    fn row(&self, measure: Measure, change: CountChange, name: String) -> Row {
        Row {
            amounts: self.amounts(measure, change),
            name,
            function: None,
        }
    }
}

impl Section {
    /// A row for each, with all its amounts.
    pub fn full_table(&self) -> TextTable {
        let names: &[&str] = match self.kind {
            RowKind::Counter => &["<counter"],
            RowKind::Line => &["<line", "<function"],
            RowKind::Function => &["<function"],
            RowKind::Path => &["<path"],
        };
        let rows = self.rows.iter().map(|row| {
            let names = [row.name.clone()].into_iter().chain(row.function.clone());
            row.amounts.clone().into_iter().chain(names)
        });
        TextTable::new(&[&["old", "new", "change", ""], names].concat()).with_rows(rows)
    }
}

fn counted(title: &str, shown: usize, all: usize) -> String {
    if shown < all {
        format!("{title} ({shown} of {})", number(all))
    } else {
        title.to_owned()
    }
}

fn line_rows(lines: &[&LineChange], amounts: impl Fn(CountChange) -> [String; 4]) -> Vec<Row> {
    let names = ShortNames::of(lines.iter().map(|line| line.function.as_str()));
    let row = |line: &&LineChange| {
        let mut name = line.place.clone();
        if let Some(text) = &line.text {
            name += &format!("  {}", shortened(text, SOURCE_WIDTH));
        }
        Row {
            function: Some(names.get(&line.function).to_owned()).filter(|name| !name.is_empty()),
            amounts: amounts(line.change),
            name,
        }
    };
    lines.iter().map(row).collect()
}
