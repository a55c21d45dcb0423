//! `dynoscope analyze`: makes the tables, writes them to a folder, and prints a summary.
//!
//! `record` and `demo` end in the same way.

mod screen;
mod summary;

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use anyhow::Result;
use dynoscope_systems::analysis::own_lines::LineCosts;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::Error;
use dynoscope_systems::resolve::BoundProfile;
use dynoscope_systems::run::{ExportSettings, Exported, Request, Run, TableSelection};
use dynoscope_systems::tables::{Format, Output, external, folder};
use serde_json::{Value, json};

use self::summary::BinarySummary;
use super::invocation::Invocation;
use crate::args::{AnalyzeArgs, Destination};
use crate::console::Console;
use crate::render::own_lines::{OwnLines, with_source};
use crate::render::{clean, shell_word};

/// How many own lines the summary lists.
const LISTED_LINES: usize = 4;

pub fn run(args: &AnalyzeArgs, invocation: &Invocation) -> Result<ExitCode> {
    let mut request = args.matching.request(args.binary.as_ref(), &args.profile);
    request.all = args.all;
    request.sources = args.destination.sources();
    let options = args.promotion.options();

    let outcome = make_tables(request, Some(&args.destination), &options, invocation)?;
    outcome.print(invocation.console)?;

    if outcome.has_failed_plugin {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

/// What there is to say once the tables are made.
pub struct AnalyzeOutcome {
    pub text: String,
    pub json: Value,
    /// A sentence that quotes the costliest own line.
    pub verdict: Option<String>,
    /// Its error has been printed, and the other tables have been written.
    pub has_failed_plugin: bool,
}

impl AnalyzeOutcome {
    pub fn print(&self, console: &Console) -> Result<()> {
        if console.json {
            console.print_json(&self.json)
        } else {
            console.print(&self.text)
        }
    }

    fn new(exported: &Exported, mut summaries: Vec<BinarySummary>, bound: &BoundProfile) -> Self {
        let has_lines = exported.run_world.contains_resource::<LineCosts>();
        let lines = has_lines.then(|| OwnLines::of(&exported.run_world, LISTED_LINES));
        let binaries: Value = summaries.iter().map(BinarySummary::to_json).collect();
        Self {
            json: json!({
                "run_id": exported.output.run_id(),
                "binaries": binaries,
                "lines": lines.as_ref().map(OwnLines::to_json),
                "paths": lines.as_ref().map(|lines| &lines.paths),
            }),
            text: screen::text(&mut summaries, &bound.costs, lines.as_ref()),
            verdict: lines.and_then(|lines| lines.verdict()),
            has_failed_plugin: false,
        }
    }

    fn add_folder(
        &mut self,
        path: &str,
        tables: &[String],
        source_files: usize,
        selection: &TableSelection,
    ) {
        let source = with_source(source_files);
        self.text += &format!(
            "\nWrote {} tables to {}{source}.",
            tables.len(),
            clean(path)
        );
        if matches!(selection, TableSelection::AllBut(_)) {
            self.text += &format!(" Next: dynoscope report {}", shell_word(path));
        }
        self.text += "\n";
        self.json["output"] = json!(path);
        self.json["tables"] = json!(tables);
        self.json["source_files"] = json!(source_files);
    }
}

/// The tables that a destination asks for. It fails now if they could not be written later.
pub fn check_destination(
    destination: &Destination,
    invocation: &Invocation,
) -> Result<TableSelection> {
    let selection = TableSelection::new(&destination.tables, &invocation.extensions.plugins)?;
    let names = selection.built_in_names();
    folder::check(&destination.output, destination.format(), &names)?;
    Ok(selection)
}

/// Makes the tables, and writes them if there is a destination.
pub fn make_tables(
    mut request: Request,
    destination: Option<&Destination>,
    options: &promotion::Options,
    invocation: &Invocation,
) -> Result<AnalyzeOutcome> {
    let console = invocation.console;
    let selection = match destination {
        Some(destination) => check_destination(destination, invocation)?,
        None => TableSelection::default(),
    };
    let settings = export_settings(&selection, destination, options, invocation);

    request.options.formats = invocation.extensions.formats.clone();
    request.options.output = destination.map(|destination| destination.output.clone());
    let progress = |phase| console.phase(phase);
    let run = Run::open(&request, &progress)?;
    let with_plugins = export_unless_a_plugin_fails(&run, &settings, console)?;
    let has_failed_plugin = with_plugins.is_none();
    let (exported, summaries) = match with_plugins {
        Some(exported) => exported,
        None => {
            let built_in = ExportSettings {
                plugins: &[],
                ..settings
            };
            export_and_summarize(&run, &built_in, console)?
        }
    };
    let mut outcome = AnalyzeOutcome::new(&exported, summaries, &run.bound);
    let output = exported.output;
    let line_costs = exported.run_world.get_resource::<LineCosts>();
    let source_files = line_costs.map_or(0, LineCosts::count_files);
    mem::forget(exported.run_world);
    outcome.has_failed_plugin = has_failed_plugin;
    if let Some(destination) = destination {
        let failures = run_external_plugins(destination, &output, &run.bound.binaries, console);
        outcome.has_failed_plugin |= failures > 0;

        let tables = output.names();
        folder::publish(&output, &destination.output, destination.format())?;
        let has_text =
            !request.sources.omits_text && tables.iter().any(|name| name == "source_files");
        let stored_files = if has_text { source_files } else { 0 };
        let path = destination.output.to_string_lossy();
        outcome.add_folder(&path, &tables, stored_files, &selection);
    }
    Ok(outcome)
}

fn export_settings<'a>(
    tables: &'a TableSelection,
    destination: Option<&'a Destination>,
    options: &'a promotion::Options,
    invocation: &'a Invocation,
) -> ExportSettings<'a> {
    let mut settings = ExportSettings {
        tables,
        parquet: None,
        keeps_batches: false,
        icp: options,
        plugins: &invocation.extensions.plugins,
        configure: BinarySummary::request_inputs,
    };
    if let Some(destination) = destination {
        match destination.format() {
            Format::Parquet => settings.parquet = Some(&destination.output),
            Format::Arrow => settings.keeps_batches = true,
        }
        // External plugins are sent Arrow batches.
        settings.keeps_batches |= !destination.plugin.is_empty();
    }
    settings
}

