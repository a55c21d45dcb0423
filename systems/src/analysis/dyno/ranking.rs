//! Ranks functions by their counters.

use bevy_ecs::world::World;
use dynoscope_schemas::{Counter, Counters, DynoStats, Function, FunctionId};

/// One function's dyno stats.
#[derive(Clone, Copy)]
pub struct FunctionCounters<'a> {
    pub id: FunctionId,
    pub counters: &'a Counters,
}

/// An order of functions, and how many to keep.
pub struct Ranking {
    /// The most significant first. With none, no function is ranked.
    pub keys: Vec<Counter>,
    pub is_ascending: bool,
    pub top: usize,
}

/// Every function of a finished world whose counts are known, in no order.
pub fn by_function(world: &World) -> Vec<FunctionCounters<'_>> {
    let Some(mut query) = world.try_query::<(&Function, &DynoStats)>() else {
        return Vec::new();
    };
    let mut functions = Vec::new();
    for (function, stats) in query.iter(world) {
        if let Some(counters) = stats.get() {
            let id = function.id;
            functions.push(FunctionCounters { id, counters });
        }
    }
    functions
}

impl Ranking {
    /// The first of the functions that ran. Ties are in address order.
    pub fn apply<'a, T>(
        &self,
        mut functions: Vec<T>,
        counters_of: impl Fn(&T) -> FunctionCounters<'a>,
    ) -> Vec<T> {
        if self.keys.is_empty() {
            return Vec::new();
        }
        functions.retain(|function| counters_of(function).counters[Counter::Instructions] > 0);
        functions.sort_by_cached_key(|function| self.sort_key(counters_of(function)));
        functions.truncate(self.top);
        functions
    }

    fn sort_key(&self, function: FunctionCounters) -> (Vec<i64>, FunctionId) {
        let sign = if self.is_ascending { 1 } else { -1 };
        let values = self.keys.iter().map(|key| sign * function.counters[*key]);
        (values.collect(), function.id)
    }
}
