//! `dynoscope diff`: prints how two output folders differ, and fails if a counter grew too much.

use std::process::ExitCode;

use anyhow::Result;
use dynoscope_schemas::Counter;
use dynoscope_systems::matching::{Comparison, CountChange, FunctionChanges, FunctionPair};
use serde_json::{Value, json};

use crate::args::{DiffArgs, Gate};
use crate::console::Console;
use crate::render::{
    HEADING, HOT, TextTable, escape_markdown, number, paint, percent_change, signed,
};

/// The exit status when a `--fail-above` limit was exceeded.
const GATE_TRIPPED: u8 = 3;

/// What the command prints, in any format.
struct DiffFindings<'a> {
    comparison: Comparison<'a>,
    functions: FunctionChanges,
    tripped_gates: Vec<TrippedGate>,
    warnings: Vec<String>,
}

/// A counter that grew by more than `--fail-above` allows.
struct TrippedGate {
    gate: Gate,
    total: CountChange,
}

/// A table with a title, in the text or the Markdown.
struct DiffSection {
    title: String,
    table: TextTable,
}

pub fn run(args: &DiffArgs, console: &Console) -> Result<ExitCode> {
    let comparison = Comparison::open(&args.old_dir, &args.new_dir)?;
    let warnings = comparison.warnings();
    for warning in &warnings {
        console.warn(warning);
    }

    let tripped_gates = check_gates(args, &comparison);
    let first_tripped = tripped_gates.first().map(|tripped| tripped.gate.counter);
    let sort_by = args
        .sort_by
        .or(first_tripped)
        .unwrap_or(Counter::Instructions);
    let findings = DiffFindings {
        functions: comparison.functions(sort_by)?,
        comparison,
        tripped_gates,
        warnings,
    };
    print(&findings, args, console)?;

    if findings.tripped_gates.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::from(GATE_TRIPPED))
    }
}

fn check_gates(args: &DiffArgs, comparison: &Comparison) -> Vec<TrippedGate> {
    let mut tripped = Vec::new();
    for &gate in &args.fail_above {
        let total = comparison.total(gate.counter);
        if total.grew_by_more_than(gate.limit_percent) {
            tripped.push(TrippedGate { gate, total });
        }
    }
    tripped
}

fn print(findings: &DiffFindings, args: &DiffArgs, console: &Console) -> Result<()> {
    if console.json {
        return console.print_json(&findings.to_json());
    }

    let text = if args.markdown {
        findings.to_markdown(args.top)
    } else {
        findings.to_text(args.top)
    };
    let printed = console.print(&text);

    // A closed pipe would end the command with success, but a gate must hold even if nobody reads
    // to the end.
    if findings.tripped_gates.is_empty() {
        printed
    } else {
        Ok(())
    }
}

impl DiffFindings<'_> {
    fn to_json(&self) -> Value {
        let counters: Value = self
            .comparison
            .totals()
            .map(|(counter, total)| (counter.label(), total_json(total)))
            .collect();
        let changed: Value = self
            .functions
            .changed()
            .into_iter()
            .map(function_json)
            .collect();
        let tripped: Value = self
            .tripped_gates
            .iter()
            .map(|tripped| tripped.gate.counter.label())
            .collect();

        json!({
            "counters": counters,
            "estimated": self.comparison.is_estimated(),
            "sorted_by": self.functions.counter.label(),
            "functions": changed,
            "added": names_json(&self.functions.added()),
            "gone": names_json(&self.functions.gone()),
            "tripped": tripped,
            "warnings": self.warnings,
        })
    }

    fn to_text(&self, max_functions: usize) -> String {
        let mut paragraphs = Vec::new();
        for DiffSection { title, table } in self.sections(max_functions) {
            paragraphs.push(format!("{}\n{table}", paint(HEADING, &title)));
        }
        for gate in &self.tripped_gates {
            paragraphs.push(paint(HOT, &gate.message()) + "\n");
        }
        paragraphs.join("\n")
    }

    fn to_markdown(&self, max_functions: usize) -> String {
        let mut paragraphs = Vec::new();
        for gate in &self.tripped_gates {
            paragraphs.push(format!("**{}**\n", escape_markdown(&gate.message())));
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
        let changed_title = format!("Functions whose {} changed", self.functions.counter.label());
        let lists = [
            (changed_title.as_str(), self.functions.changed()),
            ("Functions added", self.functions.added()),
            ("Functions gone", self.functions.gone()),
        ];

        let mut sections = vec![counters_section(&self.comparison)];
        for (title, pairs) in lists {
            if !pairs.is_empty() {
                sections.push(functions_section(title, &pairs, max_functions));
            }
        }
        sections
    }
}

impl TrippedGate {
    fn message(&self) -> String {
        format!(
            "Gate tripped: {} {}, over the limit of {}%",
            self.gate.counter.label(),
            percent_change(self.total.old, self.total.new),
            self.gate.limit_percent
        )
    }
}

fn counters_section(comparison: &Comparison) -> DiffSection {
    let title = if comparison.is_estimated() {
        "Counters (estimated)"
    } else {
        "Counters"
    };
    let rows = comparison
        .totals()
        .map(|(counter, total)| change_row(total, counter.label()));
    DiffSection {
        title: title.to_owned(),
        table: change_table("<counter").with_rows(rows),
    }
}

fn functions_section(title: &str, pairs: &[&FunctionPair], max_functions: usize) -> DiffSection {
    let rows = pairs
        .iter()
        .take(max_functions)
        .map(|&pair| change_row(pair.into(), &pair.name));
    DiffSection {
        title: format!("{title}: {}", number(pairs.len())),
        table: change_table("<function").with_rows(rows),
    }
}

fn change_table(name_heading: &str) -> TextTable {
    TextTable::new(&["old", "new", "change", "", name_heading])
}

fn change_row(count: CountChange, name: &str) -> [String; 5] {
    [
        number(count.old),
        number(count.new),
        signed(count.difference()),
        percent_change(count.old, count.new),
        name.to_owned(),
    ]
}

fn total_json(total: CountChange) -> Value {
    json!({"old": total.old, "new": total.new, "change": total.difference()})
}

fn function_json(pair: &FunctionPair) -> Value {
    json!({
        "name": pair.name,
        "old": pair.old,
        "new": pair.new,
        "change": CountChange::from(pair).difference(),
    })
}

fn names_json(pairs: &[&FunctionPair]) -> Value {
    pairs.iter().map(|pair| pair.name.as_str()).collect()
}
