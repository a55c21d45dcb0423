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
        let decode =
            |job: &Job| if job.code.is_empty() { Code::decode(&binary, job.function.id) } else { Code::default() };
        let (jobs, mut bundles) = (&jobs[batch], Vec::new());
        let decoded: Vec<Code> = jobs
            .par_iter()
            .with_min_len(if jobs.iter().any(|job| job.code.is_empty()) { 1 } else { usize::MAX })
            .map(decode)
            .collect();
        let sizes: Vec<usize> =
            jobs.iter().zip(&decoded).map(|(job, decoded)| job.code.len() + decoded.len()).collect();
        bundles.reserve_exact(sizes.iter().sum());
        jobs.iter().zip(&decoded).for_each(|(job, decoded)| {
            add_bundles(if decoded.is_empty() { &job.code } else { decoded }, &job.counts, &mut bundles)
        });
        if decoded.iter().any(|code| !code.is_empty()) {
            binary.image().release(jobs[0].function.address..jobs[jobs.len() - 1].function.end());
        }
        (sizes, bundles)
    };
    let mut members = Vec::with_capacity(jobs.len());
    let batches = parallel::batches(jobs.iter().map(|job| job.function.size as usize), BATCH_BYTES);
    let spawn = |(sizes, bundles): (Vec<usize>, _)| members.extend(parallel::spawn_families(world, &sizes, bundles));
    rayon::join(|| parallel::pipeline(batches, prepare, spawn), || meanwhile.map(|work| work.0(&binary)));
    world.insert_batch(
        jobs.into_iter().zip(members).map(|(job, members)| (job.entity, (job.code, Instructions(members)))),
    );
}

/// Takes each function's code out of the world, which spawning needs to itself.
fn take_jobs(
    mut functions: Query<(Entity, &Function, &mut Code, &Blocks, &Steps)>,
    blocks: Query<(&Block, &BlockCounts)>,
) -> Vec<Job> {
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

fn add_bundles(code: &Code, counts: &[(usize, Executions)], bundles: &mut Vec<(Instruction, Executions)>) {
    let ends = counts.iter().skip(1).map(|(from, _)| *from).chain([code.len()]);
    for (&(start, count), end) in counts.iter().zip(ends) {
        bundles.extend(code[start..end].iter().map(|instruction| (*instruction, count)));
    }
}
