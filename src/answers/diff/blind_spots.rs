//! Finds cost that may belong to a gate's scope, and that the gate cannot see.
//!
//! A gate passes only if it would pass with all that the blind spot grew by, too.

use dynoscope_systems::core::counts::total;
use dynoscope_systems::core::diagnostics::some_of;

use super::build::ProfiledBuild;
use super::comparison::Comparison;
use super::measure::{CountChange, Measure};
use super::scope::ComparedFunction;
use crate::answers::quality;
use crate::results::FunctionExt;

/// With fewer observations than this, a call can be missing from a run by chance.
const CERTAIN_OBSERVATIONS: f64 = 10.0;

impl Comparison<'_> {
    /// Why a gate that did not trip cannot pass.
    pub(super) fn blind_spots(
        &self,
        measure: Measure,
        change: CountChange,
        limit_percent: f64,
    ) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.scope.function.is_some() {
            doubts.extend(lost_calls(&self.old, &self.new));
        }

        if !measure.is_cost() && self.builds().iter().any(|build| build.is_sparse()) {
            doubts.push(
                "counters leave out the functions that have few samples; gate on self_cost"
                    .to_owned(),
            );
        }

        let hides_rise = |[old, new]: [i64; 2], scope_cost: CountChange| {
            let hidden_growth = self.change_in_cost([old, new]).growth().max(0.0);
            let added = scope_cost.percent_of_old(hidden_growth);
            let is_notable = self.change_in_cost([old, new]).is_beyond_noise();
            is_notable
                && added > 0.0
                && change.percent_of_old(change.growth()) + added > limit_percent
        };
        let new_path = self.new.results.origin();
        let new_path = new_path.display();

        if measure == Measure::InclusiveCost && !self.scope.is_whole_run() {
            let paths = self.builds().map(|build| build.paths.as_ref());
            if self.lacks_stacks() {
                doubts.push("without stacks, samples do not tell what a function's callees cost; record with stacks".to_owned());
            } else if hides_rise(
                paths.map(|paths| paths.map_or(0, |paths| paths.cut_cost)),
                change,
            ) {
                doubts.push(format!(
                    "{new_path}: more of its cost is on stacks that end early or have no callers, and may belong to the scope; \
                     record with --exact, or compare the whole run"
                ));
            }
        }

        if !measure.is_cost()
            && self.scope.is_whole_run()
            && let Some(cost) = self.total(Measure::SelfCost)
        {
            let [old, new] = self.builds().map(|build| quality::unanalyzed(&build.facts));
            if hides_rise(
                [&old, &new].map(|places| total(places.iter().map(|place| place.spending.cost))),
                cost,
            ) {
                doubts.push(format!(
                    "{new_path}: the cost rose in code that counters leave out ({}); gate on self_cost",
                    some_of(new.iter().map(|place| &place.name))
                ));
            }
        }
        doubts
    }
}

/// The functions of the scope that `build` calls from a place where `other` does not, and may
/// have inlined them without a trace.
fn lost_calls(build: &ProfiledBuild, other: &ProfiledBuild) -> Option<String> {
    let least_cost = build
        .cost_per_observation()
        .map_or(0.0, |cost| cost * CERTAIN_OBSERVATIONS);
    let has_run = |name: &str| {
        other
            .functions
            .in_scope()
            .any(|function| function.name == name && function.row.has_run())
    };
    let mut lost: Vec<&str> = Vec::new();

    if let (Some(paths), Some(other_paths)) = (&build.paths, &other.paths) {
        let names = |build: &'_ ProfiledBuild, positions: [usize; 2]| {
            positions.map(|position| build.functions.all[position].name.to_string())
        };
        let kept: Vec<_> = other_paths
            .entries
            .keys()
            .map(|entry| names(other, [entry.caller, entry.callee]))
            .collect();
        for (entry, cost) in &paths.entries {
            let [caller, callee] =
                [entry.caller, entry.callee].map(|position| &build.functions.all[position]);
            let is_kept = kept.contains(&names(build, [entry.caller, entry.callee]));
            if *cost as f64 > least_cost
                && caller.binary == callee.binary
                && !is_kept
                && !shows_inlining(other, caller)
            {
                lost.push(&callee.name);
            }
        }
    } else {
        let costly = build.functions.in_scope().filter(|function| {
            function
                .row
                .self_cost
                .is_some_and(|cost| cost as f64 > least_cost)
        });
        lost.extend(
            costly
                .map(|function| &*function.name)
                .filter(|name| !has_run(name)),
        );
    }

    lost.sort_unstable();
    lost.dedup();
    (!lost.is_empty()).then(|| {
            format!(
                "{}: calls of {} are gone, and may be inlined; build with -g, so that they can be followed, or compare a caller",
                other.results.origin().display(),
                some_of(lost.iter())
            )
        })
}

/// Whether debug information would show what is inlined into a caller or, if that no longer runs,
/// into whatever took its place.
fn shows_inlining(build: &ProfiledBuild, caller: &ComparedFunction) -> bool {
    let ran = || {
        build
            .functions
            .all
            .iter()
            .filter(|function| function.row.has_run())
    };
    let namesakes: Vec<_> = ran()
        .filter(|function| function.name == caller.name)
        .collect();
    if namesakes.is_empty() {
        return caller.row.file.is_some() && ran().any(|function| function.row.file.is_some());
    }
    namesakes.iter().all(|function| function.row.file.is_some())
}
