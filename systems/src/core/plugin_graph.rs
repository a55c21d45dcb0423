//! Works out which plugins a run needs.
//!
//! A plugin depends on those that it requires, and on those that provide a component or resource
//! which one of its systems reads. The run is the root of that graph, and only the plugins that it
//! reaches are scheduled.

use std::any::TypeId;

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccess;
use bevy_ecs::system::SystemAccess;
use rustc_hash::FxHashSet;

/// A plugin of one engine. As a system set, it holds all of that plugin's systems.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PluginId(usize);

/// Those of a plugin's systems that are passes.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PassesOf(pub PluginId);

impl PluginId {
    /// Stands for the command or library call that set the engine up.
    pub const ROOT: Self = Self(0);
}

/// A component or resource that a plugin fills in for others to read.
struct Product {
    provider: PluginId,
    component: ComponentId,
    type_id: TypeId,
}

pub struct PluginGraph {
    /// For each plugin, those that it depends on.
    dependencies: Vec<Vec<PluginId>>,
    products: Vec<Product>,
    /// A plugin, and a component whose readers can do without it.
    substitutes: Vec<(PluginId, ComponentId)>,
    /// A plugin, and a component that its systems read only if it is there.
    waived: Vec<(PluginId, ComponentId)>,
}

impl PluginGraph {
    /// A graph of the root alone.
    pub fn new() -> Self {
        Self {
            dependencies: vec![Vec::new()],
            products: Vec::new(),
            substitutes: Vec::new(),
            waived: Vec::new(),
        }
    }

    pub fn add_plugin(&mut self) -> PluginId {
        self.dependencies.push(Vec::new());
        PluginId(self.dependencies.len() - 1)
    }

    pub fn plugins(&self) -> impl Iterator<Item = PluginId> + use<> {
        (0..self.dependencies.len()).map(PluginId)
    }

    pub fn add_product<T: Component>(&mut self, provider: PluginId, component: ComponentId) {
        self.products.push(Product {
            provider,
            component,
            type_id: TypeId::of::<T>(),
        });
    }

    pub fn add_substitute(&mut self, plugin: PluginId, component: ComponentId) {
        self.substitutes.push((plugin, component));
    }

    pub fn waive(&mut self, plugin: PluginId, component: ComponentId) {
        self.waived.push((plugin, component));
    }

    pub fn add_dependency(&mut self, plugin: PluginId, dependency: PluginId) {
        self.dependencies[plugin.0].push(dependency);
    }

    /// Makes a plugin depend on the providers of a component or resource.
    pub fn add_need<T: Component>(&mut self, plugin: PluginId) {
        let providers: Vec<PluginId> = self.providers_of::<T>().collect();
        self.dependencies[plugin.0].extend(providers);
    }

    pub fn providers_of<T: Component>(&self) -> impl Iterator<Item = PluginId> {
        let products = self.products.iter();
        let of_type = products.filter(|product| product.type_id == TypeId::of::<T>());
        of_type.map(|product| product.provider)
    }

    /// Makes a plugin depend on the providers of all that one of its systems can see.
    pub fn add_access(&mut self, plugin: PluginId, access: &SystemAccess) {
        let providers = self.providers_for(plugin, access);
        self.dependencies[plugin.0].extend(providers);
    }

    pub fn providers_for(&self, plugin: PluginId, access: &SystemAccess) -> Vec<PluginId> {
        let queries = access.to_filtered_access_set();
        let accessed = queries.combined_access();
        let each = || queries.filtered_accesses().iter();
        let named: Vec<ComponentId> = each().flat_map(FilteredAccess::with_filters).collect();
        let excluded: Vec<ComponentId> = each().flat_map(FilteredAccess::without_filters).collect();
        // A query sees a component that it reads, or of which it asks whether an entity has it.
        let can_see = |component: ComponentId| {
            accessed.has_read(component)
                || accessed.has_archetypal(component)
                || named.contains(&component)
                || excluded.contains(&component)
        };
        let can_do_without = |provider: PluginId| {
            (named.iter()).any(|component| self.substitutes.contains(&(provider, *component)))
        };
        let mut providers = Vec::new();
        for product in &self.products {
            if can_see(product.component)
                && !can_do_without(product.provider)
                && !self.waived.contains(&(plugin, product.component))
            {
                providers.push(product.provider);
            }
        }
        providers
    }

    /// The plugins that the root depends on, however indirectly.
    pub fn scheduled(&self) -> Scheduled {
        let mut plugins = FxHashSet::default();
        let mut pending = vec![PluginId::ROOT];
        while let Some(plugin) = pending.pop() {
            if plugins.insert(plugin) {
                pending.extend(&self.dependencies[plugin.0]);
            }
        }

        let products = self
            .products
            .iter()
            .filter(|product| plugins.contains(&product.provider))
            .map(|product| product.type_id)
            .collect();
        Scheduled { plugins, products }
    }
}

/// Whether a system can see the whole world, and so names no provider to follow.
pub fn sees_everything(access: &SystemAccess) -> bool {
    let queries = access.to_filtered_access_set();
    queries
        .filtered_accesses()
        .iter()
        .any(|query| query.access().has_read_all())
}

/// The plugins that this run needs. The systems of the others are skipped.
#[derive(Resource)]
pub struct Scheduled {
    plugins: FxHashSet<PluginId>,
    products: FxHashSet<TypeId>,
}

impl Scheduled {
    /// Whether a plugin that [provides](super::Engine::provides) this component or resource runs.
    pub fn provides<T: Component>(&self) -> bool {
        self.products.contains(&TypeId::of::<T>())
    }

    pub(super) fn includes(&self, plugin: PluginId) -> bool {
        self.plugins.contains(&plugin)
    }
}
