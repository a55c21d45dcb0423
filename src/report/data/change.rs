//! How a run differs from an earlier one, for `diff --html`.

use anyhow::Result;
use dynoscope_systems::matching::names::without_clone_suffixes;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::{NameIndex, PageName};
use super::run::Run;
use crate::answers::diff::{
    Comparison, CountChange, DiffFindings, Divisor, FunctionChanges, FunctionPair, Gate, Measure,
};
use crate::render::{short_name, shortest_name};
use crate::results::FunctionExt;

/// What `diff` was asked, and what it found.
pub struct Change<'a> {
    pub findings: &'a DiffFindings<'a>,
    /// If the scope is of some functions, a comparison of all, for the page of each.
    pub of_all_functions: Option<&'a Comparison<'a>>,
    /// The folder that the run is compared with.
    pub baseline: String,
}

/// Its lists have only what changed beyond the noise, the largest change first.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageChange {
    baseline: String,
    /// The figure that the page leads with. `None` if the runs cannot be compared.
    verdict: Option<Total>,
    /// The verdict, if it is about waiting, which no figure of the page is.
    wait_verdict: Option<String>,
    gates: Vec<PageGate>,
    /// Reasons for doubt.
    remarks: Vec<String>,
    /// What the comparison is limited to, and what amounts are divided by.
    scope: Vec<String>,
    is_of_whole_run: bool,
    divisor: Option<&'static str>,
    /// The only binary of the scope, if it names one.
    binary: Option<usize>,
    /// That of the main measure, whose old value colours are shares of.
    total: Option<Total>,
    totals: Vec<Total>,
    /// Those behind the change in the main measure.
    functions: ChangedFunctions,
    /// All functions, by each measure that a function's page shows.
    by_function: Vec<ChangedFunctions>,
    lines: Vec<ChangedLine>,
    /// In depth-first order.
    frames: Vec<ChangedFrame>,
    names: Vec<PageName>,
}

#[derive(Serialize)]
struct Total {
    measure: &'static str,
    #[serde(flatten)]
    amounts: Amounts,
}

#[derive(Serialize)]
struct PageGate {
    measure: &'static str,
    limit: f64,
    outcome: &'static str,
}

