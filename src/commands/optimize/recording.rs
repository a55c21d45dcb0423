//! Records the workload on whichever build is in place, and analyses that binary.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::{Counters, ProfileKind};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::layout::FunctionLayout;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::count::Quality;
use dynoscope_systems::emit::order_file::{OrderFile, OrderFormat};
use dynoscope_systems::emit::sample_profile::{self, SampleFormat, SampleProfile};
use dynoscope_systems::profile::RecordingNotes;
use dynoscope_systems::run::{Request, Run};

use super::flags::GuidancePaths;
use super::inspect::{Toolchain, how_to_pass_flags};
use super::workload::Workload;
use crate::args::OptimizeArgs;
use crate::commands::Invocation;
use crate::commands::output_file::write_file;
use crate::commands::record::profiler::Profiler;
use crate::render::number;

/// A run with fewer samples in the binary is mostly start-up, and too short to sample.
const FEWEST_SAMPLES: i64 = 100;
/// The workload is repeated to reach this many, within the two limits below.
const WANTED_SAMPLES: u64 = 100_000;
const MOST_REPEATS: u64 = 200;
const TIME_BUDGET: Duration = Duration::from_secs(20);
/// Runs its arguments `$0` times, each with standard input from its start. perf is slow to start.
const REPEAT_SCRIPT: &str = r#"left=$0; while [ "$left" -gt 0 ]; do "$@" </proc/self/fd/0 || exit; left=$((left - 1)); done"#;

const TOO_SHORT: &str = "give it more to do, or use --exact, which works however short the run";

pub struct Recorder<'a> {
    args: &'a OptimizeArgs,
    workload: &'a Workload<'a>,
    scratch: &'a Path,
    invocation: &'a Invocation<'a>,
    recordings: usize,
}

/// What the profiled build tells the next one.
pub struct Guidance {
    pub format: SampleFormat,
    profile: &'static SampleProfile,
    pub order: Option<(OrderFormat, OrderFile)>,
    /// Of one run of the profiled build; `None` for plain samples, which count nothing.
    pub counted: Option<Counted>,
}

#[derive(Clone)]
pub struct Counted {
    pub counters: Counters,
    pub quality: Quality,
}

impl Guidance {
    pub fn write(&self, paths: &GuidancePaths) -> Result<()> {
        write_file(&paths.profile, |file| self.profile.contents()(file))?;
        if let Some((_, order)) = &self.order
            && let Some((_, path)) = &paths.order
        {
            write_file(path, |file| order.contents()(file))?;
        }
        Ok(())
    }
}

impl<'a> Recorder<'a> {
    pub fn new(
        args: &'a OptimizeArgs,
        workload: &'a Workload<'a>,
        scratch: &'a Path,
        invocation: &'a Invocation<'a>,
    ) -> Self {
        Self {
            args,
            workload,
            scratch,
            invocation,
            recordings: 0,
        }
    }

    /// `run_time` is how long the workload takes.
    pub fn guidance(&mut self, toolchain: Toolchain, run_time: Duration) -> Result<Guidance> {
        let mut recordings = vec![self.record(self.workload.command)?];
        let affordable = TIME_BUDGET.div_duration_f64(run_time) as u64;
        let repeats = self.repeats_wanted(&recordings[0])?.min(affordable);
        if repeats > 0 {
            let shell = ["sh", "-c", REPEAT_SCRIPT, &repeats.to_string()].map(OsString::from);
            recordings.push(self.record(&[&shell, self.workload.command].concat())?);
        }

        let format = SampleFormat::of(toolchain.compiler);
        let world: &World = self
            .invocation
            .analyze(self.request(&recordings), |engine, _| {
                engine
                    .insert_resource(format)
                    .require(sample_profile::plugin)
                    .needs::<FunctionLayout>()
                    .needs::<Totals>();
                Ok(())
            })
            .with_context(|| {
                let remedy = how_to_pass_flags(toolchain.compiler);
                format!("no profile can be made. If part of the build ignores the flags, {remedy}")
            })?;

        let functions = world.resource::<FunctionLayout>();
        let order_in = |format| (format, OrderFile::new(world.resource(), functions, format));
        let has_counts = world.resource::<Quality>().kind != Some(ProfileKind::PlainSamples);
        let mut counted = Counted::of(world);
        counted.counters = counted
            .counters
            .map(|_, total| total / (1 + repeats as i64));
        Ok(Guidance {
            format,
            profile: world.resource(),
            order: OrderFormat::of(toolchain.linker).map(order_in),
            counted: has_counts.then_some(counted),
        })
    }

    /// The dyno stats of one run.
    pub fn count(&mut self) -> Result<Counted> {
        let recording = self.record(self.workload.command)?;
        let world = self
            .invocation
            .analyze(self.request(&[recording]), |engine, _| {
                engine.needs::<Totals>();
                Ok(())
            })?;
        Ok(Counted::of(world))
    }

    /// Fails if the first recording holds too little of the binary.
    fn repeats_wanted(&self, first: &Path) -> Result<u64> {
        let binary = self.args.binary.display();
        let request = self.request(&[first.to_owned()]);
        // The recording is our own, so it can only fail to open for lack of the binary's records.
        let run = Run::open(&request, &|_| {}).ok();
        if self.args.exact {
            run.with_context(|| {
                format!("the workload does not seem to run {binary}; have it use that very file")
            })?;
            return Ok(0);
        }

        let run = run.with_context(|| {
            format!("the workload is too short to sample, or does not run {binary}; {TOO_SHORT}")
        })?;
        let samples = run.bound.costs.by_binary[0].observations;
        if samples < FEWEST_SAMPLES {
            bail!(
                "the workload is too short to sample: it gave {} samples in {binary}, and \
                 {FEWEST_SAMPLES} are needed; {TOO_SHORT}",
                number(samples)
            );
        }
        Ok((WANTED_SAMPLES / samples as u64).min(MOST_REPEATS))
    }

    fn record(&mut self, command: &[OsString]) -> Result<PathBuf> {
        let is_first = self.recordings == 0;
        self.recordings += 1;
        let scratch = self.scratch.join(format!("run-{}", self.recordings));
        let recording = scratch.join("recording");
        fs::create_dir_all(&recording)?;

        let profiler = Profiler {
            command,
            pid: None,
            is_exact: self.args.exact,
            keeps_stacks: false,
            only: None,
            has_clean_environment: false,
            frequency: None,
            duration: None,
            redirect: &|command| self.workload.redirect(command),
            announce: &|text| {
                if is_first {
                    self.invocation.console.say(text);
                }
            },
        };
        let outcome = profiler.run(&recording, &scratch)?;
        self.workload
            .require_success(outcome.status)
            .context("the workload fails under the profiler; check that it can be repeated")?;

        let notes = RecordingNotes {
            gaps: outcome.gaps,
            ..RecordingNotes::default()
        };
        notes.write_into(&recording)?;
        Ok(recording)
    }

    fn request(&self, recordings: &[PathBuf]) -> Request {
        Request {
            binary: Some(Input::from(&self.args.binary)),
            profiles: recordings.iter().map(Input::from).collect(),
            ..Request::default()
        }
    }
}

impl Counted {
    fn of(world: &World) -> Self {
        Self {
            counters: Counters::clone(world.resource::<Totals>()),
            quality: world.resource::<Quality>().clone(),
        }
    }
}
