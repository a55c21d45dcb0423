//! The tables about code: functions, blocks, edges, instructions, calls, loops and lines.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::*;
use dynoscope_schemas::{
    Address, Block, BlockCounts, BlockShape, Blocks, Counter, Counters, DynoStats, Edges, Endpoint,
    Evidence, Executions, Function, FunctionKind, FunctionState, Hits, Instruction, Instructions,
    ProfileKind,
};

use crate::analysis::calls::Calls;
use crate::analysis::dyno::Totals;
use crate::analysis::loops::Loops;
use crate::analysis::opcodes::Histogram;
use crate::analysis::source::{SourceFrame, Sources};
use crate::binary::{Binary, FunctionEntities, demangle};
use crate::count::{FunctionFit, Quality};
use crate::resolve::records::Inputs;
use crate::tables::{BATCH_ROWS, Tables};

/// The `disassembly` table covers this many functions, within this many instructions.
const DISASSEMBLED: (usize, usize) = (60, 60_000);

fn known(evidence: Evidence, count: i64) -> Option<i64> {
    (evidence != Evidence::Unknown).then_some(count)
}

pub(super) fn file_and_line(frame: Option<&SourceFrame>) -> (Option<&str>, Option<i64>) {
    (
        frame.map(|frame| &*frame.file),
        frame.and_then(|frame| frame.line).map(i64::from),
    )
}

pub fn functions(
    binary: Res<Binary>,
    quality: Res<Quality>,
    sources: Res<Sources>,
    entities: Res<FunctionEntities>,
    functions: Query<(&Function, &Hits, Option<&DynoStats>, Option<&FunctionFit>)>,
    tables: Res<Tables>,
) {
    let row = |function: &Function| {
        let (function, hits, stats, fit) = functions.get(entities.get(function.id)).ok()?;
        let (is_part, name) = (
            function.kind == FunctionKind::ColdPart,
            binary.name(function.id),
        );
        let (file, line) = file_and_line(
            sources
                .of(function.id)
                .and_then(|lines| lines.origin.as_ref()),
        );
        Some(FunctionRow {
            address: function.address,
            size: function.size.into(),
            demangled: demangle(&name).map_or_else(|| name.clone(), Into::into),
            name,
            aliases: Some(binary.aliases(function.id).collect::<Vec<_>>().join(" "))
                .filter(|aliases| !aliases.is_empty()),
            kind: function.kind.label(),
            parent_address: is_part.then(|| binary.function(function.owner).address),
            symbol_file: binary.symbol_file(function.id),
            file,
            line,
            state: hits.state.label(),
            estimated: quality.is_estimated(),
            hit_count: hits.count,
            samples: (quality.kind == Some(ProfileKind::PlainSamples) && !is_part)
                .then(|| fit.map_or(0, |fit| fit.samples)),
            profile_fit: fit.and_then(FunctionFit::share),
            counters: stats
                .and_then(DynoStats::get)
                .or((hits.state == FunctionState::NeverRan && !is_part).then_some(&Counters::ZERO)),
        })
    };
    // Names make these rows long, so smaller batches spread better over the cores.
    let batches: Vec<&[Function]> = binary.functions().chunks(BATCH_ROWS / 8).collect();
    tables.write_batches(&batches, |batch, rows| {
        rows.reserve(batch.len());
        rows.extend(batch.iter().filter_map(row));
    });
}

pub fn blocks(
    functions: Query<(&Function, (&Blocks, &Loops))>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(members, ..)| members.len(),
        |function, (members, loops), rows| {
            for (index, (block, shape, counts)) in members
                .iter()
                .filter_map(|entity| blocks.get(entity).ok())
                .enumerate()
            {
                rows.push(&BlockRow {
                    address: block.address,
                    function_address: function.address,
                    size: block.size.into(),
                    instruction_count: shape.mix.instructions.into(),
                    executions: counts.known_executions(),
                    evidence: counts.evidence.label(),
                    last_address: block.last_address(),
                    terminator: shape.terminator.label(),
                    mispredicts: known(counts.evidence, counts.mispredicts),
                    loop_depth: loops.depth_of(index).into(),
                });
            }
        },
    );
}

