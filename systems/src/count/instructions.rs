//! Spawns an entity for each instruction of each decoded function, whole and with its count.
//!
//! The entities take the place of the functions' [`Code`], which is freed batch by batch as they
//! are spawned.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, Blocks, CountSteps, Executions, Function, Instruction, Instructions,
};
use rayon::prelude::*;

use super::CountSystems;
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
        .add_pass(
            Stage::Infer,
            InstructionSystems,
            spawn_instructions.after(CountSystems),
        );
}

/// Spawns the instruction entities, in [`Stage::Infer`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionSystems;

/// A function whose instructions are about to be spawned.
struct PendingFunction {
    entity: Entity,
    function: Function,
    counts: Vec<CountFrom>,
    /// `None` for a function without records, which is decoded again.
    code: Option<Code>,
}

/// A count that holds from one instruction up to the next count's.
struct CountFrom {
    instruction: usize,
    executions: Executions,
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
            counts: count_changes(blocks.iter_many(members.iter()).matched(), steps),
            code: None,
        })
        .collect();

    let binary = binary.clone();
    commands.queue(move |world: &mut World| replace_code_with_entities(world, &binary, pending));
}

/// The places in a function where the count differs from that of the instruction before.
fn count_changes<'a>(
    blocks: impl Iterator<Item = (&'a Block, &'a BlockCounts)>,
    steps: &CountSteps,
) -> Vec<CountFrom> {
    let mut changes = Vec::new();
    for (index, (block, counts)) in blocks.enumerate() {
        changes.push(CountFrom {
            instruction: block.instructions().start,
            executions: Executions::new(counts.known_executions()),
        });
        for step in steps.of_block(index) {
            changes.push(CountFrom {
                instruction: step.instruction as usize,
                executions: Executions::new(Some(step.executions)),
            });
        }
    }
    changes.dedup_by_key(|change| change.executions);
    changes.shrink_to_fit();
    changes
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

    let mut pages = binary.image().pages();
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
        for (index, count) in pending.counts.iter().enumerate() {
            let next = pending.counts.get(index + 1);
            let end = next.map_or(code.len(), |next| next.instruction);
            let stretch = code[count.instruction..end].iter();
            batch
                .bundles
                .extend(stretch.map(|instruction| (*instruction, count.executions)));
        }
    }
    batch
}
