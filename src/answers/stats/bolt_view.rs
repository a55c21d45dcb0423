//! `stats --bolt`: the counts and the text of `llvm-bolt -dyno-stats`.

use anyhow::{Result, bail};
use dynoscope_schemas::{Counter, KnownCounters};
use dynoscope_systems::analysis::opcodes::Opcode;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::text;
use dynoscope_systems::bolt::view::{self, BoltFunction, BoltView, WantOpcodes};
use dynoscope_systems::core::{Engine, Finished};
use serde::Serialize;
use serde_json::Value;

use super::ranking::{OpcodeCount, OpcodePlace, RankedFunction, StatsOptions};
use crate::answers::Answer;
use crate::answers::naming::FunctionKeys;
use crate::render::{clean_lines, counters_json};

/// How many functions llvm-bolt ranks.
const DEFAULT_TOP: usize = 100;

#[derive(Serialize)]
pub struct BoltStats {
    view: &'static str,
    counters: Value,
    scale: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<RankedFunction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opcodes: Option<Vec<OpcodeCount>>,
    #[serde(skip)]
    lines: Vec<String>,
}

impl BoltStats {
    pub fn configure(engine: &mut Engine, options: &StatsOptions) {
        engine.require(view::plugin);
        if let Some(places) = options.opcode_places {
            engine.insert_resource(WantOpcodes(places));
        }
    }

    pub fn of(world: &Finished, options: &StatsOptions) -> Result<Self> {
        let binary = world.get::<Binary>();
        let view = world.get::<BoltView>();
        let counters: Vec<Counter> = text::labels(binary)
            .iter()
            .map(|(counter, _)| *counter)
            .collect();
        let keys = options.keys(&counters);
        refuse_foreign_counters(&keys)?;
        let functions = view.functions.iter().map(|function| {
            (
                function,
                binary.function(function.id).address,
                &function.counters,
            )
        });
        let ranked = options.rank(
            functions.collect(),
            &keys,
            options.top.unwrap_or(DEFAULT_TOP),
        );

        let mut lines = text::coverage(binary, view);
        if !keys.is_empty() {
            lines.extend(text::ranking(binary, &ranked, &keys, options.scale));
        }
        lines.extend(text::tables(
            binary,
            &view.totals,
            &view.totals,
            options.scale,
        ));
        lines.extend(text::opcodes(binary, view, options.scale));

        let totals = counters
            .iter()
            .map(|counter| (counter.label(), options.scaled(view.totals[*counter])));
        let functions = ranked
            .iter()
            .map(|function| ranked_function(binary, function, options));
        let opcodes = view
            .opcodes
            .as_ref()
            .map(|histogram| histogram.ranked().into_iter());
        Ok(Self {
            view: "bolt",
            counters: totals.collect(),
            scale: options.scale,
            functions: (!keys.is_empty()).then(|| functions.collect()),
            opcodes: opcodes.map(|opcodes| {
                opcodes
                    .map(|opcode| opcode_count(binary, opcode, options))
                    .collect()
            }),
            lines,
        })
    }
}

impl Answer for BoltStats {
    fn to_text(&self) -> String {
        clean_lines(&self.lines)
    }
}

fn refuse_foreign_counters(keys: &[Counter]) -> Result<()> {
    for key in keys {
        if text::LABELS.iter().all(|(counter, _)| counter != key) {
            let label = key.label();
            bail!("BOLT has no counter `{label}`; sort by another, or drop --bolt");
        }
    }
    Ok(())
}

fn ranked_function(
    binary: &Binary,
    function: &BoltFunction,
    options: &StatsOptions,
) -> RankedFunction {
    let counters = &options.scaled_counters(&function.counters);
    RankedFunction {
        name: binary.name(function.id).into_owned(),
        keys: FunctionKeys::in_binary(binary, binary.function(function.id).address),
        address: binary.function(function.id).address.0,
        counters: counters_json(KnownCounters {
            counters,
            has_mispredicts: true,
            has_zeros: true,
        }),
    }
}

fn opcode_count(binary: &Binary, opcode: &Opcode, options: &StatsOptions) -> OpcodeCount {
    let places = opcode.places.iter().map(|place| OpcodePlace {
        function: FunctionKeys::in_binary(binary, place.address),
        address: place.address.0,
        executions: options.scaled(place.executions),
    });
    OpcodeCount {
        mnemonic: opcode.mnemonic.to_owned(),
        executions: options.scaled(opcode.executions),
        places: places.collect(),
    }
}
