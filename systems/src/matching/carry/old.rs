//! What the analysis of the old build found, gathered from its world.

use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryData;
use dynoscope_schemas::{
    Address, Block, BlockCounts, BlockShape, Blocks, BranchRecord, Edges, Function, FunctionId,
    FunctionState, Hits, ProfileKind, RecordKind, RecordStatus,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::calls::{Call, Calls};
use crate::cfg::Graph;
use crate::code::Structure;
use crate::core::diagnostics::Severity;
use crate::core::{Diagnostic, Diagnostics, Engine, Stage};
use crate::count::{DecodedCode, Quality};

pub fn plugin(engine: &mut Engine) {
    engine.add_systems(Stage::Analyze, gather);
}

#[derive(Resource)]
pub struct OldBuild {
    pub(super) kind: ProfileKind,
    /// Those that ran, in address order.
    pub(super) functions: Vec<OldFunction>,
    pub(super) never_ran: Vec<FunctionId>,
    /// The samples, and the branches that came from outside the binary.
    pub(super) records: Vec<BranchRecord>,
    /// The further passes of each instruction with `rep`.
    pub(super) repetitions: FxHashMap<Address, i64>,
    pub(super) warnings: Vec<Diagnostic>,
}

pub struct OldFunction {
    pub id: FunctionId,
    /// Its edges have their counts.
    pub graph: Graph,
    pub block_counts: Vec<BlockCounts>,
    /// By instruction. They are all 0 for a function that is only on sampled stacks.
    pub executions: Vec<i64>,
    pub calls: Vec<Call>,
}

impl OldFunction {
    /// The instructions that it executed.
    pub fn weight(&self) -> f64 {
        self.executions.iter().map(|count| *count as f64).sum()
    }
}

#[derive(QueryData)]
struct Decoded {
    function: &'static Function,
    hits: &'static Hits,
    blocks: &'static Blocks,
    edges: &'static Edges,
    calls: &'static Calls,
}

fn gather(
    quality: Res<Quality>,
    diagnostics: Res<Diagnostics>,
    all_functions: Query<(&Function, &Hits)>,
    decoded: Query<Decoded>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
    code: DecodedCode,
    records: Query<(&BranchRecord, &RecordStatus)>,
    mut commands: Commands,
) {
    let mut ran: Vec<_> = decoded.iter().collect();
    ran.retain(|old| old.hits.state == FunctionState::Ran && !old.blocks.is_empty());
    ran.sort_unstable_by_key(|old| old.function.id);
    let functions = ran.par_iter().map(|old| old_function(old, &blocks, &code));
    let never_ran = all_functions
        .iter()
        .filter(|(_, hits)| hits.state == FunctionState::NeverRan);

    let mut build = OldBuild {
        kind: quality.kind.unwrap_or(ProfileKind::Exact),
        functions: functions.collect(),
        never_ran: never_ran.map(|(function, _)| function.id).collect(),
        records: Vec::new(),
        repetitions: FxHashMap::default(),
        warnings: diagnostics.sorted(),
    };
    build
        .warnings
        .retain(|diagnostic| diagnostic.severity == Severity::Warning);
    for (record, status) in records {
        build.add_record(record, *status);
    }
    commands.insert_resource(build);
}

impl OldBuild {
    fn add_record(&mut self, record: &BranchRecord, status: RecordStatus) {
        let is_attached = status == RecordStatus::Attached;
        match (record.kind, record.from.here()) {
            (RecordKind::Sample, Some(_)) => self.records.push(*record),
            (RecordKind::Branch, None) if is_attached => self.records.push(*record),
            (RecordKind::Instruction, Some(address)) if record.cost > 0 => {
                self.repetitions.insert(address, record.cost);
            }
            _ => {}
        }
    }
}

fn old_function(
    old: &DecodedItem,
    blocks: &Query<(&Block, &BlockShape, &BlockCounts)>,
    code: &DecodedCode,
) -> OldFunction {
    let id = old.function.id;
    let counted = code.counted(id);
    let executions = counted
        .iter()
        .map(|(_, count)| count.get().unwrap_or(0))
        .collect();
    let blocks = blocks.iter_many(old.blocks.iter()).matched();
    let (blocks, block_counts) = blocks
        .map(|(block, shape, counts)| ((*block, *shape), *counts))
        .unzip();

    OldFunction {
        id,
        graph: Graph {
            code: counted.code.into_owned(),
            structure: Structure::default(),
            blocks,
            edges: old.edges.clone(),
            has_data: false,
        },
        block_counts,
        executions,
        calls: old
            .calls
            .iter()
            .filter(|call| call.executions > 0)
            .copied()
            .collect(),
    }
}
