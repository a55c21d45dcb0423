//! `stats` without `--bolt`: what was executed.

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::{Address, Counter, Counters};
use dynoscope_systems::analysis::dyno::{self, FunctionCounters, Ranking, Totals};
use dynoscope_systems::analysis::opcodes::Histogram;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::gap::BoltGap;
use serde_json::{Value, json};

use super::json;
use super::selection::{Scale, ranking};
use crate::args::StatsArgs;
use crate::console::Console;
use crate::render::quality::ProfileQuality;
use crate::render::{TextTable, counters_json, number, number_or_unknown, percent};

pub const DEFAULT_TOP: usize = 20;

struct TrueStats<'a> {
    binary: &'a Binary,
    quality: ProfileQuality,
    scale: Scale,
    /// Already scaled, unlike the rest.
    totals: Counters,
    ranking: Ranking,
    ranked: Vec<FunctionCounters<'a>>,
    histogram: Option<&'a Histogram>,
    gap: Option<BoltGap>,
}

pub fn print(args: &StatsArgs, world: &World, console: &Console) -> Result<()> {
    let binary = world.resource::<Binary>();
    let scale = Scale(args.scale);
    let functions = dyno::by_function(world);
    let ranking = ranking(args, Counter::ALL, DEFAULT_TOP);

    let stats = TrueStats {
        binary,
        quality: ProfileQuality::of(world),
        scale,
        totals: scale.counters(world.resource::<Totals>()),
        histogram: args.opcodes.map(|_| world.resource()),
        gap: args
            .bolt_gap
            .then(|| BoltGap::between(&functions, world.resource(), binary)),
        ranked: ranking.apply(functions, |function| *function),
        ranking,
    };

    if console.json {
        console.print_json(&stats.to_json())
    } else {
        console.print(&stats.to_text())
    }
}

impl TrueStats<'_> {
    fn to_json(&self) -> Value {
        let mut stats = json!({
            "view": "true",
            "counters": counters_json(self.quality.known(&self.totals)),
            "scale": self.scale.0,
            "profile": self.quality,
        });
        if !self.ranking.keys.is_empty() {
            stats["functions"] = json::functions(
                &self.ranked,
                self.binary,
                self.scale,
                self.quality.has_mispredicts,
            );
        }
        if let Some(histogram) = self.histogram {
            stats["opcodes"] = json::opcodes(histogram, self.scale);
        }
        if let Some(gap) = &self.gap {
            stats["bolt_gap"] = self.gap_json(gap);
        }
        stats
    }

    fn gap_json(&self, gap: &BoltGap) -> Value {
        let mut functions = Vec::new();
        for function in &gap.left_out {
            functions.push(json!({
                "name": self.binary.name(function.id),
                "instructions": self.scale.count(function.instructions),
                "reason": function.reason,
            }));
        }
        Value::Array(functions)
    }

    fn to_text(&self) -> String {
        let mut text = format!("{}\n{}", self.quality.describe(), self.totals_table());
        if !self.ranking.keys.is_empty() {
            text += &format!("\n{}", self.functions_table());
        }
        if let Some(histogram) = self.histogram {
            text += &format!("\n{}", self.opcodes_table(histogram));
        }
        if let Some(gap) = &self.gap {
            text += &format!("\n{}{}", self.gap_sentences(gap), self.gap_table(gap));
        }
        text
    }

    fn totals_table(&self) -> TextTable {
        let mut table = TextTable::new(&[&self.quality.label("count"), "<counter"]);
        for (counter, total) in self.quality.known(&self.totals).iter() {
            table.row([number_or_unknown(total), counter.label().to_owned()]);
        }
        table
    }

    fn functions_table(&self) -> TextTable {
        let keys = &self.ranking.keys;
        let mut headings: Vec<&str> = keys.iter().map(|key| key.label()).collect();
        headings.push("<function");

        let mut table = TextTable::new(&headings);
        for FunctionCounters { id, counters } in &self.ranked {
            let scaled = self.scale.counters(counters);
            let known = self.quality.known(&scaled);
            let mut cells: Vec<_> = keys
                .iter()
                .map(|key| number_or_unknown(known.get(*key)))
                .collect();
            cells.push(self.binary.demangled(*id).into_owned());
            table.row(cells);
        }
        table
    }

    /// An opcode's first place shares its row. The others get a row each.
    fn opcodes_table(&self, histogram: &Histogram) -> TextTable {
        let mut table = TextTable::new(&["<opcode", "executions", "share", "of which", "<at"]);
        for opcode in histogram.ranked() {
            let mut cells = vec![
                opcode.mnemonic.to_owned(),
                self.number(opcode.executions),
                self.share(opcode.executions),
            ];
            if opcode.places.is_empty() {
                table.row(cells);
                continue;
            }
            for place in &opcode.places {
                cells.push(self.number(place.executions));
                cells.push(self.function_and_offset(place.address));
                table.row(cells);
                cells = vec![String::new(); 3];
            }
        }
        table
    }

    fn gap_sentences(&self, gap: &BoltGap) -> String {
        let missing = gap.instructions_left_out();
        format!(
            "BOLT counts {} instructions. It leaves out {} ({}) in {} functions;\n\
             its counting conventions make up the rest of the difference.\n",
            self.number(gap.instructions_counted),
            self.number(missing),
            self.share(missing),
            number(gap.left_out.len())
        )
    }

    fn gap_table(&self, gap: &BoltGap) -> TextTable {
        let mut table = TextTable::new(&["instructions", "share", "<function", "<why"]);
        for function in gap.left_out.iter().take(self.ranking.top) {
            table.row([
                self.number(function.instructions),
                self.share(function.instructions),
                self.binary.demangled(function.id).into_owned(),
                function.reason.to_owned(),
            ]);
        }
        table
    }

    fn number(&self, count: i64) -> String {
        number(self.scale.count(count))
    }

    fn share(&self, instructions: i64) -> String {
        let total = self.totals[Counter::Instructions];
        percent(self.scale.count(instructions), total)
    }

    fn function_and_offset(&self, address: Address) -> String {
        let Some(function) = self.binary.function_at(address) else {
            return String::new();
        };
        let name = self.binary.demangled(function.id);
        format!("{name}+{:#x}", address - function.address)
    }
}
