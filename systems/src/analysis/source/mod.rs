//! Source lines and inline chains, from DWARF.

mod dwarf;
pub mod files;
mod frames;
pub(crate) mod inline_tree;
mod lines;
mod look_up;
pub(crate) mod missing;
pub(crate) mod statements;
mod table;

use std::collections::BTreeSet;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{CompiledFileRow, FrameRow, LineRow};
use dynoscope_schemas::{Function, FunctionId, View};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

pub use self::lines::{CompiledBy, LineRange, SourceFrame, SourceLines, SourceOrigin};
use self::look_up::{FunctionSource, look_up};
use self::missing::AddressCosts;
use self::table::{FileList, write_compiled_files, write_frames, write_lines};
use crate::binary::debug_file::DebugRole;
use crate::binary::{Binary, FunctionEntities};
use crate::cfg::{MayPassOver, PassedOver};
use crate::core::{Diagnostics, Engine, Scheduled, Stage};
use crate::count::DecodedCode;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<SourceLines>()
        .provides::<FileList>()
        .add_pass(Stage::Analyze, SourceSystems, find_lines_and_origins)
        .add_table::<LineRow>(write_lines)
        .add_table::<FrameRow>(write_frames)
        .add_table::<CompiledFileRow>(write_compiled_files)
        .add_view(View::new(
            "hot_lines",
            &["instructions", "lines", "profiles"],
            include_str!("hot_lines.sql"),
        ))
        .offer(origins_plugin);
}

/// Origins alone need no instructions. If lines are wanted too, one pass over the DWARF
/// finds both.
fn origins_plugin(engine: &mut Engine) {
    let lines_are_not_wanted = |scheduled: Res<Scheduled>| !scheduled.provides::<SourceLines>();
    engine.provides::<SourceOrigin>().add_pass(
        Stage::Analyze,
        SourceSystems,
        find_origins
            .run_if(lines_are_not_wanted)
            .after(find_lines_and_origins),
    );
}

/// Gives functions their [`SourceOrigin`] and [`SourceLines`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceSystems;

fn find_origins(
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    diagnostics: Res<Diagnostics>,
    commands: Commands,
) {
    let mut found = look_up(&binary, &every_function(&binary), |_| None);
    // Origins need only the line tables.
    found.gaps.retain(|gap| gap.missing.role == DebugRole::Main);
    missing::report(&binary, found.gaps, AddressCosts::default, &diagnostics);
    insert_sources(found.functions, &entities, commands);
}

fn find_lines_and_origins(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    entities: Res<FunctionEntities>,
    decoded: DecodedCode,
    passed_over: Res<PassedOver>,
    may_pass_over: Option<Res<MayPassOver>>,
    diagnostics: Res<Diagnostics>,
    tables: Option<Res<Tables>>,
    mut commands: Commands,
) {
    let costs = || AddressCosts::of_run(&inputs, &decoded);
    if !binary.debug_image().has_dwarf() {
        let gaps = Vec::from_iter(missing::missing_debug_file(&binary));
        missing::report(&binary, gaps, costs, &diagnostics);
        return commands.insert_resource(FileList(Vec::new()));
    }
    // All of the C library's units take longer to read than a short run does to analyse.
    let is_narrowed =
        !passed_over.0.is_empty() || (may_pass_over.is_some() && binary.has_system_debug_file());
    let wanted = match tables.as_ref().and_then(|tables| tables.focus()) {
        Some(focus) => focus.iter().copied().collect(),
        None if is_narrowed => with_namesakes(&binary, |id| {
            decoded.is_decoded(id) || passed_over.0.contains(&id)
        }),
        None => every_function(&binary),
    };

    let mut seen = BTreeSet::new();
    if !passed_over.0.is_empty() {
        seen.extend(inputs.bound.addresses_on_stacks(inputs.binary));
        seen.extend(
            inputs
                .bound
                .costs_by_address(inputs.binary)
                .map(|(at, _)| at),
        );
    }
    let instructions_of = |id| {
        if !passed_over.0.contains(&id) {
            return decoded.is_decoded(id).then(|| decoded.code_of(id).to_vec());
        }
        let mut instructions = decoded.code_of(id).to_vec();
        instructions.retain(|one| seen.range(one.address()..one.end()).next().is_some());
        Some(instructions)
    };
    let found = look_up(&binary, &wanted, instructions_of);
    missing::report(&binary, found.gaps, costs, &diagnostics);
    commands.insert_resource(FileList(found.files));
    insert_sources(found.functions, &entities, commands);
}

/// The functions that were seen, with their cold parts and all of the same name, whose files tell
/// their keys apart.
fn with_namesakes(binary: &Binary, is_seen: impl Fn(FunctionId) -> bool) -> Vec<FunctionId> {
    let stem_of = |function: &Function| {
        xxh3_64(
            binary
                .name(function.id)
                .split('.')
                .next()
                .unwrap_or_default()
                .as_bytes(),
        )
    };
    let functions = binary.functions();
    let seen = functions.iter().filter(|function| is_seen(function.owner));
    let stems: FxHashSet<u64> = seen.map(stem_of).collect();
    let namesakes = functions
        .par_iter()
        .filter(|function| stems.contains(&stem_of(function)));
    namesakes.map(|function| function.id).collect()
}

fn every_function(binary: &Binary) -> Vec<FunctionId> {
    binary
        .functions()
        .iter()
        .map(|function| function.id)
        .collect()
}

fn insert_sources(found: Vec<FunctionSource>, entities: &FunctionEntities, mut commands: Commands) {
    let mut origins = Vec::new();
    let mut lines = Vec::new();
    for source in found {
        let entity = entities.get(source.function);
        if let Some(origin) = source.origin {
            origins.push((entity, origin));
        }
        if let Some(function_lines) = source.lines {
            lines.push((entity, function_lines));
        }
    }
    commands.insert_batch(origins);
    commands.insert_batch(lines);
}
