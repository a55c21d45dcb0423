//! The user's costliest lines, with their text and what each spends its cost on.

mod costs;
pub mod listing;
mod no_lines;

use std::collections::BTreeSet;

use dynoscope_schemas::Evidence;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::file_name;
use serde_json::{Value, json};

pub use self::costs::{LineCost, LineCosts, source_files};
pub use self::no_lines::why_no_lines;
use super::naming::{FunctionKeys, FunctionsByName, with_keys};
use super::paths::PathCosts;
use super::spent::Spent;
use crate::render::{ShortNames, TextTable, clean, shortened};

/// Characters of a source line.
const TEXT_LENGTH: usize = 96;
/// At most this many library functions are named for a line, each with at least this percentage.
const NAMED_CALLEES: usize = 2;
const NOTABLE_PERCENT: f64 = 10.0;

/// A brief table lists only what has one part in this many of the cost.
const BRIEF_PARTS: i64 = 100;
/// It tells what is under no line from other lines from one part in this many on.
const BRIEF_UNOWNED_PARTS: i64 = 20;

const NO_TEXT: &str = "To see the text of these lines, give `lines` their folder with --source.";

/// Ends the sentence that announces a folder or a report, so that nobody shares source unaware.
pub fn with_source(files: usize) -> String {
    if files == 0 {
        return String::new();
    }
    format!(", with the text of {}", plural(files, "source file"))
}

/// Names the files that have changed. Each comes with whether it is quoted all the same.
pub fn changes_since_build<'a>(
    files: impl Iterator<Item = (&'a str, bool)> + Clone,
) -> Vec<String> {
    let outcomes = [
        (false, "so its text is left out"),
        (true, "so the text may be of other lines"),
    ];
    let describe = |(is_quoted, outcome)| {
        let alike = files.clone().filter(|(_, quoted)| *quoted == is_quoted);
        let names: BTreeSet<&str> = alike.map(|(file, _)| file_name(file)).collect();
        let names = Some(some_of(names.iter())).filter(|names| !names.is_empty())?;
        Some(format!(
            "Changed since the build, {outcome}: {}",
            clean(&names)
        ))
    };
    outcomes.into_iter().filter_map(describe).collect()
}

/// Stands for the text of code that has no line.
pub fn on_no_line(function: Option<&str>) -> String {
    let code = function.map_or("code".to_owned(), |name| format!("code of {name}"));
    format!("[{code} that the compiler ties to no line]")
}

pub struct OwnLines<'r> {
    pub costs: LineCosts<'r>,
    pub paths: PathCosts,
    /// How many of the lines are listed.
    count: usize,
    /// What was spent under the function that the lines are narrowed to, if they are.
    pub narrowed_to: Option<i64>,
}

impl<'r> OwnLines<'r> {
    pub fn new(costs: LineCosts<'r>, paths: PathCosts, top: usize) -> Self {
        Self {
            count: costs.own().take(top).count(),
            costs,
            paths,
            narrowed_to: None,
        }
    }

    fn listed(&self) -> &[LineCost<'r>] {
        &self.costs.lines[..self.count]
    }

    pub fn is_empty(&self) -> bool {
        self.listed().is_empty()
    }

    /// All that any line has spent.
    pub fn owned(&self) -> i64 {
        spent_by(&self.costs.lines)
    }

    pub fn to_json(&self, functions: &FunctionsByName) -> Value {
        let listed = self.listed().iter();
        listed.map(|line| self.line_json(line, functions)).collect()
    }

    pub fn table(&self) -> TextTable {
        self.table_of(self.listed(), 0)
    }

    /// Those of the listed lines that matter, up to `count`.
    pub fn brief(&self, count: usize) -> &[LineCost<'r>] {
        let least = self.paths.total() / BRIEF_PARTS;
        let notable = self.listed().partition_point(|line| line.spent >= least);
        &self.listed()[..notable.max(1).min(count).min(self.count)]
    }

    pub fn brief_table(&self, count: usize) -> TextTable {
        self.table_of(self.brief(count), self.paths.total() / BRIEF_UNOWNED_PARTS)
    }

