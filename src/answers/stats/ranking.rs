//! What the flags of `stats` ask for, in either view, and the rows that both views give.

use dynoscope_schemas::{Address, Counter, Counters};
use serde::Serialize;
use serde_json::Value;

use crate::answers::naming::FunctionKeys;

pub struct StatsOptions {
    /// The most significant first. With none, no function is ranked.
    pub sort_by: Vec<SortKey>,
    pub is_ascending: bool,
    pub top: Option<usize>,
    /// What every count is multiplied by.
    pub scale: i64,
    /// How many places to give for each opcode, if opcodes are wanted.
    pub opcode_places: Option<usize>,
    pub shows_bolt_gap: bool,
}

/// A value of `stats --sort-by`.
#[derive(Clone, Copy)]
pub enum SortKey {
    Counter(Counter),
    EveryCounter,
}

#[derive(Serialize)]
pub struct RankedFunction {
    pub name: String,
    #[serde(flatten)]
    pub keys: FunctionKeys<'static>,
    pub address: u64,
    /// By the label of each counter, scaled.
    pub counters: Value,
}

/// Its counts are scaled.
#[derive(Serialize)]
pub struct OpcodeCount {
    pub mnemonic: String,
    pub executions: i64,
    pub places: Vec<OpcodePlace>,
}

#[derive(Serialize)]
pub struct OpcodePlace {
    #[serde(flatten)]
    pub function: FunctionKeys<'static>,
    pub address: u64,
    pub executions: i64,
}

impl StatsOptions {
    /// The counters to rank by, in a view that has `every_counter`.
    pub fn keys(&self, every_counter: &[Counter]) -> Vec<Counter> {
        let mut keys = Vec::new();
        for key in &self.sort_by {
            match key {
                SortKey::Counter(counter) => keys.push(*counter),
                SortKey::EveryCounter => return every_counter.to_vec(),
            }
        }
        keys
    }

    /// The first `top` of the functions that ran. Ties are in address order.
    pub fn rank<T>(
        &self,
        mut functions: Vec<(T, Address, &Counters)>,
        keys: &[Counter],
        top: usize,
    ) -> Vec<T> {
        let sign = if self.is_ascending { 1 } else { -1 };
        functions
            .retain(|(_, _, counters)| !keys.is_empty() && counters[Counter::Instructions] > 0);
        functions.sort_by_cached_key(|(_, address, counters)| {
            let values: Vec<i64> = keys
                .iter()
                .map(|key| counters[*key].saturating_mul(sign))
                .collect();
            (values, *address)
        });
        functions
            .into_iter()
            .take(top)
            .map(|(function, ..)| function)
            .collect()
    }

    pub fn scaled(&self, count: i64) -> i64 {
        count.saturating_mul(self.scale)
    }

    pub fn scaled_counters(&self, counters: &Counters) -> Counters {
        counters.map(|_, count| self.scaled(count))
    }
}
