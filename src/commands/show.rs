//! `dynoscope show`: one function as annotated code, as a graph for Graphviz, or as JSON.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Result, bail};
use bevy_ecs::prelude::World;
use dynoscope_schemas::{
    Address, Block, BlockCounts, Blocks, Counter, DynoStats, Edge, EdgeKind, Edges, Evidence,
    Executions, Flow, Function, FunctionId, FunctionKind, Hits, Instruction, Instructions,
};
use dynoscope_systems::analysis::calls::{self, Call, Calls};
use dynoscope_systems::analysis::dyno::{self, Totals};
use dynoscope_systems::analysis::loops;
use dynoscope_systems::analysis::source::{self, SourceFrame, SourceLines};
use dynoscope_systems::binary::{Binary, FunctionEntities};
use dynoscope_systems::cfg::DecodeOptions;
use dynoscope_systems::count::instructions;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::cli::Console;
use crate::cli::args::ShowArgs;
use crate::render::quality::ProfileQuality;
use crate::render::{FAINT, HEADING, HOT, Table, WARNING, clean, known, number, paint, percent};

const LISTED: usize = 20;
const HEAT_WIDTH: usize = 8;

pub fn run(args: &ShowArgs, console: &Console) -> Result<()> {
    let world = console.analyze(&args.inputs.request(console), |engine, binary| {
        let function = find(binary, &args.function)?;
        engine
            .insert_resource(DecodeOptions::Also(function))
            .needs::<Calls>()
            .require(dyno::plugin)
            .require(instructions::plugin)
            .require(loops::plugin);
        Ok(())
    })?;
    let view = View::new(world);
    match (args.dot, console.json) {
        (true, _) => console.print(&view.dot()),
        (_, true) => console.print_json(&view.json()),
        _ => console.print(&view.text()),
    }
}

