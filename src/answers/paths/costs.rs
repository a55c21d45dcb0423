//! Costs along call paths as text, and what to beware of in them.

use dynoscope_schemas::tables::{StackRow, Subset};
use dynoscope_schemas::{Evidence, GraphOrigin};
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::core::{Error, Result};
use dynoscope_systems::profile::{CostUnit, KERNEL_AS_ROW};
use dynoscope_systems::resolve::Elsewhere;
use dynoscope_systems::tables::Wanted;
use serde::Serialize;

use crate::answers::spent::Spent;
use crate::render::{cost_heading, cost_text, percent};
use crate::results::{Results, RunFacts};

/// Under this share, stacks that end early are not mentioned.
const NOTABLE_SHARE: f64 = 0.01;
/// From this share on, a row that is on no line is explained.
const NOTABLE_ROW: f64 = 0.1;

const FROM_COUNTS: &str =
    "Callers are estimated from call counts; `dynoscope record` records them.";
const FROM_SAMPLES_ALONE: &str = "The samples have no call stacks, so callers are estimated and \
    many are missing; `dynoscope record` records them.";
const FROM_CALLGRIND: &str =
    "callgrind measures each call; how a cost divides among longer paths is estimated.";
const FROM_SOME_PATHS: &str = "Not all of this cost was recorded with its callers.";
const FROM_BRANCH_STACKS: &str =
    "The cost of each function is divided among its callers as its samples are.";

const NO_WAITS: &str =
    "it has no waits, which only `dynoscope record` records, with stacks and without --exact";

/// The part of a command's JSON that says what its call paths rest on.
#[derive(Clone, Serialize)]
pub struct PathCosts {
    cost_unit: String,
    pub total_cost: i64,
    /// The cost of the stacks that end early. `None` if the profile has no stacks.
    pub incomplete_cost: Option<i64>,
    /// Without that of idle threads. `None` if waits were not recorded.
    pub total_wait: Option<i64>,
    idle_wait: Option<i64>,
    /// The part of the total in which threads were ready, and had no CPU.
    #[serde(skip)]
    pub queue_wait: i64,
    #[serde(skip)]
    incomplete_wait: i64,
    /// What its headings and shares are of.
    #[serde(skip)]
    pub spent: Spent,
    #[serde(skip)]
    pub cost_without_stacks: i64,
    /// The kernel's cost that has no callers.
    #[serde(skip)]
    kernel_row: i64,
    #[serde(skip)]
    is_blind_to_kernel: bool,
    #[serde(skip)]
    unsampled_row: i64,
    #[serde(skip)]
    unit: CostUnit,
    #[serde(skip)]
    pub origin: GraphOrigin,
    /// That of the costs of paths.
    #[serde(skip)]
    pub evidence: Evidence,
}

impl PathCosts {
    pub const COLUMNS: [&str; 7] = [
        "parent_id",
        "label",
        "self_cost",
        "inclusive_cost",
        "inclusive_wait",
        "evidence",
        "origin",
    ];

    /// The part of `stacks` that [`Self::read`] needs, and the code that only a label names.
    pub fn roots_and_labels() -> Wanted {
        Wanted::columns_of::<StackRow>(&Self::COLUMNS).only(Subset::RootsAndLabels)
    }

    pub fn read(results: &Results, spent: Spent) -> Result<Self> {
        let mut costs = Self::new(&results.facts()?, spent);
        results.for_each(|_, node: StackRow| costs.add(&node))?;
        costs.require_spent(results)?;
        Ok(costs)
    }

    pub(super) fn new(facts: &RunFacts, spent: Spent) -> Self {
        let unit = facts.cost_unit();
        Self {
            cost_unit: unit.label().to_owned(),
            total_cost: 0,
            incomplete_cost: None,
            total_wait: None,
            idle_wait: None,
            queue_wait: 0,
            incomplete_wait: 0,
            spent,
            cost_without_stacks: 0,
            kernel_row: 0,
            is_blind_to_kernel: facts.has_diagnostic(KERNEL_AS_ROW),
            unsampled_row: 0,
            unit: if spent == Spent::Wait {
                CostUnit::Nanoseconds
            } else {
                unit
            },
            origin: GraphOrigin::Counts,
            evidence: Evidence::Estimated,
        }
    }

