//! Makes the tables of a run: those of each binary's world, and then what spans binaries.

use std::path::Path;
use std::sync::Arc;

use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{BranchRecordRow, DiagnosticRow};
use dynoscope_schemas::{Counter, ProfileKind};

use super::{Run, TableSelection, default_engine};
use crate::analysis::advice::Survey;
use crate::analysis::inputs::{
    profile_rows, run_id, spaces_with_records, write_diagnostics, write_unanalyzed_binaries,
};
use crate::analysis::promotion;
use crate::analysis::records::UnanalyzedRecords;
use crate::binary::Binary;
use crate::cfg::{MayPassOver, OnlySums};
use crate::core::{Diagnostic, Diagnostics, Engine, Finished, Plugin, Result};
use crate::count::{Quality, RecordFit};
use crate::resolve::BoundProfile;
use crate::resolve::records::RunInputs;
use crate::tables::{Output, Wanted};

/// The tables that hold only sums, and so need no blocks.
const TABLES_OF_SUMS: [&str; 6] = [
    "runs",
    "binaries",
    "profiles",
    "diagnostics",
    "dyno_stats",
    "functions",
];

/// Says what else a caller needs of an engine: that of a binary or, with none, the whole run's.
pub type Configure<'a> = &'a dyn Fn(&mut Engine, Option<&Binary>);

pub struct ExportSettings<'a> {
    /// Those that are written whole.
    pub tables: &'a TableSelection,
    /// The folder that Parquet is for. It is encoded as rows are made, so that they need not all be
    /// in memory at once.
    pub parquet: Option<&'a Path>,
    /// Whether the caller wants the rows as Arrow batches.
    pub keeps_batches: bool,
    /// What a question reads, of those tables or of others.
    pub kept: &'a [Wanted],
    pub icp: &'a promotion::Options,
    /// Built after the built-in ones, once for each binary.
    pub plugins: &'a [Arc<dyn Plugin>],
    pub configure: Option<Configure<'a>>,
}

pub struct Exported {
    pub output: Output,
    /// The rows of the `diagnostics` table.
    pub diagnostics: Vec<Diagnostic>,
    pub run_world: Finished,
}

impl<'a> ExportSettings<'a> {
    /// The tables as Arrow batches, and no more.
    pub fn in_memory(tables: &'a TableSelection) -> Self {
        const DEFAULT_ICP: &promotion::Options = &promotion::Options::DEFAULT;
        Self {
            tables,
            parquet: None,
            keeps_batches: true,
            kept: &[],
            icp: DEFAULT_ICP,
            plugins: &[],
            configure: None,
        }
    }

    fn wants_nothing_particular(&self) -> bool {
        matches!(self.tables, TableSelection::Usual | TableSelection::None)
            && self.configure.is_none()
            && self.plugins.is_empty()
    }

    fn only_sums(&self) -> Option<OnlySums> {
        let is_of_sums = |wanted: &Wanted| TABLES_OF_SUMS.contains(&wanted.table);
        let has_counters = |wanted: &Wanted| {
            let is_counter = |counter: &Counter| wanted.has(counter.label());
            wanted.table == "dyno_stats"
                || (wanted.table == "functions" && Counter::ALL.iter().any(is_counter))
        };
        if !matches!(self.tables, TableSelection::None)
            || !self.wants_nothing_particular()
            || !self.kept.iter().all(is_of_sums)
        {
            None
        } else if self.kept.iter().any(has_counters) {
            Some(OnlySums::Counters)
        } else {
            Some(OnlySums::Costs)
        }
    }
}

