//! Call paths as a tree, top down or up from a function.

use anyhow::Result;
use dynoscope_systems::analysis::call_graph::PathFunction;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::outline::{OutlineEntry, OutlineRow, Outliner};
use super::scope::{Scope, choose_function};
use super::{CallPaths, KeysByName, PathCosts};
use crate::answers::Answer;
use crate::answers::naming::with_keys;
use crate::answers::quality::{Figures, ProfileQuality};
use crate::answers::spent::Spent;
use crate::render::{ShortNames, TextTable};
use crate::results::{Question, Results};

pub struct TreeChoice<'a> {
    /// The function to start at.
    pub function: Option<&'a str>,
    pub goes_up: bool,
    pub shows_start_up: bool,
    /// Branches with less than this share, 0 to 1, are summed.
    pub min_share: f64,
}

pub struct Tree<'a> {
    rows: Vec<OutlineRow<'a>>,
    keys: KeysByName<'a>,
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
            Some(_) => question.reads_part(Scope::functions()),
            None => question,
        }
    }
}

impl<'a> Tree<'a> {
    pub fn of(results: &Results, paths: &'a CallPaths<'a>, choice: &'a TreeChoice) -> Result<Self> {
        let mut outliner = Outliner::new(paths);
        let start = choice
            .function
            .map(|text| choose_function(results, paths, &outliner.names, text))
            .transpose()?;
        let is_of_idle_threads =
            start.is_some_and(|start| outliner.names[start] == PathFunction::IDLE);
        if !choice.shows_start_up {
            outliner.leave_out_start_up(&results.binaries);
        }
        let rows = if choice.goes_up {
            outliner.callers(start, choice.min_share)
        } else {
            outliner.top_down(start, choice.min_share)
        };
        Ok(Self {
            rows,
            keys: paths.keys_by_name(results),
            costs: &paths.costs,
            is_of_idle_threads,
            profile: ProfileQuality::of_run(results)?,
            choice,
        })
    }

    fn shown_costs(&self) -> PathCosts {
        if self.is_of_idle_threads {
            self.costs.of_idle_threads()
        } else {
            self.costs.clone()
        }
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

        table_of(&rows, &self.shown_costs(), self.choice.goes_up).to_string()
    }

    fn caveats(&self) -> Vec<String> {
        let of_profile = self.profile.iter();
        let of_profile = of_profile.flat_map(|profile| profile.caveats(Figures::Costs));
        let costs = self.shown_costs();
        of_profile.chain(costs.caveats(costs.evidence)).collect()
    }

    fn details(&self) -> String {
        self.profile.iter().map(ProfileQuality::describe).collect()
    }
}

impl Serialize for Tree<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes: Value = self
            .rows
            .iter()
            .map(|row| row_json(row, &self.keys, self.choice.goes_up, self.costs.spent))
            .collect();
        let mut tree = json!({"nodes": null, "evidence": self.costs.evidence.label(), "paths": self.costs, "profile": self.profile});
        tree["nodes"] = nodes;
        tree.serialize(serializer)
    }
}

/// Going up, a node's self cost is only where paths end, which means nothing.
fn row_json(row: &OutlineRow, keys: &KeysByName, goes_up: bool, spent: Spent) -> Value {
    let mut json =
        json!({"depth": row.depth, format!("inclusive_{}", spent.word()): row.inclusive_cost});
    match row.entry {
        OutlineEntry::Function {
            name,
            is_inlined,
            is_recursive,
        } => {
            json = with_keys(json, keys.of(name));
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
