//! Adds what is known across functions to each one's own samples.
//!
//! # The model
//!
//! In a large program most functions draw a sample or two, which say little alone. But a function
//! is entered as often as it is called. So the callers' counts are a belief about its entries, and
//! its samples are also samples of the blocks that call it, as if it had been inlined there. A
//! callee that drew none speaks against those blocks.
//!
//! Indirect calls and callers without samples are not known, so each of these beliefs weighs only a
//! few samples. A function with many of its own hardly moves.
//!
//! # An example
//!
//! `f` has one sample, before a branch to a call of `g` or to one of `h`. `g` has three samples,
//! and `h` none. Alone, `f` takes whichever way is shorter. Now the call of `g` has the three.
//!
//! The constants were fitted to the traces in `docs/accuracy.md`.

use dynoscope_schemas::FunctionId;
use rustc_hash::FxHashMap;

use super::outline::{DirectCall, Outline};
use super::{Observation, Observations};
use crate::binary::Binary;

/// How many samples the callers' counts weigh.
const CALLERS_SAMPLES: f64 = 2.0;
/// The most that a callee's samples weigh at one call.
const MOST_CALLEE_SAMPLES: f64 = 4.0;
/// The known calls are taken to be at least this share of what a function's own samples suggest.
/// Otherwise one rare direct call would be taken for all of a busy virtual function's.
const LEAST_KNOWN_SHARE: f64 = 0.25;

/// A callee without samples is not decoded. A call is taken to run all of it, up to this many.
const MOST_UNSEEN_INSTRUCTIONS: f64 = 20.0;
const BYTES_PER_INSTRUCTION: f64 = 4.0;

/// Taken off each function's samples: one that was hit at all was luckier than most like it.
const LUCKY_SAMPLES: f64 = 0.2;

/// The functions that have samples, and the calls among them.
pub struct SampledCalls {
    outlines: FxHashMap<FunctionId, Outline>,
    known_calls: FxHashMap<FunctionId, f64>,
}

impl SampledCalls {
    pub fn new(mut outlines: Vec<Outline>) -> Self {
        // Sums of floats depend on their order.
        outlines.sort_unstable_by_key(|outline| outline.function);
        let mut known_calls = FxHashMap::default();
        for call in outlines.iter().flat_map(|outline| &outline.calls) {
            if call.count > 0.0 {
                *known_calls.entry(call.callee).or_default() += call.count;
            }
        }
        let by_function = outlines
            .into_iter()
            .map(|outline| (outline.function, outline));
        Self {
            outlines: by_function.collect(),
            known_calls,
        }
    }

    /// All that speaks of a function's counts, if it has samples.
    pub fn observations_of(&self, function: FunctionId, binary: &Binary) -> Option<Observations> {
        let outline = self.outlines.get(&function)?;
        let mut blocks = outline.seen.blocks.clone();
        for (block, guess) in blocks.iter_mut().zip(&outline.guesses) {
            if let Some(count) = *guess {
                block.add(Observation::belief(count, count * block.instructions));
            }
        }
        for call in &outline.calls {
            blocks[call.block].add(self.callee_observation(call, binary));
        }

        let kept_share = 1.0 - LUCKY_SAMPLES / outline.seen.total_samples().max(1.0);
        for block in &mut blocks {
            block.samples *= kept_share;
        }
        let entries = match self.calls_to(outline) {
            Some(calls) => Observation::belief(calls, CALLERS_SAMPLES),
            None => Observation::default(),
        };
        Some(Observations { blocks, entries })
    }

    /// `None` if no call to it is known.
    fn calls_to(&self, callee: &Outline) -> Option<f64> {
        let known = self.known_calls.get(&callee.function)?;
        Some(known.max(LEAST_KNOWN_SHARE * callee.entries))
    }

    /// The callee's samples are shared among the calls to it by their counts.
    fn callee_observation(&self, call: &DirectCall, binary: &Binary) -> Observation {
        let Some(callee) = self.outlines.get(&call.callee) else {
            let instructions = f64::from(binary.function(call.callee).size) / BYTES_PER_INSTRUCTION;
            return Observation {
                instructions: instructions.min(MOST_UNSEEN_INSTRUCTIONS),
                samples: 0.0,
            };
        };
        let share = self
            .calls_to(callee)
            .map_or(0.0, |calls| call.count / calls);
        let samples = share * callee.per_entry.samples;
        let weight = MOST_CALLEE_SAMPLES / samples.max(MOST_CALLEE_SAMPLES);
        Observation {
            instructions: weight * callee.per_entry.instructions,
            samples: weight * samples,
        }
    }
}
