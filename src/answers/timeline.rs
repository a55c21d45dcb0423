//! What each thread spent at each spot, in slices of time.
//!
//! The slices from `START` up to `END` add up to what `--time START,END` leaves. So a sample is in
//! the slice in which it was taken, and a wait is cut where a slice ends.

use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{SampleRow, ThreadStackRow};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::{add_to, total};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::paths::CallPaths;
use crate::results::{Results, RunFacts};

const NARROWEST_SLICE: i64 = 1_000_000;

/// A process id and a thread id. Both are 0 if they are not known.
pub type ThreadId = (i64, i64);

pub struct Timeline {
    entries: Vec<Entry>,
    /// The binary and address of each spot that was sampled without a stack. Their numbers follow
    /// those of the nodes of the paths.
    pub lone_spots: Vec<(Arc<str>, Option<Address>)>,
    /// Otherwise only their costs are known.
    pub counts_samples: bool,
}

struct Entry {
    time: Option<i64>,
    thread: ThreadId,
    spot: u32,
    spent: Spent,
}

#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct Spent {
    pub samples: i64,
    pub cost: i64,
    pub wait: i64,
}

/// Slice `n` starts at `n` times the width, in nanoseconds.
#[derive(Clone)]
pub struct Slices {
    pub width: i64,
    pub numbers: Range<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub thread: ThreadId,
    pub spot: u32,
    /// `None` if its time is not known, or not asked for.
    pub slice: Option<i64>,
}

impl Timeline {
    /// `None` unless all of the run is known by time, or at least by thread.
    pub fn read(results: &Results, facts: &RunFacts, paths: &CallPaths) -> Result<Option<Self>> {
        let mut timeline = Self {
            entries: Vec::new(),
            lone_spots: Vec::new(),
            counts_samples: results.has::<SampleRow>(),
        };
        let is_whole = if timeline.counts_samples {
            timeline.add_samples(results, paths)?;
            timeline.sum(|spent| spent.samples) == facts.whole_spending().observations
        } else {
            timeline.add_thread_stacks(results, paths)?;
            timeline.sum(|spent| spent.cost) == paths.costs.total_cost
        };
        Ok((is_whole && !timeline.entries.is_empty()).then_some(timeline))
    }

    /// The narrowest of a round width, of which about `most` or fewer cover the run. `None` if no
    /// time is known.
    pub fn slices(&self, most: i64) -> Option<Slices> {
        let spans = || self.entries.iter().filter_map(Entry::span);
        let start = spans().map(|span| span.start).min()?;
        let last = spans().map(|span| span.end).max()? - 1;
        let decades = (0..12).map(|power| NARROWEST_SLICE * 10_i64.pow(power));
        let mut widths = decades.flat_map(|decade| [decade, 2 * decade, 5 * decade]);
        let width = widths.find(|width| (last - start) / width < most)?;
        Some(Slices {
            width,
            numbers: start / width..last / width + 1,
        })
    }

    /// In order. `None` if there would be more than `most`.
    pub fn cells(&self, slices: Option<&Slices>, most: usize) -> Option<Vec<(Cell, Spent)>> {
        let mut cells: FxHashMap<Cell, Spent> = FxHashMap::default();
        for entry in &self.entries {
            let mut add = |slice, spent| {
                let cell = Cell {
                    thread: entry.thread,
                    spot: entry.spot,
                    slice,
                };
                cells.entry(cell).or_default().add(spent);
            };
            match slices.zip(entry.span()) {
                Some((slices, span)) => {
                    for (slice, spent) in entry.spent.cut(span, slices.width) {
                        add(Some(slice), spent);
                    }
                }
                None => add(None, entry.spent),
            }
            if cells.len() > most {
                return None;
            }
        }
        let mut cells = Vec::from_iter(cells);
        cells.par_sort_unstable_by_key(|(cell, _)| *cell);
        Some(cells)
    }

