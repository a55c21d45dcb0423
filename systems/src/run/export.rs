//! Makes the tables of a run: those of each binary's world, and then what spans binaries.

use std::path::Path;
use std::sync::Arc;

use bevy_ecs::world::World;
use dynoscope_schemas::ProfileKind;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{BranchRecordRow, DiagnosticRow};

use super::{Run, TableSelection, default_engine};
use crate::analysis::inputs::{run_id, write_diagnostics, write_unanalyzed_binaries};
use crate::analysis::promotion;
use crate::analysis::records::UnanalyzedRecords;
use crate::binary::Binary;
use crate::core::{Diagnostic, Diagnostics, Engine, Plugin, Result};
use crate::count::Quality;
use crate::tables::Output;

pub struct ExportSettings<'a> {
    pub tables: &'a TableSelection,
    /// The folder that Parquet is for. It is encoded as rows are made, so that they need not all be
    /// in memory at once.
    pub parquet: Option<&'a Path>,
    /// Whether the caller wants the rows as Arrow batches.
    pub keeps_batches: bool,
    pub icp: &'a promotion::Options,
    /// Built after the built-in ones, once for each binary.
    pub plugins: &'a [Arc<dyn Plugin>],
    /// Says what else the caller needs to find in each finished world.
    pub configure: fn(&mut Engine),
}

pub struct Exported {
    pub output: Output,
    /// The rows of the `diagnostics` table.
    pub diagnostics: Vec<Diagnostic>,
    pub run_world: World,
}

impl Run<'_> {
    /// Analyses every binary into one set of tables. Each finished world is handed to
    /// `on_finished`.
    pub fn export(
        &self,
        settings: &ExportSettings,
        mut on_finished: impl FnMut(World),
    ) -> Result<Exported> {
        let output = self.new_output(settings)?;
        let mut kind = self.bound.profile.declared_kind();
        let mut from_worlds = Vec::new();
        let first_id = self.bound.binaries.first().map_or("", Binary::id);
        let configure = |engine: &mut Engine, binary: Option<&Binary>| {
            let diagnostics = Diagnostics::default();
            let tables = output.tables(binary.map_or(first_id, Binary::id), &diagnostics);
            engine
                .insert_resource(diagnostics)
                .insert_resource(tables)
                .insert_resource(settings.icp.clone());
            (settings.configure)(engine);
            for plugin in settings.plugins {
                add_user_plugin(engine, plugin.as_ref());
            }
            schedule_tables(engine, settings.tables, &output)
        };
        // The tables about the inputs read the profile's records, which this clone keeps from being
        // freed.
        let run_world = self.clone().analyze_together(configure, |world| {
            kind = kind.or(world.resource::<Quality>().kind);
            from_worlds.extend(write_diagnostics(world.resource(), world.resource())?);
            on_finished(world);
            Ok(())
        })?;

        let kind = kind.unwrap_or(ProfileKind::BranchSamples);
        let mut diagnostics =
            self.write_whole_run(settings.tables, kind, &output, run_world.resource())?;
        diagnostics.append(&mut from_worlds);
        Ok(Exported {
            output,
            diagnostics,
            run_world,
        })
    }

    /// The built-in tables exist from the start, so that a run which finds no binary has them too.
    fn new_output(&self, settings: &ExportSettings) -> Result<Output> {
        let options = format!("{} {:?}", self.request.all, settings.icp);
        let run_id = run_id(&self.bound, &options);
        let output = Output::new(run_id, settings.parquet, settings.keeps_batches);
        output.declare(&DiagnosticRow::declaration())?;
        schedule_tables(&mut default_engine(), settings.tables, &output)?;
        Ok(output)
    }

    /// Writes the rows that belong to no world, and returns the diagnostics among them.
    fn write_whole_run(
        &self,
        tables: &TableSelection,
        kind: ProfileKind,
        output: &Output,
        diagnostics: &Diagnostics,
    ) -> Result<Vec<Diagnostic>> {
        for diagnostic in &self.bound.profile.diagnostics {
            diagnostics.add(diagnostic.clone());
        }
        let records = UnanalyzedRecords::collect(&self.bound, diagnostics);
        if tables.includes(BranchRecordRow::declaration().name) {
            records.write(output, kind, diagnostics);
        }
        write_unanalyzed_binaries(&self.bound, output, diagnostics);
        write_diagnostics(
            &output.tables(records.first_binary_id(), diagnostics),
            diagnostics,
        )
    }
}

/// A plugin that declares no table cannot be asked for by name. It always runs, and so does every
/// analysis.
fn add_user_plugin(engine: &mut Engine, plugin: &dyn Plugin) {
    let id = engine.build_plugin(|engine| plugin.build(engine));
    let tables = &engine.registry().tables;
    let declares_table = tables.iter().any(|table| table.declared_by == id);
    if !declares_table {
        engine.depend_on(id);
        engine.depend_on_all_providers();
    }
}

/// Schedules the writer of each selected table, and tells the output of the engine's tables and
/// views.
fn schedule_tables(engine: &mut Engine, selection: &TableSelection, output: &Output) -> Result<()> {
    let registry = engine.registry().clone();
    for table in &registry.tables {
        if selection.includes(table.declaration.name) {
            output.declare(&table.declaration)?;
            engine.depend_on(table.writer);
        } else {
            output.omit(table.declaration.name);
        }
    }
    for view in registry.views {
        output.add_view(view);
    }
    Ok(())
}
