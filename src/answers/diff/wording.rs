//! The verdict, the scope, and amounts in words.

use dynoscope_systems::profile::CostUnit;

use super::findings::DiffFindings;
use super::gates::{GateOutcome, JudgedGate};
use super::measure::{CountChange, Measure};
use super::scope::Divisor;
use super::verdict::Outcome;
use crate::render::{cost_heading, cost_text, number, short_name, time_text};

/// A smaller percentage would be printed as 0.00.
const LEAST_PERCENT: f64 = 0.005;
/// The order in which threads ran can move an exact count by as many percent.
const SLIGHT_PERCENT: f64 = 0.1;

impl DiffFindings<'_> {
    pub(super) fn verdict_sentence(&self) -> String {
        let verdict = &self.verdict;
        if let Some(waits) = verdict.decisive_waits() {
            let (word, amount) = if waits.elapsed.is_rise() {
                ("Slower", "more")
            } else {
                ("Faster", "less")
            };
            let elapsed = movement(waits.elapsed);
            return format!("{word}: elapsed time {elapsed}, since the program waited {amount}.");
        }
        let cost = self.unit(Measure::SelfCost);
        match (verdict.outcome, verdict.figure) {
            (Outcome::Gate(gravest), _) => self.gate_sentence(gravest),
            (Outcome::NotComparable, _) | (_, None) => {
                "Not comparable: the two runs were not measured in the same way.".to_owned()
            }
            _ if self.comparison.scope.is_share_of_itself() => self.shares_sentence(),
            (Outcome::Slower | Outcome::Faster, Some(figure)) if is_slight(figure) => {
                format!("About the same: {cost} {}.", movement(figure))
            }
            (Outcome::Slower, Some(figure)) => format!("Slower: {cost} {}.", movement(figure)),
            (Outcome::Faster, Some(figure)) => format!("Faster: {cost} {}.", movement(figure)),
            (Outcome::Unchanged, _) => "Unchanged: the cost is the same in both runs.".to_owned(),
            (Outcome::WithinNoise, Some(figure)) => {
                format!("No change beyond {}.", the_noise(figure))
            }
        }
    }

    fn gate_sentence(
        &self,
        JudgedGate {
            gate,
            outcome,
            total,
        }: JudgedGate,
    ) -> String {
        let measure = gate.measure.label();
        match (outcome, total) {
            (GateOutcome::NotJudged, _) | (_, None) => {
                format!("Gate could not be judged: these runs cannot show whether {measure} rose.")
            }
            (GateOutcome::Passed, _) if self.gates.len() > 1 => {
                format!("Gate passed: all {} limits are kept.", self.gates.len())
            }
            (_, Some(total)) => format!(
                "Gate {}: {measure} {}, and the limit is {}%.",
                outcome.label(),
                movement(total),
                gate.limit_percent
            ),
        }
    }

    /// The whole run is all of itself in both, so only its parts can change.
    fn shares_sentence(&self) -> String {
        let noise = if self
            .verdict
            .figure
            .is_some_and(|figure| figure.noise.is_some())
        {
            " beyond the noise"
        } else {
            ""
        };
        let subject = if self.leading.is_empty() {
            "No share"
        } else {
            "Some shares"
        };
        format!("{subject} of the run changed{noise}.")
    }

    /// What the figures are of, unless that is the whole run as it is.
    pub(super) fn scope_sentence(&self) -> Option<String> {
        let scope = self.comparison.scope;
        let part = match (&scope.function, &scope.binary) {
            (Some(pattern), Some(binary)) => {
                format!("the functions of {binary} that match {pattern}")
            }
            (Some(pattern), None) => format!("the functions that match {pattern}"),
            (None, Some(binary)) => binary.clone(),
            (None, None) => "the whole run".to_owned(),
        };
        match &scope.divisor {
            Divisor::Calls(name) => {
                Some(format!("In {part}, for each call of {}:", short_name(name)))
            }
            _ if scope.is_whole_run() => None,
            Divisor::WholeRun => Some(format!("In {part}, as a share of the run:")),
            Divisor::None => Some(format!("In {part}:")),
        }
    }

    /// A counter's name, or what a cost is counted in.
    pub(super) fn unit(&self, measure: Measure) -> String {
        match self.comparison.cost_unit() {
            _ if !measure.is_cost() => measure.label().to_owned(),
            CostUnit::Nanoseconds => "CPU time".to_owned(),
            unit => cost_heading(&unit),
        }
    }

    /// The name of a measure's total.
    pub(super) fn total_label(&self, measure: Measure) -> String {
        let callees = match measure {
            _ if self.comparison.scope.is_whole_run() => "",
            Measure::SelfCost => " without callees",
            Measure::InclusiveCost => " with callees",
            _ => "",
        };
        self.unit(measure) + callees
    }

    /// The old value, the new one, the change, and that in percent.
    pub(super) fn amounts(&self, measure: Measure, change: CountChange) -> [String; 4] {
        let whole = |count: i64| {
            if measure.is_cost() {
                cost_text(count, &self.comparison.cost_unit())
            } else {
                number(count)
            }
        };
        let [old, new] = change.values();
        let values = [old, new, change.growth()];
        let [old, new, growth] = match self.comparison.scope.divisor {
            Divisor::None => [change.old, change.new, change.difference()].map(whole),
            Divisor::WholeRun => values.map(|share| format!("{:.2}%", 100.0 * share)),
            Divisor::Calls(_) if old.max(new) >= 1000.0 => {
                values.map(|value| whole(value.round() as i64))
            }
            Divisor::Calls(_) => values.map(|value| format!("{value:.2}")),
        };
        if !change.is_beyond_noise() {
            let none = if change.noise.is_some() {
                "within noise"
            } else {
                "none"
            };
            return [old, new, none.to_owned(), String::new()];
        }
        let sign = if change.growth() > 0.0 { "+" } else { "" };
        [
            old,
            new,
            format!("{sign}{growth}"),
            growth_in_percent(change),
        ]
    }
}

