//! The dyno stats: what was executed.

pub mod bolt_view;
mod ranking;
mod text;

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_schemas::tables::{
    DynoStatRow, FunctionRow, InstructionRow, OpcodeRow, SkippedRow, Subset,
};
use dynoscope_schemas::{Address, Counter};
use dynoscope_systems::bolt::view::BoltView;
use dynoscope_systems::resolve::Spending;
use dynoscope_systems::run::focus;
use dynoscope_systems::tables::Wanted;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use self::ranking::{OpcodeCount, OpcodePlace, RankedFunction};
pub use self::ranking::{SortKey, StatsOptions};
use super::naming::FunctionKeys;
use super::quality::ProfileQuality;
use super::totals;
use crate::render::counters_json;
use crate::results::{AnalyzedBinary, FunctionExt, Functions, Question, Results, spending_in};

const DEFAULT_TOP: usize = 20;

/// Every count is scaled.
#[derive(Serialize)]
pub struct Stats<'r> {
    view: &'static str,
    counters: Value,
    scale: i64,
    profile: ProfileQuality,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<RankedFunction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opcodes: Option<Vec<OpcodeCount>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bolt_gap: Option<BoltGap>,
    /// In place of counts, if the profile tells none.
    #[serde(skip_serializing_if = "Option::is_none")]
    costliest: Option<Vec<CostlyFunction>>,
    #[serde(skip)]
    keys: Vec<Counter>,
    #[serde(skip)]
    top: usize,
    #[serde(skip)]
    instructions: i64,
    #[serde(skip)]
    spending: Spending,
    /// None, unless something is said of functions.
    #[serde(skip)]
    active: Functions<'r>,
}

#[derive(Serialize)]
struct CostlyFunction {
    #[serde(flatten)]
    keys: FunctionKeys<'static>,
    self_cost: Option<i64>,
    samples: Option<i64>,
}

/// The functions that ran, and of which BOLT counts nothing.
#[derive(Serialize)]
#[serde(transparent)]
struct BoltGap {
    /// The hottest first.
    left_out: Vec<LeftOutFunction>,
    /// BOLT's own total.
    #[serde(skip)]
    instructions_counted: i64,
}

#[derive(Serialize)]
struct LeftOutFunction {
    name: String,
    instructions: i64,
    reason: String,
    #[serde(flatten)]
    keys: FunctionKeys<'static>,
}

pub fn question(options: &StatsOptions) -> Question<'static> {
    let needs_counts = !options.sort_by.is_empty() || options.shows_bolt_gap;
    let functions = if needs_counts {
        Functions::with_counts()
    } else {
        Functions::with_names()
    };
    let mut question = Question::new()
        .reads::<DynoStatRow>()
        .reads_part(functions.only(Subset::ACTIVE_FUNCTIONS));
    if let Some(places) = options.opcode_places {
        question = question.reads::<OpcodeRow>();
        if places > 1 {
            question = question
                .reads_part(Wanted::columns_of::<InstructionRow>(&[
                    "address",
                    "mnemonic",
                    "executions",
                ]))
                .configures(move |engine, _| focus::on_hottest_places(engine, places));
        }
    }
    if options.shows_bolt_gap {
        question = question.reads::<SkippedRow>();
    }
    question
}

impl<'r> Stats<'r> {
    pub fn of(
        results: &'r Results,
        binary: &'r AnalyzedBinary,
        options: &StatsOptions,
    ) -> Result<Self> {
        let facts = results.facts()?;
        let profile = ProfileQuality::of_binary_alone(&facts, binary);
        let totals = options.scaled_counters(&totals(results, binary)?);
        let keys = options.keys(Counter::ALL);
        let names_functions = !keys.is_empty()
            || !profile.counts_executions
            || options.opcode_places > Some(0)
            || options.shows_bolt_gap;
        let mut active = Functions {
            binary,
            rows: Vec::new(),
        };
        if names_functions {
            active = Functions::read(results, binary)?;
        }

        let top = options.top.unwrap_or(DEFAULT_TOP);
        Ok(Self {
            view: "true",
            counters: counters_json(profile.known(&totals)),
            scale: options.scale,
            functions: (!keys.is_empty()).then(|| rank(&active, &keys, top, options, &profile)),
            opcodes: options
                .opcode_places
                .map(|places| opcodes(results, &active, places, options))
                .transpose()?,
            bolt_gap: options
                .shows_bolt_gap
                .then(|| BoltGap::of(results, &active, options))
                .transpose()?,
            costliest: profile.instead_of_counts().map(|_| costliest(&active, top)),
            profile,
            keys,
            top,
            instructions: totals[Counter::Instructions],
            spending: spending_in(facts.binary(binary)),
            active,
        })
    }
}

