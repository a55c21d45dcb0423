//! The tables and views that plugins declare, each table with the system that writes it.

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::system::ScheduleSystem;
use dynoscope_schemas::View;
use dynoscope_schemas::row::{Declaration, Row};

use crate::core::{Engine, PluginId, Stage};

/// The systems that write declared tables, in [`Stage::Export`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableSystems;

/// What the plugins of an engine have declared, in order.
#[derive(Resource, Clone, Default)]
pub(crate) struct Registry {
    pub tables: Vec<RegisteredTable>,
    pub views: Vec<View>,
}

#[derive(Clone)]
pub(crate) struct RegisteredTable {
    pub declaration: Declaration,
    pub declared_by: PluginId,
    /// Holds the table's system alone, so that one table of a plugin can be written without the
    /// others.
    pub writer: PluginId,
    /// Whether it is left out unless `--tables` asks for it.
    pub is_on_request: bool,
    /// What the writer reads only for some columns.
    pub optional_inputs: Vec<(ComponentId, &'static [&'static str])>,
}

impl Engine {
    /// Declares a table, with the system that writes its rows through [`Tables`](super::Tables).
    ///
    /// `schema` then lists the table and `--tables` can name it. If it is wanted, its system runs
    /// in [`Stage::Export`], and so do this plugin and all that provide what the system reads.
    pub fn add_table<R: Row>(
        &mut self,
        system: impl Itself<Type: IntoScheduleConfigs<ScheduleSystem, impl Sized>>,
    ) -> &mut Self {
        self.declare_table::<R>(|engine| {
            engine.add_pass(Stage::Export, TableSystems, system.itself());
        })
    }

    /// Declares a table that costs too much for every run, and is written only if `--tables` asks.
    pub fn add_table_on_request<R: Row>(
        &mut self,
        system: impl Itself<Type: IntoScheduleConfigs<ScheduleSystem, impl Sized>>,
    ) -> &mut Self {
        self.add_table::<R>(system);
        if let Some(table) = self.registry().tables.last_mut() {
            table.is_on_request = true;
        }
        self
    }

    /// Declares a table whose system runs once for the whole run, after all
    /// [run systems](Self::add_run_systems).
    pub fn add_run_table<R: Row>(
        &mut self,
        system: impl Itself<Type: IntoScheduleConfigs<ScheduleSystem, impl Sized>>,
    ) -> &mut Self {
        self.declare_table::<R>(|engine| {
            engine.add_run_writer(system.itself());
        })
    }

    /// Declares a table whose system runs once for the whole run, after the binaries' late systems.
    pub(crate) fn add_last_table<R: Row>(
        &mut self,
        system: impl Itself<Type: IntoScheduleConfigs<ScheduleSystem, impl Sized>>,
    ) -> &mut Self {
        self.declare_table::<R>(|engine| {
            engine.add_last_systems(system.itself());
        })
    }

    /// Says that the writer of the latest table reads `T` only for these columns. A question that
    /// reads none of them does not run the provider of `T`, so the writer must do without.
    pub fn reads_only_for<T: Component>(&mut self, columns: &'static [&'static str]) -> &mut Self {
        let component = self.world_mut().register_component::<T>();
        if let Some(table) = self.registry().tables.last_mut() {
            table.optional_inputs.push((component, columns));
        }
        self
    }

    fn declare_table<R: Row>(&mut self, add_writer: impl FnOnce(&mut Self)) -> &mut Self {
        let declared_by = self.current_plugin();
        let writer = self.build_plugin(|engine| {
            engine.depend_on(declared_by);
            add_writer(engine);
        });
        self.registry().tables.push(RegisteredTable {
            declaration: R::declaration(),
            declared_by,
            writer,
            is_on_request: false,
            optional_inputs: Vec::new(),
        });
        self
    }

    /// Adds a view to the `views.sql` of every output folder that holds its tables.
    pub fn add_view(&mut self, view: View) -> &mut Self {
        self.registry().views.push(view);
        self
    }

    pub(crate) fn registry(&mut self) -> &mut Registry {
        self.world_mut()
            .get_resource_or_init::<Registry>()
            .into_inner()
    }
}

/// Any type. Through it, `add_table` infers the marker type of a system, and callers name only the
/// row.
pub trait Itself {
    type Type;

    fn itself(self) -> Self::Type;
}

impl<T> Itself for T {
    type Type = T;

    fn itself(self) -> T {
        self
    }
}
