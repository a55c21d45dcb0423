//! Only what changed beyond the noise: totals, functions, and lines as a file shows them.

use std::collections::BTreeMap;

use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use rustc_hash::FxHashMap;

use super::causes::{LineChange, PathStep};
use super::comparison::{Comparison, FunctionChanges};
use super::edited_lines::PairedLine;
use super::findings::DiffFindings;
use super::gates::Gate;
use super::leading::functions_behind;
use super::measure::{CountChange, Measure};
use super::verdict::{Outcome, Verdict};

impl DiffFindings<'_> {
    /// The verdict's figure or, if that stayed as it was, one that changed. `None` if the runs
    /// cannot be judged.
    pub fn headline(&self) -> Option<(Measure, CountChange)> {
        let verdict = &self.verdict;
        let figure = verdict.figure.filter(|_| verdict.is_judged())?;
        let own = (verdict.measure, figure);
        if figure.is_beyond_noise() || matches!(verdict.outcome, Outcome::WithinNoise) {
            return Some(own);
        }
        Some(*self.comparison.changed_totals().first().unwrap_or(&own))
    }

    pub fn wait_verdict(&self) -> Option<String> {
        let waits = self.verdict.decisive_waits();
        waits.map(|_| self.verdict_sentence())
    }

    /// Each with its outcome, as JSON names it.
    pub fn gate_outcomes(&self) -> impl Iterator<Item = (Gate, &'static str)> {
        let gates = self.gates.iter();
        gates.map(|judged| (judged.gate, judged.outcome.label()))
    }
}

impl Comparison<'_> {
    /// What speaks for the scope, whatever the gates are on.
    pub fn main_measure(&self) -> Measure {
        let verdict = Verdict::of(self, &[], None);
        verdict
            .figure
            .map_or(Measure::INSTRUCTIONS, |_| verdict.measure)
    }

    /// The main measure comes first, if it changed.
    pub fn changed_totals(&self) -> Vec<(Measure, CountChange)> {
        let mut measures = vec![Measure::SelfCost];
        if !self.scope.is_whole_run() {
            measures.push(Measure::InclusiveCost);
        }
        if !self.tells_only_cost() {
            measures.extend(Measure::counters().chain(Measure::misses()));
        }
        let main = self.main_measure();
        measures.sort_by_key(|measure| *measure != main);
        let totals = measures
            .into_iter()
            .filter_map(|measure| Some((measure, self.total(measure)?)));
        totals
            .filter(|(_, change)| change.is_beyond_noise())
            .collect()
    }

    /// Their changes add up to that of the main measure.
    pub fn functions_behind_change(&self) -> FunctionChanges {
        functions_behind(self, self.main_measure())
    }

    /// As [`Self::path_steps`], each with the noise of one among so many.
    pub fn judged_path_steps(&self) -> Vec<PathStep<'_>> {
        let mut steps = self.path_steps();
        let is_seen = |step: &&PathStep| step.change.old > 0 || step.change.new > 0;
        let seen = steps.iter().filter(is_seen).count();
        for step in &mut steps {
            step.change = self.one_of(seen, step.function, step.change);
        }
        steps
    }

    /// As [`Self::changed_lines`], with one change for a line that several functions share, as the
    /// instances of a template do.
    pub fn changed_source_lines(&self) -> Result<Vec<LineChange>> {
        let paired = self.paired_lines(self.main_measure() == Measure::InclusiveCost)?;
        // An instance that is gone belongs to the line to which the others have moved.
        let mut moves = FxHashMap::default();
        for line in &paired {
            if let [Some(old), Some(_)] = line.places
                && old.line.is_some()
            {
                moves.insert((old.file, old.line), line.shown);
            }
        }

        let mut by_place: BTreeMap<_, PairedLine> = BTreeMap::new();
        for mut line in paired {
            let mut is_in_new = line.places[1].is_some();
            if let [Some(old), None] = line.places
                && let Some(moved) = moves.get(&(old.file, old.line))
            {
                line.shown = *moved;
                is_in_new = true;
            }
            let (place, text) = line.shown;
            let function = place.line.is_none().then_some(place.function);
            // Where both builds have one text at one place, that is one line too.
            let side = text.is_none().then_some(is_in_new);
            let costs = std::mem::take(&mut line.costs);
            let key = (place.file, place.line, function, text, side);
            let sums = &mut by_place.entry(key).or_insert(line).costs;
            add_to(&mut sums[0], costs[0]);
            add_to(&mut sums[1], costs[1]);
        }
        Ok(self.largest_line_changes(by_place.into_values(), usize::MAX))
    }
}