/// The closest kind of match that any function has must be one function's alone.
fn find(binary: &Binary, wanted: &str) -> Result<FunctionId> {
    let is_named = |it: &Function| {
        binary.name(it.id) == wanted || binary.aliases(it.id).any(|alias| alias == wanted)
    };
    let is_demangled = |it: &Function| {
        binary
            .demangled(it.id)
            .strip_prefix(wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    let address = u64::from_str_radix(wanted.strip_prefix("0x").unwrap_or(wanted), 16)
        .ok()
        .map(Address);
    let holds_address = |it: &Function| address.is_some_and(|address| it.contains(address));
    let has_part = |it: &Function| {
        it.kind != FunctionKind::ColdPart
            && (binary.name(it.id).contains(wanted) || binary.demangled(it.id).contains(wanted))
    };
    let tests: [&(dyn Fn(&Function) -> bool + Sync); 5] = [
        &|it| wanted.starts_with("0x") && holds_address(it),
        &is_named,
        &is_demangled,
        &has_part,
        &holds_address,
    ];
    for test in tests {
        let mut found: Vec<FunctionId> = binary
            .functions()
            .par_iter()
            .filter(|function| test(function))
            .map(|function| function.owner)
            .collect();
        found.sort_unstable();
        found.dedup();
        let line = |id: &FunctionId| {
            format!(
                "\n{}  {}",
                binary.function(*id).address,
                clean(&binary.demangled(*id))
            )
        };
        match found[..] {
            [] => {}
            [only] => return Ok(only),
            _ => bail!(
                "`{wanted}` matches {} functions; give more of the name, or an address:{}",
                found.len(),
                found.iter().take(LISTED).map(line).collect::<String>()
            ),
        }
    }
    bail!(
        "{}: no function matches `{wanted}`; `dynoscope functions` lists them",
        binary.path().display()
    )
}

struct View<'a> {
    world: &'a World,
    binary: &'a Binary,
    function: &'a Function,
    hits: Hits,
    executed: Option<i64>,
    blocks: Vec<(&'a Block, &'a BlockCounts)>,
    code: Vec<(&'a Instruction, &'a Executions)>,
    edges: &'a Edges,
    calls: Vec<Call>,
    loops: &'a loops::Loops,
    /// Count and site, the most frequent first.
    callers: Vec<(Reverse<i64>, Address)>,
    sources: Option<SourceLines>,
}

impl<'a> View<'a> {
    fn new(world: &'a mut World) -> Self {
        let DecodeOptions::Also(id) = *world.resource::<DecodeOptions>() else {
            unreachable!()
        };
        let address = world.resource::<Binary>().function(id).address;
        let callers = world
            .run_system_cached_with(calls::calls_to, address)
            .unwrap_or_default()
            .iter()
            .map(|call| (Reverse(call.executions), call.address))
            .collect();
        let sources = world
            .run_system_cached_with(source::lines_of, vec![id])
            .unwrap_or_default()
            .remove(&id);
        let world = &*world;
        let (binary, entity) = (
            world.resource::<Binary>(),
            world.entity(world.resource::<FunctionEntities>().get(id)),
        );
        let (function, hits, stats, blocks, code, edges, loops) = entity.components::<(
            &Function,
            &Hits,
            &DynoStats,
            &Blocks,
            &Instructions,
            &Edges,
            &loops::Loops,
        )>();
        Self {
            hits: *hits,
            executed: stats.get().map(|counters| counters[Counter::Instructions]),
            blocks: blocks
                .iter()
                .map(|block| world.entity(block).components::<(&Block, &BlockCounts)>())
                .collect(),
            code: code
                .iter()
                .map(|instruction| {
                    world
                        .entity(instruction)
                        .components::<(&Instruction, &Executions)>()
                })
                .collect(),
            sources: sources,
            world,
            binary,
            function,
            edges,
            calls: entity.components::<&Calls>().to_vec(),
            loops,
            callers,
        }
    }

    fn frame(&self, address: Address) -> Option<&SourceFrame> {
        self.sources
            .as_ref()?
            .at(address)?
            .frames
            .first()
            .filter(|frame| frame.line().is_some())
    }

    fn name_at(&self, address: Option<Address>) -> String {
        let function = address.and_then(|address| self.binary.function_at(address));
        function.map_or("[outside the binary]".to_owned(), |function| {
            self.binary.demangled(function.id).into_owned()
        })
    }

    fn hottest(&self) -> i64 {
        self.blocks
            .iter()
            .map(|(_, counts)| counts.executions)
            .max()
            .unwrap_or(0)
            .max(1)
    }

    /// What to say beside an instruction, and on lines below it.
    fn notes(&self, number_of_block: usize, at: usize) -> (String, Vec<String>) {
        let ((block, counts), (instruction, executions)) =
            (self.blocks[number_of_block], self.code[at]);
        let total = executions.get().unwrap_or(0);
        let calls = self
            .calls
            .iter()
            .filter(|call| call.address == instruction.address() && call.executions > 0);
        let mut targets: Vec<_> = calls
            .map(|call| {
                (
                    Reverse(call.executions),
                    call.mispredicts,
                    self.name_at(call.callee.here()),
                )
            })
            .collect();
        let edges = self
            .edges
            .leaving(number_of_block)
            .iter()
            .filter(|_| at + 1 == block.instructions().end);
        let cases = edges.clone().filter(|edge| {
            matches!(edge.kind, EdgeKind::JumpTable | EdgeKind::Observed) && edge.executions > 0
        });
        targets.extend(cases.map(|edge| {
            (
                Reverse(edge.executions),
                edge.mispredicts,
                self.blocks[edge.to as usize].0.address.to_string(),
            )
        }));
        targets.sort();
        let missed = |count: i64| {
            if count > 0 {
                format!(", {} mispredicted", percent(count, total))
            } else {
                String::new()
            }
        };
        let callee = instruction.target().filter(|target| {
            instruction.flow().is_call()
                || self
                    .binary
                    .function_at(*target)
                    .is_none_or(|it| it.owner != self.function.id)
        });
        let mut beside: Vec<String> = callee
            .map(|callee| self.name_at(Some(callee)))
            .into_iter()
            .collect();
        if instruction.flow() == Flow::Conditional && total > 0 {
            let mispredicts = edges
                .map(|edge| edge.mispredicts)
                .chain(targets.iter().map(|target| target.1))
                .fold(0, i64::saturating_add);
            beside.push(format!(
                "{} taken{}",
                percent(counts.taken, total),
                missed(mispredicts)
            ));
        }
        let below = targets
            .iter()
            .filter(|_| instruction.target().is_none())
            .take(LISTED);
        (
            beside.join("; "),
            below
                .map(|(count, mispredicts, name)| {
                    format!(
                        "-> {name}: {} ({}{})",
                        number(count.0),
                        percent(count.0, total),
                        missed(*mispredicts)
                    )
                })
                .collect(),
        )
    }

    fn text(&self) -> String {
        let (function, quality) = (self.function, ProfileQuality::of(self.world));
        let share = self.executed.map(|own| {
            format!(
                " ({} of the binary's)",
                percent(own, self.world.resource::<Totals>()[Counter::Instructions])
            )
        });
        let (name, state) = (
            paint(HEADING, &clean(&self.binary.demangled(function.id))),
            self.hits.state.label().replace('_', " "),
        );
        let mut out = format!(
            "{name} at {}, {} bytes: {state}\n",
            function.address,
            number(function.size)
        );
        out += &format!(
            "{} hits, {} instructions{}\n{}",
            known(self.hits.count),
            known(self.executed),
            share.unwrap_or_default(),
            quality.describe()
        );
        if !self.callers.is_empty() {
            let row = |(count, site): &(Reverse<i64>, Address)| {
                [number(count.0), site.to_string(), self.name_at(Some(*site))]
            };
            out += &format!(
                "\n{}",
                Table::new(&["calls", "site", "<caller"])
                    .with_rows(self.callers.iter().take(LISTED).map(row))
            );
        }
        let (hottest, mut files, mut shown) = (self.hottest(), HashMap::new(), None);
        let width = number(hottest).len();
        for (index, (block, counts)) in self.blocks.iter().enumerate() {
            let depth = Some(self.loops.depth_of(index))
                .filter(|depth| *depth > 0)
                .map(|depth| format!(", loop depth {depth}"));
            out += &format!(
                "\n{}\n",
                paint(
                    HEADING,
                    &format!(
                        "block {}, {}{}",
                        block.address,
                        counts.evidence.label(),
                        depth.unwrap_or_default()
                    )
                )
            );
            for at in block.instructions() {
                let (instruction, executions) = self.code[at];
                if let Some(frame) = self
                    .frame(instruction.address())
                    .filter(|frame| shown.replace(*frame) != Some(*frame))
                {
                    let (line, name) = (
                        frame.line().unwrap_or(1),
                        frame.file().rsplit('/').next().unwrap_or_default(),
                    );
                    let text = files
                        .entry(frame.file())
                        .or_insert_with(|| read_lines(frame.file()))
                        .get(line as usize - 1)
                        .map_or("", String::as_str);
                    out += &format!(
                        "  {}\n",
                        paint(
                            FAINT,
                            clean(format!("{name}:{line}  {text}").trim_end()).as_ref()
                        )
                    );
                }
                let heat = (executions.get().unwrap_or(0) as f64 / hottest as f64
                    * HEAT_WIDTH as f64)
                    .ceil()
                    .min(HEAT_WIDTH as f64) as usize;
                let bar = paint(
                    if heat * 2 > HEAT_WIDTH { HOT } else { WARNING },
                    &format!("{:<HEAT_WIDTH$}", "#".repeat(heat)),
                );
                let ((beside, below), text) =
                    (self.notes(index, at), self.binary.disassemble(instruction));
                let text = if beside.is_empty() {
                    text
                } else {
                    format!("{text:<32} ; {}", clean(&beside))
                };
                out += &format!(
                    "  {:>width$} {bar} {:>8x}  {text}\n",
                    known(executions.get()),
                    instruction.address().0
                );
                out.extend(below.iter().map(|line| {
                    format!(
                        "{:indent$}{}\n",
                        "",
                        clean(line),
                        indent = width + HEAT_WIDTH + 16
                    )
                }));
            }
        }
        out
    }

    fn dot(&self) -> String {
        let quote = |text: &str| {
            clean(text)
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('&', "&amp;")
        };
        let (name, hottest) = (
            quote(&ProfileQuality::of(self.world).label(&self.binary.demangled(self.function.id))),
            self.hottest() as f64,
        );
        let mut out = format!(
            "digraph cfg {{\n  label=\"{name}\";\n  labelloc=t;\n  node [shape=box, style=filled, fontname=monospace, fontsize=10];\n"
        );
        for (index, (block, counts)) in self.blocks.iter().enumerate() {
            // Graphviz refuses a string of over 16 KB.
            let code: String = block
                .instructions()
                .take(100)
                .map(|at| quote(&self.binary.disassemble(self.code[at].0)) + "\\l")
                .collect();
            let (count, heat) = (
                known(counts.known_executions()),
                0.7 * counts.executions as f64 / hottest,
            );
            out += &format!(
                "  b{index} [label=\"{}: {count}\\l{code}\", fillcolor=\"0.05 {heat:.3} 1.0\"];\n",
                block.address
            );
        }
        for edge in self.edges.iter() {
            let (style, width) = (
                if edge.executions > 0 {
                    "solid"
                } else {
                    "dotted"
                },
                1.0 + 4.0 * (edge.executions as f64 / hottest).min(1.0),
            );
            out += &format!(
                "  b{} -> b{} [label=\"{}\", penwidth={width:.2}, style={style}];\n",
                edge.from,
                edge.to,
                known(executions_of(edge))
            );
        }
        out + "}\n"
    }

    fn json(&self) -> Value {
        let instruction = |(instruction, executions): &(&Instruction, &Executions)| {
            let (address, frame) = (instruction.address(), self.frame(instruction.address()));
            let (file, line) = (
                frame.map(|frame| frame.file()),
                frame.and_then(|frame| frame.line()),
            );
            json!({"address": address.0, "text": self.binary.disassemble(instruction), "executions": executions.get(), "file": file, "line": line})
        };
        let edge = |it: &Edge| json!({"to_address": self.blocks[it.to as usize].0.address.0, "kind": it.kind.label(), "executions": executions_of(it)});
        let blocks = self.blocks.iter().enumerate().map(|(index, (block, counts))| {
            json!({
                "address": block.address.0, "executions": counts.known_executions(), "evidence": counts.evidence.label(),
                "instructions": self.code[block.instructions()].iter().map(instruction).collect::<Value>(),
                "edges": self.edges.leaving(index).iter().map(edge).collect::<Value>(),
            })
        });
        let callers = self.callers.iter().map(
            |(count, site)| json!({"address": site.0, "demangled": self.name_at(Some(*site)), "executions": count.0}),
        );
        json!({
            "name": self.binary.name(self.function.id), "demangled": self.binary.demangled(self.function.id), "address": self.function.address.0,
            "hit_count": self.hits.count, "instructions": self.executed, "profile": ProfileQuality::of(self.world),
            "callers": callers.collect::<Value>(), "blocks": blocks.collect::<Value>(),
        })
    }
}

fn executions_of(edge: &Edge) -> Option<i64> {
    (edge.evidence != Evidence::Unknown).then_some(edge.executions)
}

/// The path comes from the binary, so only an ordinary file of modest size is read.
fn read_lines(path: &str) -> Vec<String> {
    let is_source = std::fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && (1..64 << 20).contains(&metadata.len()));
    let bytes = is_source
        .then(|| std::fs::read(path).ok())
        .flatten()
        .unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| line.trim().replace('\t', " "))
        .collect()
}
