//! Tracks the phases of a run: shows them as a progress bar, and times them.

use std::io::{IsTerminal, stderr};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use dynoscope_systems::core::diagnostics::lock;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Reading, the engine's stages, and writing. With several binaries, the stages repeat.
const PHASES: [&str; 9] = [
    "read", "load", "decode", "attach", "infer", "analyze", "paths", "export", "write",
];

/// The bar appears only once the work has taken this long.
const BAR_DELAY: Duration = Duration::from_millis(300);
const BAR_TICK: Duration = Duration::from_millis(100);

pub struct PhaseProgress {
    bar: ProgressBar,
    starts: Mutex<Vec<PhaseStart>>,
}

struct PhaseStart {
    phase: &'static str,
    time: Instant,
}

impl PhaseProgress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} [{bar:24}] {msg} {elapsed}")
            .expect("the template is valid")
            .progress_chars("=> ");
        let length = PHASES.len() as u64;
        let bar = ProgressBar::with_draw_target(Some(length), ProgressDrawTarget::hidden());
        Self {
            bar: bar.with_style(style),
            starts: Mutex::default(),
        }
    }

    pub fn start(&self, phase: &'static str) {
        let mut starts = lock(&self.starts);
        if starts.is_empty() && stderr().is_terminal() {
            self.show_after_delay();
        }
        starts.push(PhaseStart {
            phase,
            time: Instant::now(),
        });

        let position = PHASES.iter().position(|known| *known == phase);
        self.bar.set_position(position.unwrap_or(0) as u64);
        self.bar.set_message(phase);
    }

    pub fn hidden_during(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    /// The time spent in each phase until now, and last their total.
    pub fn durations(&self) -> Vec<(&'static str, Duration)> {
        let mut durations: Vec<_> = PHASES.map(|phase| (phase, Duration::ZERO)).into();
        let mut total = Duration::ZERO;
        let mut end = Instant::now();
        for start in lock(&self.starts).iter().rev() {
            let spent = end - start.time;
            if let Some(index) = PHASES.iter().position(|phase| *phase == start.phase) {
                durations[index].1 += spent;
            }
            total += spent;
            end = start.time;
        }
        durations.push(("total", total));
        durations
    }

    fn show_after_delay(&self) {
        let bar = self.bar.clone();
        bar.reset_elapsed();
        thread::spawn(move || {
            thread::sleep(BAR_DELAY);
            if !bar.is_finished() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(BAR_TICK);
            }
        });
    }
}