pub fn edges(
    functions: Query<(&Function, (&Blocks, &Edges))>,
    blocks: Query<&Block>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(.., edges)| edges.len(),
        |function, (members, edges), rows| {
            let own: Vec<&Block> = members
                .iter()
                .filter_map(|entity| blocks.get(entity).ok())
                .collect();
            let block = |index: u32| own.get(index as usize);
            rows.extend(edges.iter().filter_map(|edge| {
                Some(EdgeRow {
                    from_address: block(edge.from)?.last_address(),
                    to_address: block(edge.to)?.address,
                    function_address: function.address,
                    kind: edge.kind.label(),
                    executions: known(edge.evidence, edge.executions),
                    mispredicts: known(edge.evidence, edge.mispredicts),
                    evidence: edge.evidence.label(),
                })
            }));
        },
    );
}

pub fn instructions(
    binary: Res<Binary>,
    functions: Query<(&Function, (&Blocks, &Instructions))>,
    blocks: Query<&Block>,
    instructions: Query<(&Instruction, &Executions)>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(_, code)| code.len(),
        |function, (members, code), rows| {
            for block in members.iter().filter_map(|entity| blocks.get(entity).ok()) {
                let own = block
                    .instructions()
                    .filter_map(|at| instructions.get(code.get(at)?).ok());
                rows.extend(own.map(|(instruction, executions)| InstructionRow {
                    address: instruction.address(),
                    block_address: block.address,
                    function_address: function.address,
                    size: instruction.size().into(),
                    mnemonic: binary.mnemonic(instruction),
                    executions: executions.get(),
                }));
            }
        },
    );
}

pub fn calls(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: Query<(&Function, &Blocks)>,
    calls: Calls,
    tables: Res<Tables>,
) {
    let (binary, bound) = (&*binary, &*inputs.bound);
    let identities = super::input_tables::identities(bound);
    let identities = &identities;
    tables.write_by_function(
        functions,
        // About one block in three has a call.
        |blocks| blocks.len().div_ceil(3),
        |function, _, rows| {
            rows.extend(calls.of(function.id).into_iter().map(|call| {
                let (home, address, id) = match call.callee {
                    Endpoint::Here(address) => (Some(binary), Some(address), Some(binary.id())),
                    Endpoint::Other { space, offset, .. } => {
                        let id = identities[space as usize]
                            .as_ref()
                            .map(|(id, _)| id.as_str());
                        let is_linked = identities[space as usize]
                            .as_ref()
                            .is_some_and(|(_, it)| *it == dynoscope_schemas::AddressSpace::Link);
                        (
                            bound.owner(space).map(|owner| &bound.binaries[owner]),
                            is_linked.then_some(Address(offset)),
                            id,
                        )
                    }
                    _ => (None, None, None),
                };
                CallRow {
                    address: call.address,
                    caller_address: function.address,
                    callee_address: address,
                    callee_binary_id: id,
                    callee_name: home
                        .and_then(|home| Some(home.name(home.function_at(address?)?.id))),
                    kind: call.kind,
                    executions: known(call.evidence, call.executions),
                    mispredicts: known(call.evidence, call.mispredicts),
                    evidence: call.evidence.label(),
                }
            }));
        },
    );
}

pub fn loops(
    functions: Query<(&Function, (&Blocks, &Loops))>,
    blocks: Query<(&Block, &BlockCounts)>,
    sources: Res<Sources>,
    tables: Res<Tables>,
) {
    let sources = &*sources;
    tables.write_by_function(
        functions,
        |(_, loops)| loops.all.len(),
        |function, (members, loops), rows| {
            let header_of = |index: usize| blocks.get(members.get(loops.all[index].header)?).ok();
            let mut all: Vec<_> = loops
                .all
                .iter()
                .enumerate()
                .filter_map(|(index, own)| Some((own, header_of(index)?)))
                .collect();
            all.sort_by_key(|(_, (header, _))| header.address);
            for (own, (header, counts)) in all {
                let iterations = counts.known_executions();
                let entries = iterations.map(|iterations| (iterations - own.repeats).max(0));
                let (file, line) = file_and_line(
                    sources
                        .of(function.id)
                        .filter(|_| iterations > Some(0))
                        .and_then(|lines| lines.site(header.address)),
                );
                rows.push(&LoopRow {
                    address: header.address,
                    function_address: function.address,
                    parent_address: own
                        .parent
                        .and_then(header_of)
                        .map(|(header, _)| header.address),
                    depth: own.depth.into(),
                    entries,
                    iterations,
                    mean_trip_count: entries
                        .filter(|entries| *entries > 0)
                        .map(|entries| counts.executions as f64 / entries as f64),
                    instructions: known(counts.evidence, own.instructions),
                    file,
                    line,
                });
            }
        },
    );
}

