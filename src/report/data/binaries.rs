//! How the run divides among binaries and threads, and each binary's counters.

use anyhow::Result;
use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{FootprintRow, GainRow, ThreadRow};
use dynoscope_systems::analysis::layout::Change;
use dynoscope_systems::resolve::Elsewhere;
use serde::Serialize;
use serde_json::Value;

use super::run::Run;
use crate::answers::{counters_after_layout, counters_after_promotion, totals};
use crate::render::{counters_json, shell_word};
use crate::report::payload::Hex;
use crate::results::{AnalyzedBinary, FunctionExt, Functions, spending_in};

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
    /// As [`Run::place_of`] gives it.
    number: usize,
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
    /// With that of idle threads.
    wait: Option<i64>,
}

pub fn analyzed(run: &Run) -> Result<Vec<PageBinary>> {
    run.binaries
        .iter()
        .map(|functions| PageBinary::of(run, functions))
        .collect()
}

/// Without call paths, the page's total is that of the analysed binaries.
pub fn elsewhere(run: &Run) -> Vec<PagePlace> {
    let mut places = Vec::new();
    for (number, (binary_id, row)) in run.facts.binaries.iter().enumerate() {
        let is_seen = row.observations > 0 || row.observed_cost > 0;
        if !row.analyzed && is_seen && run.paths.is_some() {
            let label = Some(row.path).filter(|path| !path.is_empty());
            places.push(PagePlace {
                number,
                name: Elsewhere::name_of_path(label.unwrap_or(binary_id)).to_owned(),
                cost: spending_in(row).known_cost(),
            });
        }
    }
    places
}

pub fn threads(run: &Run) -> Result<Vec<PageThread>> {
    let threads = run
        .results
        .all_if_there::<ThreadRow>()?
        .into_iter()
        .map(|(_, thread)| PageThread {
            pid: thread.pid,
            tid: thread.tid,
            name: thread.name.map(str::to_owned),
            samples: thread.samples,
            cost: thread.self_cost,
            wait: thread.wait,
        });
    Ok(threads.collect())
}

impl PageBinary {
    fn of(run: &Run, functions: &Functions) -> Result<Self> {
        let Run {
            results, quality, ..
        } = run;
        let binary = functions.binary;
        let mut after_promotion = None;
        if quality.has_profile() && quality.sample_columns.is_none() {
            after_promotion = Some(counters_json(
                quality.known(&counters_after_promotion(results, binary)?),
            ));
        }
        let has_layout = results.has::<GainRow>() && quality.has_profile();

        let ends = functions.rows.first().zip(functions.rows.last());
        Ok(Self {
            argument: shell_word(&binary.path),
            path: binary.path.clone(),
            cost: run.facts.binary(binary).self_cost,
            extent: ends.map(|(first, last)| (Hex(first.address), Hex(Address(last.extent().end)))),
            counters: counters_json(quality.known(&totals(results, binary)?)),
            after_promotion,
            layout: has_layout
                .then(|| PageLayout::of(run, binary))
                .transpose()?,
        })
    }
}

impl PageLayout {
    fn of(run: &Run, binary: &AnalyzedBinary) -> Result<Self> {
        let footprint: FootprintRow = run.results.row(binary)?;
        Ok(Self {
            after: counters_json(
                run.quality
                    .known(&counters_after_layout(run.results, binary)?),
            ),
            cache_lines: Change {
                before: footprint.cache_lines_before,
                after: footprint.cache_lines,
            },
            pages: Change {
                before: footprint.pages_before,
                after: footprint.pages,
            },
        })
    }
}
