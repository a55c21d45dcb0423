//! The engine: one world for one binary, and the systems that plugins add to its stages.

use std::any::TypeId;

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{
    InternedSystemSet, MultiThreadedExecutor, ScheduleConfigs, SingleThreadedExecutor,
};
use bevy_ecs::system::{ScheduleSystem, SystemAccess};
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};
use rustc_hash::FxHashMap;

use super::diagnostics::Diagnostics;
use super::error::{Error, Result};
use super::plugin_graph::{PassesOf, PluginGraph, PluginId, Scheduled, sees_everything};
use super::stage::Stage;

/// Adds systems and resources to an engine. Any `fn(&mut Engine)` is one.
///
/// It is built once for each binary of a run, and once for the whole run. `schema` and `--tables`
/// build it once more, to learn its tables.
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
    pub(super) world: World,
    schedules: [Schedule; Stage::ALL.len()],
    /// It runs after the last stage, with what the whole run has worked out.
    pub(super) late: Schedule,
    pub(super) whole_run: WholeRun,
    graph: PluginGraph,
    /// The plugin that is being built, to which new systems belong.
    current: PluginId,
    built: FxHashMap<TypeId, PluginId>,
}

/// What an engine does if it is that of the whole run.
pub(super) struct WholeRun {
    /// What needs only the inputs, what is shared with the binaries, the other analyses, the writers
    /// of tables, and what follows the binaries' late systems.
    pub schedules: [Schedule; 5],
    pub before: Vec<Transfer>,
    pub after: Vec<Transfer>,
    pub before_late: Vec<Transfer>,
}

/// Moves a resource between the worlds of the binaries and that of the run.
type Transfer = fn(&mut [&mut World], &mut World);

/// The two halves of a stage.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StagePart {
    Passes,
    AfterPasses,
}

impl Engine {
    /// Adds systems that run after all of the stage's passes, which the built-in analyses are.
    ///
    /// Order your own with `.chain()`.
    pub fn add_systems<M>(
        &mut self,
        stage: Stage,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_schedule(stage, systems.in_set(StagePart::AfterPasses))
    }

    /// Adds systems that run beside the stage's other passes, as a set that others can order
    /// against.
    ///
    /// It runs after the passes of the plugins that [provide](Self::provides) what it reads. Order
    /// those of one plugin with `.chain()`.
    pub fn add_pass<M>(
        &mut self,
        stage: Stage,
        set: impl SystemSet,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        self.add_to_schedule(stage, self.as_passes(set, systems))
    }

    /// Adds a resource, or replaces the one of its type.
    pub fn insert_resource(&mut self, resource: impl Resource) -> &mut Self {
        self.world.insert_resource(resource);
        self
    }

    /// Says that this plugin fills in a component or resource. It then runs whenever a system that
    /// reads it does.
    pub fn provides<T: Component>(&mut self) -> &mut Self {
        let component = self.world.register_component::<T>();
        self.graph.add_product::<T>(self.current, component);
        self
    }

    /// Says that a system which asks for `T` reads this plugin's products only if they are there,
    /// and so is no reason to run it.
    pub fn is_optional_beside<T: Component>(&mut self) -> &mut Self {
        let component = self.world.register_component::<T>();
        self.graph.add_substitute(self.current, component);
        self
    }

    /// Builds a plugin that this one depends on, unless one of its type has been built already.
    pub fn require<P: Plugin>(&mut self, plugin: P) -> &mut Self {
        let dependency = self.build_once(plugin);
        self.depend_on(dependency);
        self
    }

    /// Schedules whatever provides a component or resource, for a caller that reads it from the
    /// finished world.
    #[doc(hidden)]
    pub fn needs<T: Component>(&mut self) -> &mut Self {
        self.graph.add_need::<T>(self.current);
        self
    }

