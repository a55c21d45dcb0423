//! All that a command says: results on standard output; progress, warnings and timings on
//! standard error.

mod progress;

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use dynoscope_systems::core::Diagnostic;
use dynoscope_systems::core::diagnostics::Severity;
use serde::Serialize;

use self::progress::PhaseProgress;
use crate::answers::Answer;
use crate::render::{HOT, WARNING, caveats_text, clean, escape_json_controls, paint};

pub struct Console {
    /// Whether results are wanted as JSON.
    pub json: bool,
    pub verbose: bool,
    progress: PhaseProgress,
}

#[derive(Serialize)]
struct WithCaveats<'a, A> {
    #[serde(flatten)]
    answer: &'a A,
    caveats: Vec<String>,
}

impl Console {
    pub fn new(json: bool, verbose: bool) -> Self {
        Self {
            json,
            verbose,
            progress: PhaseProgress::new(),
        }
    }

    /// Marks the start of a phase, for the progress bar and `--timings`.
    pub fn phase(&self, name: &'static str) {
        self.progress.start(name);
    }

    /// Writes a result to standard output.
    pub fn print(&self, text: &str) -> Result<()> {
        self.progress.finish();
        let mut stdout = anstream::stdout().lock();
        let written = stdout.write_all(text.as_bytes());
        match written.and_then(|()| stdout.flush()) {
            // A reader such as `head` has seen enough. The command keeps its exit status.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write to standard output"),
        }
    }

    pub fn answer(&self, answer: &impl Answer) -> Result<()> {
        if self.json {
            let caveats = answer.caveats();
            return self.print_json(&WithCaveats { answer, caveats });
        }
        let mut text = answer.to_text();
        let mut notes = caveats_text(&answer.caveats());
        if self.verbose {
            notes += &answer.details();
        }
        if !notes.is_empty() {
            text += &format!("\n{notes}");
        }
        self.print(&text)
    }

    pub fn print_json(&self, value: &impl Serialize) -> Result<()> {
        self.print(&json_text(value)?)
    }

    /// Writes to standard error. If even that is closed, there is nobody left to tell.
    pub fn say(&self, text: &str) {
        self.progress
            .hidden_during(|| _ = anstream::stderr().write_all(text.as_bytes()));
    }

    pub fn warn(&self, message: &str) {
        let label = paint(WARNING, "warning:");
        self.say(&format!("{label} {}\n", clean(message)));
    }

    /// Prints those of the diagnostics that are warnings.
    pub fn warn_of(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            if diagnostic.severity == Severity::Warning {
                self.warn(&diagnostic.message);
            }
        }
    }

    pub fn error(&self, message: &str) {
        let label = paint(HOT, "error:");
        let lines: Vec<_> = message.lines().map(clean).collect();
        self.say(&format!("{label} {}\n", lines.join("\n  ")));
    }

    /// Takes the progress bar off the screen.
    pub fn finish(&self) {
        self.progress.finish();
    }

    pub fn say_timings(&self) {
        for (phase, duration) in self.progress.durations() {
            let milliseconds = duration.as_secs_f64() * 1e3;
            self.say(&format!("{phase:<8} {milliseconds:>8.1} ms\n"));
        }
    }
}

pub fn json_text(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    Ok(escape_json_controls(&text))
}
