//! All that a command says: results on standard output; progress, warnings and timings on standard error.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bevy_ecs::world::World;
use dynoscope_systems::core::diagnostics::Severity;
use dynoscope_systems::core::{Diagnostic, Diagnostics, Engine};
use dynoscope_systems::resolve::records::Inputs;
use dynoscope_systems::run::{Request, Run};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::Dynoscope;
use crate::render::{self, clean};

/// Reading, the engine's stages, and writing.
const PHASES: [&str; 8] = [
    "read", "load", "decode", "attach", "infer", "analyze", "export", "write",
];

pub struct Console {
    pub extensions: Dynoscope,
    pub json: bool,
    bar: ProgressBar,
    phases: Mutex<Vec<(&'static str, Instant)>>,
}

impl Console {
    pub fn new(extensions: Dynoscope, json: bool) -> Self {
        let style = ProgressStyle::with_template("{spinner} [{bar:24}] {msg} {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar =
            ProgressBar::with_draw_target(Some(PHASES.len() as u64), ProgressDrawTarget::hidden());
        Self {
            extensions,
            json,
            bar: bar.with_style(style.progress_chars("=> ")),
            phases: Mutex::default(),
        }
    }

    /// Marks the start of a phase. The bar appears only once the work has proved long.
    pub fn phase(&self, name: &'static str) {
        const PATIENCE: Duration = Duration::from_millis(300);
        let mut phases = self.phases.lock().unwrap_or_else(PoisonError::into_inner);
        if phases.is_empty() && std::io::stderr().is_terminal() {
            let bar = self.bar.clone();
            bar.reset_elapsed();
            std::thread::spawn(move || {
                std::thread::sleep(PATIENCE);
                if !bar.is_finished() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        phases.push((name, Instant::now()));
        self.bar
            .set_position(PHASES.iter().position(|phase| *phase == name).unwrap_or(0) as u64);
        self.bar.set_message(name);
    }

    /// Analyses the one binary of a request with the plugins that `configure` adds, and prints the warnings.
    pub fn analyze(
        &self,
        request: &Request,
        configure: impl FnOnce(&mut Engine, &crate::Binary) -> Result<()>,
    ) -> Result<&'static mut World> {
        let progress = |name| self.phase(name);
        let run = Run::open(request, &progress)?;
        let binary = run.bound.binaries[0].clone();
        let world = run.analyze(0, |engine| {
            configure(engine, &binary).map_err(crate::Error::new)
        })?;
        self.phase("write");
        self.warn_of(&world.resource::<Inputs>().bound.profile.diagnostics);
        self.warn_of(&world.resource::<Diagnostics>().sorted());
        // The process is about to end, and freeing millions of entities would only delay that.
        Ok(Box::leak(Box::new(world)))
    }

    pub fn print(&self, text: &str) -> Result<()> {
        self.bar.finish_and_clear();
        let mut out = anstream::stdout().lock();
        out.write_all(text.as_bytes())
            .and_then(|()| out.flush())
            .context("cannot write to standard output")
    }

    pub fn print_json(&self, value: &impl serde::Serialize) -> Result<()> {
        // JSON allows the C1 controls raw, but a terminal would act on them.
        let escape = |it: char| {
            if it.is_control() && it > '~' {
                format!("\\u{:04x}", u32::from(it))
            } else {
                it.to_string()
            }
        };
        let text = serde_json::to_string_pretty(value)? + "\n";
        self.print(&if text.chars().any(|it| it.is_control() && it > '~') {
            text.chars().map(escape).collect()
        } else {
            text
        })
    }

    /// Text for standard error. If even that is closed, there is nobody left to tell.
    pub fn say(&self, text: &str) {
        self.bar
            .suspend(|| drop(anstream::stderr().write_all(text.as_bytes())));
    }

    pub fn warn(&self, message: &str) {
        self.say(&format!(
            "{} {}\n",
            render::paint(render::WARNING, "warning:"),
            clean(message)
        ));
    }

    pub fn error(&self, message: &str) {
        self.say(&format!(
            "{} {}\n",
            render::paint(render::HOT, "error:"),
            message.lines().map(clean).collect::<Vec<_>>().join("\n  ")
        ));
    }

    pub fn warn_of(&self, diagnostics: &[Diagnostic]) {
        diagnostics
            .iter()
            .filter(|it| it.severity == Severity::Warning)
            .for_each(|it| self.warn(&it.message));
    }

    pub fn finish(&self, shows_timings: bool) {
        self.bar.finish_and_clear();
        let (phases, now) = (
            self.phases.lock().unwrap_or_else(PoisonError::into_inner),
            Instant::now(),
        );
        let spans = || {
            phases
                .iter()
                .zip(phases.iter().skip(1).map(|(_, start)| *start).chain([now]))
        };
        for name in PHASES
            .into_iter()
            .chain(["total"])
            .filter(|_| shows_timings)
        {
            let own = spans().filter(|((phase, _), _)| name == "total" || *phase == name);
            self.say(&format!(
                "{name:<8} {:>8.1} ms\n",
                own.map(|((_, start), end)| end - *start)
                    .sum::<Duration>()
                    .as_secs_f64()
                    * 1e3
            ));
        }
    }
}
