//! Resolves a profile's records against one binary, sums them, and spawns them as entities.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Address, BranchRecord, Endpoint, FunctionId, RecordKind, RecordStatus, RunEntry,
};
use rayon::prelude::*;

use super::BoundProfile;
use super::attachment::Attachment;
use crate::binary::{self, Binary, FunctionEntities};
use crate::bolt_model::names;
use crate::core::{Engine, Stage};
use crate::profile::model::{BlockOffset, Location, Record, Space};

pub fn plugin(engine: &mut Engine) {
    engine
        .require(binary::plugin)
        .add_systems(Stage::Load, spawn_records.after(binary::spawn_functions));
}

/// The run's profile, and which of its binaries this world is of.
#[derive(Resource)]
pub struct Inputs {
    pub bound: Arc<BoundProfile>,
    pub binary: usize,
}

impl Inputs {
    pub fn has_profile(&self) -> bool {
        !self.bound.profile.sources.is_empty()
    }
}

/// The records that concern a function or its cold parts.
#[derive(Component, Default)]
pub struct FunctionRecords {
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
    let binary = world.resource::<Binary>().clone();
    let (records, contributions) = sum(resolve(&binary, world.resource()));
    if let Some(bound) = Arc::get_mut(&mut world.resource_mut::<Inputs>().bound) {
        bound.profile.records = Vec::new();
    }
    let bundles = records
        .iter()
        .map(|(record, _)| (*record, RecordStatus::Attached, Attachment::default()));
    let (all, by_function): (Vec<Entity>, _) = rayon::join(
        || world.spawn_batch(bundles).collect(),
        || positions_by_function(&binary, &records),
    );
    let entities = world.resource::<FunctionEntities>();
    let with_entities = |(id, positions): (usize, [Vec<u32>; 2])| {
        let [leaving, arriving] =
            positions.map(|own| own.iter().map(|at| all[*at as usize]).collect::<Vec<_>>());
        (!leaving.is_empty() || !arriving.is_empty()).then(|| {
            (
                entities.get(FunctionId(id as u32)),
                FunctionRecords { leaving, arriving },
            )
        })
    };
    let batch: Vec<_> = by_function
        .into_par_iter()
        .enumerate()
        .filter_map(with_entities)
        .collect();
    world.insert_batch(batch);
    world.insert_resource(RecordEntities { all, contributions });
}

/// For each function, the records that leave it and those that arrive.
fn positions_by_function(binary: &Binary, records: &[Resolved]) -> Vec<[Vec<u32>; 2]> {
    let owner = |end: Endpoint| {
        binary
            .function_before(end.here()?)
            .map(|function| function.owner)
    };
    let mut by_function = vec![[Vec::new(), Vec::new()]; binary.functions().len()];
    for ((record, _), position) in records.iter().zip(0..) {
        let (from, to) = (owner(record.from), owner(record.to));
        if let Some(from) = from {
            by_function[from.index()][0].push(position);
        }
        if let Some(to) =
            to.filter(|_| to != from && matches!(record.kind, RecordKind::Branch | RecordKind::Run))
        {
            by_function[to.index()][1].push(position);
        }
    }
    by_function
}

/// A record, and the source that it came from.
type Resolved = (BranchRecord, u32);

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

