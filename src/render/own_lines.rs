//! The user's costliest lines, with their text and what each spends its cost on.

use std::collections::BTreeSet;

use bevy_ecs::world::World;
use dynoscope_systems::analysis::inputs::folder::file_name;
use dynoscope_systems::analysis::own_lines::{LineCost, LineCosts};
use dynoscope_systems::core::diagnostics::{plural, some_of};
use serde_json::{Value, json};

use super::paths::PathCosts;
use super::{ShortNames, TextTable, WARNING, clean, paint, shortened};

/// Characters of a source line, and of a function's name below it.
const TEXT_LENGTH: usize = 96;
const NAME_LENGTH: usize = 60;
/// At most this many library functions are named for a line, each with at least this percentage.
const NAMED_CALLEES: usize = 2;
const NOTABLE_PERCENT: f64 = 10.0;

pub const ON_NO_LINE: &str = "[code that the compiler ties to no line]";

pub const NO_LINES: &str = "No line of your own source is known. Build with -g (Cargo: \
    `debug = \"line-tables-only\"`).\nIf your code was taken for a library's, name its folder with --source.\n";

/// Ends the sentence that announces a folder or a report, so that nobody shares source unaware.
pub fn with_source(files: usize) -> String {
    if files == 0 {
        return String::new();
    }
    format!(", with the text of {}", plural(files, "source file"))
}

pub struct OwnLines<'a> {
    costs: &'a LineCosts,
    pub paths: PathCosts,
    listed: Vec<&'a LineCost>,
}

impl<'a> OwnLines<'a> {
    pub fn of(whole_run: &'a World, top: usize) -> Self {
        let costs = whole_run.resource::<LineCosts>();
        Self {
            costs,
            paths: PathCosts::of(whole_run),
            listed: costs.own().take(top).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    pub fn to_json(&self) -> Value {
        self.listed
            .iter()
            .map(|line| self.line_json(line))
            .collect()
    }

    pub fn table(&self) -> TextTable {
        let callees = self.listed.iter().flat_map(|line| notable_callees(line));
        let functions = self
            .listed
            .iter()
            .filter_map(|line| line.function.as_deref());
        let names = ShortNames::of(callees.map(|(name, _)| name).chain(functions));

        let mut table = TextTable::new(&[&self.paths.heading(), "share", "<your line", "<"]);
        for line in &self.listed {
            let function = line
                .function
                .as_deref()
                .map(|name| format!("in {}", names.get(name)));
            let text = match line.line {
                Some(_) => self.text_of(line).or(function).unwrap_or_default(),
                None => ON_NO_LINE.to_owned(),
            };
            table.row(self.row(
                line.own_cost,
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
                .map(|line| line.own_cost)
                .fold(0, i64::saturating_add)
        };
        let unlisted = sum(&self.costs.lines[self.listed.len()..]);
        let unowned = self.paths.total_cost - sum(&self.costs.lines);
        for (cost, label) in [(unlisted, "[other lines]"), (unowned, "[under no line]")] {
            if cost > 0 {
                table.row(self.row(cost, label.to_owned(), String::new()));
            }
        }
        table
    }

    /// What to beware of, a line each.
    pub fn caveats(&self) -> String {
        let files = self
            .listed
            .iter()
            .filter_map(|line| self.costs.file_of(line));
        let changed: BTreeSet<&str> = files
            .filter(|file| file.is_changed)
            .map(|file| file_name(&file.name))
            .collect();

        let mut text = self.paths.describe(self.costs.evidence);
        if !changed.is_empty() {
            let names = some_of(changed.iter());
            let caveat = format!(
                "Changed since the build, so the text may be of other lines: {}",
                clean(&names)
            );
            text += &(paint(WARNING, &caveat) + "\n");
        }
        text
    }

    /// One sentence that quotes the costliest line.
    pub fn verdict(&self) -> Option<String> {
        let line = self.listed.first()?;
        Some(format!(
            "Start at {}, which has {} of the cost:\n    {}\n",
            clean(&self.place_of(line)),
            self.paths.share(line.own_cost),
            clean(&self.text_of(line)?)
        ))
    }

    fn row(&self, cost: i64, place: String, text: String) -> [String; 4] {
        [self.paths.text(cost), self.paths.share(cost), place, text]
    }

    /// The file's name and the line. Files that share a name get their whole paths.
    fn place_of(&self, line: &LineCost) -> String {
        let name = file_name(&line.file);
        let has_namesake = self
            .listed
            .iter()
            .any(|other| other.file != line.file && file_name(&other.file) == name);
        let file = if has_namesake { &line.file } else { name };
        match line.line {
            Some(number) => format!("{file}:{number}"),
            None => format!("{file}:?"),
        }
    }

    fn text_of(&self, line: &LineCost) -> Option<String> {
        self.costs.file_of(line)?.line(line.line?)
    }

    fn line_json(&self, line: &LineCost) -> Value {
        let spent_in = line
            .spent_in
            .iter()
            .map(|(name, cost)| json!({"demangled": name, "cost": cost}));
        json!({
            "binary_id": &*line.binary_id,
            "file": &*line.file,
            "line": line.line,
            "function": line.function.as_deref(),
            "text": self.text_of(line),
            "self_cost": line.self_cost,
            "own_cost": line.own_cost,
            "inclusive_cost": line.inclusive_cost,
            "evidence": self.costs.evidence.label(),
            "spent_in": spent_in.collect::<Value>(),
        })
    }
}

/// Names, with their percentages of the line's own cost.
fn notable_callees(line: &LineCost) -> impl Iterator<Item = (&str, f64)> {
    let callees = line.spent_in.iter().take(NAMED_CALLEES);
    callees
        .map(|(name, cost)| (name.as_str(), 100.0 * *cost as f64 / line.own_cost as f64))
        .filter(|(_, percent)| *percent >= NOTABLE_PERCENT)
}
