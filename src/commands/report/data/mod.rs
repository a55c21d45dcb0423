//! The JSON that the page shows, cut down from an output folder to a few megabytes.
//!
//! Rows that occur by the thousand are written as arrays, to keep the page small. `page/data.js`
//! gives their fields names again, and must change with them.
//!
//! No table read here is optional: the page would show a missing one as work that was not done.

mod address;
mod code;
mod costs;
mod functions;
mod heat;
mod names;
mod sites;
mod summary;

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use serde::Serialize;

use self::costs::{ListedPlace, ListedSampling};
use self::functions::{FunctionColumns, ReportedFunction};
use self::heat::HeatMap;
use self::sites::ListedSite;
use self::summary::{ListedCounter, ListedDiagnostic, ListedProfile};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageData {
    /// The paths of the binaries. The other fields refer to a binary by its index here.
    binaries: Vec<String>,
    places: Vec<ListedPlace>,
    sampling: Option<ListedSampling>,
    profiles: Vec<ListedProfile>,
    counters: Vec<ListedCounter>,
    /// The counters as they would be after indirect call promotion.
    promoted: Vec<ListedCounter>,
    diagnostics: Vec<ListedDiagnostic>,
    functions_run: usize,
    functions_total: usize,
    functions: Vec<ReportedFunction>,
    heat: Vec<HeatMap>,
    sites: Vec<ListedSite>,
}

impl PageData {
    pub fn read(folder: &OutputFolder) -> Result<Self> {
        let function_table = folder.table("functions", &FunctionColumns::NAMES)?;
        let functions = FunctionColumns::read(folder, &function_table)?;
        let names = functions.names_by_address();
        let sampling = costs::read_sampling(folder)?;
        let period = sampling.as_ref().map(|sampling| sampling.period);
        let listed_functions = functions.list_with_code(folder, &names, period)?;

        Ok(Self {
            binaries: folder
                .binaries
                .iter()
                .map(|binary| binary.path.clone())
                .collect(),
            places: costs::read_places(folder)?,
            sampling,
            profiles: summary::read_profiles(folder)?,
            counters: summary::read_counters(folder, "dyno_stats")?,
            promoted: summary::read_counters(folder, "icp_dyno_stats")?,
            diagnostics: summary::read_diagnostics(folder)?,
            functions_run: functions.count_run(),
            functions_total: functions.count_total(),
            functions: listed_functions,
            heat: heat::read_heat_maps(folder, functions.extents())?,
            sites: sites::read_sites(folder, &names)?,
        })
    }
}
