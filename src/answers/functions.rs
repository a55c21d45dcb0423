//! The functions that ran, or those that did not.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_schemas::tables::{FunctionRow, Subset};
use dynoscope_schemas::{Evidence, FunctionKind, FunctionState};
use dynoscope_systems::core::Error;
use dynoscope_systems::core::diagnostics::plural;
use rayon::prelude::*;
use regex::Regex;
use serde::Serialize;

use super::Answer;
use super::naming::FunctionKeys;
use super::quality::{Figures, ProfileQuality};
use crate::render::{SampleColumns, ShortNames, TextTable, number, number_or_unknown, percent};
use crate::results::{AnalyzedBinary, FunctionExt, Functions, Question, Results};

pub struct FunctionChoice<'a> {
    /// Of a mangled or demangled name.
    pub filter: Option<&'a Regex>,
    pub is_unexecuted: bool,
    pub top: usize,
    /// Whether the answer is to give each function's instructions.
    pub has_instructions: bool,
}

#[derive(Serialize)]
pub struct FunctionList<'a> {
    functions: Vec<ListedFunction<'a>>,
    functions_run: i64,
    functions_total: i64,
    inclusive_evidence: &'static str,
    profile: ProfileQuality,
    /// How many functions there were to list, before `top`.
    matches: usize,
    #[serde(skip)]
    choice: &'a FunctionChoice<'a>,
}

#[derive(Serialize)]
struct ListedFunction<'a> {
    name: &'a str,
    #[serde(flatten)]
    keys: FunctionKeys<'a>,
    address: u64,
    size: i64,
    state: &'static str,
    hit_count: Option<i64>,
    instructions: Option<i64>,
    samples: Option<i64>,
    self_cost: Option<i64>,
    inclusive_cost: Option<i64>,
}

impl FunctionChoice<'_> {
    pub fn question(&self) -> Question<'static> {
        let mut wanted = Functions::with_inclusive_costs();
        if !self.is_unexecuted {
            wanted = wanted.only(Subset::ACTIVE_FUNCTIONS);
        }
        if !self.has_instructions {
            wanted = wanted.without(Functions::counter_columns());
        }
        Question::new().reads_part(wanted)
    }

    fn includes(&self, function: &FunctionRow) -> bool {
        let is_wanted = if self.is_unexecuted {
            function.kind == FunctionKind::Function
                && matches!(
                    function.state,
                    FunctionState::NeverRan | FunctionState::NotSeen
                )
        } else {
            function.kind != FunctionKind::ColdPart && function.has_run()
        };
        let matches = |filter: &Regex| {
            filter.is_match(&function.name) || filter.is_match(&function.plain_name())
        };
        is_wanted && self.filter.is_none_or(matches)
    }
}

impl<'a> FunctionList<'a> {
    /// The most entered first or, where that is unknown, the most costly.
    pub fn of(
        results: &Results,
        functions: &'a Functions,
        choice: &'a FunctionChoice,
    ) -> Result<Self> {
        let mut found: Vec<&FunctionRow> = functions
            .rows
            .par_iter()
            .filter(|row| choice.includes(row))
            .collect();
        found.sort_by_key(|row| {
            Reverse((
                row.hit_count,
                row.self_cost.filter(|_| row.hit_count.is_none()),
            ))
        });

        let facts = results.facts()?;
        let binary = facts.binary(functions.binary);
        let with_rows = functions
            .rows
            .iter()
            .filter(|row| row.kind == FunctionKind::Function);
        if choice.is_unexecuted && Some(with_rows.count() as i64) < binary.functions {
            let cause = "it lacks most of the functions that no sample hit";
            let remedy = format!(
                "give {} -p {}",
                functions.binary.path,
                results.origin().display()
            );
            return Err(Error::in_file(results.origin(), cause, remedy).into());
        }
        let uncounted = || results.disagreement("`binaries` does not count the functions");
        Ok(Self {
            matches: found.len(),
            functions: found
                .into_par_iter()
                .take(choice.top)
                .map(|row| ListedFunction::of(functions.binary, row))
                .collect(),
            functions_run: binary.functions_run.ok_or_else(uncounted)?,
            functions_total: binary.functions.ok_or_else(uncounted)?,
            inclusive_evidence: functions.inclusive_evidence().label(),
            profile: ProfileQuality::of_binary_alone(&facts, functions.binary),
            choice,
        })
    }

    fn inclusive_heading(&self) -> &'static str {
        if self.inclusive_evidence == Evidence::Estimated.label() {
            "inclusive (estimated)"
        } else {
            "inclusive"
        }
    }

    /// Each function with its short name.
    fn rows(&self) -> impl Iterator<Item = (&ListedFunction<'_>, String)> {
        let names = ShortNames::of(self.functions.iter().map(|function| function.keys.name()));
        self.functions
            .iter()
            .map(move |function| (function, names.get(function.keys.name()).to_owned()))
    }

    fn hits_table(&self) -> TextTable {
        let hits = self.profile.label("hits");
        let mut table =
            TextTable::new(&[&hits, "self cost", self.inclusive_heading(), "<function"]);
        for (function, name) in self.rows() {
            table.row([
                number_or_unknown(function.hit_count),
                number_or_unknown(function.self_cost),
                number_or_unknown(function.inclusive_cost),
                name,
            ]);
        }
        table
    }

    fn samples_table(&self, columns: &SampleColumns) -> TextTable {
        let mut table = columns.table(&[self.inclusive_heading(), "<function"]);
        for (function, name) in self.rows() {
            let share = function
                .inclusive_cost
                .map(|cost| percent(cost, columns.whole_cost));
            table.row(columns.row(
                function.self_cost,
                function.samples,
                [share.unwrap_or_default(), name],
            ));
        }
        table
    }

    fn sizes_table(&self) -> TextTable {
        let heading = if self.profile.estimated {
            "<function (not seen)"
        } else {
            "<function (never ran)"
        };
        let mut table = TextTable::new(&["bytes", heading]);
        for (function, name) in self.rows() {
            table.row([number(function.size), name]);
        }
        table
    }

    fn tally_sentence(&self) -> String {
        let verb = if self.profile.estimated {
            "were seen"
        } else {
            "ran"
        };
        let share = percent(self.functions_run, self.functions_total);
        format!(
            "{} of {} functions {verb} ({share})",
            number(self.functions_run),
            number(self.functions_total)
        )
    }
}

impl Answer for FunctionList<'_> {
    fn to_text(&self) -> String {
        let table = if self.choice.is_unexecuted {
            self.sizes_table()
        } else if let Some(columns) = self.profile.instead_of_counts() {
            self.samples_table(columns)
        } else {
            self.hits_table()
        };

        let mut footer = self.tally_sentence();
        if self.choice.filter.is_some() {
            footer += &format!("; the filter matches {}", plural(self.matches, "function"));
        }
        format!("{table}\n{footer}.\n")
    }

    fn caveats(&self) -> Vec<String> {
        self.profile.caveats_of_binary(Figures::Both)
    }

    fn details(&self) -> String {
        self.profile.describe()
    }
}

impl<'a> ListedFunction<'a> {
    fn of(binary: &AnalyzedBinary, row: &'a FunctionRow) -> Self {
        Self {
            name: &row.name,
            keys: FunctionKeys::of(binary, row),
            address: row.address.0,
            size: row.size,
            state: row.state.label(),
            hit_count: row.hit_count,
            instructions: row.instructions(),
            samples: row.samples,
            self_cost: row.self_cost,
            inclusive_cost: row.inclusive_cost,
        }
    }
}
