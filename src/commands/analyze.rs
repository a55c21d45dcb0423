//! `dynoscope analyze`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::run::{ExportSettings, Exported, Request, Run, TableSelection};
use dynoscope_systems::tables::{Format, external, folder};
use serde_json::json;

use crate::cli::Console;
use crate::cli::args::{AnalyzeArgs, Destination};
use crate::render::summary::{self, Summary};
use crate::render::{clean, shell_word};

pub fn run(args: &AnalyzeArgs, console: &Console) -> Result<ExitCode> {
    let request = Request {
        all: args.all,
        ..args
            .matching
            .request(args.binary.as_ref(), &args.profile, console)
    };
    let outcome = analyze(
        &request,
        Some(&args.destination),
        &args.icp.options(),
        console,
    )?;
    outcome.print(console)?;
    Ok(if outcome.has_failed_plugin {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

pub struct Outcome {
    pub text: String,
    pub json: serde_json::Value,
    /// Its error has been printed, and the other tables have been written.
    pub has_failed_plugin: bool,
}

impl Outcome {
    pub fn print(&self, console: &Console) -> Result<()> {
        if console.json {
            console.print_json(&self.json)
        } else {
            console.print(&self.text)
        }
    }
}

/// Makes every table, and writes them if there is a destination.
pub fn analyze(
    request: &Request,
    destination: Option<&Destination>,
    icp: &promotion::Options,
    console: &Console,
) -> Result<Outcome> {
    destination
        .map(|it| folder::check(&it.output, it.format(), &table_names()))
        .transpose()?;
    let settings = ExportSettings {
        tables: &TableSelection::All,
        configure: |_| {},
        parquet: destination
            .filter(|it| it.format() == Format::Parquet)
            .map(|it| &*it.output),
        keeps_batches: destination
            .is_some_and(|it| it.format() == Format::Arrow || !it.plugin.is_empty()),
        icp,
        plugins: &console.extensions.plugins,
    };
    let progress = |name| console.phase(name);
    let (run, mut summaries) = (Run::open(request, &progress)?, Vec::new());
    let binaries = &run.bound.binaries;
    let Exported {
        output,
        diagnostics,
    } = run.export(&settings, |mut world| {
        summaries.push(Summary::of(&mut world));
        // After the last one the process ends, and freeing millions of entities would only delay that.
        if summaries.len() == binaries.len() {
            std::mem::forget(world);
        }
    })?;
    console.phase("write");
    console.warn_of(&diagnostics);
    let json = json!({"run_id": output.run_id(), "binaries": summary::json(&summaries)});
    let mut outcome = Outcome {
        text: summary::text(&mut summaries),
        json,
        has_failed_plugin: false,
    };
    let Some(destination) = destination else {
        return Ok(outcome);
    };
    for command in &destination.plugin {
        let (timeout, only_binary) = (
            Duration::from_secs(destination.plugin_timeout.into()),
            binaries.first().filter(|_| binaries.len() == 1),
        );
        if let Err(error) = external::run(
            command,
            timeout,
            &output,
            only_binary.map(|binary| binary.id()),
        ) {
            console.error(&error.to_string());
            outcome.has_failed_plugin = true;
        }
    }
    let (names, path) = (output.names(), destination.output.to_string_lossy());
    folder::publish(&output, &destination.output, destination.format())?;
    outcome.text += &format!(
        "\nWrote {} tables to {}. Next: dynoscope report {}\n",
        names.len(),
        clean(&path),
        shell_word(&path)
    );
    (outcome.json["output"], outcome.json["tables"]) = (json!(path), json!(names));
    Ok(outcome)
}

pub fn table_names() -> Vec<&'static str> {
    TableSelection::All.built_in_names()
}