    /// Less than `least_unowned` under no line gets no row of its own.
    fn table_of(&self, lines: &[LineCost], least_unowned: i64) -> TextTable {
        let callees = lines.iter().flat_map(|line| notable_callees(line));
        let functions = lines.iter().filter_map(|line| line.row.function);
        let names = ShortNames::of(callees.map(|(name, _)| name).chain(functions));

        let places = self.costs.places();
        let mut table = TextTable::new(&[&self.paths.heading(), "share", "<your line", "<"]);
        for line in lines {
            let function = line.row.function.map(|name| names.get(name));
            let source = self.text_of(line).map(|text| shortened(&text, TEXT_LENGTH));
            let in_function = function.map(|name| format!("in {name}"));
            let text = match line.row.line {
                Some(_) => source.or(in_function).unwrap_or_default(),
                None => on_no_line(function),
            };
            let place = places.of(line.row.file, line.row.line);
            table.row(self.row(line.spent, place).chain([text]));

            let spending: Vec<String> = notable_callees(line)
                .map(|(name, percent)| format!("{percent:.0}% in {}", names.get(name)))
                .collect();
            if !spending.is_empty() {
                let below = format!("└ {}", spending.join(", "));
                table.row([String::new(), String::new(), String::new(), below]);
            }
        }
        for (cost, label) in self.remainder(lines.len(), least_unowned) {
            table.row(self.row(cost, label.to_owned()));
        }
        table
    }

    /// The rows that make a table of the first `count` lines add up.
    fn remainder(&self, count: usize, least_unowned: i64) -> Vec<(i64, &'static str)> {
        let unlisted = spent_by(&self.costs.lines[count..]);
        let queued = match (self.paths.spent, self.narrowed_to) {
            (Spent::Wait, None) => self.paths.queue_wait,
            _ => 0,
        };
        let unowned = self.narrowed_to.unwrap_or(self.paths.total()) - self.owned() - queued;
        let mut rows = if unowned < least_unowned {
            vec![(unlisted + unowned, "[the rest]")]
        } else {
            vec![(unlisted, "[other lines]"), (unowned, "[under no line]")]
        };
        rows.push((queued, "[waiting for a CPU]"));
        rows.retain(|(cost, _)| *cost > 0);
        rows
    }

    /// What is not in [`Self::to_json`].
    pub fn remainder_json(&self) -> Value {
        let rows = self.remainder(self.count, 0).into_iter();
        let word = self.paths.spent.word();
        rows.map(|(cost, label)| json!({"label": label, word: cost}))
            .collect()
    }

    pub fn caveats(&self) -> Vec<String> {
        if self.is_empty() {
            return self.paths.caveats(Evidence::Recorded);
        }
        let files = self.listed().iter().map(|line| line.row.file);
        let changed = files.filter(|file| self.costs.is_changed(file));
        let changed = changed.map(|file| (file, self.costs.file(file).is_some()));

        let mut caveats = self.paths.caveats(self.costs.evidence);
        caveats.extend(changes_since_build(changed));
        let top_file = self.listed().first().map(|line| line.row.file);
        if top_file.is_some_and(|top| self.costs.files.iter().all(|file| file.file != top)) {
            caveats.push(NO_TEXT.to_owned());
        }
        caveats
    }

    fn row(&self, cost: i64, place: String) -> impl Iterator<Item = String> {
        [self.paths.text(cost), self.paths.share(cost), place].into_iter()
    }

    fn text_of(&self, line: &LineCost) -> Option<String> {
        self.costs.text_of(&line.row)
    }

    fn line_json(&self, line: &LineCost, functions: &FunctionsByName) -> Value {
        let spent_in = line.spent_in.iter().map(|(callee, part)| {
            let part = json!({self.paths.spent.word(): part});
            with_keys(part, FunctionKeys::named(callee))
        });
        // Only own costs are narrowed.
        let if_whole = |cost: i64| self.narrowed_to.is_none().then_some(cost);
        let object = json!({
            "file": line.row.file,
            "line": line.row.line,
            "function": line.row.function,
            "text": self.text_of(line),
            "is_changed": self.costs.is_changed(line.row.file),
            "self_cost": if_whole(line.row.self_cost),
            "own_cost": line.row.own_cost,
            "own_wait": line.row.own_wait,
            "inclusive_cost": if_whole(line.row.inclusive_cost),
            "evidence": self.costs.evidence.label(),
            "spent_in": spent_in.collect::<Value>(),
        });
        with_keys(object, functions.keys(&line.binary_id, line.row.function))
    }
}

fn spent_by(lines: &[LineCost]) -> i64 {
    total(lines.iter().map(|line| line.spent))
}

/// Names, with their percentages of the line's own cost.
fn notable_callees<'a>(line: &'a LineCost) -> impl Iterator<Item = (&'a str, f64)> {
    let callees = line.spent_in.iter().take(NAMED_CALLEES);
    callees
        .map(|(callee, part)| (*callee, 100.0 * *part as f64 / line.spent as f64))
        .filter(|(_, percent)| *percent >= NOTABLE_PERCENT)
}
