//! Source lines and inline chains, from DWARF.

mod dwarf;
pub(crate) mod inline_tree;
mod library_paths;
mod lines;
mod look_up;
pub(crate) mod statements;
mod table;
mod units;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{FrameRow, LineRow};
use dynoscope_schemas::{FunctionId, View};

pub(crate) use self::library_paths::is_library_path;
use self::lines::FunctionInFile;
pub use self::lines::{LineRange, SourceFrame, SourceLines, SourceOrigin};
use self::look_up::{FunctionSource, look_up};
use self::table::{write_frames, write_lines};
pub use self::units::producers;
use crate::binary::{Binary, FunctionEntities};
use crate::core::{Diagnostics, Engine, Scheduled, Stage};
use crate::count::DecodedCode;
use crate::tables::Tables;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<SourceLines>()
        .add_pass(Stage::Analyze, SourceSystems, find_lines_and_origins)
        .add_table::<LineRow>(write_lines)
        .add_table::<FrameRow>(write_frames)
        .add_view(View::new(
            "hot_lines",
            &["instructions", "lines"],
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
    let found = look_up(&binary, &every_function(&binary), |_| None, &diagnostics);
    insert_sources(found, &entities, commands);
}

fn find_lines_and_origins(
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    decoded: DecodedCode,
    diagnostics: Res<Diagnostics>,
    tables: Option<Res<Tables>>,
    commands: Commands,
) {
    let wanted = match tables.as_ref().and_then(|tables| tables.focus()) {
        Some(focus) => focus.iter().copied().collect(),
        None => every_function(&binary),
    };
    let code_of = |id| decoded.is_decoded(id).then(|| decoded.code_of(id));
    let found = look_up(&binary, &wanted, code_of, &diagnostics);
    insert_sources(found, &entities, commands);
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