/// As [`DiffFindings::amounts`], for a time that is no cost.
pub(super) fn time_amounts(change: CountChange) -> [String; 4] {
    let sign = if change.is_rise() { "+" } else { "" };
    [
        time_text(change.old),
        time_text(change.new),
        format!("{sign}{}", time_text(change.difference())),
        growth_in_percent(change),
    ]
}

fn is_slight(change: CountChange) -> bool {
    change.old > 0 && change.percent_of_old(change.growth()).abs() < SLIGHT_PERCENT
}

/// For example, "rose by 3.10%".
fn movement(change: CountChange) -> String {
    if !change.is_beyond_noise() {
        return match change.noise {
            Some(_) => format!("did not change beyond {}", the_noise(change)),
            None => "did not change".to_owned(),
        };
    }
    let verb = if change.growth() > 0.0 {
        "rose"
    } else {
        "fell"
    };
    let percent = change.percent_of_old(change.growth()).abs();
    if change.old == 0 {
        format!("{verb} from nothing")
    } else if percent < LEAST_PERCENT {
        format!("{verb} by less than 0.01%")
    } else {
        format!("{verb} by {percent:.2}%")
    }
}

fn the_noise(change: CountChange) -> String {
    match noise_in_percent(change) {
        Some(noise) => format!("the noise of {noise}"),
        None => "the noise".to_owned(),
    }
}

fn growth_in_percent(change: CountChange) -> String {
    if change.old == 0 {
        "new".to_owned()
    } else if change.new == 0 {
        "gone".to_owned()
    } else {
        format!("{:+.2}%", change.percent_of_old(change.growth()))
    }
}

pub(super) fn noise_in_percent(change: CountChange) -> Option<String> {
    let noise = change.noise.filter(|_| change.old > 0)?;
    Some(format!("±{:.1}%", change.percent_of_old(noise)))
}
