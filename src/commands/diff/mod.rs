//! `dynoscope diff`: prints how two output folders differ, and fails if a measure grew too much.

mod json;
mod text;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::matching::diff::{
    Comparison, CountChange, Divisor, FunctionChanges, LineChange, Measure, PathChange,
};

use super::output_file::{is_standard_output, write_file};
use super::report::{Change, make_page};
use crate::args::{DiffArgs, Gate};
use crate::console::Console;

/// The exit status when a `--fail-above` limit was exceeded.
const GATE_TRIPPED: u8 = 3;
/// How many lines, and how many paths, are named as causes.
const MOST_CAUSES: usize = 8;

/// What the command prints, in any format.
struct DiffFindings<'a> {
    comparison: Comparison<'a>,
    functions: FunctionChanges,
    lines: Vec<LineChange>,
    paths: Vec<PathChange>,
    tripped_gates: Vec<JudgedGate>,
    /// Why the gates cannot be judged.
    doubts: Vec<String>,
    warnings: Vec<String>,
}

struct JudgedGate {
    gate: Gate,
    total: CountChange,
}

pub fn run(args: &DiffArgs, console: &Console) -> Result<ExitCode> {
    let scope = args.scope();
    let comparison = Comparison::open(&args.old_dir, &args.new_dir, &scope)?;
    let mut warnings = comparison.warnings()?;

    let mut doubts = Vec::new();
    if !args.fail_above.is_empty() {
        if scope.is_whole_run() && matches!(scope.divisor, Divisor::WholeRun) {
            bail!("the whole run's share cannot grow; give --function or --binary with --shares");
        }
        let measures: Vec<Measure> = args.fail_above.iter().map(|gate| gate.measure).collect();
        doubts = comparison.doubts(&measures)?;
    }
    let mut tripped_gates = Vec::new();
    if doubts.is_empty() {
        tripped_gates = check_gates(&args.fail_above, &comparison, &mut warnings);
    }
    for warning in &warnings {
        console.warn(warning);
    }

    let first_tripped = tripped_gates.first().map(|tripped| tripped.gate.measure);
    let mut sort_by = args
        .sort_by
        .or(first_tripped)
        .unwrap_or(Measure::INSTRUCTIONS);
    let has_costs = comparison.total(Measure::SelfCost).is_some();
    if comparison.tells_only_cost() && !sort_by.is_cost() && !console.json {
        sort_by = Measure::SelfCost;
    }

    let most_causes = if has_costs {
        MOST_CAUSES.min(args.top)
    } else {
        0
    };
    let findings = DiffFindings {
        functions: comparison.functions(sort_by)?,
        lines: comparison.changed_lines(most_causes)?,
        paths: comparison.changed_paths(most_causes),
        comparison,
        tripped_gates,
        doubts,
        warnings,
    };
    if let Some(path) = &args.html {
        write_page(&findings, args, path, console)?;
    }
    if !args.html.as_deref().is_some_and(is_standard_output) {
        print(&findings, args, console)?;
    }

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

/// Returns those that trip.
fn check_gates(
    gates: &[Gate],
    comparison: &Comparison,
    warnings: &mut Vec<String>,
) -> Vec<JudgedGate> {
    let mut tripped = Vec::new();
    for &gate in gates {
        let Some(total) = comparison.total(gate.measure) else {
            continue;
        };
        let judged = JudgedGate { gate, total };
        if total.exceeds(gate.limit_percent) {
            tripped.push(judged);
        } else {
            warnings.extend(judged.too_noisy());
        }
    }
    tripped
}

impl JudgedGate {
    /// A warning, if growth past the limit could hide in the noise.
    fn too_noisy(&self) -> Option<String> {
        let noise = self.total.percent_of_old(self.total.noise?);
        let limit = self.gate.limit_percent;
        (noise > limit).then(|| {
            format!(
                "the noise in {} is {noise:.1}%, over the limit of {limit}%, and the gate trips \
                 only beyond it; record for longer, or with --exact",
                self.gate.measure.label()
            )
        })
    }
}

fn write_page(
    findings: &DiffFindings,
    args: &DiffArgs,
    path: &Path,
    console: &Console,
) -> Result<()> {
    let tripped = findings
        .tripped_gates
        .iter()
        .map(|JudgedGate { gate, .. }| {
            format!(
                "The gate on {} tripped: its limit is {}%.",
                gate.measure.label(),
                gate.limit_percent
            )
        });
    let doubts = findings.doubts.iter().chain(&findings.warnings).cloned();
    let change = Change {
        comparison: &findings.comparison,
        baseline: args.old_dir.to_string_lossy().into_owned(),
        remarks: tripped.chain(doubts).collect(),
    };
    let folder = OutputFolder::open(&args.new_dir)?;
    let page = make_page(&folder, Some(&change), args.max_size)?;
    write_file(path, |file| file.write_all(page.html.as_bytes()))?;
    if !is_standard_output(path) {
        console.say(&page.announcement(path));
    }
    Ok(())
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
