//! Picks the lines, or else the functions, that are behind the verdict's figure.

use anyhow::Result;

use super::causes::LineChange;
use super::comparison::{Comparison, FunctionChanges};
use super::functions::FunctionPair;
use super::measure::{CountChange, Measure};
use super::verdict::Verdict;

/// Changes against the verdict take at most one row in this many from those behind it.
const ROWS_FOR_ONE_AGAINST: usize = 3;
/// By how much of itself the change in instructions may differ from that in the lines' costs.
const MOST_DISAGREEMENT: f64 = 0.25;

/// A change under this share of the largest says nothing of the verdict.
const NOTABLE_SHARE: f64 = 0.001;

/// Changes beyond the noise, the largest first.
pub(super) enum Causes {
    Lines(Vec<LineChange>),
    Functions(Vec<(FunctionPair, CountChange)>),
}

pub(super) struct LeadingCauses {
    pub causes: Causes,
    pub measure: Measure,
    /// As [`Verdict::direction`].
    direction: Option<f64>,
}

impl LeadingCauses {
    pub fn of(
        comparison: &Comparison,
        verdict: &Verdict,
        sort_by: Option<Measure>,
    ) -> Result<Self> {
        let measure = sort_by.unwrap_or(verdict.measure);
        let direction = verdict.direction().filter(|_| measure == verdict.measure);
        let leading = |causes| Self {
            causes,
            measure,
            direction,
        };
        if sort_by.is_some() {
            return Ok(leading(beyond_noise(comparison.functions(measure))));
        }
        let Some(figure) = verdict.figure.filter(|_| verdict.is_judged()) else {
            return Ok(leading(Causes::Functions(Vec::new())));
        };

        let functions = || leading(beyond_noise(functions_behind(comparison, measure)));
        if !is_told_by_lines(comparison, measure, figure) {
            return Ok(functions());
        }
        let paired = comparison.paired_lines(measure == Measure::InclusiveCost)?;
        let lines = comparison.largest_line_changes(paired, usize::MAX);
        let lines = leading(Causes::Lines(lines));
        if 2.0 * lines.explained() > figure.growth().abs() {
            return Ok(lines);
        }
        // The change is in code without lines, or too thinly spread for any line to show it.
        let functions = functions();
        let lines_do = !lines.is_empty() && lines.explained() >= functions.explained();
        Ok(if lines_do { lines } else { functions })
    }

    pub fn len(&self) -> usize {
        self.growths().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many are not dwarfed by the largest.
    pub fn notable(&self) -> usize {
        let growths = self.growths();
        let least = growths
            .first()
            .map_or(0.0, |most| NOTABLE_SHARE * most.abs());
        growths.partition_point(|growth| growth.abs() >= least)
    }

    /// The positions of those to show in `rows`. The changes behind the verdict come first.
    pub fn shown(&self, rows: usize) -> Vec<usize> {
        let growths = self.growths();
        let (mut behind, mut against): (Vec<usize>, Vec<usize>) =
            (0..growths.len()).partition(|position| self.is_behind(growths[*position]));
        // Work that moved is a rise and a fall, and either alone overstates it.
        let large_against = against.iter().filter(|position| **position < rows).count();
        behind.retain(|position| *position < rows.max(self.notable()));
        behind.truncate(rows - large_against.min(rows / ROWS_FOR_ONE_AGAINST));
        against.truncate(rows - behind.len());
        [behind, against].concat()
    }

    /// The size of all changes in the verdict's direction.
    fn explained(&self) -> f64 {
        let growths = self.growths().into_iter();
        growths
            .filter(|growth| self.is_behind(*growth))
            .map(f64::abs)
            .sum()
    }

    fn is_behind(&self, growth: f64) -> bool {
        self.direction
            .is_none_or(|direction| direction * growth > 0.0)
    }

    fn growths(&self) -> Vec<f64> {
        match &self.causes {
            Causes::Lines(lines) => lines.iter().map(|line| line.change.growth()).collect(),
            Causes::Functions(pairs) => pairs.iter().map(|(_, change)| change.growth()).collect(),
        }
    }
}

/// Lines have only a cost. That is instructions, but counts each turn of a `rep` instruction.
fn is_told_by_lines(comparison: &Comparison, measure: Measure, figure: CountChange) -> bool {
    let is_alike = |cost: CountChange| {
        (cost.growth() - figure.growth()).abs() <= MOST_DISAGREEMENT * figure.growth().abs()
    };
    measure.is_cost()
        || (comparison.old.follows_inlining(measure)
            && comparison.total(Measure::SelfCost).is_some_and(is_alike))
}

/// Their changes add up to that of the measure's total, as inclusive costs would not.
pub(super) fn functions_behind(comparison: &Comparison, measure: Measure) -> FunctionChanges {
    if measure != Measure::InclusiveCost {
        comparison.functions(measure)
    } else if comparison.scope.is_whole_run() {
        comparison.functions(Measure::SelfCost)
    } else {
        let with_callees = comparison.functions_and_callees();
        with_callees.unwrap_or_else(|| comparison.functions(measure))
    }
}

fn beyond_noise(functions: FunctionChanges) -> Causes {
    let mut pairs = functions.ranked;
    pairs.retain(|(_, change)| change.is_beyond_noise());
    Causes::Functions(pairs)
}
