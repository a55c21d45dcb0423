//! Judges whether each measure grew by more than its limit.

use anyhow::{Result, bail};

use super::comparison::Comparison;
use super::measure::{CountChange, Measure};

/// How much a counter or a cost may grow.
#[derive(Clone, Copy)]
pub struct Gate {
    pub measure: Measure,
    pub limit_percent: f64,
}

/// The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GateOutcome {
    Tripped,
    NotJudged,
    Passed,
}

#[derive(Clone, Copy)]
pub struct JudgedGate {
    pub gate: Gate,
    pub(super) outcome: GateOutcome,
    pub(super) total: Option<CountChange>,
}

#[derive(Default)]
pub(super) struct Judgement {
    /// In the order in which they were given.
    pub gates: Vec<JudgedGate>,
    /// Why the gates cannot be judged.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
}

pub(super) fn judge(gates: &[Gate], comparison: &Comparison) -> Result<Judgement> {
    let mut judgement = Judgement::default();
    if gates.is_empty() {
        return Ok(judgement);
    }
    if comparison.scope.is_share_of_itself() {
        bail!("the whole run's share cannot grow; give --function or --binary with --shares");
    }
    let measures: Vec<Measure> = gates.iter().map(|gate| gate.measure).collect();
    judgement.doubts = comparison.doubts(&measures);
    let can_judge = judgement.doubts.is_empty();

    for &gate in gates {
        let total = comparison.total(gate.measure);
        let outcome = match total.filter(|_| can_judge) {
            Some(total) => judgement.judge_total(gate, total, comparison),
            None => GateOutcome::NotJudged,
        };
        judgement.gates.push(JudgedGate {
            gate,
            outcome,
            total,
        });
    }
    judgement.doubts.dedup();
    // What another gate cannot see does not undo a rise that was seen.
    if judgement.gates.iter().any(JudgedGate::is_tripped) {
        judgement.warnings.append(&mut judgement.doubts);
    }
    Ok(judgement)
}

impl Judgement {
    fn judge_total(
        &mut self,
        gate: Gate,
        total: CountChange,
        comparison: &Comparison,
    ) -> GateOutcome {
        if total.exceeds(gate.limit_percent) {
            return GateOutcome::Tripped;
        }
        self.warnings.extend(too_noisy(gate, total));
        let blind_spots = comparison.blind_spots(gate.measure, total, gate.limit_percent);
        if blind_spots.is_empty() {
            return GateOutcome::Passed;
        }
        self.doubts.extend(blind_spots);
        GateOutcome::NotJudged
    }
}

/// A warning, if growth past the limit could hide in the noise.
fn too_noisy(gate: Gate, total: CountChange) -> Option<String> {
    let noise = total.percent_of_old(total.noise?);
    let limit = gate.limit_percent;
    (noise > limit).then(|| {
        format!(
            "the noise in {} is {noise:.1}%, over the limit of {limit}%, so a rise of less than \
             that passes unseen; record for longer, or with --exact",
            gate.measure.label()
        )
    })
}

impl JudgedGate {
    pub(super) fn is_tripped(&self) -> bool {
        self.outcome == GateOutcome::Tripped
    }
}

impl GateOutcome {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Tripped => "tripped",
            Self::NotJudged => "not_judged",
            Self::Passed => "passed",
        }
    }
}
