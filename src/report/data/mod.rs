//! What the page needs as soon as it opens. Paths, samples, code and source files are packed apart.
//!
//! Rows that occur by the hundred thousand are written as arrays. `page/data.js` gives their fields
//! names again, and must change with them.

mod binaries;
mod calls;
mod change;
mod findings;
mod functions;
mod lines;
mod names;
mod paths;
mod profile;
mod run;
mod samples;
mod sites;

use anyhow::Result;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::profile::SampleFilter;
use serde::Serialize;

use self::binaries::{PageBinary, PagePlace, PageThread};
use self::calls::PageCalls;
pub use self::change::Change;
use self::change::PageChange;
use self::findings::PageFinding;
use self::functions::PageFunction;
use self::lines::PageFile;
pub use self::paths::{PagePaths, Tree};
use self::profile::PageProfile;
pub use self::run::Run;
pub use self::samples::samples_element;
use self::sites::PageSite;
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
    /// Whether a part of the run could be chosen, even if its samples found no room.
    has_samples: bool,
    /// `None` if the folder lacks its table.
    findings: Option<Vec<PageFinding>>,
    /// `None` if the folder lacks its table.
    files: Option<Vec<PageFile>>,
    sites: Vec<PageSite>,
    change: Option<PageChange>,
}

impl PageData {
    /// `filter` is what the run was narrowed by.
    pub fn of(
        run: &Run,
        filter: &SampleFilter,
        has_samples: bool,
        change: Option<&Change>,
    ) -> Result<Self> {
        let binaries = binaries::analyzed(run)?;
        let analyzed_cost = binaries.iter().filter_map(|binary| binary.cost);
        let rows = || run.facts.binaries.iter().map(|(_, binary)| binary);
        Ok(Self {
            folder: shell_word(&run.results.origin().to_string_lossy()),
            profile: PageProfile::of(run, filter, total(analyzed_cost))?,
            binaries,
            elsewhere: binaries::elsewhere(run),
            threads: binaries::threads(run)?,
            functions_run: total(rows().filter_map(|binary| binary.functions_run)),
            functions_total: total(rows().filter_map(|binary| binary.functions)),
            functions: functions::list(run),
            calls: PageCalls::of(run),
            has_samples,
            findings: findings::list(run)?,
            files: lines::by_file(run)?,
            sites: sites::list(run)?,
            change: change
                .map(|change| PageChange::of(run, change))
                .transpose()?,
        })
    }
}
