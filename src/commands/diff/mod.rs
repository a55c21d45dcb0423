//! `dynoscope diff`: prints how two output folders differ, and fails if a counter grew too much.

mod text;

use std::process::ExitCode;

use anyhow::{Result, bail};
use dynoscope_schemas::Counter;
use dynoscope_systems::matching::{
    Comparison, CostScale, CountChange, FunctionChanges, FunctionPair,
};
use serde_json::{Value, json};

use crate::args::{DiffArgs, Gate};
use crate::console::Console;

/// The exit status when a `--fail-above` limit was exceeded.
const GATE_TRIPPED: u8 = 3;

/// What the command prints, in any format.
struct DiffFindings<'a> {
    comparison: Comparison<'a>,
    functions: FunctionChanges,
    cost_scale: Option<CostScale>,
    tripped_gates: Vec<TrippedGate>,
    /// Why the gates cannot be judged.
    doubts: Vec<String>,
    warnings: Vec<String>,
}

/// A counter that grew by more than `--fail-above` allows.
struct TrippedGate {
    gate: Gate,
    total: CountChange,
}

pub fn run(args: &DiffArgs, console: &Console) -> Result<ExitCode> {
    let comparison = Comparison::open(&args.old_dir, &args.new_dir)?;
    let warnings = comparison.warnings();
    for warning in &warnings {
        console.warn(warning);
    }

    let mut doubts = Vec::new();
    let mut tripped_gates = Vec::new();
    if !args.fail_above.is_empty() {
        let counters: Vec<Counter> = args.fail_above.iter().map(|gate| gate.counter).collect();
        doubts = comparison.doubts(&counters)?;
    }
    if doubts.is_empty() {
        tripped_gates = check_gates(args, &comparison);
    }

    let first_tripped = tripped_gates.first().map(|tripped| tripped.gate.counter);
    let mut sort_by = args
        .sort_by
        .or(first_tripped)
        .unwrap_or(Counter::Instructions);
    let cost_scale = comparison.cost_scale();
    if cost_scale.is_some() && !console.json {
        sort_by = Counter::Instructions;
    }

    let findings = DiffFindings {
        functions: comparison.functions(sort_by)?,
        comparison,
        cost_scale,
        tripped_gates,
        doubts,
        warnings,
    };
    print(&findings, args, console)?;

    if !findings.doubts.is_empty() {
        bail!(
            "the gate cannot judge these runs; mend each cause, and record again:\n{}",
            findings.doubts.join("\n")
        );
    }
    if findings.tripped_gates.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::from(GATE_TRIPPED))
    }
}

fn check_gates(args: &DiffArgs, comparison: &Comparison) -> Vec<TrippedGate> {
    let mut tripped = Vec::new();
    for &gate in &args.fail_above {
        if let Some(total) = comparison.total(gate.counter)
            && total.grew_by_more_than(gate.limit_percent)
        {
            tripped.push(TrippedGate { gate, total });
        }
    }
    tripped
}

fn print(findings: &DiffFindings, args: &DiffArgs, console: &Console) -> Result<()> {
    if console.json {
        console.print_json(&findings.to_json())
    } else if args.markdown {
        console.print(&findings.to_markdown(args.top))
    } else {
        console.print(&findings.to_text(args.top))
    }
}

impl DiffFindings<'_> {
    fn to_json(&self) -> Value {
        let counters: Value = Counter::ALL
            .iter()
            .map(|&counter| (counter.label(), total_json(self.comparison.total(counter))))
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
            "not_judged": self.doubts,
            "warnings": self.warnings,
        })
    }
}

fn total_json(total: Option<CountChange>) -> Value {
    json!({
        "old": total.map(|total| total.old),
        "new": total.map(|total| total.new),
        "change": total.map(CountChange::difference),
    })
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
