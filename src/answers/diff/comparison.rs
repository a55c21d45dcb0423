//! Works out how the counters, the costs and the functions changed between two output folders.

use anyhow::{Result, bail};
use dynoscope_schemas::{Evidence, GraphOrigin, ProfileKind};
use dynoscope_systems::core::counts::CarryingRounder;
use dynoscope_systems::profile::CostUnit;

use super::build::ProfiledBuild;
use super::doubts;
use super::functions::{FunctionPair, Listed, pair_functions};
use super::measure::{CountChange, Measure};
use super::routines::unlike_routines;
use super::scope::{Divisor, Scope};
use crate::results::{Functions, Results};

/// Two profiled builds. The old one is the baseline, and the new one's counts are restated in its
/// period.
pub struct Comparison<'a> {
    pub(super) old: ProfiledBuild<'a>,
    pub(super) new: ProfiledBuild<'a>,
    pub scope: &'a Scope,
}

/// The functions in the scope, ranked by how much one measure changed.
pub struct FunctionChanges {
    pub measure: Measure,
    /// The largest change comes first, and a rise before a fall of the same size. A function counts
    /// 0 in a build that lacks it.
    pub(super) ranked: Vec<(FunctionPair, CountChange)>,
    /// Whether a function without a row is one that its build lacks.
    knows_all: bool,
}

impl<'a> Comparison<'a> {
    /// `functions` has those of each binary of the old run, and then of the new.
    pub fn new(
        [old, new]: [&'a Results; 2],
        functions: &'a [Vec<Functions<'a>>; 2],
        scope: &'a Scope,
    ) -> Result<Self> {
        let (old, new) = rayon::join(
            || ProfiledBuild::new(old, &functions[0], scope),
            || ProfiledBuild::new(new, &functions[1], scope),
        );
        let (old, new) = (old?, new?);
        let has_run = |build: &ProfiledBuild| build.in_scope.values().any(|total| *total > 0);
        if !scope.is_whole_run() && !has_run(&old) && !has_run(&new) {
            bail!(
                "nothing in the scope is seen to run in either folder; \
                 check the scope, and build with -g if its functions may be inlined"
            );
        }
        Ok(Self { old, new, scope })
    }

    /// Whether the counts of either build were estimated.
    pub fn is_estimated(&self) -> bool {
        self.builds()
            .iter()
            .any(|build| build.is_carried || build.sampling.kind != ProfileKind::Exact)
    }

    pub fn cost_unit(&self) -> CostUnit {
        self.old.facts.cost_unit()
    }

    /// Whether both profiles are samples that tell cost and no counts.
    pub fn tells_only_cost(&self) -> bool {
        !self.old.facts.counts_executions() && self.are_alike()
    }

    /// Reasons why a change in the counts may not be a change in the program.
    pub fn warnings(&self) -> Vec<String> {
        let Self { old, new, .. } = self;
        let mut warnings = Vec::from_iter(self.unlike_profiles());
        warnings.extend(doubts::unlike_parts(old, new));
        warnings.extend(doubts::unlike_samplers(old, new));
        warnings.extend(unlike_routines(old, new, &[]));
        // Costs leave no function out.
        if old.unknown_functions != new.unknown_functions && !self.tells_only_cost() {
            warnings.push(format!(
                "the counters leave out functions whose counts are unknown: {} of the old run, {} of the new",
                old.unknown_functions, new.unknown_functions
            ));
        }
        warnings
    }

    /// Reasons why gates on these measures cannot be judged.
    pub fn doubts(&self, measures: &[Measure]) -> Vec<String> {
        let mut doubts = Vec::from_iter(self.unlike_profiles());
        for &measure in measures.iter().filter(|one| self.total(**one).is_none()) {
            let label = measure.label();
            doubts.push(if measure.is_cost() {
                format!("not both folders tell {label} in one unit; analyse with all tables")
            } else if self.tells_only_cost() {
                format!("these samples do not tell {label}; gate on self_cost, or use `record --exact`")
            } else if self.builds().iter().all(|build| build.whole_run.contains_key(&measure)) {
                format!("part of the scope is inlined outside it, where its {label} cannot be told; gate on self_cost")
            } else {
                format!("not both profiles record {label}; `record --simulate` does")
            });
        }
        doubts.extend(doubts::find(&self.old, &self.new, self.scope, measures));
        doubts.extend(unlike_routines(&self.old, &self.new, measures));
        if measures.contains(&Measure::InclusiveCost) && !self.scope.is_whole_run() {
            doubts.extend(self.unsure_callers());
        }
        doubts
    }

    /// Whether a profile is samples without stacks, in which no function has callees.
    pub(super) fn lacks_stacks(&self) -> bool {
        let mut paths = self.builds().into_iter().flat_map(|build| &build.paths);
        paths.any(|scoped| scoped.paths.costs.origin == GraphOrigin::SamplesAlone)
    }

    /// An estimate of who pays for a callee can differ from the truth by any amount.
    fn unsure_callers(&self) -> Option<String> {
        let [old, new] = self
            .builds()
            .map(|build| build.paths.as_ref().map(|scoped| &scoped.paths.costs));
        let both = [old?, new?];
        let is_estimated = both.map(|costs| costs.origin == GraphOrigin::Counts);
        if is_estimated[0] != is_estimated[1] {
            return Some("one run has its callers, and the other only an estimate of them; record both with stacks".to_owned());
        }
        let lacks_paths = both.iter().any(|costs| {
            costs.origin == GraphOrigin::Exact && costs.evidence != Evidence::Recorded
        });
        lacks_paths.then(|| "a run lacks some of its call paths; record the function alone with --only, or gate on self_cost".to_owned())
    }

