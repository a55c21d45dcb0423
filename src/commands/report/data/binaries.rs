//! How the run divides among binaries and threads, and each binary's counters.

use anyhow::Result;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::inputs::binary_cost;
use dynoscope_systems::analysis::layout::{Change, LayoutGain};
use dynoscope_systems::recall::{self, Recall};
use dynoscope_systems::resolve::records::Inputs;
use serde::Serialize;
use serde_json::Value;

use super::run::Run;
use crate::commands::report::payload::Hex;
use crate::render::quality::ProfileQuality;
use crate::render::{counters_json, shell_word};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageBinary {
    path: String,
    /// What `--binary` takes for it, as a word of a command.
    argument: String,
    pub cost: Option<i64>,
    /// From its first function to the end of its last.
    extent: Option<(Hex, Hex)>,
    counters: Value,
    /// `None` if the profile shows no branches.
    after_promotion: Option<Value>,
    /// `None` if the folder lacks its tables.
    layout: Option<PageLayout>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageLayout {
    after: Value,
    cache_lines: Change,
    pages: Change,
}

/// Code that was not analysed.
#[derive(Serialize)]
pub struct PagePlace {
    name: String,
    cost: Option<i64>,
}

#[derive(Serialize)]
pub struct PageThread {
    pid: i64,
    tid: i64,
    name: Option<String>,
    samples: i64,
    cost: Option<i64>,
}

pub fn analyzed(run: &Run) -> Result<Vec<PageBinary>> {
    let describe = |recall| PageBinary::of(recall, &run.quality);
    run.binaries.iter().map(describe).collect()
}

/// A folder of the first release does not say where the rest of the cost is.
pub fn elsewhere(run: &Run) -> Vec<PagePlace> {
    if run.tree().is_none() {
        return Vec::new();
    }
    let places = run.whole.resource::<Inputs>().bound.costs.elsewhere.iter();
    let places = places.map(|place| PagePlace {
        name: place.name.clone(),
        cost: place.spending.known_cost(),
    });
    places.collect()
}

pub fn threads(run: &Run) -> Result<Vec<PageThread>> {
    let threads = recall::threads(run.folder)?
        .into_iter()
        .map(|thread| PageThread {
            pid: thread.pid,
            tid: thread.tid,
            name: thread.name.as_deref().map(str::to_owned),
            samples: thread.samples,
            cost: thread.self_cost,
        });
    Ok(threads.collect())
}

impl PageBinary {
    fn of(recall: &Recall, quality: &ProfileQuality) -> Result<Self> {
        let world = &recall.world;
        let binary = recall.binary();
        let totals = world.resource::<Totals>();
        let mut after_promotion = None;
        if quality.has_profile() && quality.sample_columns.is_none() {
            after_promotion = Some(counters_json(
                quality.known(&recall.counters_after_promotion()?),
            ));
        }
        let path = binary.path().to_string_lossy();
        let ends = binary.functions().first().zip(binary.functions().last());
        Ok(Self {
            argument: shell_word(&path),
            path: path.into_owned(),
            cost: binary_cost(world.resource(), totals),
            extent: ends.map(|(first, last)| (Hex(first.address), Hex(last.end()))),
            counters: counters_json(quality.known(totals)),
            after_promotion,
            layout: world
                .get_resource()
                .map(|gain| PageLayout::of(gain, quality)),
        })
    }
}

impl PageLayout {
    fn of(gain: &LayoutGain, quality: &ProfileQuality) -> Self {
        Self {
            after: counters_json(quality.known(&gain.after)),
            cache_lines: Change {
                before: gain.footprint_before.cache_lines,
                after: gain.footprint_after.cache_lines,
            },
            pages: Change {
                before: gain.footprint_before.pages,
                after: gain.footprint_after.pages,
            },
        }
    }
}