/// Returns `None`, and prints why, if a Rust plugin panics or its tables are not allowed.
fn export_unless_a_plugin_fails(
    run: &Run,
    settings: &ExportSettings,
    console: &Console,
) -> Result<Option<(Exported, Vec<BinarySummary>)>> {
    let export = || export_and_summarize(run, settings, console);
    if settings.plugins.is_empty() {
        return Ok(Some(export()?));
    }

    let cause = match panic::catch_unwind(AssertUnwindSafe(export)) {
        Ok(Ok(exported)) => return Ok(Some(exported)),
        Ok(Err(error)) if error.is_plugin_fault() => error.to_string(),
        Ok(Err(error)) => return Err(error.into()),
        Err(_) => "a plugin panicked".to_owned(),
    };
    console.error(&format!("{cause}\nOnly the built-in tables are made."));
    Ok(None)
}

fn export_and_summarize(
    run: &Run,
    settings: &ExportSettings,
    console: &Console,
) -> Result<(Exported, Vec<BinarySummary>), Error> {
    let mut summaries = Vec::new();
    let exported = run.export(settings, |mut world| {
        summaries.push(BinarySummary::of(&mut world));
        // After the last binary the process ends. Freeing millions of entities would delay that.
        if summaries.len() == run.bound.binaries.len() {
            mem::forget(world);
        }
    })?;

    console.phase("write");
    console.warn_of(&exported.diagnostics);
    Ok((exported, summaries))
}

/// Runs each `--plugin`, prints the errors of those that fail, and says how many did.
fn run_external_plugins(
    destination: &Destination,
    output: &Output,
    binaries: &[Binary],
    console: &Console,
) -> usize {
    let only_binary = match binaries {
        [binary] => Some(binary.id()),
        _ => None,
    };
    let timeout = destination.plugin_timeout();

    let mut failures = 0;
    for command in &destination.plugin {
        if let Err(error) = external::run(command, timeout, output, only_binary) {
            console.error(&error.to_string());
            failures += 1;
        }
    }
    failures
}