pub fn totals(
    totals: Res<Totals>,
    quality: Res<Quality>,
    histogram: Res<Histogram>,
    tables: Res<Tables>,
) {
    tables.write(totals.iter().map(|(counter, value)| DynoStatRow {
        counter: counter.label(),
        value: quality.kind.map(|_| value),
        estimated: quality.is_estimated(),
        unknown_functions: quality.unknown_functions as i64,
    }));
    tables.write(
        histogram
            .ranked()
            .into_iter()
            .filter_map(|(mnemonic, opcode)| {
                let (Reverse(hottest_executions), hottest_address) = *opcode.places.first()?;
                Some(OpcodeRow {
                    mnemonic,
                    executions: opcode.executions,
                    hottest_address,
                    hottest_executions,
                })
            }),
    );
}

pub fn lines(binary: Res<Binary>, sources: Res<Sources>, tables: Res<Tables>) {
    let functions = sources
        .all()
        .iter()
        .map(|(id, lines)| (binary.function(*id), lines));
    tables.write_by_function(
        functions,
        // A chain makes a row long, so it weighs as several.
        |lines| {
            lines
                .ranges
                .iter()
                .map(|range| 2 * range.frames.len() - 1)
                .sum()
        },
        |function, lines, rows| {
            rows.extend(lines.ranges.iter().map(|range| LineRow {
                address: range.address,
                size: range.size as i64,
                function_address: function.address,
                file: &range.frames[0].file,
                line: range.frames[0].line.map(i64::from),
                inline_depth: range.frames.len() as i64 - 1,
                inline_chain: (range.frames.len() > 1).then(|| describe_chain(&range.frames)),
            }));
        },
    );
}

fn describe_chain(frames: &[SourceFrame]) -> String {
    let mut chain = String::with_capacity(512 * frames.len());
    for frame in frames {
        let (function, mut line) = (
            frame.function.as_deref().unwrap_or("??"),
            itoa::Buffer::new(),
        );
        chain.extend([
            function,
            " at ",
            &frame.file,
            ":",
            line.format(frame.line.unwrap_or(0)),
            "\n",
        ]);
    }
    chain.pop();
    chain
}

pub fn disassembly(
    binary: Res<Binary>,
    functions: Query<(&Function, &DynoStats, &Instructions)>,
    instructions: Query<(&Instruction, &Executions)>,
    tables: Res<Tables>,
) {
    let mut hot: Vec<_> = functions
        .iter()
        .filter_map(|(function, stats, code)| {
            Some((stats.get()?[Counter::Instructions], function, code))
        })
        .collect();
    hot.sort_unstable_by_key(|(executed, function, _)| (Reverse(*executed), function.id));
    let (most_functions, mut room) = DISASSEMBLED;
    let fits = |(executed, _, code): &(i64, &Function, &Instructions)| {
        *executed > 0
            && room
                .checked_sub(code.len())
                .map(|rest| room = rest)
                .is_some()
    };
    let chosen = hot
        .into_iter()
        .take(most_functions)
        .filter(fits)
        .map(|(_, function, code)| (function, code));
    tables.write_by_function(
        chosen,
        |code| code.len(),
        |function, code, rows| {
            rows.extend(
                code.iter()
                    .filter_map(|entity| instructions.get(entity).ok())
                    .map(|(instruction, executions)| DisassemblyRow {
                        address: instruction.address(),
                        function_address: function.address,
                        text: binary.disassemble(instruction),
                        executions: executions.get(),
                    }),
            );
        },
    );
}
