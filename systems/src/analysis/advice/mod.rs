//! What to change: findings that name a line of the user's, the cause of its cost, and a remedy.
//!
//! 1. Once the run's lines are charged, `survey` notes which functions matter, and what kind of work
//!    libraries do for each own line.
//! 2. In each binary's world, `suspects` spawns the instructions of those functions.
//! 3. Each of the `kinds` is a system that looks at them through an [`Adviser`], and adds findings.
//! 4. `table` drops what is too small or not the user's, and ranks the rest.

mod activity;
mod adviser;
mod finding;
mod kinds;
mod library_work;
mod survey;
mod suspects;
mod table;
mod toolchain;
pub mod words;

use bevy_ecs::prelude::*;
use bevy_ecs::system::ScheduleSystem;
use dynoscope_schemas::tables::FindingRow;

pub use self::adviser::Adviser;
pub use self::finding::Finding;
use self::library_work::SystemCalls;
pub(crate) use self::survey::Survey;
pub use self::suspects::{Step, Suspect};
pub use self::toolchain::{Language, Toolchain};
use crate::core::{Engine, Stage};
pub use crate::isa::Work;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Survey>()
        .add_pass(
            Stage::Analyze,
            AdviceSystems,
            library_work::count_system_calls,
        )
        .gather::<SystemCalls>()
        // Beside the writers of the run's tables, which need not wait for it.
        .add_run_writer(survey::survey)
        .share_late::<Survey>()
        .add_late_pass(AdviceSystems, suspects::spawn_suspects)
        .add_last_table::<FindingRow>(table::write_findings);
    kinds::add_to(engine);
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct AdviceSystems;

impl Engine {
    /// Adds kinds of finding: systems that take an [`Adviser`], and add to it what they find.
    ///
    /// They run if `findings` is wanted, in each binary's world, once the whole run is analysed.
    pub fn add_advice<M>(
        &mut self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.provides::<Survey>().add_late_systems(systems)
    }
}
