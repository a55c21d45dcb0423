//! The answer in one word, and the figure that it rests on.

use dynoscope_systems::core::counts;
use dynoscope_systems::profile::CostUnit;

use super::comparison::Comparison;
use super::gates::{GateOutcome, JudgedGate};
use super::measure::{CountChange, Measure};
use super::scope::Divisor;
use super::waiting::WaitChange;
use crate::render::time_text;

/// The load on a machine can make a program take this many times as long.
const MOST_SLOWING_BY_LOAD: f64 = 3.0;

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    /// The gravest of the gates.
    Gate(JudgedGate),
    Slower,
    Faster,
    Unchanged,
    WithinNoise,
    NotComparable,
}

pub(super) struct Verdict {
    pub outcome: Outcome,
    pub measure: Measure,
    /// `None` if the runs do not tell it in one unit.
    pub figure: Option<CountChange>,
    pub waits: Option<WaitChange>,
}

impl Verdict {
    pub fn of(comparison: &Comparison, gates: &[JudgedGate], waits: Option<WaitChange>) -> Self {
        if let Some(gravest) = gates.iter().min_by_key(|judged| judged.outcome) {
            return Self {
                outcome: Outcome::Gate(*gravest),
                measure: gravest.gate.measure,
                figure: gravest.total,
                waits,
            };
        }

        let has_callees = !comparison.scope.is_whole_run()
            && !comparison.lacks_stacks()
            && comparison.total(Measure::InclusiveCost).is_some();
        let measure = if has_callees {
            Measure::InclusiveCost
        } else {
            Measure::SelfCost
        };
        let figure = comparison.total(measure);
        let decisive = waits.as_ref().filter(|waits| waits.is_decisive());
        let outcome = match figure.filter(|_| comparison.are_alike()) {
            None => Outcome::NotComparable,
            Some(_) if decisive.is_some_and(|waits| waits.elapsed.is_rise()) => Outcome::Slower,
            Some(_) if decisive.is_some() => Outcome::Faster,
            Some(figure) if figure.is_rise() => Outcome::Slower,
            Some(figure) if figure.is_beyond_noise() => Outcome::Faster,
            Some(figure) if figure.noise.is_some() => Outcome::WithinNoise,
            Some(_) => Outcome::Unchanged,
        };
        Self {
            outcome,
            measure,
            figure,
            waits,
        }
    }

    /// The change in waiting, if the outcome rests on that.
    pub fn decisive_waits(&self) -> Option<&WaitChange> {
        let is_of_speed = matches!(self.outcome, Outcome::Slower | Outcome::Faster);
        (self.waits.as_ref()).filter(|waits| is_of_speed && waits.is_decisive())
    }

    /// Whether the figure can be believed, and so is worth explaining.
    pub fn is_judged(&self) -> bool {
        match self.outcome {
            Outcome::Gate(judged) => judged.outcome != GateOutcome::NotJudged,
            Outcome::NotComparable => false,
            _ => true,
        }
    }

    /// 1 if it is rises that explain it, -1 if it is falls, and `None` if nothing moved.
    pub fn direction(&self) -> Option<f64> {
        if matches!(self.outcome, Outcome::Gate(judged) if judged.is_tripped()) {
            return Some(1.0);
        }
        let moved = self.figure.filter(|figure| figure.is_beyond_noise())?;
        Some(moved.growth().signum())
    }

    /// Why it may mislead, besides what the gates have said.
    pub fn caveats(&self, comparison: &Comparison) -> Vec<String> {
        let mut caveats = Vec::new();
        let Some(figure) = self.figure.filter(|_| self.is_judged()) else {
            return caveats;
        };
        // What would stop a gate makes "faster" just as doubtful: a crash, say.
        if !matches!(self.outcome, Outcome::Gate(_)) && !comparison.scope.is_share_of_itself() {
            caveats.extend(comparison.doubts(&[self.measure]));
            if !figure.is_rise() {
                caveats.extend(comparison.blind_spots(self.measure, figure, 0.0));
            }
        }
        let waits_more = self.waits.as_ref().filter(|waits| waits.waiting.is_rise());
        if let (Outcome::Gate(_), Some(waits)) = (self.outcome, waits_more) {
            let [old, new] = [waits.waiting.old, waits.waiting.new].map(time_text);
            caveats.push(format!(
                "waiting rose from {old} to {new}, which no gate counts; --verbose shows where"
            ));
        }
        if self.measure.is_cost() && changed_evenly(comparison, figure) {
            caveats.push(
                "no function's share of the time changed, so the cause may be the machine's load \
                 or the input; `record --exact` does not depend on the load"
                    .to_owned(),
            );
        }
        caveats
    }
}

/// Whether the whole run's time changed, and that of every function in step with it.
fn changed_evenly(comparison: &Comparison, total: CountChange) -> bool {
    let is_whole_time = comparison.cost_unit() == CostUnit::Nanoseconds
        && comparison.scope.is_whole_run()
        && matches!(comparison.scope.divisor, Divisor::None);
    if !is_whole_time || !total.is_beyond_noise() || total.old == 0 {
        return false;
    }
    let ratio = total.new as f64 / total.old as f64;
    if ratio.max(ratio.recip()) > MOST_SLOWING_BY_LOAD {
        return false;
    }
    let functions = comparison.functions(Measure::SelfCost).ranked;
    // A function whose cost is equal in both runs may be missing from the list.
    let listed = counts::total(functions.iter().map(|(_, change)| change.old));
    let equal = total.old.saturating_sub(listed);
    let changes = functions.iter().map(|(_, change)| *change);
    changes
        .chain([comparison.change_in_cost([equal; 2])])
        .all(|change| {
            let [old, new] = change.values();
            (new - old * ratio).abs() <= change.noise.unwrap_or(0.0) * ratio.max(1.0).sqrt()
        })
}

impl Outcome {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Gate(judged) => judged.outcome.label(),
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Unchanged => "unchanged",
            Self::WithinNoise => "within_noise",
            Self::NotComparable => "not_comparable",
        }
    }
}
