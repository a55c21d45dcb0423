//! How a sampled run's time divides, and the waits behind it.

use anyhow::Result;
use dynoscope_schemas::tables::RunRow;
use dynoscope_systems::profile::CostUnit;
use serde::Serialize;

use crate::render::cost_text;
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

    pub fn line(&self) -> String {
        let [elapsed, user, system, waiting] = [
            self.elapsed,
            self.user_time,
            self.system_time,
            self.waiting_time,
        ]
        .map(|time| cost_text(time, &CostUnit::Nanoseconds));
        format!("{elapsed} elapsed: {user} user, {system} system, {waiting} waiting.\n")
    }
}
