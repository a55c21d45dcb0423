//! The answer of `lines`: the user's own lines or, if there are none, the costliest functions.

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{LineCosts, NO_LINES, OwnLines};
use crate::answers::Answer;
use crate::answers::paths::outline::Outliner;
use crate::answers::paths::{CallPaths, PathCosts};
use crate::answers::quality::ProfileQuality;
use crate::render::{ShortNames, TextTable};
use crate::results::{Question, Results};

pub struct LineListing<'r> {
    lines: OwnLines<'r>,
    /// Each with its self cost.
    functions: Vec<(String, i64)>,
    /// `None` if no binary was analysed.
    profile: Option<ProfileQuality>,
}

impl<'r> LineListing<'r> {
    pub fn question() -> Question<'static> {
        LineCosts::add_to(Question::new()).reads_part(CallPaths::without_payers())
    }

    pub fn of(results: &'r Results, top: usize) -> Result<Self> {
        let costs = LineCosts::read(results)?;
        let mut functions = Vec::new();
        let path_costs = if costs.own().next().is_some() {
            PathCosts::read(results)?
        } else {
            let paths = CallPaths::read(results)?;
            let costliest = Outliner::new(&paths).functions().into_iter().take(top);
            functions.extend(costliest.map(|(name, cost)| (name.to_owned(), cost)));
            paths.costs
        };
        Ok(Self {
            lines: OwnLines::new(costs, path_costs, top),
            functions,
            profile: ProfileQuality::of_run(results)?,
        })
    }

    fn functions_table(&self) -> TextTable {
        let paths = &self.lines.paths;
        let names = ShortNames::of(self.functions.iter().map(|(name, _)| name.as_str()));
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

impl Answer for LineListing<'_> {
    fn to_text(&self) -> String {
        let source = self
            .profile
            .as_ref()
            .map(ProfileQuality::describe_source)
            .unwrap_or_default();
        if self.lines.is_empty() {
            format!("{}\n{source}{NO_LINES}", self.functions_table())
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
            .map(|(name, cost)| json!({"demangled": name, "self_cost": cost}));
        json!({
            "lines": self.lines.to_json(),
            "functions": functions.collect::<Value>(),
            "paths": self.lines.paths,
            "profile": self.profile,
        })
        .serialize(serializer)
    }
}