fn costliest(functions: &Functions, top: usize) -> Vec<CostlyFunction> {
    let rows = functions.costliest().into_iter().take(top);
    let describe = |row: &FunctionRow| CostlyFunction {
        keys: FunctionKeys::of(functions.binary, row),
        self_cost: row.self_cost,
        samples: row.samples,
    };
    rows.map(describe).collect()
}

fn rank(
    functions: &Functions,
    keys: &[Counter],
    top: usize,
    options: &StatsOptions,
    profile: &ProfileQuality,
) -> Vec<RankedFunction> {
    let counted = functions.rows.iter().filter_map(|row| {
        let counters = row.counts()?;
        Some(((row, counters), row.address, counters))
    });
    let describe = |(row, counters): (&FunctionRow, _)| RankedFunction {
        name: row.name.to_string(),
        keys: FunctionKeys::of(functions.binary, row),
        address: row.address.0,
        counters: counters_json(profile.known(&options.scaled_counters(counters))),
    };
    options
        .rank(counted.collect(), keys, top)
        .into_iter()
        .map(describe)
        .collect()
}

/// The most executed first, each with its hottest places.
fn opcodes(
    results: &Results,
    functions: &Functions,
    places: usize,
    options: &StatsOptions,
) -> Result<Vec<OpcodeCount>> {
    let binary = functions.binary;
    let mut rows: Vec<OpcodeRow> = results.rows(binary)?;
    rows.sort_by_key(|row| (Reverse(row.executions), row.mnemonic));

    let mut hottest: FxHashMap<&str, Vec<(Reverse<i64>, Address)>> = FxHashMap::default();
    if places > 1 {
        results.for_each(|binary_id, row: InstructionRow| {
            if let Some(executions @ 1..) = row.executions
                && *binary_id == binary.id
            {
                let known = hottest.entry(row.mnemonic).or_default();
                let place = (Reverse(executions), row.address);
                known.insert(known.partition_point(|hotter| *hotter < place), place);
                known.truncate(places);
            }
        })?;
    } else if places == 1 {
        hottest.extend(rows.iter().map(|row| {
            (
                row.mnemonic,
                vec![(Reverse(row.hottest_executions), row.hottest_address)],
            )
        }));
    }

    let mut opcodes = Vec::new();
    for row in rows {
        let places = hottest.remove(row.mnemonic).unwrap_or_default().into_iter();
        let places = places.map(|(Reverse(executions), address)| OpcodePlace {
            function: FunctionKeys::at(functions, Some(address)),
            address: address.0,
            executions: options.scaled(executions),
        });
        opcodes.push(OpcodeCount {
            mnemonic: row.mnemonic.to_owned(),
            executions: options.scaled(row.executions),
            places: places.collect(),
        });
    }
    Ok(opcodes)
}

impl BoltGap {
    /// The results must be fresh, since no table has BOLT's counts.
    fn of(results: &Results, functions: &Functions, options: &StatsOptions) -> Result<Self> {
        let mut left_out = Vec::new();
        for skipped in results.rows::<SkippedRow>(functions.binary)? {
            if let Some(function) = functions.starting_at(skipped.address)
                && let Some(instructions @ 1..) = function.instructions()
            {
                left_out.push(LeftOutFunction {
                    name: function.name.to_string(),
                    instructions: options.scaled(instructions),
                    reason: skipped.reason.to_owned(),
                    keys: FunctionKeys::of(functions.binary, function),
                });
            }
        }
        left_out.sort_by_key(|function| Reverse(function.instructions));

        let counted = results.products[0].get::<BoltView>().totals[Counter::Instructions];
        Ok(Self {
            left_out,
            instructions_counted: options.scaled(counted),
        })
    }
}
