//! What the kernel says that it has left out of a recording.

use rustc_hash::FxHashMap;

use super::wire::{Cursor, kind};
use crate::core::diagnostics::plural;

/// The bit of a `LOST_SAMPLES` record's `misc` that says that the user's filter dropped them.
const MISC_FILTERED: u16 = 1 << 15;

#[derive(Default)]
pub struct Losses {
    /// What the kernel dropped for lack of room, by its own notices.
    records: u64,
    /// What the hardware dropped. Newer versions of perf also repeat `records` here.
    samples: u64,
    /// How often the kernel stopped an event for taking samples too fast, and for how many
    /// nanoseconds in all.
    pub throttles: u64,
    pub throttled_time: u64,
    /// By stream, when it was stopped.
    stopped: FxHashMap<u64, u64>,
}

impl Losses {
    pub fn lost(&self) -> u64 {
        self.records.max(self.samples)
    }

    /// Returns `None` for any other kind of record, or one that is malformed.
    pub fn add(&mut self, kind: u32, misc: u16, body: &[u8]) -> Option<()> {
        let word = |position: usize| Cursor(body).u64_at(8 * position);
        match kind {
            // The count follows the event's id.
            kind::LOST => self.records = self.records.saturating_add(word(1)?),
            kind::LOST_SAMPLES if misc & MISC_FILTERED == 0 => {
                self.samples = self.samples.saturating_add(word(0)?);
            }
            // These hold a time, the event's id and its stream's.
            kind::THROTTLE => {
                self.throttles += 1;
                self.stopped.insert(word(2)?, word(0)?);
            }
            kind::UNTHROTTLE => {
                let length = word(0)?.saturating_sub(self.stopped.remove(&word(2)?)?);
                self.throttled_time = self.throttled_time.saturating_add(length);
            }
            _ => return None,
        }
        Some(())
    }

    /// The code and the start of a warning for each kind of loss.
    pub fn describe(&self, kept: u64) -> Vec<(&'static str, String)> {
        let mut warnings = Vec::new();
        let lost = self.lost();
        if lost > 0 {
            let percent = 100.0 * lost as f64 / (lost as f64 + kept as f64);
            let cause = format!("the kernel lost {lost} samples or other records ({percent:.1}%)");
            warnings.push(("lost_samples", cause));
        }
        if self.throttles > 0 {
            let cause = format!(
                "the kernel throttled sampling {}, for {:.1} ms in all",
                plural(self.throttles as usize, "time"),
                self.throttled_time as f64 / 1e6
            );
            warnings.push(("throttled", cause));
        }
        warnings
    }
}
