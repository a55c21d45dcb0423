//! Spawning is serial in bevy_ecs. These helpers keep the other cores busy meanwhile.

use std::convert::Infallible;
use std::ops::Range;

use bevy_ecs::bundle::NoBundleEffect;
use bevy_ecs::prelude::*;
use dynoscope_schemas::Members;

/// Consumes each batch on one core while the next is prepared on the others.
pub fn pipeline<Batch: Send, Prepared: Send>(
    batches: impl IntoIterator<Item = Batch>,
    prepare: impl Fn(Batch) -> Prepared + Sync,
    mut consume: impl FnMut(Prepared) + Send,
) {
    let Ok(()) = try_pipeline(batches, prepare, |prepared| {
        consume(prepared);
        Ok::<(), Infallible>(())
    });
}

/// A [`pipeline`] that stops at the first error.
pub fn try_pipeline<Batch: Send, Prepared: Send, Failure: Send>(
    batches: impl IntoIterator<Item = Batch>,
    prepare: impl Fn(Batch) -> Prepared + Sync,
    mut consume: impl FnMut(Prepared) -> Result<(), Failure> + Send,
) -> Result<(), Failure> {
    let mut ready = None;
    for batch in batches {
        let (consumed, next) = rayon::join(|| ready.take().map_or(Ok(()), &mut consume), || prepare(batch));
        consumed?;
        ready = Some(next);
    }
    ready.map_or(Ok(()), consume)
}

/// Cuts a list into consecutive ranges that each weigh about `target`.
pub fn batches(weights: impl IntoIterator<Item = usize>, target: usize) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut end, mut total) = (Vec::new(), 0, 0, 0);
    for weight in weights {
        (end, total) = (end + 1, total + weight);
        if total >= target {
            ranges.push(std::mem::replace(&mut start, end)..end);
            total = 0;
        }
    }
    ranges.extend((start < end).then_some(start..end));
    ranges
}

/// Spawns the children of several parents as one batch. `sizes` says how many each parent has.
pub fn spawn_families<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    sizes: &[usize],
    children: Vec<B>,
) -> Vec<Members> {
    let mut spawned = world.spawn_batch(children);
    sizes.iter().map(|size| spawned.by_ref().take(*size).collect()).collect()
}