    pub(super) fn require_spent(&self, results: &Results) -> Result<()> {
        if self.spent == Spent::Wait && self.total_wait.is_none() {
            return Err(Error::in_file(results.origin(), NO_WAITS, "drop --waiting"));
        }
        Ok(())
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
                Some(Elsewhere::KERNEL) => add_to(&mut self.kernel_row, node.inclusive_cost),
                Some(Elsewhere::NOT_SAMPLED) => {
                    add_to(&mut self.unsampled_row, node.inclusive_cost)
                }
                _ => {}
            }
        }
        if let Some(wait) = node.inclusive_wait {
            let sums = [&mut self.total_wait, &mut self.idle_wait];
            let [total, idle] = sums.map(|sum| sum.get_or_insert(0));
            add_to(
                if node.label == Some(PathFunction::IDLE) {
                    idle
                } else {
                    total
                },
                wait,
            );
            match node.label {
                Some(PathFunction::CUT_STACK) => add_to(&mut self.incomplete_wait, wait),
                Some(PathFunction::QUEUE) => add_to(&mut self.queue_wait, wait),
                _ => {}
            }
        }
    }

    /// All of what is spent.
    pub fn total(&self) -> i64 {
        match self.spent {
            Spent::Cost => self.total_cost,
            Spent::Wait => self.total_wait.unwrap_or(0),
        }
    }

    /// With shares that are of the idle threads' waits, which are in no other total.
    pub fn of_idle_threads(&self) -> Self {
        Self {
            total_wait: self.idle_wait,
            idle_wait: None,
            incomplete_wait: 0,
            ..self.clone()
        }
    }

    pub fn heading(&self) -> String {
        match self.spent {
            Spent::Cost => cost_heading(&self.unit),
            Spent::Wait => "waiting".to_owned(),
        }
    }

    pub fn text(&self, cost: i64) -> String {
        cost_text(cost, &self.unit)
    }

    pub fn share(&self, cost: i64) -> String {
        percent(cost, self.total())
    }

    /// `evidence` is that of the figures that are shown.
    pub fn caveats(&self, evidence: Evidence) -> Vec<String> {
        if self.spent == Spent::Wait {
            return self.caveats_of_waits();
        }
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
            && cost as f64 > NOTABLE_SHARE * self.total_cost as f64
        {
            let share = self.share(cost);
            caveats.push(if self.origin == GraphOrigin::Exact {
                format!("The callers of {share} of the cost are not known, as after a coroutine has moved to another thread. For Go, record with GOMAXPROCS=1.")
            } else if self.total_wait.is_some() {
                format!("The callers of {share} of the cost are not all known. Build that code with unwind tables, or with -fno-omit-frame-pointer.")
            } else {
                format!("The callers of {share} of the cost are not all known. `dynoscope record` follows stacks further than perf.")
            });
        }
        if self.cost_without_stacks as f64 > NOTABLE_SHARE * self.total_cost as f64 {
            let share = self.share(self.cost_without_stacks);
            caveats.push(format!("No callers were recorded for {share} of the cost."));
        }
        let is_notable = |row: i64| row as f64 > NOTABLE_ROW * self.total_cost as f64;
        if is_notable(self.unsampled_row) {
            let share = self.share(self.unsampled_row);
            caveats.push(format!("{share} of the time was not sampled, as happens to very short threads and processes. Raise --frequency, or use `record --exact`."));
        }
        if self.is_blind_to_kernel && is_notable(self.kernel_row) {
            let share = self.share(self.kernel_row);
            caveats.push(format!("The kernel's {share} is on no line, since this user may not sample it. `record --ptrace` shows the lines."));
        }
        caveats
    }

    fn caveats_of_waits(&self) -> Vec<String> {
        let is_notable = |wait: &i64| *wait as f64 > NOTABLE_SHARE * self.total() as f64;
        let mut caveats = Vec::new();
        if is_notable(&self.incomplete_wait) {
            caveats.push(format!(
                "The callers of {} of the waiting are not all known.",
                self.share(self.incomplete_wait)
            ));
        }
        if let Some(idle) = self.idle_wait.filter(is_notable) {
            caveats.push(format!(
                "Not counted: {} in which threads waited for work. `tree --waiting --function '{}'` shows where.",
                self.text(idle),
                PathFunction::IDLE
            ));
        }
        caveats
    }
}