    fn sum(&self, amount_of: impl Fn(Spent) -> i64) -> i64 {
        total(self.entries.iter().map(|entry| amount_of(entry.spent)))
    }

    fn add_samples(&mut self, results: &Results, paths: &CallPaths) -> Result<()> {
        let mut lone_numbers = FxHashMap::default();
        let mut has_all_stacks = true;
        results.for_each(|binary_id, row: SampleRow| {
            let spot = match row.stack_id {
                Some(id) => node_of(paths, id),
                None => {
                    let spot = (binary_id.clone(), row.address);
                    Some(*lone_numbers.entry(spot).or_insert_with_key(|spot| {
                        self.lone_spots.push(spot.clone());
                        (paths.nodes.len() + self.lone_spots.len() - 1) as u32
                    }))
                }
            };
            has_all_stacks &= spot.is_some();
            self.entries.extend(spot.map(|spot| Entry {
                time: row.time.filter(|time| *time >= 0),
                thread: row.pid.zip(row.tid).unwrap_or_default(),
                spot,
                spent: Spent {
                    samples: row.samples,
                    cost: row.cost,
                    wait: row.wait.unwrap_or(0),
                },
            }));
        })?;
        if !has_all_stacks {
            return Err(results.disagreement("`stacks` lacks a node of `samples`"));
        }
        Ok(())
    }

    fn add_thread_stacks(&mut self, results: &Results, paths: &CallPaths) -> Result<()> {
        for (_, row) in results.all_if_there::<ThreadStackRow>()? {
            let Some(spot) = node_of(paths, row.stack_id) else {
                return Err(results.disagreement("`stacks` lacks a node of `thread_stacks`"));
            };
            self.entries.push(Entry {
                time: None,
                thread: (row.pid, row.tid),
                spot,
                spent: Spent {
                    cost: row.self_cost,
                    ..Spent::default()
                },
            });
        }
        Ok(())
    }
}

fn node_of(paths: &CallPaths, stack_id: i64) -> Option<u32> {
    let node = u32::try_from(stack_id).ok();
    node.filter(|node| (*node as usize) < paths.nodes.len())
}

impl Entry {
    /// A sample takes a nanosecond.
    fn span(&self) -> Option<Range<i64>> {
        let start = self.time?;
        Some(start..start.saturating_add(self.spent.wait.max(1)))
    }
}

impl Spent {
    fn add(&mut self, other: Self) {
        add_to(&mut self.samples, other.samples);
        add_to(&mut self.cost, other.cost);
        add_to(&mut self.wait, other.wait);
    }

    /// Each slice that the span touches, with its part.
    fn cut(self, span: Range<i64>, width: i64) -> impl Iterator<Item = (i64, Self)> {
        (span.start / width..=(span.end - 1) / width).map(move |slice| {
            let start = span.start.max(slice * width);
            let end = span.end.min((slice * width).saturating_add(width));
            let wait = self.wait.min(end - start);
            (slice, Self { wait, ..self })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Entry, Spent, Timeline};

    const MILLISECOND: i64 = 1_000_000;

    fn one_wait(start: i64, wait: i64) -> Timeline {
        let entry = Entry {
            time: Some(start),
            thread: (1, 1),
            spot: 0,
            spent: Spent {
                wait,
                ..Spent::default()
            },
        };
        Timeline {
            entries: vec![entry],
            lone_spots: Vec::new(),
            counts_samples: true,
        }
    }

    #[test]
    fn a_wait_is_cut_where_slices_end() {
        let timeline = one_wait(15 * MILLISECOND, 25 * MILLISECOND);
        let slices = timeline.slices(3).unwrap();
        assert_eq!((slices.width, &slices.numbers), (10 * MILLISECOND, &(1..4)));

        let cells = timeline.cells(Some(&slices), 3).unwrap();
        let waits = cells.iter().map(|(_, spent)| spent.wait / MILLISECOND);
        assert_eq!(Vec::from_iter(waits), [5, 10, 10]);
        assert!(timeline.cells(Some(&slices), 2).is_none());
    }
}
