//! The answer of `lines`: the user's own lines or, if there are none, the costliest functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_schemas::tables::{StackRow, Subset};
use dynoscope_systems::analysis::call_graph::PathFunction;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::tables::Wanted;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{LineCosts, OwnLines, why_no_lines};
use crate::answers::Answer;
use crate::answers::naming::{FunctionKeys, FunctionsByName, with_keys};
use crate::answers::paths::scope::Scope;
use crate::answers::paths::{CallPaths, PathCosts};
use crate::answers::quality::{Figures, ProfileQuality};
use crate::answers::spent::Spent;
use crate::render::{TextTable, paragraph, short_name};
use crate::results::{Functions, Question, Results};

const ONLY_WAITS: &str = "No time was spent on the CPU here; --waiting shows the rest.";

pub struct LineChoice<'a> {
    /// Only what is spent in this function and its callees.
    pub function: Option<&'a str>,
    pub spent: Spent,
    pub top: usize,
    /// Whether the answer is to give the address of each line's function.
    pub has_addresses: bool,
}

pub struct LineListing<'r> {
    lines: OwnLines<'r>,
    /// Each with its self cost.
    functions: Vec<(FunctionKeys<'r>, i64)>,
    by_name: FunctionsByName,
    narrowed_to: Option<FunctionKeys<'r>>,
    /// Present if no source is the user's own.
    why_no_lines: Option<String>,
    /// `None` if no binary was analysed.
    profile: Option<ProfileQuality>,
}

impl LineChoice<'_> {
    pub fn question(&self) -> Question<'static> {
        let more = ["stack_id", "function", "function_address", "self_wait"];
        let columns = [&PathCosts::COLUMNS[..], &more].concat();
        let question = LineCosts::add_to(Question::new())
            .reads_part(Wanted::columns_of::<StackRow>(&columns))
            .and_nothing_else();
        if self.function.is_some() {
            Results::add_recharging(question)
        } else if self.has_addresses {
            question.reads_part(Functions::with_names().only(Subset::ACTIVE_FUNCTIONS))
        } else {
            question
        }
    }
}

impl<'r> LineListing<'r> {
    pub fn of(results: &'r Results, choice: &LineChoice) -> Result<Self> {
        let spent = choice.spent;
        let mut scope = None;
        if let Some(text) = choice.function {
            let mut paths = CallPaths::read_with(results, spent)?;
            paths.leave_out_idle();
            let found = Scope::of(results, &paths, text)?;
            results.narrow_lines(&found.nodes)?;
            scope = Some(found);
        }

        let costs = LineCosts::read(results, spent)?;
        let mut functions = Vec::new();
        if costs.own().next().is_none() {
            functions = costliest_functions(results, spent, scope.as_ref())?;
            functions.truncate(choice.top);
        }
        let why_no_lines = (!costs.has_own_source()).then(|| why_no_lines(results));
        let mut lines = OwnLines::new(costs, PathCosts::read(results, spent)?, choice.top);
        lines.narrowed_to = scope.as_ref().map(|scope| scope.spent);
        let by_name = choice.has_addresses.then(|| FunctionsByName::read(results));
        Ok(Self {
            lines,
            functions,
            by_name: by_name.transpose()?.unwrap_or_default(),
            narrowed_to: scope.map(|scope| scope.function),
            why_no_lines,
            profile: ProfileQuality::of_run(results)?,
        })
    }

    /// Empty unless the lines are narrowed.
    fn heading(&self) -> String {
        let Some((function, spent)) = self.narrowed_to.as_ref().zip(self.lines.narrowed_to) else {
            return String::new();
        };
        let paths = &self.lines.paths;
        let sentence = format!(
            "{} and its callees have {} of the {}.",
            short_name(function.name()),
            paths.share(spent),
            paths.heading()
        );
        paragraph(&sentence) + "\n"
    }

    fn functions_table(&self) -> TextTable {
        let paths = &self.lines.paths;
        let rows = self.functions.iter().map(|(function, cost)| {
            let name = function.name().to_owned();
            [paths.text(*cost), paths.share(*cost), name]
        });
        let table = TextTable::new(&[&paths.heading(), "share", "<function"]);
        table.with_rows(rows).with_short_names("function")
    }
}

/// By self cost, and then in the order of the tree.
fn costliest_functions<'r>(
    results: &'r Results,
    spent: Spent,
    scope: Option<&Scope>,
) -> Result<Vec<(FunctionKeys<'r>, i64)>> {
    let mut spending = Vec::new();
    let mut roots = BTreeMap::new();
    results.for_each(|binary_id, node: StackRow| {
        if node.parent_id.is_none() {
            roots.insert(node.stack_id, node.label);
        }
        let is_in_scope = scope.is_none_or(|scope| scope.nodes[node.stack_id as usize]);
        if is_in_scope && spent.in_node(&node) > 0 {
            let code = node.function_address.filter(|_| node.label.is_none());
            let function = (node.function, code.map(|at| (binary_id.clone(), at)));
            spending.push((node.stack_id, function, spent.in_node(&node)));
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
    let costs = functions.into_iter().map(|((name, code), (cost, _))| {
        let keys = FunctionKeys {
            binary_id: code.as_ref().map(|(id, _)| id.to_string()),
            function_address: code.map(|(_, address)| address.0),
            ..FunctionKeys::named(name)
        };
        (keys, cost)
    });
    Ok(costs.collect())
}

impl Answer for LineListing<'_> {
    fn to_text(&self) -> String {
        let table = if self.lines.is_empty() {
            self.functions_table()
        } else {
            self.lines.table()
        };
        format!("{}{table}", self.heading())
    }

    fn caveats(&self) -> Vec<String> {
        let paths = &self.lines.paths;
        if paths.total() == 0 && paths.total_wait > Some(0) {
            return vec![ONLY_WAITS.to_owned()];
        }
        let of_profile = self.profile.iter().filter(|_| paths.spent == Spent::Cost);
        let of_profile = of_profile.flat_map(|profile| profile.caveats(Figures::Costs));
        let of_lines = self.lines.caveats().into_iter();
        (of_profile.chain(of_lines).chain(self.why_no_lines.clone())).collect()
    }

    fn details(&self) -> String {
        self.profile.iter().map(ProfileQuality::describe).collect()
    }
}

impl Serialize for LineListing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let word = self.lines.paths.spent.word();
        let functions = (self.functions.iter())
            .map(|(function, cost)| with_keys(json!({format!("self_{word}"): cost}), function));
        let narrowed_to = self.narrowed_to.as_ref().map(|function| {
            let inclusive = json!({format!("inclusive_{word}"): self.lines.narrowed_to});
            with_keys(inclusive, function)
        });
        json!({
            "lines": self.lines.to_json(&self.by_name),
            "remainder": self.lines.remainder_json(),
            "functions": functions.collect::<Value>(),
            "narrowed_to": narrowed_to,
            "paths": self.lines.paths,
            "profile": self.profile,
        })
        .serialize(serializer)
    }
}
