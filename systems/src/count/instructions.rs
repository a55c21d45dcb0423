//! Spawns an entity for each instruction of each decoded function, whole and with its count.

use std::ops::Range;

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemOnce;
use dynoscope_schemas::{
    Block, BlockCounts, Blocks, CountSteps, Executions, Function, Instruction, Instructions,
};
use rayon::prelude::*;

use crate::binary::{Binary, FunctionEntities};
use crate::cfg::BATCH_BYTES;
use crate::code::Code;
use crate::core::{Engine, Stage, parallel};
use crate::count;

pub fn plugin(engine: &mut Engine) {
    engine
        .require(count::plugin)
        .accompany::<Blocks, Instructions>();
    engine.add_systems(Stage::Infer, spawn_instructions.after(count::infer));
}

/// One function's share of the work.
struct Job {
    function: Function,
    /// Empty if it has no records.
    code: Code,
    /// Each count with the position from which it holds.
    counts: Vec<(usize, Executions)>,
}

fn spawn_instructions(world: &mut World) {
    let binary = world.resource::<Binary>().clone();
    let jobs = world.run_system_once(take_jobs).unwrap_or_default();
    let prepare = |batch: &Range<usize>| {
        let (mut sizes, mut bundles) = (
            Vec::with_capacity(batch.len()),
            Vec::with_capacity(BATCH_BYTES / 3),
        );
        for job in &jobs[batch.clone()] {
            let decoded = job
                .code
                .is_empty()
                .then(|| Code::decode(&binary, job.function.id));
            let code = decoded.as_ref().unwrap_or(&job.code);
            sizes.push(code.len());
            add_bundles(code, &job.counts, &mut bundles);
        }
        (sizes, bundles)
    };
    let (mut families, mut pages) = (Vec::with_capacity(jobs.len()), binary.image().pages());
    let batches = parallel::batches(
        jobs.iter().map(|job| job.function.size as usize),
        BATCH_BYTES,
    );
    parallel::with_meanwhile(world, |world| {
        parallel::pipeline(&batches, prepare, |(sizes, bundles)| {
            families.extend(parallel::spawn_families(world, &sizes, bundles.into_iter()));
            pages.have_read(BATCH_BYTES);
        });
    });
    let mut functions = world.query::<(&mut Code, &mut Instructions)>();
    for (job, members) in jobs.into_iter().zip(families) {
        let entity = world.resource::<FunctionEntities>().get(job.function.id);
        if let Ok((mut code, mut instructions)) = functions.get_mut(world, entity) {
            (*code, instructions.0) = (job.code, members);
        }
    }
}

/// Takes each function's code out of the world, which spawning needs to itself.
fn take_jobs(
    mut functions: Query<(&Function, &mut Code, &Blocks, &CountSteps)>,
    blocks: Query<(&Block, &BlockCounts)>,
) -> Vec<Job> {
    let mut functions: Vec<_> = functions.iter_mut().collect();
    functions.sort_unstable_by_key(|(function, ..)| function.id);
    let job =
        |(function, mut code, members, steps): (&Function, Mut<Code>, &Blocks, &CountSteps)| {
            let (mut counts, mut steps) = (Vec::new(), steps.0.iter().peekable());
            for (index, (block, own)) in members
                .iter()
                .filter_map(|entity| blocks.get(entity).ok())
                .enumerate()
            {
                counts.push((
                    block.instructions().start,
                    Executions::new(own.known_executions()),
                ));
                let inside =
                    std::iter::from_fn(|| steps.next_if(|step| step.block as usize == index));
                counts.extend(inside.map(|step| {
                    (
                        step.instruction as usize,
                        Executions::new(Some(step.executions)),
                    )
                }));
            }
            counts.dedup_by_key(|(_, count)| *count);
            counts.shrink_to_fit();
            Job {
                function: *function,
                code: std::mem::take(&mut code),
                counts,
            }
        };
    functions.into_par_iter().map(job).collect()
}

fn add_bundles(
    code: &Code,
    counts: &[(usize, Executions)],
    bundles: &mut Vec<(Instruction, Executions)>,
) {
    let ends = counts
        .iter()
        .skip(1)
        .map(|(from, _)| *from)
        .chain([code.len()]);
    for (&(start, count), end) in counts.iter().zip(ends) {
        bundles.extend(
            code[start..end]
                .iter()
                .map(|instruction| (*instruction, count)),
        );
    }
}
