//! The summary that `analyze`, `record` and `demo` give.

mod details;
mod screen;
mod times;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use dynoscope_schemas::Counters;
use dynoscope_schemas::tables::{
    CacheMissRow, DynoStatRow, FindingRow, FunctionRow, IcpSiteRow, RunRow, SourceLineRow,
    StackRow, Subset,
};
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::run::TableSelection;
use dynoscope_systems::tables::Wanted;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::times::RunTimes;
use super::advice::Advice;
use super::cache_misses::CacheSummary;
use super::naming::{FunctionKeys, FunctionsByName, with_keys};
use super::own_lines::{LineCosts, OwnLines, why_no_lines};
use super::paths::PathCosts;
use super::quality::{self, ProfileQuality, UnanalyzedShare};
use super::spent::Spent;
use super::totals;
use crate::render::counters_json;
use crate::results::{AnalyzedBinary, FunctionExt, Functions, Question, Results, RunFacts};

/// How many own lines, functions and findings it lists.
const LISTED_LINES: usize = 5;
const LISTED_FUNCTIONS: usize = 6;
const LISTED_FINDINGS: usize = 2;

pub struct Summary<'r> {
    binaries: Vec<BinarySummary<'r>>,
    /// `None` if no table needed them.
    lines: Option<OwnLines<'r>>,
    /// Present if no source is the user's own.
    why_no_lines: Option<String>,
    /// `None` if waits were not recorded.
    waits: Option<OwnLines<'r>>,
    times: Option<RunTimes>,
    /// The costliest code that has a name but no file: the kernel's, and what a runtime generated.
    labelled: Vec<HotFunction<'r>>,
    elsewhere: Vec<UnanalyzedShare>,
    whole_samples: i64,
    caches: Option<CacheSummary>,
    /// `None` if no table needed it.
    advice: Option<Advice<'r>>,
    /// Caveats that only the command knows.
    pub remarks: Vec<String>,
    folder: Option<WrittenFolder>,
}

#[derive(Serialize)]
struct WrittenFolder {
    output: String,
    tables: Vec<String>,
    /// How many it holds the text of.
    source_files: usize,
    /// Whether it has the tables that other commands read.
    #[serde(skip)]
    is_whole: bool,
}

struct BinarySummary<'r> {
    binary: &'r AnalyzedBinary,
    architecture: &'static str,
    quality: ProfileQuality,
    counters: Counters,
    /// `None` without a profile.
    self_cost: Option<i64>,
    samples: i64,
    functions: Option<i64>,
    functions_run: Option<i64>,
    hottest: Vec<HotFunction<'r>>,
    /// `None` if no table needed the plan.
    promoted_sites: Option<usize>,
}

#[derive(Serialize)]
struct HotFunction<'r> {
    #[serde(flatten)]
    keys: FunctionKeys<'r>,
    instructions: Option<i64>,
    hit_count: Option<i64>,
    self_cost: Option<i64>,
    samples: Option<i64>,
}

impl<'r> Summary<'r> {
    /// It speaks of lines, findings and promotion only if the selected tables need them worked out.
    pub fn question(selection: &TableSelection) -> Question<'static> {
        let selected = selection.built_in_names();
        let has_any = |prefixes: &[&str]| {
            selected
                .iter()
                .any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
        };

        let mut question = Question::new()
            .reads::<RunRow>()
            .reads::<DynoStatRow>()
            .reads_part(Functions::with_instructions().only(Subset::ACTIVE_FUNCTIONS));
        if has_any(&["source_", "findings"]) {
            question = LineCosts::add_to(question).reads_part(PathCosts::roots_and_labels());
        }
        if has_any(&["cache_misses"]) {
            question = question.reads::<CacheMissRow>();
        }
        if has_any(&["icp_", "bolt_icp"]) {
            question = question.reads_part(Wanted::of::<IcpSiteRow>().without([
                "file",
                "line",
                "explanation",
            ]));
        }
        if has_any(&["findings"]) {
            question = question.reads::<FindingRow>();
        }
        question
    }

    pub fn of(results: &'r Results) -> Result<Self> {
        let facts = results.facts()?;
        let own_lines = |spent| -> Result<OwnLines> {
            Ok(OwnLines::new(
                LineCosts::read(results, spent)?,
                PathCosts::read(results, spent)?,
                LISTED_LINES,
            ))
        };
        let lines = results
            .has::<SourceLineRow>()
            .then(|| own_lines(Spent::Cost))
            .transpose()?;
        let has_waits = lines
            .as_ref()
            .is_some_and(|lines| lines.paths.total_wait.is_some());
        let mut advice = None;
        if let Some(lines) = lines.as_ref().filter(|_| results.has::<FindingRow>()) {
            let (findings, paths) = (results.all()?, lines.paths.clone());
            advice = Some(Advice::new(
                results,
                findings,
                &lines.costs,
                paths,
                LISTED_FINDINGS,
            )?);
        }
        let binaries = results
            .binaries
            .iter()
            .map(|binary| BinarySummary::of(results, &facts, binary));
        Ok(Self {
            binaries: binaries.collect::<Result<_>>()?,
            waits: has_waits.then(|| own_lines(Spent::Wait)).transpose()?,
            times: RunTimes::of(results)?,
            labelled: if lines.is_some() {
                costliest_labels(results)?
            } else {
                Vec::new()
            },
            why_no_lines: (lines.as_ref())
                .filter(|lines| !lines.costs.has_own_source())
                .map(|_| why_no_lines(results)),
            lines,
            elsewhere: quality::unanalyzed(&facts),
            whole_samples: facts.whole_spending().observations,
            caches: CacheSummary::of(results)?,
            advice,
            remarks: Vec::new(),
            folder: None,
        })
    }

    pub fn note_folder(&mut self, path: &Path, tables: Vec<String>, selection: &TableSelection) {
        let has_text = tables.iter().any(|name| name == "source_files");
        let lines = self.lines.as_ref().filter(|_| has_text);
        self.folder = Some(WrittenFolder {
            output: path.to_string_lossy().into_owned(),
            source_files: lines.map_or(0, |lines| lines.costs.count_files()),
            tables,
            is_whole: !matches!(selection, TableSelection::Only(_)),
        });
    }

    pub fn to_json(&self, results: &Results, run_id: &str) -> Result<Value> {
        let functions = FunctionsByName::read(results)?;
        let lines = self.lines.as_ref();
        let summary = json!({
            "run_id": run_id,
            "binaries": self.binaries.iter().map(BinarySummary::to_json).collect::<Value>(),
            "elsewhere": self.elsewhere,
            "samples": self.binaries.first().and_then(|binary| binary.quality.samples),
            "lines": lines.map(|lines| lines.to_json(&functions)),
            "remainder": lines.map(OwnLines::remainder_json),
            "paths": lines.map(|lines| &lines.paths),
            "findings": self.advice.as_ref().map(Advice::to_json),
            "findings_total": self.advice.as_ref().map(Advice::len),
            "caches": self.caches,
            "times": self.times,
            "waits": self.waits.as_ref().map(|waits| waits.to_json(&functions)),
            "labelled": self.labelled,
            "caveats": self.caveats(),
        });
        Ok(with_keys(summary, &self.folder))
    }
}

