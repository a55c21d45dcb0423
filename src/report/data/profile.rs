//! What the run is as a whole, and what to beware of in it.

use anyhow::Result;
use dynoscope_schemas::Evidence;
use dynoscope_systems::profile::SampleFilter;
use serde::Serialize;

use super::run::Run;
use crate::answers::own_lines::{OwnLines, why_no_lines};
use crate::answers::quality::Figures;
use crate::answers::summary::RunTimes;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageProfile {
    exists: bool,
    unit: String,
    whole_cost: i64,
    /// `None` unless they are plain samples.
    samples: Option<i64>,
    /// Without that of idle threads. `None` if waits were not recorded.
    whole_wait: Option<i64>,
    /// The part of that in which threads were ready to run.
    wait_for_cpu: Option<i64>,
    idle_wait: Option<i64>,
    elapsed: Option<i64>,
    /// Whether for most of that time no thread was on a CPU.
    mostly_waits: bool,
    /// The flags that left only a part of the folder's run for the report, or nothing.
    narrowed_by: String,
    is_estimated: bool,
    has_plain_samples: bool,
    counts_executions: bool,
    is_inclusive_estimated: bool,
    /// What it is and what to beware of, in the words of the command line.
    description: String,
    caveats: Vec<String>,
    /// For a run in which none is known.
    why_no_lines: String,
    path_caveats: Vec<String>,
    line_caveats: Vec<String>,
    warnings: Vec<String>,
}

impl PageProfile {
    pub fn of(run: &Run, filter: &SampleFilter, analyzed_cost: i64) -> Result<Self> {
        let facts = &run.facts;
        let whole = facts.whole_spending();
        let costs = run.paths.as_ref().map(|paths| &paths.costs);
        let with_waits = costs.filter(|costs| costs.total_wait.is_some());
        let times = RunTimes::of(run.results)?;
        Ok(Self {
            exists: run.quality.has_profile(),
            unit: facts.cost_unit().label().to_owned(),
            whole_cost: costs.map_or(analyzed_cost.max(whole.cost), |costs| costs.total_cost),
            samples: facts.has_plain_samples().then_some(whole.observations),
            whole_wait: with_waits.and_then(|costs| costs.total_wait),
            wait_for_cpu: with_waits.map(|costs| costs.queue_wait),
            idle_wait: with_waits.and_then(|costs| costs.of_idle_threads().total_wait),
            elapsed: times.map(|times| times.elapsed),
            mostly_waits: times.is_some_and(|times| times.waiting_time > times.cpu_time()),
            narrowed_by: filter.flags(),
            is_estimated: run.quality.estimated,
            has_plain_samples: facts.has_plain_samples(),
            counts_executions: run.quality.counts_executions,
            is_inclusive_estimated: run.binaries[0].inclusive_evidence() == Evidence::Estimated,
            description: run.quality.describe(),
            caveats: run.quality.caveats(Figures::Both),
            why_no_lines: why_no_lines(run.results),
            path_caveats: costs
                .map(|costs| costs.caveats(costs.evidence))
                .unwrap_or_default(),
            line_caveats: run
                .lines
                .as_ref()
                .map(OwnLines::caveats)
                .unwrap_or_default(),
            warnings: facts
                .warnings()
                .map(|warning| warning.message.to_owned())
                .collect(),
        })
    }
}
