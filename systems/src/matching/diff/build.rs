//! One side of a comparison: a build's totals, and the kind of profile they come from.

use std::collections::BTreeMap;
use std::path::Path;

use dynoscope_schemas::{Counter, Counters, ProfileKind};

use super::measure::Measure;
use super::paths::{OwnLine, StoredPaths};
use super::scope::{Divisor, Scope, StoredFunction, StoredFunctions};
use crate::analysis::inputs::folder::OutputFolder;
use crate::core::counts::total;
use crate::core::{Error, Result};
use crate::count::SAMPLE_SCALE;
use crate::profile::CostUnit;
use crate::profile::event_name::{event_family, is_instructions};
use crate::tables::stored::StoredTable;

/// The branches of one stack are far from independent, so this many count as one observation.
const BRANCH_STACK_DEPTH: f64 = 32.0;

/// The measures that are known.
pub(super) type Totals = BTreeMap<Measure, i64>;

/// An output folder that was made with a profile.
pub(super) struct ProfiledBuild<'a> {
    pub folder: OutputFolder<'a>,
    pub functions: StoredFunctions,
    pub paths: Option<StoredPaths>,
    pub whole_run: Totals,
    pub in_scope: Totals,
    /// False for a folder from before the cost columns, whose costs follow from its instructions.
    has_costs: bool,
    /// Of the function that `--per` names.
    pub per: Option<CalledFunction>,
    /// How many functions have an unknown instruction count, and so are missing from the totals.
    pub unknown_functions: i64,
    pub sampling: Sampling,
    /// The period that the counts are in.
    pub period: Option<i64>,
    /// Whether its profile was recorded on another build.
    pub is_carried: bool,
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
    pub fn open(path: &'a Path, scope: &Scope) -> Result<Self> {
        let folder = OutputFolder::open(path)?;
        let columns = ["counter", "value", "estimated", "unknown_functions"];
        let stats = folder.table("dyno_stats", &columns)?;
        let columns = ["kind", "event", "period", "has_mispredicts", "recorded_on"];
        let profiles = folder.table("profiles", &columns)?;
        if profiles.rows() == 0 {
            return Err(Error::in_file(
                path,
                "it was made without a profile, so it has no counts",
                "analyse again with -p",
            ));
        }
        let periods = profiles.numbers("period")?;
        let period = (0..profiles.rows())
            .filter_map(|row| periods.int(row))
            .min();

        let sampling = Sampling::read(&profiles, period.is_some())?;
        // The records of a carried profile can be stored, and analysed again.
        let is_estimated = stats.rows() > 0 && stats.numbers("estimated")?.int(0) == Some(1);
        let is_carried = profiles.optional_texts("recorded_on")?.get(0).is_some()
            || (is_estimated && sampling.kind == ProfileKind::Exact);

        let functions = StoredFunctions::read(&folder, scope)?;
        let whole_run = whole_run_totals(&folder, &stats, &profiles)?;
        let has_costs = whole_run.contains_key(&Measure::SelfCost);
        let mut build = Self {
            paths: StoredPaths::read(&folder, &functions, scope)?,
            folder,
            functions,
            in_scope: Totals::new(),
            has_costs,
            whole_run,
            per: None,
            unknown_functions: sum_by_counter(&stats, "unknown_functions")?[Counter::Instructions],
            sampling,
            period,
            is_carried,
        };
        if !has_costs {
            let cost = build.cost_of(build.whole_run[&Measure::INSTRUCTIONS]);
            build
                .whole_run
                .extend(Measure::COSTS.map(|measure| (measure, cost)));
        }
        build.in_scope = if scope.is_whole_run() {
            build.whole_run.clone()
        } else {
            build.totals_in_scope()?
        };
        if let Divisor::Calls(name) = &scope.divisor {
            let (clones, calls) = build.functions.called(name, &build.folder)?;
            let self_cost = build.sums_over(&clones)?.get(&Measure::SelfCost).copied();
            build.per = Some(CalledFunction {
                calls,
                self_cost: self_cost.unwrap_or(0),
            });
        }
        Ok(build)
    }

    fn totals_in_scope(&self) -> Result<Totals> {
        let functions: Vec<&StoredFunction> = self.functions.in_scope().collect();
        let mut totals = self.sums_over(&functions)?;

        // Inclusive costs add up only if none of the functions calls another.
        match &self.paths {
            Some(paths) if paths.nests_scope => {
                totals.insert(Measure::InclusiveCost, paths.cost_in_scope());
            }
            None if functions.len() > 1 => _ = totals.remove(&Measure::InclusiveCost),
            _ => {}
        }
        Ok(totals)
    }

    /// Of the measures that the whole run has. A null adds nothing.
    fn sums_over(&self, functions: &[&StoredFunction]) -> Result<Totals> {
        let mut sums = Totals::new();
        for measure in self.whole_run.keys() {
            if let Some(values) = self.values_by_row(*measure)? {
                let known = functions.iter().filter_map(|function| values[function.row]);
                sums.insert(*measure, total(known));
            }
        }
        Ok(sums)
    }

    /// A column of `functions`, or `None` if the folder cannot tell it.
    pub fn values_by_row(&self, measure: Measure) -> Result<Option<Vec<Option<i64>>>> {
        if measure.is_cost() && !self.has_costs {
            let instructions = self
                .values_by_row(Measure::INSTRUCTIONS)?
                .into_iter()
                .flatten();
            let costs = instructions.map(|count| Some(self.cost_of(count?)));
            return Ok((measure == Measure::SelfCost).then(|| costs.collect()));
        }
        let table = self.folder.table("functions", &[measure.label()])?;
        let values = table.numbers(measure.label())?;
        Ok(Some((0..table.rows()).map(|row| values.int(row)).collect()))
    }

    /// Turns instructions that were estimated from samples back into their cost.
    fn cost_of(&self, instructions: i64) -> i64 {
        if self.sampling.kind != ProfileKind::PlainSamples {
            return instructions;
        }
        let samples = instructions as f64 / SAMPLE_SCALE as f64;
        (samples * self.period.unwrap_or(1) as f64).round() as i64
    }

    pub fn own_costs(&self) -> Result<Option<BTreeMap<OwnLine, i64>>> {
        match &self.paths {
            Some(paths) => paths.own_costs(&self.folder),
            None => Ok(None),
        }
    }

    pub fn cost_unit(&self) -> CostUnit {
        if self.sampling.kind == ProfileKind::PlainSamples {
            CostUnit::of_samples(self.sampling.event.as_deref(), self.period)
        } else {
            CostUnit::Instructions
        }
    }

    /// Whether its samples tell cost, and not how often code ran.
    pub fn tells_only_cost(&self) -> bool {
        let event = self.sampling.event.as_deref();
        self.sampling.kind == ProfileKind::PlainSamples
            && event.is_some_and(|event| !is_instructions(event))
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

fn whole_run_totals(
    folder: &OutputFolder,
    stats: &StoredTable,
    profiles: &StoredTable,
) -> Result<Totals> {
    let counters = sum_by_counter(stats, "value")?;
    let mut totals: Totals = counters
        .iter()
        .map(|(counter, value)| (Measure::Counter(counter), value))
        .collect();

    // A folder from before that column shows them only by having some.
    let has_mispredicts = match profiles.optional_numbers("has_mispredicts")?.int(0) {
        Some(flag) => flag == 1,
        None => counters[Counter::Mispredicts] > 0,
    };
    if !has_mispredicts {
        totals.remove(&Measure::Counter(Counter::Mispredicts));
    }

    let binaries = folder.table("binaries", &["self_cost"])?;
    if binaries.has("self_cost") {
        let costs = binaries.numbers("self_cost")?;
        let cost = total((0..binaries.rows()).filter_map(|row| costs.int(row)));
        totals.extend(Measure::COSTS.map(|measure| (measure, cost)));
    }
    Ok(totals)
}

impl Sampling {
    /// The table must have a row.
    fn read(profiles: &StoredTable, has_period: bool) -> Result<Self> {
        let label = profiles.texts("kind")?.text(0);
        let kind = ProfileKind::from_label(label).unwrap_or(ProfileKind::BranchSamples);
        let events = profiles.texts("event")?;
        let event = (0..profiles.rows()).find_map(|row| events.get(row));
        Ok(Self {
            kind,
            event: event
                .filter(|_| kind != ProfileKind::Exact)
                .map(event_family),
            has_period,
        })
    }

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

/// Sums a column of `dyno_stats` over the binaries. A null adds nothing.
fn sum_by_counter(stats: &StoredTable, column: &str) -> Result<Counters> {
    let labels = stats.texts("counter")?;
    let values = stats.numbers(column)?;

    let mut sums = Counters::default();
    for row in 0..stats.rows() {
        if let Some(counter) = Counter::from_label(labels.text(row)) {
            sums.add(counter, values.int(row).unwrap_or(0));
        }
    }
    Ok(sums)
}
