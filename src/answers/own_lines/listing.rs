//! The answer of `lines`: the user's own lines or, if there are none, the costliest functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_schemas::Evidence;
use dynoscope_schemas::tables::StackRow;
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::tables::Wanted;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{LineCosts, NO_LINES, OwnLines};
use crate::answers::Answer;
use crate::answers::paths::PathCosts;
use crate::answers::quality::ProfileQuality;
use crate::answers::spent::Spent;
use crate::render::{ShortNames, TextTable};
use crate::results::{Question, Results};

pub struct LineListing<'r> {
    lines: OwnLines<'r>,
    /// Each with its self cost.
    functions: Vec<(&'r str, i64)>,
    /// `None` if no binary was analysed.
    profile: Option<ProfileQuality>,
}

impl<'r> LineListing<'r> {
    pub fn question() -> Question<'static> {
        let columns = [
            &PathCosts::COLUMNS[..],
            &["stack_id", "function", "self_wait"],
        ]
        .concat();
        LineCosts::add_to(Question::new())
            .reads_part(Wanted::columns_of::<StackRow>(&columns))
            .and_nothing_else()
    }

    pub fn of(results: &'r Results, top: usize, spent: Spent) -> Result<Self> {
        let costs = LineCosts::read(results, spent)?;
        let mut functions = Vec::new();
        if costs.own().next().is_none() {
            functions = costliest_functions(results, spent)?;
            functions.truncate(top);
        }
        Ok(Self {
            lines: OwnLines::new(costs, PathCosts::read(results, spent)?, top),
            functions,
            profile: ProfileQuality::of_run(results)?,
        })
    }

    fn functions_table(&self) -> TextTable {
        let paths = &self.lines.paths;
        let names = ShortNames::of(self.functions.iter().map(|(name, _)| *name));
        let mut table = TextTable::new(&[&paths.heading(), "share", "<function"]);
        for (name, cost) in &self.functions {
            table.row([
                paths.text(*cost),
                paths.share(*cost),
                names.get(name).to_owned(),
            ]);
        }
        table
    }
}

/// By self cost, and then in the order of the tree.
fn costliest_functions(results: &Results, spent: Spent) -> Result<Vec<(&str, i64)>> {
    let mut spending = Vec::new();
    let mut roots = BTreeMap::new();
    results.for_each(|_, node: StackRow| {
        if node.parent_id.is_none() {
            roots.insert(node.stack_id, node.label);
        }
        if spent.in_node(&node) > 0 {
            spending.push((node.stack_id, node.function, spent.in_node(&node)));
        }
    })?;

    let mut by_name = FxHashMap::default();
    for (id, function, amount) in spending {
        // The nodes are numbered depth first.
        let root = roots.range(..=id).next_back();
        if root.is_none_or(|(_, label)| *label != Some(PathFunction::IDLE)) {
            let (sum, _first_node) = by_name.entry(function).or_insert((0, id));
            add_to(sum, amount);
        }
    }
    let mut functions: Vec<_> = by_name.into_iter().collect();
    functions.sort_unstable_by_key(|(_, (cost, first_node))| (Reverse(*cost), *first_node));
    let costs = functions.into_iter().map(|(name, (cost, _))| (name, cost));
    Ok(costs.collect())
}

impl Answer for LineListing<'_> {
    fn to_text(&self) -> String {
        let source = self
            .profile
            .as_ref()
            .map(ProfileQuality::describe_source)
            .unwrap_or_default();
        if self.lines.is_empty() {
            let mut remark = self.lines.paths.describe(Evidence::Recorded);
            if !self.lines.costs.lines.iter().any(|line| line.row.is_own) {
                remark += NO_LINES;
            }
            format!("{}\n{source}{remark}", self.functions_table())
        } else {
            format!("{}\n{source}{}", self.lines.table(), self.lines.caveats())
        }
    }
}

impl Serialize for LineListing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let functions = self
            .functions
            .iter()
            .map(|(name, cost)| json!({"demangled": name, format!("self_{}", self.lines.paths.spent.word()): cost}));
        json!({
            "lines": self.lines.to_json(),
            "functions": functions.collect::<Value>(),
            "paths": self.lines.paths,
            "profile": self.profile,
        })
        .serialize(serializer)
    }
}
