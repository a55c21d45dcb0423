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

use anstream::adapter::strip_str;
use anyhow::Result;
use dynoscope_schemas::Evidence;
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::recall;
use dynoscope_systems::resolve::records::Inputs;
use serde::Serialize;

use self::binaries::{PageBinary, PagePlace, PageThread};
use self::calls::PageCalls;
pub use self::change::Change;
use self::change::PageChange;
use self::functions::PageFunction;
use self::lines::PageFile;
use self::paths::PagePaths;
pub use self::run::{Run, RunFunction};
use self::sites::PageSite;
use crate::render::own_lines::OwnLines;
use crate::render::paths::PathCosts;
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
    functions_run: usize,
    functions_total: usize,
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
        Ok(Self {
            folder: shell_word(&run.folder.path.to_string_lossy()),
            profile: PageProfile::of(run, analyzed_cost.fold(0, i64::saturating_add))?,
            binaries,
            elsewhere: binaries::elsewhere(run),
            threads: binaries::threads(run)?,
            functions_run: run.tally.run,
            functions_total: run.tally.total,
            functions: functions::list(run),
            calls: PageCalls::of(run)?,
            paths: None,
            files: run.line_costs().map(|costs| lines::by_file(run, costs)),
            sites: sites::list(run)?,
            change: change
                .map(|change| PageChange::of(run, change))
                .transpose()?,
        })
    }

    /// Branches that each cost less than `least_share` of the run are summed.
    pub fn draw_paths(&mut self, run: &Run, least_share: f64) {
        self.paths = run.tree().map(|tree| PagePaths::of(run, tree, least_share));
    }
}

impl PageProfile {
    fn of(run: &Run, analyzed_cost: i64) -> Result<Self> {
        let bound = &run.whole.resource::<Inputs>().bound;
        let inclusive = run.binaries[0].world.resource::<InclusiveCosts>();
        let warnings = recall::warnings(run.folder)?;
        let mut profile = Self {
            exists: run.quality.has_profile(),
            unit: bound.profile.cost_unit().label().to_owned(),
            whole_cost: analyzed_cost.max(bound.costs.whole.cost),
            is_estimated: run.quality.estimated,
            has_plain_samples: bound.profile.has_plain_samples(),
            counts_executions: run.quality.counts_executions,
            is_inclusive_estimated: inclusive.evidence() == Evidence::Estimated,
            description: plain_lines(&run.quality.describe_source()),
            path_caveats: Vec::new(),
            line_caveats: Vec::new(),
            warnings: warnings.iter().map(ToString::to_string).collect(),
        };
        if let Some(tree) = run.tree() {
            profile.whole_cost = tree.total_cost();
            profile.path_caveats = PathCosts::of(&run.whole).caveats(tree.evidence());
            if run.line_costs().is_some() {
                profile.line_caveats = plain_lines(&OwnLines::of(&run.whole, usize::MAX).caveats());
            }
        }
        Ok(profile)
    }
}

fn plain_lines(painted: &str) -> Vec<String> {
    strip_str(painted)
        .to_string()
        .lines()
        .map(str::to_owned)
        .collect()
}
