//! `dynoscope analyze`: makes the tables, writes them to a folder, and prints a summary.
//!
//! `record` and `demo` end in the same way.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use anyhow::Result;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::Error;
use dynoscope_systems::run::{ExportSettings, Request, Run, TableSelection};
use dynoscope_systems::tables::{Format, Output, external, folder};

use super::plugins_on_folder;
use crate::answers::summary::Summary;
use crate::args::{AnalyzeArgs, Destination};
use crate::console::{Console, json_text};
use crate::invocation::Invocation;
use crate::results::Results;

pub fn run(args: &AnalyzeArgs, invocation: &Invocation) -> Result<u8> {
    if let Some(path) = args
        .binary
        .as_deref()
        .filter(|path| folder::is_output_folder(path))
    {
        return plugins_on_folder::run(path, args, invocation);
    }
    let mut request = args.matching.request(args.binary.as_ref(), &args.profile);
    request.all = args.all;
    request.sources = args.destination.sources();
    let options = args.promotion.options();

    check_destination(&args.destination, invocation)?;
    let outcome = make_tables(request, Some(&args.destination), &options, None, invocation)?;
    invocation.console.print(&outcome.summary)?;

    Ok(outcome.has_failed_plugin.into())
}

/// What there is to say once the tables are made.
pub struct AnalyzeOutcome {
    /// As text or as JSON.
    pub summary: String,
    /// Its error has been printed, and the other tables have been written.
    pub has_failed_plugin: bool,
}

/// Fails now if the tables could not be written later.
pub fn check_destination(destination: &Destination, invocation: &Invocation) -> Result<()> {
    let selection = TableSelection::new(&destination.tables, &invocation.extensions.plugins)?;
    let names = selection.built_in_names();
    Ok(folder::check(
        &destination.output,
        destination.format(),
        &names,
    )?)
}

/// Makes the tables, and writes them if there is a destination, which has been checked. The `remark`
/// is a caveat for the summary.
pub fn make_tables(
    mut request: Request,
    destination: Option<&Destination>,
    options: &promotion::Options,
    remark: Option<String>,
    invocation: &Invocation,
) -> Result<AnalyzeOutcome> {
    let console = invocation.console;
    let selection = match destination {
        Some(destination) => {
            TableSelection::new(&destination.tables, &invocation.extensions.plugins)?
        }
        None => TableSelection::default(),
    };
    let question = Summary::question(&selection);
    let settings = ExportSettings {
        kept: &question.tables,
        ..export_settings(&selection, destination, options, invocation)
    };
    request.options.formats = invocation.extensions.formats.clone();
    request.options.output = destination.map(|destination| destination.output.clone());
    request.options.labels = destination
        .map(|destination| destination.label.clone())
        .unwrap_or_default();
    let progress = |phase| console.phase(phase);
    let run = Run::open(&request, &progress)?;
    let binaries = run.bound.binaries.clone();

    let (output, mut has_failed_plugin) = export_with_or_without_plugins(run, settings, console)?;
    let results = Results::of_output(&output, &question)?;
    let mut summary = Summary::of(&results)?;
    summary.remarks.extend(remark);
    if let Some(destination) = destination {
        has_failed_plugin |= run_external_plugins(destination, &output, &binaries, console) > 0;
        let tables = output.names();
        folder::publish(&output, &destination.output, destination.format())?;
        summary.note_folder(&destination.output, tables, &selection);
    }

    let summary = if console.json {
        json_text(&summary.to_json(&results, output.run_id())?)?
    } else {
        summary.to_text(console.verbose)
    };
    Ok(AnalyzeOutcome {
        summary,
        has_failed_plugin,
    })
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
        kept: &[],
        configure: None,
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

/// If a Rust plugin panics or its tables are not allowed, it prints why, makes the built-in tables,
/// and says that one failed.
fn export_with_or_without_plugins(
    run: Run,
    settings: ExportSettings,
    console: &Console,
) -> Result<(Output, bool)> {
    if settings.plugins.is_empty() {
        return Ok((export(run, &settings, console)?, false));
    }

    let with_plugins = || export(run.clone(), &settings, console);
    let cause = match panic::catch_unwind(AssertUnwindSafe(with_plugins)) {
        Ok(Ok(output)) => return Ok((output, false)),
        Ok(Err(error)) if error.is_plugin_fault() => error.to_string(),
        Ok(Err(error)) => return Err(error.into()),
        Err(_) => "a plugin panicked".to_owned(),
    };
    console.error(&format!("{cause}\nOnly the built-in tables are made."));
    let built_in = ExportSettings {
        plugins: &[],
        ..settings
    };
    Ok((export(run, &built_in, console)?, true))
}

fn export(run: Run, settings: &ExportSettings, console: &Console) -> Result<Output, Error> {
    let mut binaries_left = run.bound.binaries.len();
    let exported = run.export(settings, |world| {
        binaries_left -= 1;
        // After the last binary the process ends. Freeing millions of entities would delay that.
        if binaries_left == 0 {
            mem::forget(world);
        }
    })?;
    console.phase("write");
    console.warn_of(&exported.diagnostics);
    mem::forget(exported.run_world);
    Ok(exported.output)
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