/// The records that touch this binary, in the order of their source addresses, with those from elsewhere last.
fn resolve(
    binary: &Binary,
    Inputs {
        bound,
        binary: this,
    }: &Inputs,
) -> Vec<Resolved> {
    let profile = &bound.profile;
    let named = names::resolve_all(binary, profile);
    let resolver = |((space, id), range): ((&Space, u32), Option<std::ops::Range<Address>>)| match (
        space, range,
    ) {
        (Space::Outside, _) => Resolver::Outside,
        _ if bound.owner(id) != Some(*this) => Resolver::Other,
        (Space::Link | Space::Object(_), _) => Resolver::Link,
        (Space::Symbol(_), Some(range)) => Resolver::Symbol(range),
        (Space::Blocks { count, .. }, Some(range)) => {
            crate::bolt_model::graph::numbered_blocks(binary, range.start, *count)
                .map_or(Resolver::Unknown, Resolver::Blocks)
        }
        _ => Resolver::Unknown,
    };
    let spaces = profile.spaces.all();
    let resolvers: Vec<Resolver> = spaces
        .par_iter()
        .zip(0..spaces.len() as u32)
        .zip(named)
        .map(resolver)
        .collect();
    let endpoint = |Location { space, offset }: Location| match &resolvers[space as usize] {
        Resolver::Outside => Endpoint::Outside,
        Resolver::Other => Endpoint::other(space, offset),
        Resolver::Link => Endpoint::Here(Address(offset)),
        Resolver::Symbol(range) if offset < range.end - range.start => {
            Endpoint::Here(range.start + offset)
        }
        Resolver::Blocks(blocks) => {
            let spot = BlockOffset::unpack(offset);
            let address = |(first, last): &(Address, Address)| {
                spot.offset.map_or(*last, |offset| *first + offset.into())
            };
            blocks
                .get(spot.block as usize)
                .map(address)
                .map_or(Endpoint::unresolved(space), Endpoint::Here)
        }
        Resolver::Symbol(_) | Resolver::Unknown => Endpoint::unresolved(space),
    };
    let place = |(position, record): (usize, &Record)| {
        let is_ours = |location: Location| bound.owner(location.space) == Some(*this);
        record
            .belongs(is_ours)
            .then(|| (rank(endpoint(record.from)), position))
    };
    // Sorting keys moves a quarter of the bytes that sorting records would.
    let mut order: Vec<(u64, usize)> = profile
        .records
        .par_iter()
        .enumerate()
        .filter_map(place)
        .collect();
    order.par_sort_unstable_by_key(|(rank, _)| *rank);
    let convert = |(_, position): (u64, usize)| {
        let record = &profile.records[position];
        let mut resolved = BranchRecord::new(
            record.kind,
            record.basis,
            endpoint(record.from),
            endpoint(record.to),
            record.count,
        );
        resolved.mispredicts = record.mispredicts;
        if record.origin != record.from {
            resolved.entry = run_entry(binary, endpoint(record.origin), resolved.from);
        }
        (resolved, record.source)
    };
    order.into_par_iter().map(convert).collect()
}

fn rank(end: Endpoint) -> u64 {
    end.here().map_or(u64::MAX, |address| address.0)
}

fn run_entry(binary: &Binary, origin: Endpoint, start: Endpoint) -> RunEntry {
    let function = start.here().and_then(|start| binary.function_before(start));
    match origin.here() {
        Some(origin) if function.is_some_and(|function| function.contains(origin)) => {
            RunEntry::Inside
        }
        // Nothing returns to a function's first instruction, so the origin's page need not be read.
        _ if function.map(|function| function.address) == start.here() => RunEntry::Outside,
        Some(origin) if binary.is_return(origin) => RunEntry::Return,
        _ => RunEntry::Outside,
    }
}

fn sum(mut records: Vec<Resolved>) -> (Vec<Resolved>, Vec<Contribution>) {
    let key = |(it, _): &Resolved| (it.from, it.to, it.kind, it.basis, it.entry);
    records
        .par_chunk_by_mut(|a, b| rank(a.0.from) == rank(b.0.from))
        .for_each(|equals| equals.sort_unstable_by_key(key));
    let (mut contributions, mut distinct) = (Vec::with_capacity(records.len()), 0_usize);
    for position in 0..records.len() {
        let next @ (record, source) = records[position];
        match records[..distinct]
            .last_mut()
            .filter(|last| key(last) == key(&next))
        {
            Some((last, _)) => {
                last.count = last.count.saturating_add(record.count);
                last.mispredicts = last.mispredicts.saturating_add(record.mispredicts);
            }
            None => (records[distinct], distinct) = (next, distinct + 1),
        }
        contributions.push(Contribution {
            source,
            record: distinct as u32 - 1,
            count: record.count,
        });
    }
    records.truncate(distinct);
    (records, contributions)
}