    pub(crate) fn new() -> Self {
        let mut world = World::new();
        world.insert_resource(Diagnostics::default());
        Self {
            world,
            schedules: Stage::ALL.map(|_| parallel_schedule()),
            late: parallel_schedule(),
            whole_run: WholeRun {
                before_late: Vec::new(),
                // These run on a thread of their own. In bevy's pool they would wait for every
                // binary's systems, which keep its threads.
                schedules: std::array::from_fn(|_| serial_schedule()),
                before: Vec::new(),
                after: Vec::new(),
            },
            graph: PluginGraph::new(),
            current: PluginId::ROOT,
            built: FxHashMap::default(),
        }
    }

    /// Builds a plugin, unless one of its type has been built already. It runs only if something
    /// depends on it.
    pub fn offer<P: Plugin>(&mut self, plugin: P) -> &mut Self {
        self.build_once(plugin);
        self
    }

    fn build_once<P: Plugin>(&mut self, plugin: P) -> PluginId {
        if let Some(id) = self.built.get(&TypeId::of::<P>()) {
            return *id;
        }
        self.build_plugin(|engine| {
            engine.built.insert(TypeId::of::<P>(), engine.current);
            plugin.build(engine);
        })
    }

    /// Makes what `build` adds a plugin of its own, which runs only if something depends on it.
    pub(crate) fn build_plugin(&mut self, build: impl FnOnce(&mut Self)) -> PluginId {
        let id = self.graph.add_plugin();
        let outer = std::mem::replace(&mut self.current, id);
        build(self);
        self.current = outer;
        id
    }

    pub(crate) fn current_plugin(&self) -> PluginId {
        self.current
    }

    pub(crate) fn depend_on(&mut self, dependency: PluginId) {
        self.graph.add_dependency(self.current, dependency);
    }

    /// Makes a plugin's reading of a component no reason to run its provider.
    pub(crate) fn waive(&mut self, reader: PluginId, component: ComponentId) {
        self.graph.waive(reader, component);
    }

    /// Schedules the provider of every component and resource so far.
    pub(crate) fn depend_on_all_providers(&mut self) {
        self.graph
            .add_access(self.current, &SystemAccess::Exclusive);
    }

    pub(crate) fn world_mut(&mut self) -> &mut World {
        &mut self.world
    }

    /// Runs every stage, calling `on_start` before each, and hands over the finished world.
    pub(crate) fn run(mut self, on_start: impl Fn(Stage)) -> Result<World> {
        self.run_until_export(&on_start)?;
        self.export(on_start)?;
        Ok(self.world)
    }

    pub(crate) fn run_until_export(&mut self, on_start: impl Fn(Stage)) -> Result<()> {
        self.initialize()?;
        for stage in Stage::ALL
            .into_iter()
            .filter(|stage| *stage < Stage::Export)
        {
            on_start(stage);
            run_schedule(&mut self.schedules[stage as usize], &mut self.world)?;
        }
        Ok(())
    }

    pub(crate) fn export(&mut self, on_start: impl Fn(Stage)) -> Result<()> {
        on_start(Stage::Export);
        run_schedule(&mut self.schedules[Stage::Export as usize], &mut self.world)
    }

    pub(crate) fn into_world(self) -> World {
        self.world
    }

    /// Whether a plugin has said that it provides a component or resource.
    pub(crate) fn is_provider<T: Component>(&self, plugin: PluginId) -> bool {
        self.graph
            .providers_of::<T>()
            .any(|provider| provider == plugin)
    }

    /// The pairs of systems that touch the same data, and could run in either order.
    #[cfg(test)]
    pub(crate) fn count_ambiguous_pairs(mut self) -> usize {
        self.initialize().unwrap();
        self.schedules
            .iter()
            .chain([&self.late])
            .chain(&self.whole_run.schedules)
            .map(|schedule| schedule.graph().conflicting_systems().len())
            .sum()
    }

