//! Keeps callgrind's costs by its own functions, which tell one caller's work from another's.

use xxhash_rust::xxh3::xxh3_64;

use crate::core::counts::add_to;
use crate::profile::model::Location;
use crate::profile::model::paths::{Context, ContextCall, ContextCost};

/// Bytes in the longest instruction.
const LONGEST_STEP: u64 = 15;

#[derive(Default)]
pub struct ContextCosts {
    /// The context that cost lines are in.
    pub current: Context,
    pub costs: Vec<ContextCost>,
    pub calls: Vec<ContextCall>,
    last_offset: u64,
}

/// A name is `function`, then perhaps `'level`, then `'caller` for each caller that was kept.
pub fn context_named(name: &[u8]) -> Context {
    let is_level = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    Context {
        name_hash: xxh3_64(name),
        is_recursive: name.split(|byte| *byte == b'\'').skip(1).any(is_level),
    }
}

impl ContextCosts {
    pub fn add_cost(&mut self, location: Location, cost: i64) {
        let is_next = location.offset.wrapping_sub(self.last_offset) <= LONGEST_STEP;
        let continues = self.costs.last().is_some_and(|last| {
            is_next && last.context == self.current && last.start.space == location.space
        });
        self.last_offset = location.offset;

        match self.costs.last_mut() {
            Some(last) if continues => add_to(&mut last.cost, cost),
            _ => self.costs.push(ContextCost {
                context: self.current,
                start: location,
                cost,
            }),
        }
    }
}
