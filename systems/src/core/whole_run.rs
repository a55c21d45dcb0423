//! The stage that sees the whole run, in a world of its own.
//!
//! It comes when every binary has been through [`Stage::Analyze`](super::Stage::Analyze), and
//! starts with resources gathered from their worlds. What their tables need is worked out first
//! and shared with them. The rest runs beside their [`Stage::Export`](super::Stage::Export).
//! Each binary's *late* systems then see what it has found, and its *last* systems what they have.
//!
//! Only its *early* systems, which need nothing of the binaries' worlds, run beside their analysis.

use std::ops::Deref;

use bevy_ecs::prelude::*;
use bevy_ecs::system::ScheduleSystem;

use super::engine::{Engine, StagePart, run_schedule};
use super::error::Result;

const EARLY: usize = 0;
const SHARED: usize = 1;
const ANALYSES: usize = 2;
const WRITERS: usize = 3;
const LAST: usize = 4;

/// A resource of every binary's world that had it, the costliest binary first.
#[derive(Resource)]
pub struct Gathered<T: Resource>(Vec<T>);

impl<T: Resource> Deref for Gathered<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl Engine {
    /// Adds systems that run once for the whole run, after the built-in analyses that span
    /// binaries. They see resources, and no entities.
    pub fn add_run_systems<M>(
        &mut self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(ANALYSES, systems.in_set(StagePart::AfterPasses))
    }

    /// Moves a resource from each binary's world to the run's, as a [`Gathered`].
    pub fn gather<T: Resource>(&mut self) -> &mut Self {
        self.whole_run.before.push(|binaries, run| {
            // Another plugin may have asked for it too.
            if !run.contains_resource::<Gathered<T>>() {
                let resources = binaries
                    .iter_mut()
                    .filter_map(|world| world.remove_resource());
                run.insert_resource(Gathered::<T>(resources.collect()));
            }
        });
        self
    }

    /// Adds a system that makes a resource, which is then copied to each binary's world.
    pub fn add_shared<T: Resource + Clone, M>(
        &mut self,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(SHARED, system);
        self.whole_run.after.push(share::<T>);
        self
    }

    /// Adds systems that [`Self::add_run_systems`] then follow.
    pub fn add_run_pass<M>(
        &mut self,
        set: impl SystemSet,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(ANALYSES, self.as_passes(set, systems))
    }

    pub(crate) fn add_early_systems<M>(
        &mut self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(EARLY, systems)
    }

    pub(crate) fn add_run_writer<M>(
        &mut self,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(WRITERS, system)
    }

    pub(crate) fn add_last_systems<M>(
        &mut self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_run(LAST, systems)
    }

    /// Copies a resource of the run to each binary's world, for the late systems.
    pub(crate) fn share_late<T: Resource + Clone>(&mut self) -> &mut Self {
        self.whole_run.before_late.push(share::<T>);
        self
    }

    /// Adds systems that [`Self::add_late_systems`] then follow.
    pub(crate) fn add_late_pass<M>(
        &mut self,
        set: impl SystemSet,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        let systems = self.of_current_plugin(self.as_passes(set, systems));
        self.late.add_systems(systems);
        self
    }

    pub(crate) fn add_late_systems<M>(
        &mut self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        let systems = self.of_current_plugin(systems.in_set(StagePart::AfterPasses));
        self.late.add_systems(systems);
        self
    }

    /// Starts this engine as that of the whole run.
    pub(crate) fn start_run(&mut self) -> Result<()> {
        self.initialize()?;
        run_schedule(&mut self.whole_run.schedules[EARLY], &mut self.world)
    }

    /// Goes on once the binaries are analysed. Their engines can then export.
    pub(crate) fn join_binaries(&mut self, binaries: &mut [Engine]) -> Result<()> {
        let mut worlds: Vec<_> = binaries.iter_mut().map(Engine::world_mut).collect();

        for gather in &self.whole_run.before {
            gather(&mut worlds, &mut self.world);
        }
        run_schedule(&mut self.whole_run.schedules[SHARED], &mut self.world)?;
        for share in &self.whole_run.after {
            share(&mut worlds, &mut self.world);
        }
        Ok(())
    }

    /// What runs beside the binaries' export.
    pub(crate) fn analyze_run(&mut self) -> Result<()> {
        for schedule in &mut self.whole_run.schedules[ANALYSES..=WRITERS] {
            run_schedule(schedule, &mut self.world)?;
        }
        Ok(())
    }

    /// Gives the binaries' worlds what their late systems need.
    pub(crate) fn share_analyses(&mut self, binaries: &mut [Engine]) {
        let mut worlds: Vec<_> = binaries.iter_mut().map(Engine::world_mut).collect();
        for share in &self.whole_run.before_late {
            share(&mut worlds, &mut self.world);
        }
    }

    /// For a binary's engine, once it has exported.
    pub(crate) fn run_late(&mut self) -> Result<()> {
        run_schedule(&mut self.late, &mut self.world)
    }

    pub(crate) fn finish_run(mut self) -> Result<World> {
        run_schedule(&mut self.whole_run.schedules[LAST], &mut self.world)?;
        Ok(self.world)
    }

    fn add_to_run<M>(
        &mut self,
        schedule: usize,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        let systems = self.of_current_plugin(systems);
        self.whole_run.schedules[schedule].add_systems(systems);
        self
    }
}

fn share<T: Resource + Clone>(binaries: &mut [&mut World], run: &mut World) {
    if let Some(resource) = run.get_resource::<T>() {
        for world in binaries {
            world.insert_resource(resource.clone());
        }
    }
}