#[derive(Serialize)]
struct ChangedFunctions {
    measure: &'static str,
    changes: Vec<ChangedFunction>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Amounts {
    old: f64,
    new: f64,
    noise: Option<f64>,
    is_change: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangedFunction {
    name: String,
    /// Otherwise one of its amounts is no true 0.
    is_known: bool,
    /// The listed functions that it sums. It has none if it is gone, or no longer runs.
    numbers: Vec<usize>,
    #[serde(flatten)]
    amounts: Amounts,
}

#[derive(Serialize)]
struct ChangedLine {
    path: String,
    line: Option<i64>,
    text: String,
    #[serde(flatten)]
    amounts: Amounts,
}

/// Its depth, its name, its old and new self cost, their noise, and its function if only one has
/// the name.
type ChangedFrame = (u32, usize, f64, f64, Option<f64>, Option<usize>);

impl PageChange {
    pub fn of(run: &Run, change: &Change) -> Result<Self> {
        let findings = change.findings;
        let comparison = &findings.comparison;
        let scope = comparison.scope;
        let main = comparison.main_measure();
        let totals = comparison.changed_totals();

        let has_costs = main.is_cost();
        let all = change.of_all_functions.unwrap_or(comparison);
        let of_pages = match main {
            Measure::Counter(_) => vec![main],
            _ => vec![Measure::InclusiveCost, Measure::SelfCost],
        };
        let named = scope.binary.as_ref();
        let binary = named
            .map(|name| run.results.binary_named(name))
            .transpose()?;

        let mut page = Self {
            baseline: change.baseline.clone(),
            verdict: findings.headline().map(Total::new),
            wait_verdict: findings.wait_verdict(),
            gates: findings.gate_outcomes().map(PageGate::new).collect(),
            remarks: Vec::from_iter(findings.doubts.iter().chain(findings.caveats()).cloned()),
            scope: describe_scope(comparison),
            is_of_whole_run: scope.is_whole_run(),
            divisor: match scope.divisor {
                Divisor::None => None,
                Divisor::Calls(_) => Some("calls"),
                Divisor::WholeRun => Some("run"),
            },
            binary: binary.and_then(|binary| run.results.binary_index(&binary.id)),
            total: Total::of(comparison, main),
            totals: totals.into_iter().map(Total::new).collect(),
            functions: ChangedFunctions::of(run, &comparison.functions_behind_change()),
            by_function: of_pages
                .into_iter()
                .map(|measure| ChangedFunctions::of(run, &all.functions(measure)))
                .collect(),
            lines: Vec::new(),
            frames: Vec::new(),
            names: Vec::new(),
        };
        if has_costs {
            page.add_lines(comparison)?;
            page.add_paths(run, comparison);
        }
        Ok(page)
    }

    fn add_lines(&mut self, comparison: &Comparison) -> Result<()> {
        for line in comparison.changed_source_lines()? {
            self.lines.push(ChangedLine {
                text: line
                    .text
                    .unwrap_or(format!("in {}", shortest_name(&line.function))),
                path: line.file,
                line: line.line,
                amounts: Amounts::of(line.change),
            });
        }
        Ok(())
    }

    fn add_paths(&mut self, run: &Run, comparison: &Comparison) {
        let mut functions: FxHashMap<String, Option<usize>> = FxHashMap::default();
        for (number, listed) in run.functions().enumerate() {
            let name = listed.row.plain_name();
            let entry = functions.entry(without_clone_suffixes(&name).into_owned());
            entry
                .and_modify(|known| *known = None)
                .or_insert(Some(number));
        }

        let mut names = NameIndex::default();
        for step in comparison.judged_path_steps() {
            let [old, new] = step.change.values();
            let function = functions.get(step.function).copied().flatten();
            self.frames.push((
                step.depth,
                names.number_of(step.function),
                old,
                new,
                step.change.noise,
                function,
            ));
        }
        self.names = names.page_names();
    }
}

fn describe_scope(comparison: &Comparison) -> Vec<String> {
    let scope = comparison.scope;
    let functions = scope
        .function
        .as_ref()
        .map(|pattern| format!("functions that match {pattern}"));
    let binary = scope.binary.as_ref().map(|name| format!("in {name}"));
    let divisor = match &scope.divisor {
        Divisor::None => None,
        Divisor::Calls(function) => Some(format!("for each call of {function}")),
        Divisor::WholeRun => Some("as shares of the whole run".to_owned()),
    };
    [functions, binary, divisor].into_iter().flatten().collect()
}

impl PageGate {
    fn new((gate, outcome): (Gate, &'static str)) -> Self {
        Self {
            measure: gate.measure.label(),
            limit: gate.limit_percent,
            outcome,
        }
    }
}

impl Total {
    fn of(comparison: &Comparison, measure: Measure) -> Option<Self> {
        Some(Self::new((measure, comparison.total(measure)?)))
    }

    fn new((measure, change): (Measure, CountChange)) -> Self {
        Self {
            measure: measure.label(),
            amounts: Amounts::of(change),
        }
    }
}

impl ChangedFunctions {
    fn of(run: &Run, functions: &FunctionChanges) -> Self {
        let changes = functions.changed().into_iter();
        Self {
            measure: functions.measure.label(),
            changes: changes
                .filter(|(_, change)| change.is_beyond_noise())
                .map(|(pair, change)| ChangedFunction::of(run, pair, *change))
                .collect(),
        }
    }
}

impl Amounts {
    fn of(change: CountChange) -> Self {
        let [old, new] = change.values();
        Self {
            old,
            new,
            noise: change.noise,
            is_change: change.is_beyond_noise(),
        }
    }
}

impl ChangedFunction {
    fn of(run: &Run, pair: &FunctionPair, change: CountChange) -> Self {
        let places = pair.places.iter();
        let mut numbers: Vec<usize> = places
            .filter_map(|(binary, address)| run.function_at(*binary, *address))
            .collect();
        numbers.sort_unstable();
        numbers.dedup();
        Self {
            name: pair
                .name
                .replace(&pair.function, &short_name(&pair.function)),
            is_known: !pair.is_half_known(),
            numbers,
            amounts: Amounts::of(change),
        }
    }
}
