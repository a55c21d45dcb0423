//! Resolves a profile's records against one binary, sums them, and spawns them as entities.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, BranchRecord, Endpoint, FunctionId, RecordKind, RecordStatus, RunEntry};
use rayon::prelude::*;

use super::Bound;
use super::model::{BlockSpot, Location, Record, Space};
use crate::binary::{self, Binary, FunctionEntities};
use crate::bolt::{self, names};
use crate::count::Attachment;
use crate::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine.require(binary::plugin).add_systems(Stage::Load, spawn_records.after(binary::spawn_functions));
}

/// The run's profile, and which of its binaries this world is of.
#[derive(Resource, Clone)]
pub struct Inputs {
    pub bound: Arc<Bound>,
    pub binary: usize,
}

impl Inputs {
    pub fn has_profile(&self) -> bool {
        !self.bound.profile.sources.is_empty()
    }
}

/// The records that concern a function or its cold parts.
#[derive(Component, Default)]
pub struct Records {
    /// Those that start in it.
    pub leaving: Vec<Entity>,
    /// Branches that end in it and start elsewhere.
    pub arriving: Vec<Entity>,
}

/// The record entities in address order, and what each source added to each.
#[derive(Resource, Default)]
pub struct RecordEntities {
    pub all: Vec<Entity>,
    pub contributions: Vec<Contribution>,
}

pub struct Contribution {
    pub source: u32,
    /// An index into [`RecordEntities::all`].
    pub record: u32,
    pub count: i64,
}

fn spawn_records(world: &mut World) {
    let (binary, inputs) = (world.resource::<Binary>().clone(), world.resource::<Inputs>().clone());
    let (records, contributions) = sum(resolve(&binary, &inputs));
    let owner = |end: Endpoint| binary.function_before(end.here()?).map(|function| function.owner);
    let owners: Vec<_> = records.par_iter().map(|record| (owner(record.from), owner(record.to))).collect();
    let all: Vec<Entity> = world
        .spawn_batch(records.iter().map(|record| (*record, RecordStatus::Attached, Attachment::default())))
        .collect();
    let mut by_function: Vec<Option<Records>> = binary.functions().iter().map(|_| None).collect();
    for ((record, &entity), (from, to)) in records.iter().zip(&all).zip(owners) {
        if let Some(from) = from {
            by_function[from.index()].get_or_insert_default().leaving.push(entity);
        }
        if let Some(to) = to.filter(|_| to != from && matches!(record.kind, RecordKind::Branch | RecordKind::Run)) {
            by_function[to.index()].get_or_insert_default().arriving.push(entity);
        }
    }
    let entities = world.resource::<FunctionEntities>();
    let with_entity = |(records, id): (Option<Records>, u32)| Some((entities.get(FunctionId(id)), records?));
    let batch: Vec<_> = by_function.into_iter().zip(0..).filter_map(with_entity).collect();
    world.insert_batch(batch);
    world.insert_resource(RecordEntities { all, contributions });
}

/// How to turn an offset in one space into an endpoint.
enum Resolver {
    Outside,
    Other,
    Link,
    Symbol(std::ops::Range<Address>),
    /// The first and last instruction of each of BOLT's blocks.
    Blocks(Vec<(Address, Address)>),
    Unknown,
}

fn resolve(binary: &Binary, Inputs { bound, binary: this }: &Inputs) -> Vec<Option<(BranchRecord, u32)>> {
    let profile = &bound.profile;
    let named = names::resolve_all(binary, profile);
    let resolver = |((space, id), range): ((&Space, u32), Option<std::ops::Range<Address>>)| match (space, range) {
        (Space::Outside, _) => Resolver::Outside,
        _ if bound.owner(id) != Some(*this) => Resolver::Other,
        (Space::Link | Space::Object(_), _) => Resolver::Link,
        (Space::Symbol(_), Some(range)) => Resolver::Symbol(range),
        (Space::Blocks { count, .. }, Some(range)) => {
            bolt::numbered_blocks(binary, range.start, *count).map_or(Resolver::Unknown, Resolver::Blocks)
        }
        _ => Resolver::Unknown,
    };
    let spaces = profile.spaces.all();
    let resolvers: Vec<Resolver> = spaces.par_iter().zip(0..spaces.len() as u32).zip(named).map(resolver).collect();
    let endpoint = |Location { space, offset }: Location| match &resolvers[space as usize] {
        Resolver::Outside => Endpoint::Outside,
        Resolver::Other => Endpoint::other(space, offset),
        Resolver::Link => Endpoint::Here(Address(offset)),
        Resolver::Symbol(range) if offset < range.end - range.start => Endpoint::Here(range.start + offset),
        Resolver::Blocks(blocks) => {
            let spot = BlockSpot::unpack(offset);
            let address =
                |(first, last): &(Address, Address)| spot.offset.map_or(*last, |offset| *first + offset.into());
            blocks.get(spot.block as usize).map(address).map_or(Endpoint::unresolved(space), Endpoint::Here)
        }
        Resolver::Symbol(_) | Resolver::Unknown => Endpoint::unresolved(space),
    };
    let convert = |record: &Record| {
        let is_ours = |location: Location| bound.owner(location.space) == Some(*this);
        if !(is_ours(record.from) || (record.kind == RecordKind::Branch && is_ours(record.to))) {
            return None;
        }
        let mut resolved =
            BranchRecord::new(record.kind, record.basis, endpoint(record.from), endpoint(record.to), record.count);
        resolved.mispredicts = record.mispredicts;
        if record.origin != record.from {
            resolved.entry = run_entry(binary, endpoint(record.origin), resolved.from);
        }
        Some((resolved, record.source))
    };
    // With the gaps left in, each core writes its part in place.
    profile.records.par_iter().map(convert).collect()
}

fn run_entry(binary: &Binary, origin: Endpoint, start: Endpoint) -> RunEntry {
    let function = start.here().and_then(|start| binary.function_before(start));
    match origin.here() {
        Some(origin) if function.is_some_and(|function| function.contains(origin)) => RunEntry::Inside,
        Some(origin) if binary.is_return(origin) => RunEntry::Return,
        _ => RunEntry::Outside,
    }
}

fn sum(mut records: Vec<Option<(BranchRecord, u32)>>) -> (Vec<BranchRecord>, Vec<Contribution>) {
    let key = |it: &BranchRecord| (it.from, it.to, it.kind, it.basis, it.entry);
    records.par_sort_unstable_by(|a, b| match (a, b) {
        (Some((a, _)), Some((b, _))) => a.from.cmp(&b.from).then_with(|| key(a).cmp(&key(b))),
        _ => a.is_none().cmp(&b.is_none()),
    });
    let (mut summed, mut contributions) =
        (Vec::<BranchRecord>::with_capacity(records.len()), Vec::with_capacity(records.len()));
    for (record, source) in records.into_iter().flatten() {
        match summed.last_mut().filter(|last| key(last) == key(&record)) {
            Some(last) => {
                last.count = last.count.saturating_add(record.count);
                last.mispredicts = last.mispredicts.saturating_add(record.mispredicts);
            }
            None => summed.push(record),
        }
        contributions.push(Contribution { source, record: summed.len() as u32 - 1, count: record.count });
    }
    (summed, contributions)
}
