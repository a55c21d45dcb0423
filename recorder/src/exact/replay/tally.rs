//! What one lane has counted of one cache's runs.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use rustc_hash::FxHashMap;

use super::cached_steps::CachedSteps;
use super::event::{Ending, Event, REPEAT_WORDS};
use super::frames::{Pending, Position};
use super::indirect::IndirectCounts;
use super::runs::{Run, RunBook, RunTable};

use crate::exact::{Branch, Counts, Executed, Place};

pub struct Tally {
    /// By run.
    pub executions: Vec<u64>,
    pub transfers: Transfers,
}

/// All else, which is looked at less often.
pub struct Transfers {
    pub table: Arc<RunTable>,
    pub indirect: IndirectCounts,
    /// How often a run was reached from nowhere.
    entries: FxHashMap<usize, u64>,
    /// The further passes of the `rep` instruction that ends a run.
    repetitions: FxHashMap<usize, u64>,
    pub steps: CachedSteps,
}

impl Tally {
    pub fn new(table: Arc<RunTable>) -> Self {
        Self {
            executions: Vec::new(),
            transfers: Transfers {
                table,
                indirect: IndirectCounts::new(),
                entries: FxHashMap::default(),
                repetitions: FxHashMap::default(),
                steps: CachedSteps::default(),
            },
        }
    }

    /// Makes room for the runs that have been added since.
    pub fn catch_up(&mut self) {
        self.executions.resize(self.transfers.table.runs.count(), 0);
    }

    /// Reads a log in which calls are not followed. `None` if it names a run that there is not.
    #[inline(never)]
    pub fn count(&mut self, words: &[AtomicU32], position: &mut Position) -> Option<()> {
        let Self {
            executions,
            transfers,
        } = self;
        let executions = &mut executions[..];
        if let Some(first) = words.first().map(Event::read) {
            executions.get(first.run())?;
            position.frames.set_depth(0);
            match position.pending.take() {
                Some(Pending::Transfer(event, _)) => {
                    _ = transfers.count_indirect(event, first, 1)?
                }
                Some(Pending::Entry) => transfers.count_entry(first),
                _ => {}
            }
        }

        let mut rest = words.iter();
        while let Some(event) = rest.next().map(Event::read) {
            *executions.get_mut(event.run())? += 1;
            if event.is_plain() {
                continue;
            }
            if event.ends_in(Ending::Repeat) {
                let mut after = rest.as_slice();
                transfers.count_repetitions(event, &mut after, 1)?;
                rest = after.iter();
            } else if let Some(next) = rest.as_slice().first() {
                transfers.count_indirect(event, Event::read(next), 1)?;
            } else {
                position.pending = Some(Pending::Transfer(event, 0));
            }
        }
        Some(())
    }

    pub fn add_to(&self, counts: &mut Counts, book: &RunBook) {
        let runs = &book.table.runs;
        let executed = || {
            let counted = self
                .executions
                .iter()
                .enumerate()
                .filter(|(_, count)| **count > 0);
            counted.map(|(run, count)| (&runs[run], *count))
        };
        add_instructions(executed, book, counts);
        for (run, repetitions) in &self.transfers.repetitions {
            counts.instructions.push(Executed {
                place: runs[*run].target,
                executions: 0,
                repetitions: *repetitions,
            });
        }

        let mut add_branch = |from, to, count| {
            if count > 0 {
                counts.branches.push(Branch { from, to, count });
            }
        };
        for (run, count) in executed() {
            if run.target != Place::NOWHERE && run.ending != Ending::Repeat {
                add_branch(run.last_place(), run.target, count);
            }
        }
        for ([from, to], count) in self.transfers.indirect.iter() {
            add_branch(runs[from].last_place(), runs[to].start, count);
        }
        for (run, count) in &self.transfers.entries {
            add_branch(Place::NOWHERE, runs[*run].start, *count);
        }
    }
}

/// Runs from one label overlap, so their instructions are added up before each is listed once.
fn add_instructions<'a, Runs>(executed: impl Fn() -> Runs, book: &RunBook, counts: &mut Counts)
where
    Runs: Iterator<Item = (&'a Run, u64)>,
{
    let positions = |run: &Run| {
        let first = run.first_instruction as usize;
        first..first + usize::from(run.instructions)
    };
    let mut sums = vec![0_u64; book.lengths.len()];
    for (run, count) in executed() {
        sums[positions(run)]
            .iter_mut()
            .for_each(|sum| *sum += count);
    }
    // In this order the instructions come out nearly sorted, and there are far fewer runs.
    let mut runs: Vec<&Run> = executed().map(|(run, _)| run).collect();
    runs.sort_by_cached_key(|run| run.start);
    for run in runs {
        let mut place = run.start;
        for position in positions(run) {
            if sums[position] > 0 {
                counts.instructions.push(Executed {
                    place,
                    executions: mem::take(&mut sums[position]),
                    repetitions: 0,
                });
            }
            place = place.after(book.lengths[position].into());
        }
    }
}

impl Transfers {
    pub fn count_entry(&mut self, run: Event) {
        *self.entries.entry(run.run()).or_default() += 1;
    }

    /// Takes the words that follow the event, and returns the further passes.
    #[inline]
    pub fn count_repetitions(
        &mut self,
        event: Event,
        words: &mut &[AtomicU32],
        weight: u64,
    ) -> Option<u64> {
        let halves = words.split_off(..REPEAT_WORDS)?;
        let half = |position: usize| u64::from(Event::read(&halves[position]).word());
        let passes = (half(1) << 32 | half(0)).saturating_sub(half(3) << 32 | half(2));
        let further = passes.saturating_sub(1) * weight;
        if further > 0 {
            self.add_repetitions(event, further);
        }
        Some(further)
    }

    #[inline(never)]
    fn add_repetitions(&mut self, event: Event, further: u64) {
        *self.repetitions.entry(event.run()).or_default() += further;
    }

    /// Returns whether it stays in its function. `None` if there are no such runs.
    #[inline(always)]
    pub fn count_indirect(&mut self, from: Event, to: Event, weight: u64) -> Option<bool> {
        self.indirect.add(from, to, weight as u32, &self.table)
    }
}
