//! Leader sampling, in which one event's samples carry the running values of a group of counters.
//!
//! As in perf, such a sample is one sample of each counter that has moved, and its period is how
//! far the counter moved.

use rustc_hash::FxHashMap;

use super::container::Container;
use super::event::{Event, PerfSample};

/// The latest value of each counter, by its id and, if each thread has its own, the thread.
#[derive(Clone, Default)]
pub struct CounterState {
    latest: FxHashMap<(u64, Option<u32>), u64>,
}

pub struct CounterStep {
    /// An index into [`Container::events`].
    pub event: usize,
    pub period: u64,
}

impl CounterState {
    /// Takes in the values of the next sample, and says which counters moved.
    pub fn advance(
        &mut self,
        container: &Container,
        leader: &Event,
        sample: &PerfSample,
    ) -> Vec<CounterStep> {
        let thread = leader.is_inherited().then_some(sample.tid);
        let mut steps = Vec::new();
        for counter in leader.counter_values(sample) {
            let Some(event) = container.event_with_id(counter.id) else {
                continue;
            };
            let previous = self.latest.insert((counter.id, thread), counter.value);
            let period = counter.value.saturating_sub(previous.unwrap_or(0));
            if period > 0 {
                steps.push(CounterStep { event, period });
            }
        }
        steps
    }
}
