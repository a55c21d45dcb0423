//! What the page needs as soon as it opens. Code and source files are attached apart from it.
//!
//! Rows that occur by the hundred thousand are written as arrays. `page/data.js` gives their fields
//! names again, and must change with them.

mod binaries;
mod calls;
mod change;
mod functions;
mod lines;
mod names;
mod paths;
mod run;
mod sites;

use anyhow::Result;
use dynoscope_schemas::Evidence;
use dynoscope_systems::core::counts::total;
use serde::Serialize;

use self::binaries::{PageBinary, PagePlace, PageThread};
use self::calls::PageCalls;
pub use self::change::Change;
use self::change::PageChange;
use self::functions::PageFunction;
use self::lines::PageFile;
use self::paths::PagePaths;
pub use self::run::Run;
use self::sites::PageSite;
use crate::answers::quality::Figures;
use crate::render::shell_word;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageData {
    /// As a word of the commands that show what was left out.
    folder: String,
    profile: PageProfile,
    /// The analysed ones. The other fields refer to one by its position here.
    binaries: Vec<PageBinary>,
    elsewhere: Vec<PagePlace>,
    threads: Vec<PageThread>,
    functions_run: i64,
    functions_total: i64,
    functions: Vec<PageFunction>,
    calls: PageCalls,
    /// `None` if the folder lacks its table.
    paths: Option<PagePaths>,
    /// `None` if the folder lacks its table.
    files: Option<Vec<PageFile>>,
    sites: Vec<PageSite>,
    change: Option<PageChange>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageProfile {
    exists: bool,
    unit: String,
    whole_cost: i64,
    is_estimated: bool,
    has_plain_samples: bool,
    counts_executions: bool,
    is_inclusive_estimated: bool,
    /// What it is, and then what to beware of, in the words of the command line.
    description: Vec<String>,
    path_caveats: Vec<String>,
    line_caveats: Vec<String>,
    warnings: Vec<String>,
}

impl PageData {
    /// It has no paths yet.
    pub fn of(run: &Run, change: Option<&Change>) -> Result<Self> {
        let binaries = binaries::analyzed(run)?;
        let analyzed_cost = binaries.iter().filter_map(|binary| binary.cost);
        let rows = || run.facts.binaries.iter().map(|(_, binary)| binary);
        Ok(Self {
            folder: shell_word(&run.results.origin().to_string_lossy()),
            profile: PageProfile::of(run, total(analyzed_cost)),
            binaries,
            elsewhere: binaries::elsewhere(run),
            threads: binaries::threads(run)?,
            functions_run: total(rows().filter_map(|binary| binary.functions_run)),
            functions_total: total(rows().filter_map(|binary| binary.functions)),
            functions: functions::list(run),
            calls: PageCalls::of(run)?,
            paths: None,
            files: run
                .lines
                .as_ref()
                .map(|lines| lines::by_file(run, &lines.costs)),
            sites: sites::list(run)?,
            change: change
                .map(|change| PageChange::of(run, change))
                .transpose()?,
        })
    }

    /// Branches that each cost less than `least_share` of the run are summed.
    pub fn draw_paths(&mut self, run: &Run, least_share: f64) {
        self.paths = run
            .paths
            .as_ref()
            .map(|tree| PagePaths::of(run, tree, least_share));
    }
}

impl PageProfile {
    fn of(run: &Run, analyzed_cost: i64) -> Self {
        let facts = &run.facts;
        let costs = run.paths.as_ref().map(|paths| &paths.costs);
        Self {
            exists: run.quality.has_profile(),
            unit: facts.cost_unit().label().to_owned(),
            whole_cost: costs.map_or(analyzed_cost.max(facts.whole_spending().cost), |costs| {
                costs.total_cost
            }),
            is_estimated: run.quality.estimated,
            has_plain_samples: facts.has_plain_samples(),
            counts_executions: run.quality.counts_executions,
            is_inclusive_estimated: run.binaries[0].inclusive_evidence() == Evidence::Estimated,
            description: [
                vec![run.quality.describe()],
                run.quality.caveats(Figures::Both),
            ]
            .concat(),
            path_caveats: costs
                .map(|costs| costs.caveats(costs.evidence))
                .unwrap_or_default(),
            line_caveats: run
                .lines
                .as_ref()
                .map(|lines| lines.caveats())
                .unwrap_or_default(),
            warnings: facts
                .warnings()
                .map(|warning| warning.message.to_owned())
                .collect(),
        }
    }
}
