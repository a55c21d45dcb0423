//! One side of a comparison: a build's totals, and the kind of profile they come from.

use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_schemas::tables::{DynoStatRow, StackRow};
use dynoscope_schemas::{Counter, Counters, ProfileKind};
use dynoscope_systems::cfg::SPARSE_SAMPLES;
use dynoscope_systems::core::Error;
use dynoscope_systems::core::counts::{add_to, total};
use dynoscope_systems::profile::event_name::event_family;

use super::machine::Machine;
use super::measure::Measure;
use super::paths::{ScopedPaths, ScopedStep};
use super::scope::{ComparedFunction, ComparedFunctions, Divisor, Scope};
use crate::answers::cache_misses::{CacheLevel, MissesByFunction};
use crate::answers::summary::RunTimes;
use crate::answers::totals;
use crate::results::{Functions, Results, RunFacts};

/// The branches of one stack are far from independent, so this many count as one observation.
const BRANCH_STACK_DEPTH: f64 = 32.0;

/// The measures that are known.
pub(super) type Totals = BTreeMap<Measure, i64>;

/// A run that has a profile.
pub(super) struct ProfiledBuild<'a> {
    pub results: &'a Results,
    pub facts: RunFacts<'a>,
    pub functions: ComparedFunctions<'a>,
    /// `None` if the folder has no call tree.
    pub paths: Option<ScopedPaths<'a>>,
    pub whole_run: Totals,
    pub in_scope: Totals,
    /// Of the function that `--per` names.
    pub per: Option<CalledFunction>,
    /// How many functions have an unknown instruction count, and so are missing from the totals.
    pub unknown_functions: i64,
    pub sampling: Sampling,
    /// The period that the counts are in.
    pub period: Option<i64>,
    /// Whether its profile was recorded on another build.
    pub is_carried: bool,
    pub machine: Machine,
    pub times: Option<RunTimes>,
    misses: Option<MissesByFunction>,
}

pub(super) struct CalledFunction {
    pub calls: i64,
    pub self_cost: i64,
}

/// What a profile's counts mean. Builds are comparable if this is equal.
#[derive(PartialEq)]
pub(super) struct Sampling {
    pub kind: ProfileKind,
    /// `None` for an exact profile.
    event: Option<String>,
    has_period: bool,
}