impl Run<'_> {
    /// Analyses every binary into one set of tables. Each finished world is handed to
    /// `on_finished`.
    pub fn export(
        mut self,
        settings: &ExportSettings,
        mut on_finished: impl FnMut(Finished),
    ) -> Result<Exported> {
        let output = self.new_output(settings)?;
        self.takes_turns = !settings.plugins.is_empty();
        let of_run = Diagnostics::default();
        // The analysis may free the records.
        let unanalyzed = UnanalyzedRecords::collect(&self.bound, &of_run);
        let spaces_with_records = spaces_with_records(&self.bound);

        let may_pass_over = settings.wants_nothing_particular()
            && self.request.binary.is_none()
            && !self.request.all;
        let only_sums = settings
            .only_sums()
            .filter(|_| !self.bound.profile.has_plain_samples());
        let first_id = unanalyzed.first_binary_id.clone();
        let configure = |engine: &mut Engine, binary: Option<&Binary>| {
            let diagnostics = Diagnostics::default();
            let tables = output.tables(binary.map_or(&first_id, Binary::id), &diagnostics);
            engine
                .insert_resource(diagnostics)
                .insert_resource(tables)
                .insert_resource(settings.icp.clone());
            if let Some(only_sums) = only_sums {
                engine.insert_resource(only_sums);
            }
            if may_pass_over {
                engine.insert_resource(MayPassOver);
            }
            if let Some(configure) = settings.configure {
                configure(engine, binary);
            }
            for plugin in settings.plugins {
                add_user_plugin(engine, plugin.as_ref());
            }
            schedule_tables(engine, settings, &output)
        };

        let mut kind = self.bound.profile.declared_kind();
        let mut from_worlds = Vec::new();
        let run_world = self.analyze_together(configure, |world| {
            kind = kind.or(world.get::<Quality>().kind);
            from_worlds.extend(write_diagnostics(world.get(), world.get())?);
            on_finished(world);
            Ok(())
        })?;

        let bound = &run_world.get::<RunInputs>().bound;
        let kind = kind.unwrap_or(ProfileKind::BranchSamples);
        if settings
            .tables
            .includes(BranchRecordRow::declaration().name, false)
        {
            unanalyzed.write(bound, &output, kind, &of_run);
        }
        write_unanalyzed_binaries(bound, &spaces_with_records, &output, &of_run);
        let tables = output.tables(&first_id, &of_run);
        if bound.binaries.is_empty() {
            tables.write(profile_rows_without_binary(bound, kind));
        }
        let reported = run_world.get::<Diagnostics>();
        for diagnostic in bound.profile.diagnostics.iter().chain(&reported.sorted()) {
            of_run.add(diagnostic.clone());
        }
        let mut diagnostics = write_diagnostics(&tables, &of_run)?;
        diagnostics.append(&mut from_worlds);
        Ok(Exported {
            output,
            diagnostics,
            run_world,
        })
    }

    /// The built-in tables exist from the start, so that a run which finds no binary has them too.
    fn new_output(&self, settings: &ExportSettings) -> Result<Output> {
        // Hashing the profile takes time, and a question has no use for the id.
        let mut id = String::new();
        if !matches!(settings.tables, TableSelection::None) {
            id = run_id(
                &self.bound,
                &format!("{} {:?}", self.request.all, settings.icp),
            );
        }
        let output = Output::new(id, settings.parquet, settings.keeps_batches);
        for wanted in settings.kept {
            output.keep(wanted);
        }
        output.declare(&DiagnosticRow::declaration())?;
        schedule_tables(&mut default_engine(), settings, &output)?;
        Ok(output)
    }
}

fn profile_rows_without_binary(bound: &BoundProfile, kind: ProfileKind) -> Vec<impl Row> {
    let profile = &bound.profile;
    let quality = Quality {
        kind: Some(kind),
        has_mispredicts: profile.has_mispredicts,
        ..Quality::default()
    };
    let fits: Vec<RecordFit> = profile
        .sources
        .iter()
        .map(|_| RecordFit::default())
        .collect();
    profile_rows(profile, &fits, &quality)
}

/// A plugin that declares no table and gives no advice cannot be asked for by name. It always runs, and so does every
/// analysis.
fn add_user_plugin(engine: &mut Engine, plugin: &dyn Plugin) {
    let id = engine.build_plugin(|engine| plugin.build(engine));
    let tables = &engine.registry().tables;
    let declares_table = tables.iter().any(|table| table.declared_by == id);
    if !declares_table && !engine.is_provider::<Survey>(id) {
        engine.depend_on(id);
        engine.depend_on_all_providers();
    }
}

/// Schedules the writer of each table that is selected or kept, and tells the output of the
/// engine's tables and views.
fn schedule_tables(engine: &mut Engine, settings: &ExportSettings, output: &Output) -> Result<()> {
    let registry = engine.registry().clone();
    for table in &registry.tables {
        let name = table.declaration.name;
        if settings.tables.includes(name, table.is_on_request) {
            output.declare(&table.declaration)?;
            engine.depend_on(table.writer);
            continue;
        }

        output.omit(name);
        if let Some(wanted) = settings.kept.iter().find(|wanted| wanted.table == name) {
            engine.depend_on(table.writer);
            for (input, columns) in &table.optional_inputs {
                if !columns.iter().any(|column| wanted.has(column)) {
                    engine.waive(table.writer, *input);
                }
            }
        }
    }
    for view in registry.views {
        output.add_view(view);
    }
    Ok(())
}
