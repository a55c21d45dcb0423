//! Call paths as a tree, top down or up from a function.

use dynoscope_schemas::tables::FunctionRow;
use dynoscope_systems::analysis::call_graph::PathFunction;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::outline::{OutlineEntry, OutlineRow, Outliner};
use super::{CallPaths, PathCosts};
use crate::answers::Answer;
use crate::answers::finding::{self, Found};
use crate::answers::quality::ProfileQuality;
use crate::answers::spent::Spent;
use crate::render::{ShortNames, TextTable};
use crate::results::{FunctionExt, Functions, Question, Results};

pub struct TreeChoice<'a> {
    /// The function to start at.
    pub function: Option<&'a str>,
    pub goes_up: bool,
    /// Branches with less than this share, 0 to 1, are summed.
    pub min_share: f64,
}

pub struct Tree<'a> {
    rows: Vec<OutlineRow<'a>>,
    costs: &'a PathCosts,
    is_of_idle_threads: bool,
    /// `None` if no binary was analysed.
    profile: Option<ProfileQuality>,
    choice: &'a TreeChoice<'a>,
}

impl TreeChoice<'_> {
    pub fn question(&self) -> Question<'static> {
        let question = Question::new()
            .reads_part(CallPaths::without_payers())
            .and_nothing_else();
        match self.function {
            Some(_) => question.reads_part(
                Functions::with_inclusive_costs().without(Functions::counter_columns()),
            ),
            None => question,
        }
    }
}

impl<'a> Tree<'a> {
    pub fn of(results: &Results, paths: &'a CallPaths<'a>, choice: &'a TreeChoice) -> Result<Self> {
        let outliner = Outliner::new(paths);
        let start = choice
            .function
            .map(|text| choose_function(results, paths, &outliner.names, text))
            .transpose()?;
        let is_of_idle_threads =
            start.is_some_and(|start| outliner.names[start] == PathFunction::IDLE);
        let rows = if choice.goes_up {
            outliner.callers(start, choice.min_share)
        } else {
            outliner.top_down(start, choice.min_share)
        };
        Ok(Self {
            rows,
            costs: &paths.costs,
            is_of_idle_threads,
            profile: ProfileQuality::of_run(results)?,
            choice,
        })
    }
}

impl Answer for Tree<'_> {
    fn to_text(&self) -> String {
        // A sum of small branches that is itself small would only be clutter.
        let roots = self.rows.iter().filter(|row| row.depth == 0);
        let least =
            self.choice.min_share * roots.map(|root| root.inclusive_cost as f64).sum::<f64>();
        let rows: Vec<&OutlineRow> = self
            .rows
            .iter()
            .filter(|row| row.inclusive_cost as f64 >= least)
            .collect();

        let costs = if self.is_of_idle_threads {
            self.costs.of_idle_threads()
        } else {
            self.costs.clone()
        };
        let table = table_of(&rows, &costs, self.choice.goes_up);
        let source = self
            .profile
            .as_ref()
            .map(ProfileQuality::describe_source)
            .unwrap_or_default();
        format!("{table}\n{source}{}", costs.describe(costs.evidence))
    }
}

impl Serialize for Tree<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes: Value = self
            .rows
            .iter()
            .map(|row| row_json(row, self.choice.goes_up, self.costs.spent))
            .collect();
        let mut tree = json!({"nodes": null, "evidence": self.costs.evidence.label(), "paths": self.costs, "profile": self.profile});
        tree["nodes"] = nodes;
        tree.serialize(serializer)
    }
}

