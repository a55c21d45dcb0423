//! The user's costliest lines, with their text and what each spends its cost on.

mod costs;
pub mod listing;

use std::collections::BTreeSet;

use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::file_name;
use serde_json::{Value, json};

pub use self::costs::{LineCost, LineCosts, source_files};
use super::paths::PathCosts;
use super::spent::Spent;
use crate::render::{ShortNames, TextTable, WARNING, clean, paint, shortened};

/// Characters of a source line, and of a function's name below it.
const TEXT_LENGTH: usize = 96;
const NAME_LENGTH: usize = 60;
/// At most this many library functions are named for a line, each with at least this percentage.
const NAMED_CALLEES: usize = 2;
const NOTABLE_PERCENT: f64 = 10.0;

const NO_TEXT: &str = "To see the text of these lines, give `lines` their folder with --source.\n";

pub const NO_LINES: &str = "No line of your own source is known. Build with -g (Cargo: \
    `debug = \"line-tables-only\"`).\nIf your code was taken for a library's, name its folder with --source.\n";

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
}

impl<'r> OwnLines<'r> {
    pub fn new(costs: LineCosts<'r>, paths: PathCosts, top: usize) -> Self {
        Self {
            count: costs.own().take(top).count(),
            costs,
            paths,
        }
    }

    fn listed(&self) -> &[LineCost<'r>] {
        &self.costs.lines[..self.count]
    }

    pub fn is_empty(&self) -> bool {
        self.listed().is_empty()
    }

    pub fn to_json(&self) -> Value {
        self.listed()
            .iter()
            .map(|line| self.line_json(line))
            .collect()
    }

    pub fn table(&self) -> TextTable {
        let callees = self.listed().iter().flat_map(|line| notable_callees(line));
        let functions = self.listed().iter().filter_map(|line| line.row.function);
        let names = ShortNames::of(callees.map(|(name, _)| name).chain(functions));

        let mut table = TextTable::new(&[&self.paths.heading(), "share", "<your line", "<"]);
        for line in self.listed() {
            let function = line.row.function.map(|name| names.get(name));
            let in_function = function.map(|name| format!("in {name}"));
            let text = match line.row.line {
                Some(_) => self.text_of(line).or(in_function).unwrap_or_default(),
                None => on_no_line(function.map(|name| shortened(name, NAME_LENGTH)).as_deref()),
            };
            table.row(self.row(
                line.spent,
                self.place_of(line),
                shortened(&text, TEXT_LENGTH),
            ));

            let spending: Vec<String> = notable_callees(line)
                .map(|(name, percent)| {
                    format!(
                        "{percent:.0}% in {}",
                        shortened(names.get(name), NAME_LENGTH)
                    )
                })
                .collect();
            if !spending.is_empty() {
                table.row([
                    String::new(),
                    String::new(),
                    String::new(),
                    format!("└ {}", spending.join(", ")),
                ]);
            }
        }

        let sum = |lines: &[LineCost]| {
            lines
                .iter()
                .map(|line| line.spent)
                .fold(0, i64::saturating_add)
        };
        let unlisted = sum(&self.costs.lines[self.listed().len()..]);
        let queued = if self.paths.spent == Spent::Wait {
            self.paths.queue_wait
        } else {
            0
        };
        let unowned = self.paths.total() - sum(&self.costs.lines) - queued;
        for (cost, label) in [
            (unlisted, "[other lines]"),
            (unowned, "[under no line]"),
            (queued, "[for a CPU]"),
        ] {
            if cost > 0 {
                table.row(self.row(cost, label.to_owned(), String::new()));
            }
        }
        table
    }

    /// What to beware of, a line each.
    pub fn caveats(&self) -> String {
        let files = self.listed().iter().map(|line| line.row.file);
        let changed = files.filter(|file| self.costs.is_changed(file));
        let changed = changed.map(|file| (file, self.costs.file(file).is_some()));

        let mut text = self.paths.describe(self.costs.evidence);
        for caveat in changes_since_build(changed) {
            text += &(paint(WARNING, &caveat) + "\n");
        }
        let top_file = self.listed().first().map(|line| line.row.file);
        if top_file.is_some_and(|top| self.costs.files.iter().all(|file| file.file != top)) {
            text += NO_TEXT;
        }
        text
    }

    /// One sentence that quotes the costliest line.
    pub fn verdict(&self) -> Option<String> {
        let line = self.listed().first()?;
        Some(format!(
            "Start at {}, which has {} of the cost:\n    {}\n",
            clean(&self.place_of(line)),
            self.paths.share(line.spent),
            clean(&self.text_of(line)?)
        ))
    }

    fn row(&self, cost: i64, place: String, text: String) -> [String; 4] {
        [self.paths.text(cost), self.paths.share(cost), place, text]
    }

    /// The file's name and the line. Files that share a name get their whole paths.
    fn place_of(&self, line: &LineCost) -> String {
        let name = file_name(line.row.file);
        let has_namesake = self
            .listed()
            .iter()
            .any(|other| other.row.file != line.row.file && file_name(other.row.file) == name);
        let file = if has_namesake { line.row.file } else { name };
        match line.row.line {
            Some(number) => format!("{file}:{number}"),
            None => format!("{file}:?"),
        }
    }

    fn text_of(&self, line: &LineCost) -> Option<String> {
        self.costs.text_of(&line.row)
    }

    fn line_json(&self, line: &LineCost) -> Value {
        let spent_in = line
            .spent_in
            .iter()
            .map(|(callee, part)| json!({"demangled": callee, self.paths.spent.word(): part}));
        json!({
            "binary_id": &*line.binary_id,
            "file": line.row.file,
            "line": line.row.line,
            "function": line.row.function,
            "text": self.text_of(line),
            "is_changed": self.costs.is_changed(line.row.file),
            "self_cost": line.row.self_cost,
            "own_cost": line.row.own_cost,
            "own_wait": line.row.own_wait,
            "inclusive_cost": line.row.inclusive_cost,
            "evidence": self.costs.evidence.label(),
            "spent_in": spent_in.collect::<Value>(),
        })
    }
}

/// Names, with their percentages of the line's own cost.
fn notable_callees<'a>(line: &'a LineCost) -> impl Iterator<Item = (&'a str, f64)> {
    let callees = line.spent_in.iter().take(NAMED_CALLEES);
    callees
        .map(|(callee, part)| (*callee, 100.0 * *part as f64 / line.spent as f64))
        .filter(|(_, percent)| *percent >= NOTABLE_PERCENT)
}