    /// The change in a measure's total over the scope; `None` if either total is unknown.
    pub fn total(&self, measure: Measure) -> Option<CountChange> {
        if measure.is_cost() && self.old.facts.cost_unit() != self.new.facts.cost_unit() {
            return None;
        }
        let [old, new] = self
            .builds()
            .map(|build| build.in_scope.get(&measure).copied());
        let counts = [old?, new?];
        // A counter is as certain as the cost of the code that it counts.
        let costs = if measure.is_cost() {
            Some(counts)
        } else {
            self.self_costs()
        };
        Some(self.change(measure, counts, costs))
    }

    /// Ranks the functions of both builds by their change in `measure`.
    pub fn functions(&self, measure: Measure) -> FunctionChanges {
        self.rank(measure, Listed::InScope(measure))
    }

    /// Ranks the functions of the scope and all that they call, by the self cost that each has
    /// there. `None` if either folder has no call paths.
    pub(super) fn functions_and_callees(&self) -> Option<FunctionChanges> {
        let has_paths = self.builds().iter().all(|build| build.paths.is_some());
        has_paths.then(|| self.rank(Measure::SelfCost, Listed::UnderScope))
    }

    fn rank(&self, measure: Measure, listed: Listed) -> FunctionChanges {
        let is_change = |counts| self.change(measure, counts, None).growth() != 0.0;
        let is_whole_run = self.scope.is_whole_run();
        let pairs = pair_functions(&self.old, &self.new, listed, is_whole_run, &is_change);
        let seen = pairs.iter().filter(|pair| pair.costs != [0, 0]).count();

        let mut ranked = Vec::new();
        for mut pair in pairs {
            let counts = [pair.old, pair.new].map(|count| count.unwrap_or(0));
            if listed == Listed::UnderScope {
                // That the scope does not call a function does not mean that the build lacks it.
                [pair.old, pair.new] = counts.map(Some);
            }
            let change = self.change(measure, counts, Some(pair.costs));
            let change = self.one_of(seen, &pair.function, change);
            ranked.push((pair, change));
        }
        ranked.sort_by(|(_, left), (_, right)| {
            let (left, right) = (left.growth(), right.growth());
            right
                .abs()
                .total_cmp(&left.abs())
                .then(right.total_cmp(&left))
        });
        let knows_all = !self.builds().iter().any(|build| build.is_sparse());
        FunctionChanges {
            measure,
            ranked,
            knows_all,
        }
    }

    pub(super) fn change_in_cost(&self, costs: [i64; 2]) -> CountChange {
        self.change(Measure::SelfCost, costs, Some(costs))
    }

    /// The noise is worked out if the `costs` of the counted code are given.
    fn change(
        &self,
        measure: Measure,
        [old, new]: [i64; 2],
        costs: Option<[i64; 2]>,
    ) -> CountChange {
        let divisors = match self.scope.divisor {
            Divisor::None => None,
            Divisor::Calls(_) => {
                let [old, new] = self
                    .builds()
                    .map(|build| build.per.as_ref().map_or(1, |per| per.calls));
                Some([old, self.in_old_period(Measure::INSTRUCTIONS, new).max(1)])
            }
            Divisor::WholeRun => {
                let [old, new] = self
                    .builds()
                    .map(|build| build.whole_run.get(&measure).copied().unwrap_or(0));
                Some([old.max(1), self.in_old_period(measure, new).max(1)])
            }
        };
        let mut change = CountChange {
            old,
            new: self.in_old_period(measure, new),
            divisors,
            noise: None,
        };
        change.noise = costs.and_then(|costs| self.noise(measure, change, costs));
        change
    }

    fn self_costs(&self) -> Option<[i64; 2]> {
        let [old, new] = self
            .builds()
            .map(|build| build.in_scope.get(&Measure::SelfCost));
        Some([*old?, *new?])
    }

    pub(super) fn builds(&self) -> [&ProfiledBuild<'a>; 2] {
        [&self.old, &self.new]
    }

    pub(super) fn are_alike(&self) -> bool {
        self.old.sampling == self.new.sampling
    }

    fn unlike_profiles(&self) -> Option<String> {
        if self.are_alike() {
            return None;
        }
        Some(format!(
            "the profiles are not comparable: the old is {}, the new is {}; record both in the same way",
            self.old.sampling.describe(),
            self.new.sampling.describe()
        ))
    }

    /// The costs of plain samples are multiplied by their period already.
    fn in_old_period(&self, measure: Measure, new_count: i64) -> i64 {
        let is_multiplied =
            measure.is_cost() && self.new.sampling.kind == ProfileKind::PlainSamples;
        match (self.old.period, self.new.period) {
            (Some(old_period), Some(new_period)) if self.are_alike() && !is_multiplied => {
                CarryingRounder::new(old_period)
                    .round(i128::from(new_count) * i128::from(new_period))
            }
            _ => new_count,
        }
    }
}

impl FunctionChanges {
    /// The functions whose value differs, including those that were added or are gone.
    pub fn changed(&self) -> Vec<&(FunctionPair, CountChange)> {
        let ranked = self.ranked.iter();
        ranked
            .filter(|(_, change)| change.growth() != 0.0)
            .collect()
    }

    /// The functions that only the new build has.
    pub fn added(&self) -> Vec<&(FunctionPair, CountChange)> {
        let ranked = self.ranked.iter();
        ranked
            .filter(|(pair, _)| self.knows_all && pair.old.is_none())
            .collect()
    }

    /// The functions that only the old build has.
    pub fn gone(&self) -> Vec<&(FunctionPair, CountChange)> {
        let ranked = self.ranked.iter();
        ranked
            .filter(|(pair, _)| self.knows_all && pair.new.is_none())
            .collect()
    }
}
