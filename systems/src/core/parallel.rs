//! Spawning is serial in bevy_ecs. These helpers keep the other cores busy meanwhile.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use bevy_ecs::bundle::NoBundleEffect;
use bevy_ecs::prelude::*;
use bevy_ecs::world::CommandQueue;
use dynoscope_schemas::Members;
use rayon::prelude::*;

use super::diagnostics::lock;

/// Prepares batches on every core, and consumes them in order on whichever is free. A slow batch holds up no other.
///
/// `consume` runs under a lock, so it must not use rayon.
pub fn pipeline<Batch: Sync, Prepared: Send>(
    batches: &[Batch],
    prepare: impl Fn(&Batch) -> Prepared + Sync,
    consume: impl FnMut(Prepared) + Send,
) {
    let (threads, next) = (rayon::current_num_threads(), AtomicUsize::new(0));
    let (ready, consumer) = (Mutex::new(BTreeMap::new()), Mutex::new((0, consume)));
    let take = |position: usize| lock(&ready).remove(&position);
    let drain = |(position, consume): &mut (usize, _)| {
        while take(*position).map(&mut *consume).is_some() {
            *position += 1;
        }
    };
    (0..threads).into_par_iter().for_each(|_| {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (position, batch) in
            positions.map_while(|position| Some((position, batches.get(position)?)))
        {
            let prepared = prepare(batch);
            lock(&ready).insert(position, prepared);
            // Many cores outrun the consumer, and wait for it here. Behind a slow batch they carry on.
            let is_ahead = lock(&ready).len() > 2 * threads;
            if let Some(mut consumer) = if is_ahead {
                Some(lock(&consumer))
            } else {
                consumer.try_lock().ok()
            } {
                drain(&mut consumer);
            }
        }
    });
    drain(&mut lock(&consumer));
}

/// Work that needs no world, for the cores that spawning leaves idle. It returns what to do to the world.
#[derive(Resource, Default)]
pub struct Meanwhile(pub Option<Box<dyn FnOnce() -> CommandQueue + Send + Sync>>);

/// Runs `work`, and beside it the [`Meanwhile`] if one is waiting.
pub fn with_meanwhile(world: &mut World, work: impl FnOnce(&mut World) + Send) {
    let waiting = world
        .get_resource_mut::<Meanwhile>()
        .and_then(|mut meanwhile| meanwhile.0.take());
    if let ((), Some(mut changes)) = rayon::join(|| work(world), || waiting.map(|job| job())) {
        changes.apply(world);
    }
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
    mut children: impl Iterator<Item = B>,
) -> Vec<Members> {
    // A range tells bevy how much room to make.
    let mut spawned =
        world.spawn_batch((0..sizes.iter().sum::<usize>()).filter_map(|_| children.next()));
    sizes
        .iter()
        .map(|size| spawned.by_ref().take(*size).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first batch is ready only once the last has been started, which a barrier between batches would prevent.
    #[test]
    fn batches_are_consumed_in_order_however_they_finish() {
        let (batches, mut consumed, started) =
            (Vec::from_iter(0..500), Vec::new(), AtomicUsize::new(0));
        let prepare = |batch: &usize| {
            started.fetch_add(1, Ordering::Relaxed);
            while *batch == 0 && started.load(Ordering::Relaxed) < batches.len() {
                std::thread::yield_now();
            }
            *batch
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(4)
            .build()
            .unwrap();
        pool.install(|| pipeline(&batches, prepare, |batch| consumed.push(batch)));
        assert_eq!(consumed, batches);
    }
}
