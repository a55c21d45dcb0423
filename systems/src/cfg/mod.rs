//! Control-flow graphs: decodes functions in parallel, and spawns their blocks.

mod blocks;
mod only_sums;
mod sampled_code;
mod select;
mod sparse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Block, BlockCounts, BlockShape, Blocks, Evidence, FunctionId};

pub(crate) use self::blocks::{Graph, build as build_graph};
pub use self::only_sums::OnlySums;
pub use self::select::DecodeOptions;
use self::select::{SelectedFunction, select_functions};
pub use self::sparse::{MayPassOver, PassedOver, SPARSE_SAMPLES};
use crate::binary::{Binary, FunctionEntities};
use crate::code::no_return::NoReturn;
use crate::code::{Code, Structure};
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics, Engine, Scheduled, Stage, parallel};

/// This much code is decoded and spawned at a time, so that it stays in the cache in between.
pub(crate) const BATCH_BYTES: usize = 64 << 10;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Code>()
        .provides::<Structure>()
        .insert_resource(DecodeOptions::default())
        .insert_resource(PassedOver::default())
        .add_pass(Stage::Decode, DecodeSystems, select_functions.pipe(decode))
        .offer(blocks_plugin);
}

/// Has the decoder cut blocks too. BOLT's view cuts its own, and saves that time.
fn blocks_plugin(engine: &mut Engine) {
    engine
        .require(plugin)
        .provides::<Blocks>()
        .provides::<Block>()
        .provides::<BlockShape>();
}

/// What is made of a function's instructions.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    BoltView,
    Sums(OnlySums),
    Blocks,
}

/// Decodes functions and spawns their block entities, in [`Stage::Decode`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DecodeSystems;

fn decode(
    In(functions): In<Vec<SelectedFunction>>,
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    scheduled: Res<Scheduled>,
    only_sums: Option<Res<OnlySums>>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let spawner = GraphSpawner {
        binary: binary.clone(),
        entities: entities.clone(),
        depth: match only_sums {
            _ if !scheduled.provides::<Blocks>() => Depth::BoltView,
            Some(wanted) => Depth::Sums(*wanted),
            None => Depth::Blocks,
        },
    };
    let diagnostics = diagnostics.clone();
    // Spawning is serial, so the other cores decode later batches in the meantime.
    commands.queue(move |world: &mut World| {
        let with_data = spawner.decode_and_spawn(world, functions);
        note_undecoded_bytes(&spawner.binary, &with_data, &diagnostics);
    });
}

struct GraphSpawner {
    binary: Binary,
    entities: FunctionEntities,
    depth: Depth,
}

struct DecodedFunction {
    id: FunctionId,
    has_records: bool,
    graph: Graph,
}

impl GraphSpawner {
    /// Returns the functions that hold bytes which are no instructions.
    fn decode_and_spawn(
        &self,
        world: &mut World,
        functions: Vec<SelectedFunction>,
    ) -> Vec<FunctionId> {
        let no_return = NoReturn::new(&self.binary);
        let size_of = |selected: &SelectedFunction| selected.function.size as usize;
        let batches = parallel::into_batches(functions, size_of, BATCH_BYTES);
        let decode_batch = |batch: Vec<SelectedFunction>| -> Vec<DecodedFunction> {
            batch
                .iter()
                .map(|selected| self.decode_function(selected, &no_return))
                .collect()
        };

        let mut with_data = Vec::new();
        let pages = self.binary.image().pages();
        parallel::pipeline(batches, decode_batch, |mut batch| {
            let holding_data = batch.iter().filter(|decoded| decoded.graph.has_data);
            with_data.extend(holding_data.map(|decoded| decoded.id));
            if self.depth != Depth::BoltView {
                self.spawn_blocks(world, &mut batch);
            }
            self.insert_code(world, batch);
            pages.have_read(BATCH_BYTES);
        });
        self.binary.image().release_all();
        with_data
    }

    fn decode_function(
        &self,
        selected: &SelectedFunction,
        no_return: &NoReturn,
    ) -> DecodedFunction {
        let SelectedFunction {
            function, branches, ..
        } = selected;
        let mut graph = match self.depth {
            Depth::BoltView => blocks::for_bolt_view(&self.binary, function),
            Depth::Sums(wanted) => (selected.extents.as_ref())
                .and_then(|extents| {
                    blocks::for_sampled_sums(
                        &self.binary,
                        function,
                        extents,
                        branches,
                        wanted,
                        no_return,
                    )
                })
                .unwrap_or_else(|| blocks::for_sums(&self.binary, function, branches, no_return)),
            Depth::Blocks => blocks::build(&self.binary, function, branches, no_return),
        };
        if !selected.has_records {
            // Most of a binary never runs. Decoding that again when it is needed costs less than
            // keeping it.
            graph.code = Code::default();
        }
        DecodedFunction {
            id: function.id,
            has_records: selected.has_records,
            graph,
        }
    }

    fn spawn_blocks(&self, world: &mut World, batch: &mut [DecodedFunction]) {
        let sizes: Vec<usize> = batch
            .iter()
            .map(|decoded| decoded.graph.blocks.len())
            .collect();
        let uncounted = BlockCounts::whole(0, Evidence::Unknown);
        let bundles = batch
            .iter()
            .flat_map(|decoded| &decoded.graph.blocks)
            .map(|(block, shape)| (*block, *shape, uncounted));
        let families = parallel::spawn_families(world, &sizes, bundles);

        let graphs = batch.iter_mut().zip(families).map(|(decoded, members)| {
            let edges = std::mem::take(&mut decoded.graph.edges);
            (self.entities.get(decoded.id), (Blocks(members), edges))
        });
        world.insert_batch(graphs);
    }

    fn insert_code(&self, world: &mut World, batch: Vec<DecodedFunction>) {
        let with_records = batch.into_iter().filter(|decoded| decoded.has_records);
        world.insert_batch(with_records.map(|DecodedFunction { id, graph, .. }| {
            (self.entities.get(id), (graph.code, graph.structure))
        }));
    }
}

fn note_undecoded_bytes(binary: &Binary, functions: &[FunctionId], diagnostics: &Diagnostics) {
    if functions.is_empty() {
        return;
    }
    let message = format!(
        "data, or instructions unknown to the decoder, lie in {}: {}",
        plural(functions.len(), "function"),
        some_of(functions.iter().map(|id| binary.name(*id)))
    );
    diagnostics.add(Diagnostic::note("undecoded_bytes", message).about(functions.len(), None));
}
