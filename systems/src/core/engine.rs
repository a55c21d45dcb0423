//! The engine: one world for one binary, and the systems that plugins add to its stages.

use std::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{MultiThreadedExecutor, SingleThreadedExecutor};
use bevy_ecs::system::ScheduleSystem;
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};

use super::{Diagnostics, Error, Result};

/// The stages of a run, in order. Each starts when the one before has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Function and branch record entities are spawned.
    Load,
    /// Functions are decoded; block entities and edges appear.
    Decode,
    /// Each record is checked against the code.
    Attach,
    /// Blocks, edges and functions get their counts; instruction entities are spawned with theirs.
    Infer,
    /// Dyno stats, loops and promotion are worked out.
    Analyze,
    /// Tables are written.
    Export,
}

impl Stage {
    const ALL: [Self; 6] = [
        Self::Load,
        Self::Decode,
        Self::Attach,
        Self::Infer,
        Self::Analyze,
        Self::Export,
    ];

    #[doc(hidden)]
    pub const fn label(self) -> &'static str {
        ["load", "decode", "attach", "infer", "analyze", "export"][self as usize]
    }
}

/// Adds systems and resources to an engine. Any `fn(&mut Engine)` is one.
///
/// It is built once for each binary of a run.
pub trait Plugin: Send + Sync + 'static {
    /// Registers the plugin's systems and resources.
    fn build(&self, engine: &mut Engine);
}

impl<F: Fn(&mut Engine) + Send + Sync + 'static> Plugin for F {
    fn build(&self, engine: &mut Engine) {
        self(engine);
    }
}

/// The world of one binary, and the systems that run over it.
pub struct Engine {
    world: World,
    /// A schedule per stage. Within a stage the layers run in turn: built-in, late built-in, the user's.
    layers: [[Schedule; Stage::ALL.len()]; 3],
    current_layer: usize,
    required: Vec<TypeId>,
}

impl Engine {
    /// Adds systems to a stage. They run after the stage's built-in systems; order your own with `.chain()`.
    pub fn add_systems<M>(
        &mut self,
        stage: Stage,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.layers[self.current_layer][stage as usize].add_systems(systems);
        self
    }

    /// Adds a resource, or replaces the one of its type.
    pub fn insert_resource(&mut self, resource: impl Resource) -> &mut Self {
        self.world.insert_resource(resource);
        self
    }

    /// Builds a plugin that this one depends on, unless one of its type has been built already.
    pub fn require<P: Plugin>(&mut self, plugin: P) -> &mut Self {
        if !self.required.contains(&TypeId::of::<P>()) {
            self.required.push(TypeId::of::<P>());
            plugin.build(self);
        }
        self
    }

    pub(crate) fn new() -> Self {
        let schedule = |_| {
            let mut schedule = Schedule::default();
            if rayon::current_num_threads() > 1 {
                schedule.set_executor(MultiThreadedExecutor::new());
            } else {
                schedule.set_executor(SingleThreadedExecutor::new());
            }
            schedule
        };
        let layers = [(); 3].map(|()| Stage::ALL.map(schedule));
        let mut engine = Self {
            world: World::new(),
            layers,
            current_layer: 0,
            required: Vec::new(),
        };
        engine.insert_resource(Diagnostics::default());
        engine
    }

    /// Gives every entity that gets a `Base` a default `Extra` too, so that a system can fill it in without commands.
    pub(crate) fn accompany<Base: Component, Extra: Component + Default>(&mut self) -> &mut Self {
        self.world.register_required_components::<Base, Extra>();
        self
    }

    /// Adds systems that run when the stage's other built-in systems have finished.
    pub(crate) fn add_late_systems<M>(
        &mut self,
        stage: Stage,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) {
        self.layers[1][stage as usize].add_systems(systems);
    }

    /// From here on, systems are the user's.
    pub(crate) fn finish_built_ins(&mut self) {
        self.current_layer = 2;
    }

    /// Runs every stage, calling `starting` before each, and hands over the finished world.
    pub(crate) fn run(mut self, starting: impl Fn(Stage)) -> Result<World> {
        // Systems spend most of their time waiting for rayon, so this pool adds little to the load.
        ComputeTaskPool::get_or_init(|| {
            TaskPoolBuilder::new()
                .num_threads(rayon::current_num_threads())
                .build()
        });
        self.initialize()?;
        for stage in Stage::ALL {
            starting(stage);
            for layer in &mut self.layers {
                layer[stage as usize].run(&mut self.world);
                if let Some(error) = self.world.resource::<Diagnostics>().failure() {
                    return Err(error);
                }
            }
        }
        Ok(self.world)
    }

    fn initialize(&mut self) -> Result<()> {
        for schedule in self.layers.iter_mut().flatten() {
            let cause = |error| {
                Error::new(format_args!(
                    "a plugin's systems cannot be ordered: {error}"
                ))
            };
            schedule.initialize(&mut self.world).map_err(cause)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ambiguous_pairs(mut engine: Engine) -> usize {
        engine.initialize().unwrap();
        engine
            .layers
            .iter()
            .flatten()
            .map(|schedule| schedule.graph().conflicting_systems().len())
            .sum()
    }

    #[test]
    fn no_two_built_in_systems_are_ambiguously_ordered() {
        let mut engine = Engine::new();
        engine
            .require(crate::analysis::export::plugin)
            .require(crate::bolt::icp::plugin)
            .require(crate::analysis::source::plugin);
        assert!(engine.layers[0].iter().all(|stage| stage.systems_len() > 0));
        assert_eq!(ambiguous_pairs(engine), 0);
    }

    #[test]
    fn an_ambiguous_order_would_be_seen() {
        #[derive(Resource)]
        struct Shared;
        let mut engine = Engine::new();
        engine.add_systems(
            Stage::Analyze,
            (|_: ResMut<Shared>| {}, |_: Res<Shared>| {}),
        );
        assert_eq!(ambiguous_pairs(engine), 1);
    }
}