impl<'a> ProfiledBuild<'a> {
    pub fn new(results: &'a Results, tables: &'a [Functions<'a>], scope: &Scope) -> Result<Self> {
        let facts = results.facts()?;
        let Some(kind) = facts.kind() else {
            let cause = "it was made without a profile, so it has no counts";
            return Err(Error::in_file(results.origin(), cause, "analyse again with -p").into());
        };
        let sampling = Sampling {
            kind,
            event: facts
                .event()
                .filter(|_| kind != ProfileKind::Exact)
                .map(event_family),
            has_period: facts.period().is_some(),
        };
        let functions = ComparedFunctions::new(results, tables, scope)?;
        let paths = results
            .has::<StackRow>()
            .then(|| ScopedPaths::read(results, &functions, scope));
        let stats = results.all::<DynoStatRow>()?;
        let of_instructions = stats
            .iter()
            .filter(|(_, row)| row.counter == Counter::Instructions);

        let mut build = Self {
            results,
            whole_run: whole_run_totals(results, &facts)?,
            in_scope: Totals::new(),
            per: None,
            unknown_functions: total(of_instructions.map(|(_, row)| row.unknown_functions)),
            sampling,
            period: facts.period(),
            is_carried: facts.is_carried(),
            machine: Machine::of(results, facts.event())?,
            times: RunTimes::of(results)?,
            misses: MissesByFunction::read(results)?,
            paths: paths.transpose()?,
            functions,
            facts,
        };
        if let Some(misses) = &build.misses {
            build
                .whole_run
                .extend(CacheLevel::ALL.map(|level| (Measure::Misses(level), misses.total(level))));
        }
        build.in_scope = if scope.is_whole_run() {
            build.whole_run.clone()
        } else {
            build.totals_in_scope(scope)?
        };
        if !build.facts.counts_executions() {
            // A counter of 0 only says that no sample fell on such an instruction.
            build
                .in_scope
                .retain(|measure, total| *total != 0 || !matches!(measure, Measure::Counter(_)));
        }
        if let Divisor::Calls(name) = &scope.divisor {
            let (clones, calls) = build.functions.called(name, results)?;
            let self_cost = total(clones.iter().filter_map(|clone| clone.row.self_cost));
            build.per = Some(CalledFunction { calls, self_cost });
        }
        Ok(build)
    }

    /// Fails if nothing is in the scope.
    fn totals_in_scope(&self, scope: &Scope) -> Result<Totals> {
        let functions: Vec<&ComparedFunction> = self.functions.in_scope().collect();
        let inlined: Vec<i64> = self
            .paths
            .iter()
            .flat_map(|paths| paths.inlined.values())
            .copied()
            .collect();
        if let Some(pattern) = &scope.function
            && functions.is_empty()
            && inlined.is_empty()
        {
            let cause = format_args!("no function in the scope matches `{pattern}`");
            let remedy = "check it against the table `functions`; one that is always inlined is followed only with -g";
            return Err(Error::in_file(self.results.origin(), cause, remedy).into());
        }

        let inlined_cost = total(inlined);
        let mut totals = Totals::new();
        for &measure in self.whole_run.keys() {
            let mut sum = total(
                functions
                    .iter()
                    .filter_map(|function| self.value_of(measure, function)),
            );
            if self.follows_inlining(measure) {
                add_to(&mut sum, inlined_cost);
            } else if inlined_cost > 0 {
                continue;
            }
            totals.insert(measure, sum);
        }

        // Inclusive costs add up only if none of the functions calls another.
        let is_known = functions
            .iter()
            .any(|function| function.row.inclusive_cost.is_some());
        match &self.paths {
            Some(paths) if paths.needs_paths => {
                _ = totals.insert(Measure::InclusiveCost, paths.cost_in_scope)
            }
            None if functions.len() > 1 || !is_known => _ = totals.remove(&Measure::InclusiveCost),
            _ => {}
        }
        Ok(totals)
    }

    /// `None` if it is not known.
    pub fn value_of(&self, measure: Measure, function: &ComparedFunction) -> Option<i64> {
        let row = function.row;
        match measure {
            Measure::Counter(counter) => row.counters.as_ref()?.known().get(counter),
            Measure::Misses(level) => Some(self.misses.as_ref()?.of(
                function.binary,
                row.address,
                level,
            )),
            Measure::SelfCost => row.self_cost,
            Measure::InclusiveCost => row.inclusive_cost,
        }
    }

    /// The nodes of its call tree, if it has one.
    pub fn steps(&self) -> impl Iterator<Item = ScopedStep<'_>> {
        let paths = self.paths.iter();
        paths.flat_map(|paths| paths.steps(&self.functions))
    }

    /// Whether functions with few samples were passed over, and those with none have no rows.
    pub fn is_sparse(&self) -> bool {
        self.facts.has_diagnostic(SPARSE_SAMPLES)
    }

    /// Whether the self cost of inlined code tells a measure.
    pub fn follows_inlining(&self, measure: Measure) -> bool {
        measure == Measure::SelfCost
            || (measure == Measure::INSTRUCTIONS && !self.facts.has_plain_samples())
    }

    /// The cost that one independent observation stands for; `None` for an exact profile.
    pub fn cost_per_observation(&self) -> Option<f64> {
        match self.sampling.kind {
            ProfileKind::Exact => None,
            ProfileKind::PlainSamples => Some(self.period.unwrap_or(1) as f64),
            ProfileKind::BranchSamples => {
                let count = |counter| self.whole_run[&Measure::Counter(counter)];
                let taken = [Counter::BranchesTaken, Counter::Calls, Counter::Returns].map(count);
                let per_branch = count(Counter::Instructions) as f64 / total(taken).max(1) as f64;
                Some(BRANCH_STACK_DEPTH * per_branch.max(1.0))
            }
        }
    }
}

fn whole_run_totals(results: &Results, facts: &RunFacts) -> Result<Totals> {
    let mut counters = Counters::default();
    for binary in &results.binaries {
        counters += &totals(results, binary)?;
    }
    let mut totals: Totals = counters
        .iter()
        .map(|(counter, value)| (Measure::Counter(counter), value))
        .collect();
    if !facts.has_mispredicts() {
        totals.remove(&Measure::Counter(Counter::Mispredicts));
    }

    let cost = total(
        facts
            .binaries
            .iter()
            .filter_map(|(_, binary)| binary.self_cost),
    );
    totals.extend(Measure::COSTS.map(|measure| (measure, cost)));
    Ok(totals)
}

impl Sampling {
    /// For example, "plain samples of cycles".
    pub fn describe(&self) -> String {
        let mut description = self.kind.label().replace('_', " ");
        if let Some(event) = &self.event {
            description += &format!(" of {event}");
        }
        if self.kind != ProfileKind::Exact && !self.has_period {
            description += " at an unknown period";
        }
        description
    }
}
