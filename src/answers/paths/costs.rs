//! Costs along call paths as text, and what to beware of in them.

use dynoscope_schemas::tables::{StackRow, Subset};
use dynoscope_schemas::{Evidence, GraphOrigin};
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::profile::CostUnit;
use dynoscope_systems::tables::Wanted;
use serde::Serialize;

use crate::render::{WARNING, cost_heading, cost_text, paint, percent};
use crate::results::{Results, RunFacts};

/// Under this share, stacks that end early are not mentioned.
const NOTABLE_SHARE: f64 = 0.001;

const FROM_COUNTS: &str =
    "Callers are estimated from call counts; `dynoscope record` records them.";
const FROM_SAMPLES_ALONE: &str =
    "Without stacks, callers are estimated and many are missing; record with `--call-graph dwarf`.";
const FROM_CALLGRIND: &str =
    "callgrind measures each call; how a cost divides among longer paths is estimated.";
const FROM_SOME_PATHS: &str = "Not all of this cost was recorded with its callers.";
const FROM_BRANCH_STACKS: &str =
    "Costs are estimated from branch stacks, and divided as the sampled call stacks are.";

/// The part of a command's JSON that says what its call paths rest on.
#[derive(Clone, Serialize)]
pub struct PathCosts {
    cost_unit: String,
    pub total_cost: i64,
    /// The cost of the stacks that end early. `None` if the profile has no stacks.
    pub incomplete_cost: Option<i64>,
    #[serde(skip)]
    pub cost_without_stacks: i64,
    #[serde(skip)]
    unit: CostUnit,
    #[serde(skip)]
    pub origin: GraphOrigin,
    /// That of the costs of paths.
    #[serde(skip)]
    pub evidence: Evidence,
}

impl PathCosts {
    pub const COLUMNS: [&str; 5] = ["parent_id", "label", "inclusive_cost", "evidence", "origin"];

    /// The part of `stacks` that [`Self::read`] needs.
    pub fn roots() -> Wanted {
        Wanted::columns_of::<StackRow>(&Self::COLUMNS).only(Subset::ROOTS)
    }

    pub fn read(results: &Results) -> Result<Self> {
        let mut costs = Self::new(&results.facts()?);
        results.for_each(|_, node: StackRow| costs.add(&node))?;
        Ok(costs)
    }

    pub(super) fn new(facts: &RunFacts) -> Self {
        let unit = facts.cost_unit();
        Self {
            cost_unit: unit.label().to_owned(),
            total_cost: 0,
            incomplete_cost: None,
            cost_without_stacks: 0,
            unit,
            origin: GraphOrigin::Counts,
            evidence: Evidence::Estimated,
        }
    }

    pub(super) fn add(&mut self, node: &StackRow) {
        if node.parent_id.is_some() {
            return;
        }
        self.origin = node.origin;
        // The cost of a root's own lines may be an estimate, where that of its calls is not.
        if self.origin != GraphOrigin::Exact || self.evidence != Evidence::Recorded {
            self.evidence = node.evidence;
        }
        add_to(&mut self.total_cost, node.inclusive_cost);
        if node.origin.has_stacks() {
            let incomplete = self.incomplete_cost.get_or_insert(0);
            match node.label {
                Some(PathFunction::CUT_STACK) => add_to(incomplete, node.inclusive_cost),
                Some(PathFunction::NO_STACK) => {
                    add_to(&mut self.cost_without_stacks, node.inclusive_cost)
                }
                _ => {}
            }
        }
    }

    pub fn heading(&self) -> String {
        cost_heading(&self.unit)
    }

    pub fn text(&self, cost: i64) -> String {
        cost_text(cost, &self.unit)
    }

    pub fn share(&self, cost: i64) -> String {
        percent(cost, self.total_cost)
    }

    /// `evidence` is that of the figures that are shown.
    pub fn caveats(&self, evidence: Evidence) -> Vec<String> {
        let mut caveats = Vec::new();
        // Sampled stacks are estimates only if they were carried over, which is said elsewhere.
        if evidence == Evidence::Estimated && self.origin != GraphOrigin::Stacks {
            let how = match self.origin {
                GraphOrigin::Callgrind => FROM_CALLGRIND,
                GraphOrigin::StacksOfBranches => FROM_BRANCH_STACKS,
                GraphOrigin::SamplesAlone => FROM_SAMPLES_ALONE,
                GraphOrigin::Exact => FROM_SOME_PATHS,
                _ => FROM_COUNTS,
            };
            caveats.push(how.to_owned());
        }
        if let Some(cost) = self.incomplete_cost
            && cost as f64 >= NOTABLE_SHARE * self.total_cost as f64
        {
            let share = self.share(cost);
            caveats.push(if self.origin == GraphOrigin::Exact {
                format!("The callers of {share} of the cost are not known, as after a coroutine has moved to another thread.")
            } else {
                format!(
                    "Stacks end early for {share} of the cost. Record with `perf record --call-graph dwarf,65528`, \
                     or build with -fno-omit-frame-pointer and use `perf record -g`."
                )
            });
        }
        if self.cost_without_stacks > 0 {
            let share = self.share(self.cost_without_stacks);
            caveats.push(format!("No stack was sampled for {share} of the cost."));
        }
        caveats
    }

    /// The caveats, a line each.
    pub fn describe(&self, evidence: Evidence) -> String {
        let caveats = self.caveats(evidence);
        caveats
            .iter()
            .map(|caveat| paint(WARNING, caveat) + "\n")
            .collect()
    }
}
