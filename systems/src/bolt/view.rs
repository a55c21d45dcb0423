//! BOLT's dyno stats, for each function and for the whole binary.
//!
//! Even from an exact profile, these differ from what the CPU did, in three ways.
//!
//! **BOLT leaves functions out.** It counts nothing in a *non-simple* function, whose control flow
//! it cannot follow, as with a computed goto or any AArch64 jump table. Nor does it in a *stale*
//! one, where some line of the profile does not fit its graph. This is usually most of the gap.
//!
//! **It counts whole blocks, by the edges that the profile lists.** A block counts to its end even
//! if a call in it throws or never returns. A fall-through that the profile omits counts 0. A `jmp`
//! shares a block with the conditional branch before it, and so is an instruction on both paths.
//!
//! **It classes instructions in its own way.** A PLT call is two calls, one more instruction and a
//! load, whatever the stub holds. Tail calls, and jumps to and from cold parts, are calls. A `lock`
//! prefix is an instruction. `call`, `ret` and string instructions neither load nor store, and a
//! prefetch does both.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Counters, FunctionId};

use super::counters;
use super::profiled::{ProfiledPart, ProfiledParts};
use crate::analysis::opcodes::Histogram;
use crate::core::{Engine, Stage};
use crate::count::instructions::InstructionSystems;

pub fn plugin(engine: &mut Engine) {
    engine.provides::<BoltView>().add_pass(
        Stage::Infer,
        BoltSystems,
        count_as_bolt.before(InstructionSystems),
    );
}

/// Works out BOLT's view, in [`Stage::Infer`], while the functions still have their `Code`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BoltSystems;

/// Asks for BOLT's opcode histogram, with this many places for each opcode.
#[derive(Resource)]
pub struct WantOpcodes(pub usize);

/// The counts that `llvm-bolt --dyno-stats` would give before it optimizes anything.
#[derive(Resource)]
pub struct BoltView {
    /// The functions and cold parts with a profile, in address order.
    pub functions: Vec<BoltFunction>,
    pub totals: Counters,
    /// Present if [`WantOpcodes`] is. Its places are the starts of blocks, as BOLT's are.
    pub opcodes: Option<Histogram>,
}

/// A function, or a cold part, which BOLT takes for a function in itself.
pub struct BoltFunction {
    pub id: FunctionId,
    /// All that goes to its first instruction, loops included.
    pub executions: i64,
    /// Why it is non-simple, if it is.
    pub obstacle: Option<&'static str>,
    /// Whether BOLT rejects its profile.
    pub is_stale: bool,
    /// The sum of the branch lines that start in it.
    pub weight: i64,
    /// All 0 if it is non-simple or stale.
    pub counters: Counters,
}

fn count_as_bolt(
    parts: ProfiledParts,
    want_opcodes: Option<Res<WantOpcodes>>,
    mut commands: Commands,
) {
    let results = parts.par_map(|profiled| {
        let executed = match want_opcodes {
            Some(_) => executed_opcodes(profiled),
            None => Vec::new(),
        };
        (summarize(profiled), executed)
    });

    let opcodes = want_opcodes.map(|wanted| {
        let WantOpcodes(places) = *wanted;
        histogram_of(results.iter().flat_map(|(_, executed)| executed), places)
    });
    let functions: Vec<_> = results.into_iter().map(|(function, _)| function).collect();
    let totals = functions.iter().map(|function| &function.counters).sum();
    commands.insert_resource(BoltView {
        functions,
        totals,
        opcodes,
    });
}

fn summarize(profiled: &ProfiledPart) -> BoltFunction {
    let ProfiledPart { graph, counts, .. } = profiled;
    let weight = profiled
        .transfers
        .iter()
        .filter(|transfer| transfer.from.is_some_and(|from| graph.part.contains(from)))
        .map(|transfer| transfer.count)
        .fold(0, i64::saturating_add);
    BoltFunction {
        id: graph.part.id,
        executions: counts.executions,
        obstacle: graph.obstacle,
        is_stale: counts.is_stale,
        weight,
        counters: counters::of_part(graph, counts),
    }
}

/// An instruction that ran.
struct ExecutedOpcode {
    mnemonic: &'static str,
    block_start: Address,
    executions: i64,
}

fn executed_opcodes(profiled: &ProfiledPart) -> Vec<ExecutedOpcode> {
    let ProfiledPart { graph, counts, .. } = profiled;
    let mut executed = Vec::new();
    if graph.obstacle.is_some() {
        return executed;
    }

    for (block, &executions) in counts.blocks.iter().enumerate() {
        if executions > 0 {
            let instructions = &graph.code[graph.blocks[block].range.clone()];
            executed.extend(instructions.iter().map(|instruction| ExecutedOpcode {
                mnemonic: graph.binary.mnemonic(instruction),
                block_start: graph.start_of(block),
                executions,
            }));
        }
    }
    executed
}

fn histogram_of<'a>(
    executed: impl Iterator<Item = &'a ExecutedOpcode>,
    places: usize,
) -> Histogram {
    let mut histogram = Histogram::new(places);
    for opcode in executed {
        histogram.add(opcode.mnemonic, opcode.block_start, opcode.executions);
    }
    histogram
}
