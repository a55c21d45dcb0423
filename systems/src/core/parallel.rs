//! Keeps every core busy around work that must be done in order, such as spawning entities or
//! appending to a file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{panic, thread};

use bevy_ecs::bundle::NoBundleEffect;
use bevy_ecs::prelude::*;
use dynoscope_schemas::Members;
use rayon::prelude::*;

use super::diagnostics::lock;

/// Prepares batches on every core, and consumes them in order on whichever is free. A slow batch
/// holds up no other.
///
/// `consume` runs under a lock, so it must not use rayon.
pub fn pipeline<Batch, Prepared: Send>(
    batches: impl IntoIterator<Item = Batch, IntoIter: Send>,
    prepare: impl Fn(Batch) -> Prepared + Sync,
    consume: impl FnMut(Prepared) + Send,
) {
    let batches = batches.into_iter();
    // Waking other threads takes longer than a small binary's one batch.
    if let (_, Some(0 | 1)) = batches.size_hint() {
        return batches.map(prepare).for_each(consume);
    }

    let threads = rayon::current_num_threads();
    let unprepared = Mutex::new(batches.enumerate());
    let take_next = || lock(&unprepared).next();
    let prepared = Mutex::new(BTreeMap::new());
    let consumer = Mutex::new(OrderedConsumer { next: 0, consume });

    (0..threads).into_par_iter().for_each(|_| {
        while let Some((position, batch)) = take_next() {
            let result = prepare(batch);
            lock(&prepared).insert(position, result);
            // Cores that outrun the consumer wait for it, which bounds memory. Behind a slow batch
            // they carry on.
            let is_far_ahead = lock(&prepared).len() > 2 * threads;
            if is_far_ahead {
                lock(&consumer).drain(&prepared);
            } else if let Ok(mut consumer) = consumer.try_lock() {
                consumer.drain(&prepared);
            }
        }
    });
    lock(&consumer).drain(&prepared);
}

struct OrderedConsumer<Consume> {
    /// The position of the batch whose turn it is.
    next: usize,
    consume: Consume,
}

impl<Consume> OrderedConsumer<Consume> {
    /// Consumes batches until it meets one that is not ready.
    fn drain<Prepared>(&mut self, prepared: &Mutex<BTreeMap<usize, Prepared>>)
    where
        Consume: FnMut(Prepared),
    {
        loop {
            let Some(batch) = lock(prepared).remove(&self.next) else {
                return;
            };
            (self.consume)(batch);
            self.next += 1;
        }
    }
}

/// Cuts a list into consecutive ranges that each weigh about `target`.
pub fn batches(weights: impl IntoIterator<Item = usize>, target: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut open = 0..0;
    let mut open_weight = 0;
    for weight in weights {
        open.end += 1;
        open_weight += weight;
        if open_weight >= target {
            ranges.push(open.clone());
            open.start = open.end;
            open_weight = 0;
        }
    }
    if !open.is_empty() {
        ranges.push(open);
    }
    ranges
}

/// As [`batches`], but each batch owns its items, so that they are freed as the work proceeds.
pub fn into_batches<T>(items: Vec<T>, weight: impl Fn(&T) -> usize, target: usize) -> Vec<Vec<T>> {
    let ranges = batches(items.iter().map(weight), target);
    let mut items = items.into_iter();
    ranges
        .into_iter()
        .map(|range| items.by_ref().take(range.len()).collect())
        .collect()
}

/// Spawns the children of several parents as one batch. `sizes` says how many each parent has.
pub fn spawn_families<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    sizes: &[usize],
    mut children: impl Iterator<Item = B>,
) -> Vec<Members> {
    // Counting through a range tells bevy how much room to make.
    let total: usize = sizes.iter().sum();
    let mut spawned = world.spawn_batch((0..total).filter_map(|_| children.next()));
    sizes
        .iter()
        .map(|size| spawned.by_ref().take(*size).collect())
        .collect()
}

/// Runs two jobs that themselves wait for rayon, and so must not take up its workers.
pub fn side_by_side<First, Second: Send>(
    first: impl FnOnce() -> First,
    second: impl FnOnce() -> Second + Send,
) -> (First, Second) {
    if rayon::current_num_threads() == 1 {
        return (first(), second());
    }
    thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        (
            first,
            second
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause)),
        )
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// The first batch is ready only once the last has been started, which a barrier between
    /// batches would prevent.
    #[test]
    fn batches_are_consumed_in_order_however_they_finish() {
        const BATCHES: usize = 500;
        let started = AtomicUsize::new(0);
        let prepare = |batch: usize| {
            started.fetch_add(1, Ordering::Relaxed);
            while batch == 0 && started.load(Ordering::Relaxed) < BATCHES {
                std::thread::yield_now();
            }
            batch
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(4)
            .build()
            .unwrap();

        let mut consumed = Vec::new();
        pool.install(|| pipeline(0..BATCHES, prepare, |batch| consumed.push(batch)));

        assert_eq!(consumed, Vec::from_iter(0..BATCHES));
    }
}
