//! How much of a change between two sampled runs may be chance.
//!
//! Observations are taken for Poisson counts, so that the relative variance of `n` is `1 / n`. From
//! 400 samples to 500, the standard error is √900, and the noise of a total is three of those: 90.
//!
//! Among hundreds of functions, some would pass that by chance. So the noise of one of `m` items is
//! `√(9 + 2 ln m)` standard errors, which chance passes at most `1 / m` as often as it passes three.

use dynoscope_schemas::ProfileKind;
use dynoscope_systems::resolve::Elsewhere;

use super::comparison::Comparison;
use super::measure::{CountChange, Measure};
use super::scope::Divisor;

/// Chance passes it upwards in one run of 740.
const NOISE_IN_STANDARD_ERRORS: f64 = 3.0;

impl Comparison<'_> {
    /// The noise in one figure, from the `costs` of the code that it counts. `None` if both
    /// profiles are exact.
    pub(super) fn noise(
        &self,
        measure: Measure,
        change: CountChange,
        costs: [i64; 2],
    ) -> Option<f64> {
        let (counts, values) = ([change.old, change.new], change.values());
        let mut variance = None;
        for (side, build) in self.builds().into_iter().enumerate() {
            let Some(unit) = build.cost_per_observation() else {
                continue;
            };
            let observations = |cost: i64| observations(cost, unit);
            let mut own = observations(costs[side]).recip();
            if !measure.is_cost() && build.sampling.kind == ProfileKind::BranchSamples {
                // A rare event was observed no more often than it was counted.
                own = own.max((counts[side].max(1) as f64).recip());
            }
            let relative = match (&self.scope.divisor, &build.per) {
                (Divisor::WholeRun, _) => {
                    let whole = build.whole_run.get(&Measure::SelfCost)?;
                    (own - observations(*whole).recip()).max(0.0)
                }
                (_, Some(per)) => own + observations(per.self_cost).recip(),
                _ => own,
            };
            *variance.get_or_insert(0.0) += relative * values[side].powi(2);
        }
        variance.map(|variance: f64| NOISE_IN_STANDARD_ERRORS * variance.sqrt())
    }

    /// The change in a line, path or function of this `name`, which is one of so many `items`.
    pub(super) fn one_of(&self, items: usize, name: &str, change: CountChange) -> CountChange {
        let mut change = among(items, change);
        // This is what the samples leave of the clock's total, so it has the noise of them all.
        if name == Elsewhere::NOT_SAMPLED {
            change.noise = change
                .noise
                .map(|noise| noise.max(self.noise_of_all_samples()));
        }
        change
    }

    /// In the unit of the values, which may be divided.
    fn noise_of_all_samples(&self) -> f64 {
        let costs = self
            .builds()
            .map(|build| build.whole_run[&Measure::SelfCost]);
        let values = self.change_in_cost(costs).values();
        let mut variance = 0.0;
        for (side, build) in self.builds().into_iter().enumerate() {
            if let Some(unit) = build.cost_per_observation() {
                variance += values[side].powi(2) / observations(costs[side], unit);
            }
        }
        NOISE_IN_STANDARD_ERRORS * variance.sqrt()
    }
}

fn observations(cost: i64, cost_of_one: f64) -> f64 {
    (cost as f64 / cost_of_one).max(1.0)
}

/// Widens the noise of a change that is picked from so many `items`.
pub(super) fn among(items: usize, change: CountChange) -> CountChange {
    let squared = NOISE_IN_STANDARD_ERRORS.powi(2) + 2.0 * (items.max(1) as f64).ln();
    let widening = squared.sqrt() / NOISE_IN_STANDARD_ERRORS;
    CountChange {
        noise: change.noise.map(|noise| noise * widening),
        ..change
    }
}
