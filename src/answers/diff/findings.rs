//! Judges the gates, and gathers what `diff` says in any format.

use anyhow::{Result, bail};

use super::causes::{LineChange, PathChange};
use super::comparison::{Comparison, FunctionChanges};
use super::measure::{CountChange, Measure};
use super::scope::Divisor;

/// How many lines, and how many paths, are named as causes.
const MOST_CAUSES: usize = 8;

/// How much a counter or a cost may grow.
#[derive(Clone, Copy)]
pub struct Gate {
    pub measure: Measure,
    pub limit_percent: f64,
}

pub struct DiffFindings<'a> {
    pub comparison: Comparison<'a>,
    pub(super) functions: FunctionChanges,
    pub(super) lines: Vec<LineChange>,
    pub(super) paths: Vec<PathChange>,
    pub tripped_gates: Vec<JudgedGate>,
    /// Why the gates cannot be judged.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
    /// How many functions to list.
    pub(super) top: usize,
}

pub struct JudgedGate {
    pub gate: Gate,
    pub(super) total: CountChange,
}

#[derive(Default)]
struct Verdict {
    tripped: Vec<JudgedGate>,
    doubts: Vec<String>,
    warnings: Vec<String>,
}

impl<'a> DiffFindings<'a> {
    /// Unless `allows_rough_counts`, samples that tell only cost are ranked by cost.
    pub fn of(
        comparison: Comparison<'a>,
        gates: &[Gate],
        sort_by: Option<Measure>,
        top: usize,
        allows_rough_counts: bool,
    ) -> Result<Self> {
        let verdict = judge(gates, &comparison)?;
        let first_tripped = verdict.tripped.first().map(|tripped| tripped.gate.measure);
        let mut sort_by = sort_by.or(first_tripped).unwrap_or(Measure::INSTRUCTIONS);
        if comparison.tells_only_cost() && !sort_by.is_cost() && !allows_rough_counts {
            sort_by = Measure::SelfCost;
        }
        let has_costs = comparison.total(Measure::SelfCost).is_some();
        let most_causes = if has_costs { MOST_CAUSES.min(top) } else { 0 };

        let (functions, (lines, paths)) = rayon::join(
            || comparison.functions(sort_by),
            || {
                (
                    comparison.changed_lines(most_causes),
                    comparison.changed_paths(most_causes),
                )
            },
        );
        Ok(Self {
            functions,
            lines: lines?,
            paths,
            tripped_gates: verdict.tripped,
            doubts: verdict.doubts,
            warnings: [comparison.warnings(), verdict.warnings].concat(),
            comparison,
            top,
        })
    }
}

fn judge(gates: &[Gate], comparison: &Comparison) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    if gates.is_empty() {
        return Ok(verdict);
    }
    if comparison.scope.is_whole_run() && matches!(comparison.scope.divisor, Divisor::WholeRun) {
        bail!("the whole run's share cannot grow; give --function or --binary with --shares");
    }
    let measures: Vec<Measure> = gates.iter().map(|gate| gate.measure).collect();
    verdict.doubts = comparison.doubts(&measures);
    if !verdict.doubts.is_empty() {
        return Ok(verdict);
    }

    for &gate in gates {
        let Some(total) = comparison.total(gate.measure) else {
            continue;
        };
        let judged = JudgedGate { gate, total };
        if total.exceeds(gate.limit_percent) {
            verdict.tripped.push(judged);
        } else {
            verdict
                .doubts
                .extend(comparison.blind_spots(gate.measure, total, gate.limit_percent));
            verdict.warnings.extend(judged.too_noisy());
        }
    }
    // What another gate cannot see does not undo a rise that was seen.
    if !verdict.tripped.is_empty() {
        verdict.warnings.append(&mut verdict.doubts);
    }
    verdict.doubts.dedup();
    Ok(verdict)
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