/// There may be a million, so it holds only those that are listed.
fn costliest_functions<'r>(
    results: &'r Results,
    binary: &AnalyzedBinary,
) -> Result<Vec<FunctionRow<'r>>> {
    let rank = |row: &FunctionRow| (Reverse(row.self_cost), row.address);
    let mut costliest = Vec::new();
    results.for_each_of(binary, |row: FunctionRow| {
        let position = costliest.partition_point(|other| rank(other) < rank(&row));
        if row.self_cost > Some(0) && position < LISTED_FUNCTIONS {
            costliest.insert(position, row);
            costliest.truncate(LISTED_FUNCTIONS);
        }
    })?;
    Ok(costliest)
}

fn costliest_labels(results: &Results) -> Result<Vec<HotFunction<'_>>> {
    let mut costs: BTreeMap<(&str, Arc<str>), i64> = BTreeMap::new();
    results.for_each(|binary_id, node: StackRow| {
        if let Some(label) = node.label.filter(|_| node.self_cost > 0) {
            let sum = costs.entry((label, binary_id.clone())).or_default();
            add_to(sum, node.self_cost);
        }
    })?;
    let mut costs = Vec::from_iter(costs);
    costs.sort_by_key(|(_, cost)| Reverse(*cost));
    costs.truncate(LISTED_FUNCTIONS);
    let functions = costs.into_iter().map(|((label, id), cost)| HotFunction {
        keys: FunctionKeys {
            binary_id: Some(id.to_string()),
            ..FunctionKeys::named(label)
        },
        instructions: None,
        hit_count: None,
        self_cost: Some(cost),
        samples: None,
    });
    Ok(functions.collect())
}

impl<'r> BinarySummary<'r> {
    fn of(results: &'r Results, facts: &RunFacts, binary: &'r AnalyzedBinary) -> Result<Self> {
        let costliest = costliest_functions(results, binary)?;
        let hottest = costliest.iter().map(|row| HotFunction {
            keys: FunctionKeys::of(binary, row),
            instructions: row.instructions(),
            hit_count: row.hit_count,
            self_cost: row.self_cost,
            samples: row.samples,
        });

        // Plain samples show no branches, so an empty plan would claim what they cannot tell.
        let mut promoted_sites = None;
        if results.has::<IcpSiteRow>() && !facts.has_plain_samples() {
            let sites = results.rows::<IcpSiteRow>(binary)?;
            promoted_sites = Some(sites.iter().filter(|site| site.promoted).count());
        }

        let row = facts.binary(binary);
        Ok(Self {
            binary,
            architecture: row
                .architecture
                .map_or("", |architecture| architecture.label()),
            quality: ProfileQuality::of(facts, binary),
            counters: totals(results, binary)?,
            self_cost: row.self_cost,
            samples: row.observations,
            functions: row.functions,
            functions_run: row.functions_run,
            hottest: hottest.collect(),
            promoted_sites,
        })
    }

    fn to_json(&self) -> Value {
        let counters = self
            .quality
            .has_profile()
            .then(|| counters_json(self.quality.known(&self.counters)));
        json!({
            "path": self.binary.path,
            "binary_id": &*self.binary.id,
            "architecture": self.architecture,
            "profile": self.quality,
            "functions": self.functions,
            "functions_run": self.functions_run,
            "counters": counters,
            "self_cost": self.self_cost,
            "samples": self.quality.samples.map(|_| self.samples),
            "hottest": self.hottest,
            "promoted_sites": self.promoted_sites,
        })
    }
}
