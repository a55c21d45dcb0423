//! How a run differs from an earlier one, for `diff --html`.

use anyhow::Result;
use dynoscope_systems::matching::names::without_clone_suffixes;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::NameIndex;
use super::run::Run;
use crate::answers::diff::{Comparison, CountChange, Divisor, FunctionPair, Measure};
use crate::render::shortest_name;
use crate::results::FunctionExt;

/// What `diff` found, apart from the amounts.
pub struct Change<'a> {
    pub comparison: &'a Comparison<'a>,
    /// The folder that the run is compared with.
    pub baseline: String,
    /// Gates that tripped, and reasons for doubt.
    pub remarks: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageChange {
    baseline: String,
    remarks: Vec<String>,
    /// What the comparison is limited to, and what amounts are divided by.
    scope: Vec<String>,
    is_divided: bool,
    /// What the amounts of functions count, and their total.
    measure: &'static str,
    total: Option<Amounts>,
    totals: Vec<(&'static str, Amounts)>,
    /// The largest change first.
    functions: Vec<ChangedFunction>,
    lines: Vec<ChangedLine>,
    /// In depth-first order.
    frames: Vec<ChangedFrame>,
    names: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Amounts {
    old: f64,
    new: f64,
    noise: Option<f64>,
}

#[derive(Serialize)]
struct ChangedFunction {
    name: String,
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

/// Its depth, its name, its old and new self cost, and its function if only one has the name.
type ChangedFrame = (u32, usize, f64, f64, Option<usize>);

impl PageChange {
    pub fn of(run: &Run, change: &Change) -> Result<Self> {
        let comparison = change.comparison;
        let has_costs = comparison.total(Measure::SelfCost).is_some();
        let measure = if has_costs {
            Measure::SelfCost
        } else {
            Measure::INSTRUCTIONS
        };
        let functions = comparison.functions(measure);
        let changed = functions.changed().into_iter();

        let mut page = Self {
            baseline: change.baseline.clone(),
            remarks: change.remarks.clone(),
            scope: describe_scope(comparison),
            is_divided: !matches!(comparison.scope.divisor, Divisor::None),
            measure: measure.label(),
            total: comparison.total(measure).map(Amounts::of),
            totals: totals(comparison),
            functions: changed
                .map(|(pair, change)| ChangedFunction::of(run, pair, *change))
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
        for line in comparison.changed_lines(usize::MAX)? {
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
        for step in comparison.path_steps() {
            let [old, new] = step.change.values();
            let function = functions.get(step.function).copied().flatten();
            self.frames.push((
                step.depth,
                names.number_of(step.function),
                old,
                new,
                function,
            ));
        }
        self.names = names.whole_and_short();
    }
}

fn totals(comparison: &Comparison) -> Vec<(&'static str, Amounts)> {
    let mut measures = Measure::COSTS.to_vec();
    if !comparison.tells_only_cost() {
        measures.extend(Measure::counters());
    }
    let total_of =
        |measure: Measure| Some((measure.label(), Amounts::of(comparison.total(measure)?)));
    measures.into_iter().filter_map(total_of).collect()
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
        Divisor::WholeRun => Some("as shares of the whole run, 0 to 1".to_owned()),
    };
    [functions, binary, divisor].into_iter().flatten().collect()
}

impl Amounts {
    fn of(change: CountChange) -> Self {
        let [old, new] = change.values();
        Self {
            old,
            new,
            noise: change.noise,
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
            name: pair.name.clone(),
            numbers,
            amounts: Amounts::of(change),
        }
    }
}