    fn add_to_schedule<M>(
        &mut self,
        stage: Stage,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> &mut Self {
        let systems = self.of_current_plugin(systems);
        self.schedules[stage as usize].add_systems(systems);
        self
    }

    pub(super) fn as_passes<M>(
        &self,
        set: impl SystemSet,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> ScheduleConfigs<ScheduleSystem> {
        systems
            .in_set(set)
            .in_set(StagePart::Passes)
            .in_set(PassesOf(self.current))
    }

    /// Makes systems run only if the plugin that is being built is needed.
    pub(super) fn of_current_plugin<M>(
        &self,
        systems: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> ScheduleConfigs<ScheduleSystem> {
        let plugin = self.current;
        let is_scheduled = move |scheduled: Res<Scheduled>| scheduled.includes(plugin);
        systems.in_set(plugin).run_if(is_scheduled)
    }

    /// Orders the systems, which also tells what each reads, and from that decides which plugins
    /// run.
    pub(super) fn initialize(&mut self) -> Result<()> {
        // Systems spend most of their time waiting for rayon, so this pool adds little to the load.
        ComputeTaskPool::get_or_init(|| {
            TaskPoolBuilder::new()
                .num_threads(rayon::current_num_threads())
                .build()
        });

        for schedule in self
            .schedules
            .iter_mut()
            .chain([&mut self.late])
            .chain(&mut self.whole_run.schedules)
        {
            schedule
                .initialize(&mut self.world)
                .map_err(unordered_systems)?;
            let orders = note_accesses(schedule, &mut self.graph)?;
            for &(reader, provider) in &orders {
                // Plugins that read each other's products must order their passes themselves.
                if !orders.contains(&(provider, reader)) {
                    schedule.configure_sets(PassesOf(reader).after(PassesOf(provider)));
                }
            }
            schedule
                .initialize(&mut self.world)
                .map_err(unordered_systems)?;
        }

        self.world.insert_resource(self.graph.scheduled());
        Ok(())
    }
}

/// Tells the graph what each plugin's systems read. Returns each plugin whose pass reads a product,
/// with the provider, if that has a pass in this schedule too.
fn note_accesses(
    schedule: &Schedule,
    graph: &mut PluginGraph,
) -> Result<Vec<(PluginId, PluginId)>> {
    let members_of = |set: InternedSystemSet| schedule.graph().systems_in_set(set).ok();
    let mut orders = Vec::new();
    for plugin in graph.plugins() {
        let Some(members) = members_of(plugin.intern()) else {
            continue;
        };
        let passes = members_of(PassesOf(plugin).intern());
        for (key, system) in schedule.systems_with_access().map_err(unordered_systems)? {
            if members.contains(&key) {
                graph.add_access(plugin, system.access());
            }
            if passes.is_some_and(|passes| passes.contains(&key))
                && !sees_everything(system.access())
            {
                let providers = graph.providers_for(plugin, system.access()).into_iter();
                let in_schedule =
                    providers.filter(|provider| members_of(PassesOf(*provider).intern()).is_some());
                orders.extend(in_schedule.map(|provider| (plugin, provider)));
            }
        }
    }
    orders.dedup();
    Ok(orders)
}

pub(super) fn run_schedule(schedule: &mut Schedule, world: &mut World) -> Result<()> {
    schedule.run(world);
    match world.resource::<Diagnostics>().failure() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

fn parallel_schedule() -> Schedule {
    let mut schedule = serial_schedule();
    if rayon::current_num_threads() > 1 {
        schedule.set_executor(MultiThreadedExecutor::new());
    }
    schedule
}

fn serial_schedule() -> Schedule {
    let mut schedule = Schedule::default();
    schedule.set_executor(SingleThreadedExecutor::new());
    let has_not_failed = |diagnostics: Res<Diagnostics>| diagnostics.failure().is_none();
    schedule.configure_sets(
        StagePart::AfterPasses
            .after(StagePart::Passes)
            .run_if(has_not_failed),
    );
    schedule
}

fn unordered_systems(cause: impl std::fmt::Display) -> Error {
    Error::of_plugin(format_args!(
        "a plugin's systems cannot be ordered: {cause}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
    struct MarkSystems;

    #[derive(Component)]
    struct Mark;

    #[derive(Component)]
    struct Substitute;

    #[derive(Resource, Default)]
    struct MarksSeen(usize);

    fn mark_plugin(engine: &mut Engine) {
        let spawn = |mut commands: Commands| {
            commands.spawn(Mark);
        };
        engine
            .provides::<Mark>()
            .is_optional_beside::<Substitute>()
            .add_pass(Stage::Analyze, MarkSystems, spawn);
    }

    /// Runs `system` in an engine that offers the marks, and says how many were spawned.
    fn marks_spawned_for<M>(system: impl IntoScheduleConfigs<ScheduleSystem, M>) -> usize {
        let mut engine = Engine::new();
        engine.offer(mark_plugin);
        engine.add_systems(Stage::Export, system);
        let mut world = engine.run(|_| {}).unwrap();
        world.query::<&Mark>().iter(&world).count()
    }

    #[test]
    fn a_provider_runs_only_for_a_system_that_can_see_its_product() {
        assert_eq!(marks_spawned_for(|_: Res<Diagnostics>| {}), 0);
        assert_eq!(marks_spawned_for(|_: Commands| {}), 0);
        assert_eq!(marks_spawned_for(|_: Query<&Mark>| {}), 1);
        assert_eq!(marks_spawned_for(|_: Query<Option<&Mark>>| {}), 1);
        assert_eq!(marks_spawned_for(|_: Query<Has<Mark>>| {}), 1);
        assert_eq!(marks_spawned_for(|_: Query<Entity, With<Mark>>| {}), 1);
        assert_eq!(marks_spawned_for(|_: Query<Entity, Without<Mark>>| {}), 1);
        assert_eq!(marks_spawned_for(|_: &World| {}), 1);
        assert_eq!(marks_spawned_for(|_: &mut World| {}), 1);
    }

    #[test]
    fn a_system_with_a_substitute_is_no_reason_to_run_a_provider() {
        assert_eq!(
            marks_spawned_for(|_: Query<&Mark>, _: Query<&Substitute>| {}),
            0
        );
    }

    #[test]
    fn plain_systems_see_what_the_passes_of_their_stage_spawned() {
        let count = |marks: Query<&Mark>, mut seen: ResMut<MarksSeen>| seen.0 = marks.count();
        let mut engine = Engine::new();
        engine
            .insert_resource(MarksSeen::default())
            .add_systems(Stage::Analyze, count)
            .offer(mark_plugin);

        let world = engine.run(|_| {}).unwrap();

        assert_eq!(world.resource::<MarksSeen>().0, 1);
    }

    #[test]
    fn a_pass_runs_after_the_provider_of_what_it_reads() {
        #[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
        struct CountSystems;

        let count = |marks: Query<&Mark>, mut seen: ResMut<MarksSeen>| seen.0 = marks.count();
        let mut engine = Engine::new();
        engine
            .insert_resource(MarksSeen::default())
            .add_pass(Stage::Analyze, CountSystems, count)
            .offer(mark_plugin);

        let world = engine.run(|_| {}).unwrap();

        assert_eq!(world.resource::<MarksSeen>().0, 1);
    }

    #[test]
    fn plain_systems_do_not_run_after_a_pass_has_failed() {
        let fail = |diagnostics: Res<Diagnostics>| diagnostics.fail(Error::new("second"));
        // Of two failures, the run reports the first in alphabetical order.
        let fail_again = |diagnostics: Res<Diagnostics>| diagnostics.fail(Error::new("first"));
        let mut engine = Engine::new();
        engine
            .add_pass(Stage::Load, MarkSystems, fail)
            .add_systems(Stage::Load, fail_again);

        let error = engine.run(|_| {}).unwrap_err();

        assert_eq!(error.to_string(), "second");
    }

    #[test]
    fn an_ambiguous_order_is_seen() {
        let mut engine = Engine::new();
        engine.add_systems(
            Stage::Analyze,
            (|_: ResMut<MarksSeen>| {}, |_: Res<MarksSeen>| {}),
        );
        assert_eq!(engine.count_ambiguous_pairs(), 1);
    }
}
