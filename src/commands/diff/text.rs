//! The findings of `diff` as text and as Markdown.

use dynoscope_schemas::Counter;
use dynoscope_systems::matching::{CountChange, FunctionPair};

use super::{DiffFindings, TrippedGate};
use crate::render::{
    HEADING, HOT, TextTable, cost_heading, cost_text, escape_markdown, number, paint,
    percent_change,
};

/// A table with a title.
struct DiffSection {
    title: String,
    table: TextTable,
}

impl DiffFindings<'_> {
    pub fn to_text(&self, max_functions: usize) -> String {
        let mut paragraphs = Vec::new();
        for DiffSection { title, table } in self.sections(max_functions) {
            paragraphs.push(format!("{}\n{table}", paint(HEADING, &title)));
        }
        for gate in &self.tripped_gates {
            paragraphs.push(paint(HOT, &self.gate_message(gate)) + "\n");
        }
        paragraphs.join("\n")
    }

    pub fn to_markdown(&self, max_functions: usize) -> String {
        let mut paragraphs = Vec::new();
        for gate in &self.tripped_gates {
            paragraphs.push(format!(
                "**{}**\n",
                escape_markdown(&self.gate_message(gate))
            ));
        }
        for doubt in &self.doubts {
            paragraphs.push(format!("**Not judged:** {}\n", escape_markdown(doubt)));
        }
        for warning in &self.warnings {
            paragraphs.push(format!("> Warning: {}\n", escape_markdown(warning)));
        }
        for DiffSection { title, table } in self.sections(max_functions) {
            paragraphs.push(format!("### {title}\n\n{}", table.to_markdown()));
        }
        paragraphs.join("\n")
    }

    /// The counters, then each list of functions that is not empty.
    fn sections(&self, max_functions: usize) -> Vec<DiffSection> {
        let changed_title = format!(
            "Functions whose {} changed",
            self.label(self.functions.counter)
        );
        let lists = [
            (changed_title.as_str(), self.functions.changed()),
            ("Functions added", self.functions.added()),
            ("Functions gone", self.functions.gone()),
        ];

        let mut sections = vec![self.counters_section()];
        for (title, pairs) in lists {
            if !pairs.is_empty() {
                sections.push(self.functions_section(title, &pairs, max_functions));
            }
        }
        sections
    }

    fn counters_section(&self) -> DiffSection {
        let title = if self.comparison.is_estimated() {
            "Counters (estimated)"
        } else {
            "Counters"
        };
        let counters = match self.cost_scale {
            Some(_) => &[Counter::Instructions],
            None => Counter::ALL,
        };

        let mut table = change_table("<counter");
        for &counter in counters {
            if let Some(total) = self.comparison.total(counter) {
                table.row(self.change_row(total, &self.label(counter)));
            }
        }
        let title = title.to_owned();
        DiffSection { title, table }
    }

    fn functions_section(
        &self,
        title: &str,
        pairs: &[&FunctionPair],
        max_functions: usize,
    ) -> DiffSection {
        let rows = pairs
            .iter()
            .take(max_functions)
            .map(|&pair| self.change_row(pair.into(), &pair.name));
        DiffSection {
            title: format!("{title}: {}", number(pairs.len())),
            table: change_table("<function").with_rows(rows),
        }
    }

    fn change_row(&self, count: CountChange, name: &str) -> [String; 5] {
        let plus = if count.difference() > 0 { "+" } else { "" };
        [
            self.amount(count.old),
            self.amount(count.new),
            format!("{plus}{}", self.amount(count.difference())),
            percent_change(count.old, count.new),
            name.to_owned(),
        ]
    }

    fn gate_message(&self, tripped: &TrippedGate) -> String {
        format!(
            "Gate tripped: {} {}, over the limit of {}%",
            self.label(tripped.gate.counter),
            percent_change(tripped.total.old, tripped.total.new),
            tripped.gate.limit_percent
        )
    }

    fn label(&self, counter: Counter) -> String {
        match &self.cost_scale {
            Some(scale) if counter == Counter::Instructions => cost_heading(&scale.unit),
            _ => counter.label().to_owned(),
        }
    }

    fn amount(&self, count: i64) -> String {
        match &self.cost_scale {
            Some(scale) => cost_text(scale.cost_of(count), &scale.unit),
            None => number(count),
        }
    }
}

fn change_table(name_heading: &str) -> TextTable {
    TextTable::new(&["old", "new", "change", "", name_heading])
}
