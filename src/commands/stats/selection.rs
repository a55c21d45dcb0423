//! What the flags of `stats` ask for, in either view.

use dynoscope_schemas::{Counter, Counters};
use dynoscope_systems::analysis::dyno::Ranking;

use crate::args::{SortKey, StatsArgs};

/// The factor of `--scale`.
#[derive(Clone, Copy)]
pub struct Scale(pub i64);

impl Scale {
    pub fn count(self, count: i64) -> i64 {
        count.saturating_mul(self.0)
    }

    pub fn counters(self, counters: &Counters) -> Counters {
        counters.map(|_, count| self.count(count))
    }
}

/// The ranking that `--sort-by` asks for, in a view that has these counters.
pub fn ranking(args: &StatsArgs, every_counter: &[Counter], default_top: usize) -> Ranking {
    let mut keys = Vec::new();
    for key in &args.sort_by {
        match key {
            SortKey::Counter(counter) => keys.push(*counter),
            SortKey::EveryCounter => {
                keys = every_counter.to_vec();
                break;
            }
        }
    }
    Ranking {
        keys,
        is_ascending: args.ascending,
        top: args.top.unwrap_or(default_top),
    }
}
