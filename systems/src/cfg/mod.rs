//! Control-flow graphs: decodes functions in parallel, and spawns their blocks.

mod blocks;

use std::ops::Range;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    BlockCounts, Blocks, BranchRecord, Evidence, Function, FunctionKind, RecordKind,
};
use rayon::prelude::*;

use self::blocks::{Graph, Seen};
use crate::binary::{Binary, FunctionEntities};
use crate::code::Code;
use crate::code::no_return::NoReturn;
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics, Engine, Stage, parallel};
use crate::resolve::records::{self, FunctionRecords, Inputs};

/// This much code is decoded and spawned at a time, so that it stays in the cache in between.
pub(crate) const BATCH_BYTES: usize = 64 << 10;

pub fn plugin(engine: &mut Engine) {
    engine
        .require(records::plugin)
        .add_systems(Stage::Decode, decode);
}

/// Asks for every function to be decoded, not only those with records.
#[derive(Resource)]
pub struct DecodeAll;

/// Asks for blocks and edges. BOLT's view cuts its own, and needs only the instructions.
#[derive(Resource)]
pub(crate) struct WantBlocks;

/// Asks for one function to be decoded even if it has no records.
#[derive(Resource)]
pub struct DecodeAlso(pub dynoscope_schemas::FunctionId);

fn decode(world: &mut World) {
    let binary = world.resource::<Binary>().clone();
    let work = select(world, &binary);
    let (no_return, wants_blocks) = (
        NoReturn::new(&binary),
        world.contains_resource::<WantBlocks>(),
    );
    let build = |(function, seen): &(Function, Option<Vec<Seen>>)| {
        if !wants_blocks {
            return blocks::without_blocks(&binary, function);
        }
        let mut graph = blocks::build(
            &binary,
            function,
            seen.as_deref().unwrap_or_default(),
            &no_return,
        );
        // Most of a binary never runs. Decoding that again when it is needed costs less than keeping it.
        graph.code = if seen.is_some() {
            graph.code
        } else {
            Code::default()
        };
        graph
    };
    let prepare = |batch: &Range<usize>| {
        let mut graphs: Vec<Graph> = work[batch.clone()].iter().map(build).collect();
        let sizes: Vec<usize> = graphs.iter().map(|graph| graph.blocks.len()).collect();
        let blocks: Vec<_> = graphs
            .iter_mut()
            .map(|graph| std::mem::take(&mut graph.blocks))
            .collect();
        (batch.start, graphs, sizes, blocks)
    };
    let (mut odd, mut pages) = (Vec::new(), binary.image().pages());
    let batches = parallel::batches(
        work.iter().map(|(function, _)| function.size as usize),
        BATCH_BYTES,
    );
    parallel::pipeline(&batches, prepare, |(first, graphs, sizes, blocks)| {
        let uncounted = |(block, shape)| (block, shape, BlockCounts::whole(0, Evidence::Unknown));
        let families =
            parallel::spawn_families(world, &sizes, blocks.into_iter().flatten().map(uncounted));
        let (entities, functions) = (
            world.resource::<FunctionEntities>(),
            &work[first..first + graphs.len()],
        );
        let components = |((graph, members), (function, _)): ((Graph, _), &(Function, _))| {
            odd.extend(graph.has_data.then_some(function.id));
            (
                entities.get(function.id),
                (graph.code, graph.structure, graph.edges, Blocks(members)),
            )
        };
        let decoded: Vec<_> = graphs
            .into_iter()
            .zip(families)
            .zip(functions)
            .map(components)
            .collect();
        world.insert_batch(decoded);
        pages.have_read(BATCH_BYTES);
    });
    binary.image().release_all();
    if !odd.is_empty() {
        let (count, names) = (
            plural(odd.len(), "function"),
            some_of(odd.iter().map(|id| binary.name(*id))),
        );
        let message =
            format!("data, or instructions unknown to the decoder, lie in {count}: {names}");
        world
            .resource::<Diagnostics>()
            .add(Diagnostic::note("undecoded_bytes", message).about(odd.len(), None));
    }
}

/// The functions to decode, in address order. Those with records come with the branches that end in them.
fn select(world: &mut World, binary: &Binary) -> Vec<(Function, Option<Vec<Seen>>)> {
    let wants_all =
        world.contains_resource::<DecodeAll>() || !world.resource::<Inputs>().has_profile();
    let wants_seen = world.contains_resource::<WantBlocks>();
    let also = world.get_resource::<DecodeAlso>().map(|also| also.0);
    let (mut functions, mut records) = (
        world.query::<&FunctionRecords>(),
        world.query::<&BranchRecord>(),
    );
    functions.update_archetypes(world);
    records.update_archetypes(world);
    let (functions, records) = (functions.query_manual(world), records.query_manual(world));
    let (entities, bound) = (
        world.resource::<FunctionEntities>(),
        &world.resource::<Inputs>().bound,
    );
    let select = |function: &Function| {
        let seen = functions.get(entities.get(function.id)).ok().map(|own| {
            let all = own
                .leaving
                .iter()
                .chain(&own.arriving)
                .filter_map(|entity| records.get(*entity).ok());
            let branches = all.take_while(|_| wants_seen).filter(|record| {
                record.kind == RecordKind::Branch && !bound.is_kernel(record.from)
            });
            let is_own = |to: &_| binary.parts(function.id).any(|part| part.contains(*to));
            branches
                .filter_map(|it| {
                    Some(Seen {
                        from: it.from.here(),
                        to: it.to.here().filter(is_own)?,
                    })
                })
                .collect()
        });
        let is_wanted = seen.is_some() || also.map_or(wants_all, |id| id == function.id);
        (is_wanted && function.kind != FunctionKind::ColdPart).then_some((*function, seen))
    };
    binary.functions().par_iter().filter_map(select).collect()
}
