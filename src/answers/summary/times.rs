//! How a sampled run's time divides, and the waits behind it.

use anyhow::Result;
use dynoscope_schemas::tables::RunRow;
use serde::Serialize;

use crate::results::Results;

/// In nanoseconds.
#[derive(Clone, Copy, Serialize)]
pub struct RunTimes {
    pub elapsed: i64,
    user_time: i64,
    pub system_time: i64,
    pub waiting_time: i64,
}

impl RunTimes {
    /// `None` unless our sampler made the whole recording.
    pub fn of(results: &Results) -> Result<Option<Self>> {
        let runs = results.all_if_there::<RunRow>()?;
        Ok(runs.first().and_then(|(_, run)| {
            Some(Self {
                elapsed: run.elapsed?,
                user_time: run.user_time?,
                system_time: run.system_time?,
                waiting_time: run.waiting_time?,
            })
        }))
    }

    pub fn cpu_time(&self) -> i64 {
        self.user_time.saturating_add(self.system_time)
    }

    pub fn sentence(&self) -> String {
        format!(
            "Ran for {}: {} on the CPU, {} waiting.",
            rough_time(self.elapsed),
            rough_time(self.cpu_time()),
            rough_time(self.waiting_time)
        )
    }

    pub fn cpu_sentence(&self) -> String {
        let (user, system) = (rough_time(self.user_time), rough_time(self.system_time));
        format!("CPU time: {user} user, {system} system.\n")
    }
}

/// To three digits, since no two runs agree on more.
pub fn rough_time(nanoseconds: i64) -> String {
    let (amount, unit) = match nanoseconds {
        0 => return "0 ms".to_owned(),
        ..999_500_000 => (nanoseconds as f64 / 1e6, "ms"),
        _ => (nanoseconds as f64 / 1e9, "s"),
    };
    let decimals = match amount {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{amount:.decimals$} {unit}")
}
