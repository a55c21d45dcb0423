//! Spawns the instructions of the functions that matter, each with all that a kind asks of it.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, Block, Blocks, Edges, Executions, FunctionId, Instruction, Instructions,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Survey;
use crate::analysis::block_costs::BlockCosts;
use crate::analysis::loops::{self, Loops};
use crate::analysis::source::{SourceFrame, SourceLines};
use crate::binary::{Binary, FunctionEntities};
use crate::code::StackRegisters;
use crate::core::counts::{add_to, total};
use crate::count::DecodedCode;
use crate::isa::{Behaviour, RegisterSet, Work};
use crate::resolve::records::Inputs;

/// Marks a function that matters, in a binary that the user can change. It has
/// [`Instructions`], and each of those has a [`Step`].
#[derive(Component, Debug)]
#[component(storage = "SparseSet")]
#[non_exhaustive]
pub struct Suspect {
    /// In the profile's unit.
    pub self_cost: i64,
    /// The line of each of its [`Loops`].
    pub loop_lines: Vec<Option<SourceFrame>>,
}

/// An instruction of a [`Suspect`]: what it does, where it is, and what it cost.
#[derive(Component, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The instruction.
    pub instruction: Instruction,
    /// How often it ran; `None` unless the profile counts, as plain samples do not.
    pub executions: Option<i64>,
    /// In the profile's unit. A sample mostly falls on the instruction after a slow one.
    pub cost: i64,
    /// The position of its block in the function's [`Blocks`].
    pub block: usize,
    /// The position in [`Loops`] of the innermost loop that holds it.
    pub in_loop: Option<usize>,
    /// Whether it loads or stores through the stack pointer or the frame pointer.
    pub is_stack: bool,
    /// Whether it changes memory atomically.
    pub is_locked: bool,
    /// The width of the registers whose lanes it works on; 0 if it is scalar.
    pub vector_bits: u16,
    pub(super) behaviour: Behaviour,
}

impl Step {
    /// Where it starts.
    pub fn address(&self) -> Address {
        self.instruction.address()
    }

    /// The kind of its computation.
    pub fn work(&self) -> Work {
        self.behaviour.work
    }
}

/// The registers that some code reads before it writes them.
pub(super) fn inputs_of<'a>(code: impl IntoIterator<Item = &'a Step>) -> RegisterSet {
    let (mut read, mut written) = (RegisterSet::NONE, RegisterSet::NONE);
    for Step { behaviour, .. } in code {
        let mut sources = behaviour.read.without(written);
        // A scalar conversion keeps the upper lanes of its result, which nobody reads.
        if behaviour.work == Work::FloatArithmetic && behaviour.is_conversion {
            sources = sources.without(behaviour.written);
        }
        read = read.with(sources);
        written = written.with(behaviour.written);
    }
    read
}

type FunctionParts<'a> = (&'a Blocks, &'a Edges, &'a Loops, Option<&'a SourceLines>);

pub(super) fn spawn_suspects(
    survey: Res<Survey>,
    inputs: Res<Inputs>,
    entities: Res<FunctionEntities>,
    functions: Query<FunctionParts>,
    blocks: Query<&Block>,
    block_costs: BlockCosts,
    decoded: DecodedCode,
    mut commands: Commands,
) {
    let suspects = &survey.binaries[inputs.binary].suspects;
    if suspects.is_empty() {
        return;
    }
    let binary = &inputs.bound.binaries[inputs.binary];
    let sampled = inputs.bound.profile.has_plain_samples().then(|| {
        let mut costs = FxHashMap::default();
        for (address, cost) in inputs.bound.costs_by_address(inputs.binary) {
            add_to(costs.entry(address).or_default(), cost);
        }
        costs
    });

    let describe = |(id, self_cost): &(FunctionId, i64)| {
        let entity = entities.get(*id);
        let (members, edges, loops, lines) = functions.get(entity).ok()?;
        let blocks: Vec<&Block> = blocks.iter_many(members.iter()).matched().collect();
        let mut code = steps_of(binary, &decoded, *id, &blocks, loops);
        match &sampled {
            Some(costs) => take_sampled_costs(&mut code, costs),
            None => add_repetitions(&mut code, &block_costs.of(*id)),
        }
        let loop_lines = match lines {
            Some(lines) => loops::statements(loops, &blocks, edges, lines),
            None => vec![None; loops.len()],
        };
        let suspect = Suspect {
            self_cost: *self_cost,
            loop_lines: loop_lines.into_iter().map(Option::<&_>::cloned).collect(),
        };
        Some((entity, suspect, code))
    };
    let described: Vec<_> = suspects.par_iter().filter_map(describe).collect();
    commands.queue(move |world: &mut World| {
        for (entity, suspect, code) in described {
            spawn(world, entity, suspect, code);
        }
    });
}

fn steps_of(
    binary: &Binary,
    decoded: &DecodedCode,
    function: FunctionId,
    blocks: &[&Block],
    loops: &Loops,
) -> Vec<(Executions, Step)> {
    let counted = decoded.counted(function);
    let stack = StackRegisters::of(binary, &counted.code);
    let positions = blocks.iter().enumerate();
    let positions =
        positions.flat_map(|(position, block)| block.instructions().map(move |_| position));
    let step_of = |((instruction, executions), block): ((&Instruction, Executions), usize)| {
        let marks = binary.marks(instruction);
        let bytes = binary.bytes_at(instruction.address());
        let step = Step {
            instruction: *instruction,
            executions: executions.get(),
            cost: executions.get().unwrap_or(0),
            block,
            in_loop: loops.position_around(block),
            is_stack: stack.are_used_by(instruction, marks),
            is_locked: marks.is_locked,
            vector_bits: marks.vector_bits,
            behaviour: binary.isa().behaviour(bytes, instruction),
        };
        (executions, step)
    };
    counted.iter().zip(positions).map(step_of).collect()
}

fn take_sampled_costs(code: &mut [(Executions, Step)], costs: &FxHashMap<Address, i64>) {
    for (_, step) in code {
        step.executions = None;
        step.cost = costs.get(&step.address()).copied().unwrap_or(0);
    }
}

/// What a block cost beyond its executions is the further passes of its string instruction.
fn add_repetitions(code: &mut [(Executions, Step)], block_costs: &[Option<i64>]) {
    for block in code.chunk_by_mut(|left, right| left.1.block == right.1.block) {
        let counted = total(block.iter().map(|(_, step)| step.cost));
        let passes = block_costs[block[0].1.block].map_or(0, |cost| cost - counted);
        if let Some((_, step)) = block
            .iter_mut()
            .find(|(_, step)| step.behaviour.is_repeated)
        {
            add_to(&mut step.cost, passes.max(0));
        }
    }
}

/// A plugin's query may have had the entities spawned already.
fn spawn(world: &mut World, function: Entity, suspect: Suspect, code: Vec<(Executions, Step)>) {
    let members = match world.get::<Instructions>(function) {
        Some(spawned) => {
            let members = spawned.0.clone();
            world.insert_batch(members.iter().zip(code.into_iter().map(|(_, step)| step)));
            members
        }
        None => {
            let bundles = code.into_iter();
            let bundles = bundles.map(|(executions, step)| (step.instruction, executions, step));
            world.spawn_batch(bundles).collect()
        }
    };
    world
        .entity_mut(function)
        .insert((suspect, Instructions(members)));
}
