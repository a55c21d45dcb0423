//! Tables: building them from the world, encoding them, and putting them on disk.

mod code_tables;
mod input_tables;
mod promotion_tables;

use std::path::Path;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{self, BranchRecordRow};
use dynoscope_schemas::{ProfileKind, View};
use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::opcodes::OpcodesPlugin;
use crate::analysis::{dyno, promotion, source};
use crate::binary::Binary;
use crate::core::{Diagnostic, Diagnostics, Engine, Plugin, Result, Stage};
use crate::count::Quality;
use crate::emit::PendingFile;
use crate::resolve::BoundProfile;
use crate::run::Run;
use crate::tables::{Format, Output};

/// Every built-in table, and the analyses behind them. Needs [`Tables`] and [`promotion::Options`] resources.
pub fn plugin(engine: &mut Engine) {
    use {code_tables as code, input_tables as input, promotion_tables as promoted};
    engine
        .require(dyno::plugin)
        .require(crate::analysis::loops::plugin)
        .require(OpcodesPlugin(1));
    engine.require(promotion::plugin).require(source::plugin);
    engine.add_late_systems(Stage::Analyze, forget_code.after(promotion::spawn_twins));
    engine.add_systems(
        Stage::Export,
        (
            code::instructions,
            code::edges,
            code::blocks,
            code::functions,
            code::calls,
            code::loops,
        ),
    );
    engine.add_systems(
        Stage::Export,
        (
            code::totals,
            code::lines,
            code::disassembly,
            input::inputs,
            input::branch_records,
            promoted::all,
        ),
    );
}

/// Tables are made from instruction entities, so the functions' own copies make room for them.
fn forget_code(binary: Res<Binary>, mut functions: Query<&mut crate::code::Code>) {
    functions
        .iter_mut()
        .for_each(|mut code| *code = crate::code::Code::default());
    binary.image().release_all();
}

pub struct Settings<'a> {
    /// The folder that Parquet is for. It is encoded as rows are made, so that they need not all be in memory at once.
    pub parquet: Option<&'a Path>,
    pub keeps_batches: bool,
    pub icp: &'a promotion::Options,
    pub plugins: &'a [Arc<dyn Plugin>],
}

/// Analyses every binary of a run into one set of tables. Each finished world is handed to `finished`.
pub fn tables(
    run: &Run,
    settings: &Settings,
    mut finished: impl FnMut(World),
) -> Result<(Output, Vec<Diagnostic>)> {
    let bound = &*run.bound;
    let options = format!("{} {:?}", run.request.all, settings.icp);
    let output = Output::new(
        run_id(bound, &options),
        settings.parquet,
        settings.keeps_batches,
    );
    tables::declarations()
        .iter()
        .try_for_each(|declaration| output.declare(declaration).map(drop))?;
    for view in VIEWS {
        output.add_view(*view);
    }
    let shared = Diagnostics::default();
    bound
        .profile
        .diagnostics
        .iter()
        .for_each(|diagnostic| shared.add(diagnostic.clone()));
    let (mut kind, mut reported) = (bound.profile.declared_kind(), Vec::new());
    for (index, binary) in bound.binaries.iter().enumerate() {
        let diagnostics = Diagnostics::default();
        let tables = output.tables(binary.id(), &diagnostics);
        // The tables about the inputs read the profile's records, so `run` must outlive the world.
        let world = run.clone().analyze(index, |engine| {
            engine
                .insert_resource(diagnostics.clone())
                .insert_resource(tables.clone())
                .insert_resource(settings.icp.clone());
            engine.require(plugin).finish_built_ins();
            settings
                .plugins
                .iter()
                .for_each(|plugin| plugin.build(engine));
        })?;
        kind = kind.or(world.resource::<Quality>().kind);
        reported.extend(input_tables::diagnostics(&tables, &diagnostics)?);
        finished(world);
    }
    let first_id = input_tables::unanalyzed(
        bound,
        &output,
        kind.unwrap_or(ProfileKind::BranchSamples),
        &shared,
    );
    reported.splice(
        ..0,
        input_tables::diagnostics(&output.tables(&first_id, &shared), &shared)?,
    );
    Ok((output, reported))
}

/// A `branch_records` file of a profile, with no binary at hand.
pub(crate) fn branch_records_file(
    bound: &BoundProfile,
    format: Format,
) -> Result<PendingFile<'static>> {
    let spool = (format == Format::Parquet).then(std::env::temp_dir);
    let output = Output::new(run_id(bound, ""), spool.as_deref(), format == Format::Arrow);
    let diagnostics = Diagnostics::default();
    input_tables::unanalyzed(
        bound,
        &output,
        bound
            .profile
            .declared_kind()
            .unwrap_or(ProfileKind::BranchSamples),
        &diagnostics,
    );
    diagnostics.failure().map_or(Ok(()), Err)?;
    let table = output.take(BranchRecordRow::declaration().name);
    Ok(Box::new(|out| {
        table.map_or(Ok(()), |table| table.write(out))
    }))
}

fn run_id(bound: &BoundProfile, options: &str) -> String {
    let (profile, ids) = (
        &bound.profile,
        bound.binaries.iter().map(Binary::id).collect::<Vec<_>>(),
    );
    let inputs = format!(
        "{ids:?} {:x} {:?} {:?} {options}",
        profile.fingerprint(),
        profile.event(),
        profile.period()
    );
    format!("{:016x}", xxh3_64(inputs.as_bytes()))
}

const VIEWS: &[View] = &[
    View::new(
        "hot_functions",
        &["functions"],
        include_str!("../functions/hot_functions.sql"),
    ),
    View::new(
        "hot_loops",
        &["loops", "functions"],
        include_str!("../loops/hot_loops.sql"),
    ),
    View::new(
        "conditional_branches",
        &["blocks", "edges", "instructions", "functions"],
        include_str!("../graph/conditional_branches.sql"),
    ),
    View::new(
        "biased_branches",
        &["blocks", "edges", "instructions", "functions"],
        include_str!("../graph/biased_branches.sql"),
    ),
    View::new(
        "most_mispredicted_branches",
        &["blocks", "edges", "instructions", "functions"],
        include_str!("../graph/most_mispredicted_branches.sql"),
    ),
    View::new(
        "polymorphic_call_sites",
        &["calls", "functions"],
        include_str!("../calls/polymorphic_call_sites.sql"),
    ),
    View::new(
        "cold_bytes_in_hot_functions",
        &["blocks", "functions"],
        include_str!("../graph/cold_bytes_in_hot_functions.sql"),
    ),
    View::new(
        "hot_lines",
        &["instructions", "lines"],
        include_str!("../source/hot_lines.sql"),
    ),
];
