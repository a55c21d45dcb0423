//! What counted a run, as far as its folder tells.

use anyhow::Result;
use dynoscope_schemas::tables::RunRow;
use dynoscope_systems::profile::SIMULATED_EVENT;

use crate::results::Results;

pub(super) struct Machine {
    pub is_simulated: bool,
    pub is_by_ptrace: bool,
    cpu: Option<String>,
}

impl Machine {
    pub fn of(results: &Results, event: Option<&str>) -> Result<Self> {
        let runs = results.all_if_there::<RunRow>()?;
        Ok(Self {
            is_simulated: event == Some(SIMULATED_EVENT),
            is_by_ptrace: runs.iter().any(|(_, run)| run.recorder == Some("ptrace")),
            cpu: runs.first().and_then(|(_, run)| run.cpu).map(str::to_owned),
        })
    }

    pub fn is_unlike(&self, other: &Self) -> bool {
        self.is_simulated != other.is_simulated
            || self
                .cpu
                .as_ref()
                .zip(other.cpu.as_ref())
                .is_some_and(|(own, other)| own != other)
    }
}
