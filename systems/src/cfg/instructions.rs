//! Spawns an entity for each instruction of each decoded function, whole and with its count.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Block, BlockCounts, Blocks, Executions, Function, Instruction, Instructions, Steps};
use rayon::prelude::*;

use super::Code;
use crate::binary::Binary;
use crate::{Engine, Stage, count, parallel};

pub fn plugin(engine: &mut Engine) {
    engine.require(count::plugin).add_systems(Stage::Infer, spawn_instructions.after(count::infer));
}

/// Work that needs only the binary, for the cores that spawning leaves idle.
#[derive(Resource)]
pub struct Meanwhile(pub fn(&Binary));

/// One function's share of the work.
struct Job {
    entity: Entity,
    function: Function,
    code: Code,
    /// Each count with the position from which it holds.
    counts: Vec<(usize, Executions)>,
}

fn spawn_instructions(world: &mut World) {
    const BATCH_BYTES: usize = 256 << 10;
    let (binary, meanwhile) = (world.resource::<Binary>().clone(), world.remove_resource::<Meanwhile>());
    let jobs = world.run_system_cached(take_jobs).unwrap_or_default();
    let prepare = |batch: std::ops::Range<usize>| {
        let families: Vec<_> = jobs[batch].par_iter().map(|job| bundles(&binary, job)).collect();
        (families.iter().map(Vec::len).collect::<Vec<_>>(), families.concat())
    };
    let mut members = Vec::with_capacity(jobs.len());
    let batches = parallel::batches(jobs.iter().map(|job| job.function.size as usize), BATCH_BYTES);
    let spawn = |(sizes, bundles): (Vec<usize>, _)| members.extend(parallel::spawn_families(world, &sizes, bundles));
    rayon::join(|| parallel::pipeline(batches, prepare, spawn), || meanwhile.map(|work| work.0(&binary)));
    world.insert_batch(jobs.into_iter().zip(members).map(|(job, members)| (job.entity, (job.code, Instructions(members)))));
}

/// Takes each function's code out of the world, which spawning needs to itself.
fn take_jobs(mut functions: Query<(Entity, &Function, &mut Code, &Blocks, &Steps)>, blocks: Query<(&Block, &BlockCounts)>) -> Vec<Job> {
    let mut functions: Vec<_> = functions.iter_mut().collect();
    functions.sort_unstable_by_key(|(_, function, ..)| function.id);
    let job = |(entity, function, mut code, members, steps): (Entity, &Function, Mut<Code>, &Blocks, &Steps)| {
        let (mut counts, mut steps) = (Vec::new(), steps.0.iter().peekable());
        for (index, (block, own)) in members.iter().filter_map(|entity| blocks.get(entity).ok()).enumerate() {
            counts.push((block.instructions().start, Executions::new(own.known_executions())));
            let inside = std::iter::from_fn(|| steps.next_if(|step| step.block as usize == index));
            counts.extend(inside.map(|step| (step.instruction as usize, Executions::new(Some(step.executions)))));
        }
        counts.dedup_by_key(|(_, count)| *count);
        counts.shrink_to_fit();
        Job { entity, function: *function, code: std::mem::take(&mut code), counts }
    };
    functions.into_par_iter().map(job).collect()
}

fn bundles(binary: &Binary, job: &Job) -> Vec<(Instruction, Executions)> {
    let decoded = job.code.is_empty().then(|| Code::decode(binary, job.function.id));
    let (mut changes, mut count) = (job.counts.iter().peekable(), Executions::new(None));
    let bundle = |(index, instruction): (usize, &Instruction)| {
        count = changes.next_if(|(from, _)| *from == index).map_or(count, |(_, count)| *count);
        (*instruction, count)
    };
    decoded.as_ref().unwrap_or(&job.code).iter().enumerate().map(bundle).collect()
}
