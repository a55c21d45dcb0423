//! Who called whom and at what cost, across all binaries of a run, and the inclusive costs that
//! follow.
//!
//! A node of the graph is an *activation*: a function in one context. With sampled stacks the
//! context is the whole path, so the graph is a tree ([`stacks`]). With callgrind it is the last
//! few callers ([`callgrind`]). Any other profile has one for each function ([`counts`]).
//!
//! Each activation's cost is then shared among its callers by the weights of their calls
//! ([`settle`]). If `f` calls `g` 3 times, `h` calls it once, and `g` costs 100, `f` pays 75.

mod builder;
mod call_sites;
mod callgrind;
mod counts;
mod cycles;
mod functions;
mod inclusive;
mod settle;
mod stack_sites;
mod stacks;
mod work;

use std::sync::Arc;

use bevy_ecs::prelude::*;
pub use dynoscope_schemas::GraphOrigin;
use dynoscope_schemas::{Address, Evidence};

use self::builder::GraphBuilder;
pub use self::functions::{PathFunction, Site};
pub use self::inclusive::InclusiveCosts;
use self::work::BinaryWork;
use crate::core::{Engine, Gathered, Stage};
use crate::profile::{Profile, ThreadId};
use crate::resolve::BoundProfile;
use crate::resolve::records::RunInputs;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<CallGraph>()
        .provides::<InclusiveCosts>()
        .add_pass(Stage::Analyze, CallGraphSystems, work::measure)
        .gather::<BinaryWork>()
        .add_early_systems(build_from_profile)
        .add_shared::<InclusiveCosts, _>(build_from_work.run_if(not(resource_exists::<CallGraph>)));
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct CallGraphSystems;

#[derive(Resource)]
pub struct CallGraph {
    pub functions: Arc<[PathFunction]>,
    pub activations: Vec<Activation>,
    /// Sorted by caller.
    pub calls: Vec<GraphCall>,
    /// By activation, the position of its first call. One more entry ends the last one's.
    first_calls: Vec<u32>,
    /// The activations, each before those that it pays for. Empty for a tree, which is in that
    /// order already.
    pub callers_first: Vec<usize>,
    /// The cost of each instruction that the profile gives one for, sorted. With sampled stacks the
    /// activations hold these instead.
    pub site_costs: Vec<(Site, i64)>,
    /// By node of the profile's stacks, its activation and its address. Empty without a timeline.
    pub stack_places: Vec<(u32, Option<Address>)>,
    pub origin: GraphOrigin,
    /// That of the inclusive costs of functions, calls and lines.
    pub evidence: Evidence,
}

#[derive(Default)]
pub struct Activation {
    /// An index into [`CallGraph::functions`].
    pub function: usize,
    /// Its claim on its function's self cost.
    self_weight: i64,
    /// Its weight as a root, beside those of the calls to it.
    root_weight: i64,
    /// Another activation of its function is always further out, and counts for it.
    is_nested: bool,
    pub sampled: Vec<Sampled>,
    pub self_cost: i64,
    inclusive_cost: i64,
    /// The part of its inclusive cost that no call pays for. It is not kept in a tree.
    pub root_cost: i64,
}

/// The samples of one thread at one place of an activation.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub address: Option<Address>,
    pub thread: ThreadId,
    pub cost: i64,
}

pub struct GraphCall {
    pub caller: usize,
    pub site: Option<Address>,
    pub callee: usize,
    weight: i64,
    /// Its inclusive cost, if callgrind measured it.
    measured: Option<i64>,
    /// The same site is always further out on the path, and counts for it.
    is_nested: bool,
    /// `None` if it closes a cycle, so that an outer call pays instead.
    pub cost: Option<i64>,
}

impl CallGraph {
    pub fn calls_from(&self, caller: usize) -> &[GraphCall] {
        &self.calls[self.first_calls[caller] as usize..self.first_calls[caller + 1] as usize]
    }
}

/// A profile that has both stacks and costs need not wait for any binary's counts.
fn build_from_profile(inputs: Option<Res<RunInputs>>, commands: Commands) {
    if let Some(RunInputs { bound }) = inputs.as_deref()
        && has_stacks(&bound.profile)
        && bound.costs.by_location.is_some()
    {
        build_graph(bound, &[], commands);
    }
}

fn build_from_work(inputs: Res<RunInputs>, work: Res<Gathered<BinaryWork>>, commands: Commands) {
    build_graph(&inputs.bound, &work, commands);
}

fn has_stacks(profile: &Profile) -> bool {
    !profile.paths.stacks.is_empty() && profile.paths.context_calls.is_empty()
}

fn build_graph(bound: &BoundProfile, work: &[BinaryWork], mut commands: Commands) {
    let profile = &bound.profile;
    let mut builder = GraphBuilder::new(bound, work);

    let mut measured = None;
    let origin = if has_stacks(profile) {
        stacks::add(&mut builder)
    } else if callgrind::is_whole_profile(profile) {
        measured = Some(callgrind::add(&mut builder));
        GraphOrigin::Callgrind
    } else {
        counts::add(&mut builder, work);
        if profile.has_plain_samples() {
            GraphOrigin::SamplesAlone
        } else {
            GraphOrigin::Counts
        }
    };
    let graph = builder.finish(origin);

    let costs = match measured {
        Some(measured) => measured.inclusive_costs(&graph, &bound.binaries),
        None => InclusiveCosts::of(&graph, &bound.binaries),
    };
    commands.insert_resource(costs);
    commands.insert_resource(graph);
}