/// A position in `names`. Inlined functions and labels have only a name, and the others a row in
/// `functions` too.
fn choose_function(
    results: &Results,
    paths: &CallPaths,
    names: &[&str],
    text: &str,
) -> Result<usize> {
    let binaries = if results.has::<FunctionRow>() {
        Functions::read_all(results)?
    } else {
        Vec::new()
    };
    let by_row = finding::in_tables(&binaries, text);
    let by_name = finding::in_names(names, text);
    let best = [
        by_row.as_ref().map(|found| found.0),
        by_name.as_ref().map(|found| found.0),
    ]
    .into_iter()
    .flatten()
    .min();

    let mut found: FxHashSet<Cow<str>> = FxHashSet::default();
    if let Some((fit, functions)) = by_row
        && Some(fit) == best
    {
        let called: FxHashMap<_, &str> = paths
            .functions
            .iter()
            .map(|function| ((function.binary, function.address), function.name))
            .collect();
        for Found { functions, row } in functions {
            let name = called.get(&(
                results.binary_index(&functions.binary.id),
                Some(row.address),
            ));
            // A function that is on no path may still be inlined on some.
            found.insert(name.map_or_else(|| row.plain_name(), |name| Cow::Borrowed(name)));
        }
    }
    if let Some((fit, names)) = by_name
        && Some(fit) == best
    {
        found.extend(names.into_iter().map(Cow::Borrowed));
    }
    let positions: Vec<usize> = (0..names.len())
        .filter(|position| found.contains(names[*position]))
        .collect();

    match positions[..] {
        [only] => Ok(only),
        [] => bail!(
            "no function that cost anything matches `{text}`; `dynoscope tree --min-share 0` lists them"
        ),
        _ => Err(finding::ambiguity(
            text,
            positions.iter().map(|position| names[*position].to_owned()),
        )),
    }
}

/// Going up, a node's self cost is only where paths end, which means nothing.
fn row_json(row: &OutlineRow, goes_up: bool, spent: Spent) -> Value {
    let mut json =
        json!({"depth": row.depth, format!("inclusive_{}", spent.word()): row.inclusive_cost});
    match row.entry {
        OutlineEntry::Function {
            name,
            is_inlined,
            is_recursive,
        } => {
            json["demangled"] = json!(name);
            json[format!("self_{}", spent.word())] = json!((!goes_up).then_some(row.self_cost));
            json["inlined"] = json!(is_inlined);
            json["recursive"] = json!(is_recursive);
        }
        OutlineEntry::Others(count) => json["others"] = json!(count),
    }
    json
}

fn table_of(rows: &[&OutlineRow], paths: &PathCosts, goes_up: bool) -> TextTable {
    let names = ShortNames::of(rows.iter().filter_map(|row| match row.entry {
        OutlineEntry::Function { name, .. } => Some(name),
        OutlineEntry::Others(_) => None,
    }));
    let headings: &[&str] = if goes_up {
        &[&paths.heading(), "share", "<function, and its callers"]
    } else {
        &[
            &paths.heading(),
            "share",
            "self",
            "<function, and its callees",
        ]
    };

    let mut table = TextTable::new(headings);
    for (row, branch) in rows.iter().zip(branch_marks(rows)) {
        let mut cells = vec![
            paths.text(row.inclusive_cost),
            paths.share(row.inclusive_cost),
        ];
        if !goes_up {
            cells.push(
                Some(row.self_cost)
                    .filter(|cost| *cost > 0)
                    .map(|cost| paths.share(cost))
                    .unwrap_or_default(),
            );
        }
        cells.push(branch + &label_of(&row.entry, &names));
        table.row(cells);
    }
    table
}

fn label_of(entry: &OutlineEntry, names: &ShortNames) -> String {
    match *entry {
        OutlineEntry::Others(count) => format!("[{count} smaller]"),
        OutlineEntry::Function {
            name,
            is_recursive: true,
            ..
        } => format!("{} (recursive)", names.get(name)),
        OutlineEntry::Function {
            name,
            is_inlined: true,
            ..
        } => format!("{} (inlined)", names.get(name)),
        OutlineEntry::Function { name, .. } => names.get(name).to_owned(),
    }
}

/// The lines that lead to each row. An only child stays below its parent, so that long chains do
/// not run off the screen.
fn branch_marks(rows: &[&OutlineRow]) -> Vec<String> {
    let mut has_later_sibling = vec![false; rows.len()];
    let mut is_seen_at_depth = Vec::new();
    for (index, row) in rows.iter().enumerate().rev() {
        is_seen_at_depth.resize(row.depth as usize + 1, false);
        has_later_sibling[index] = is_seen_at_depth[row.depth as usize];
        is_seen_at_depth[row.depth as usize] = true;
    }

    let mut marks = Vec::new();
    let mut margins: Vec<&str> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let is_first = index == 0 || rows[index - 1].depth < row.depth;
        let (mark, margin) = match (has_later_sibling[index], is_first) {
            (true, _) => ("├ ", "│ "),
            (false, false) => ("└ ", "  "),
            (false, true) => ("", ""),
        };
        margins.truncate(row.depth as usize);
        marks.push(margins.concat() + mark);
        margins.push(margin);
    }
    marks
}
