//! Spawns an entity for each instruction of each decoded function, whole and with its count.
//!
//! The entities take the place of the functions' [`Code`], which is freed batch by batch as they
//! are spawned. Only a plugin's query asks for them: built-in analyses go through `DecodedCode`.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, Blocks, CountSteps, Executions, Function, Instruction, Instructions,
};
use rayon::prelude::*;

use super::decoded::{CountChanges, CountedCode};
use crate::binary::Binary;
use crate::cfg::BATCH_BYTES;
use crate::code::Code;
use crate::core::{Engine, Stage, parallel};

/// Sizes a batch's buffer. Instructions average about four bytes, so it rarely grows.
const INSTRUCTIONS_PER_BATCH: usize = BATCH_BYTES / 3;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Instructions>()
        .provides::<Instruction>()
        .provides::<Executions>()
        .is_optional_beside::<Code>()
        .add_pass(Stage::Infer, InstructionSystems, spawn_instructions);
}

/// Spawns the instruction entities, in [`Stage::Infer`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionSystems;

/// A function whose instructions are about to be spawned.
struct PendingFunction {
    entity: Entity,
    function: Function,
    counts: CountChanges,
    /// `None` for a function without records, which is decoded again.
    code: Option<Code>,
}

/// The instructions of consecutive functions, ready to spawn.
struct InstructionBatch {
    functions: Vec<Entity>,
    /// How many of the bundles belong to each function.
    sizes: Vec<usize>,
    bundles: Vec<(Instruction, Executions)>,
}

fn spawn_instructions(
    binary: Res<Binary>,
    functions: Query<(Entity, &Function, &Blocks, &CountSteps)>,
    blocks: Query<(&Block, &BlockCounts)>,
    mut commands: Commands,
) {
    let mut decoded: Vec<_> = functions.iter().collect();
    decoded.sort_unstable_by_key(|(_, function, ..)| function.id);
    let pending = decoded
        .into_par_iter()
        .map(|(entity, function, members, steps)| PendingFunction {
            entity,
            function: *function,
            counts: CountChanges::new(blocks.iter_many(members.iter()).matched(), steps),
            code: None,
        })
        .collect();

    let binary = binary.clone();
    commands.queue(move |world: &mut World| replace_code_with_entities(world, &binary, pending));
}

fn replace_code_with_entities(
    world: &mut World,
    binary: &Binary,
    mut functions: Vec<PendingFunction>,
) {
    for pending in &mut functions {
        pending.code = world.entity_mut(pending.entity).take::<Code>();
    }
    let size_of = |pending: &PendingFunction| pending.function.size as usize;
    let batches = parallel::into_batches(functions, size_of, BATCH_BYTES);

    let pages = binary.image().pages();
    let prepare = |batch| prepare_batch(binary, batch);
    parallel::pipeline(batches, prepare, |batch| {
        let families = parallel::spawn_families(world, &batch.sizes, batch.bundles.into_iter());
        let components = families.into_iter().map(Instructions);
        world.insert_batch(batch.functions.into_iter().zip(components));
        pages.have_read(BATCH_BYTES);
    });
    binary.image().release_all();
}

fn prepare_batch(binary: &Binary, functions: Vec<PendingFunction>) -> InstructionBatch {
    let mut batch = InstructionBatch {
        functions: Vec::with_capacity(functions.len()),
        sizes: Vec::with_capacity(functions.len()),
        bundles: Vec::with_capacity(INSTRUCTIONS_PER_BATCH),
    };
    for pending in functions {
        let code = pending
            .code
            .unwrap_or_else(|| Code::decode(binary, pending.function.id));
        batch.functions.push(pending.entity);
        batch.sizes.push(code.len());
        let counted = CountedCode {
            code: Cow::Owned(code),
            counts: pending.counts,
        };
        let bundles = counted.iter();
        (batch.bundles).extend(bundles.map(|(instruction, count)| (*instruction, count)));
    }
    batch
}
