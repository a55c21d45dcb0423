//! Records the workload on whichever build is in place, and analyses the binaries that do its work.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use dynoscope_recorder::sample;
use dynoscope_schemas::{Counters, ProfileKind};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::layout::FunctionLayout;
use dynoscope_systems::binary::Linker;
use dynoscope_systems::core::Finished;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::count::Quality;
use dynoscope_systems::emit::order_file::{OrderFile, OrderFormat};
use dynoscope_systems::emit::sample_profile::{self, SampleFormat, SampleProfile};
use dynoscope_systems::profile::RecordingNotes;
use dynoscope_systems::run::Request;

use super::flags::Guide;
use super::inspect;
use super::job::Job;
use super::work::Work;
use super::workload::Workload;
use crate::invocation::Invocation;
use crate::output_file::write_file;
use crate::record::profiler::{Method, Profiler};

/// The workload is repeated to reach this many, within the two limits below.
const WANTED_SAMPLES: u64 = 100_000;
const MOST_REPEATS: u64 = 200;
const TIME_BUDGET: Duration = Duration::from_secs(20);
/// Runs its arguments `$0` times, each with standard input from its start.
const REPEAT_SCRIPT: &str = r#"left=$0; while [ "$left" -gt 0 ]; do "$@" </proc/self/fd/0 || exit; left=$((left - 1)); done"#;

const NO_PROFILE: &str = "no profile can be made. If the build did not compile this code again, \
    give --build a command that cleans first";

pub struct Recorder<'a> {
    job: &'a Job<'a>,
    workload: &'a Workload<'a>,
    scratch: &'a Path,
    invocation: &'a Invocation<'a>,
    recordings: usize,
}

/// What the profiled build tells the next one.
pub struct Guidance {
    pub work: Work,
    /// Its files are in the scratch folder.
    pub guide: Guide,
    pub linker: Linker,
    pub order: Option<OrderFile>,
    /// Of one run of the profiled build; `None` for plain samples, which count nothing.
    pub counted: Option<Counted>,
}

#[derive(Clone)]
pub struct Counted {
    pub counters: Counters,
    pub quality: Quality,
}

impl<'a> Recorder<'a> {
    pub fn new(
        job: &'a Job<'a>,
        workload: &'a Workload<'a>,
        scratch: &'a Path,
        invocation: &'a Invocation<'a>,
    ) -> Self {
        Self {
            job,
            workload,
            scratch,
            invocation,
            recordings: 0,
        }
    }

    /// `linked` are the build's programs and libraries. `run_time` is how long the workload takes.
    pub fn guidance(
        &mut self,
        binary: &Path,
        linked: &BTreeSet<PathBuf>,
        run_time: Duration,
    ) -> Result<Guidance> {
        let mut recordings = vec![self.record(self.workload.command)?];
        let mut work = Work::find(&recordings[0], binary, linked, self.job.is_exact)?;
        let affordable = TIME_BUDGET.div_duration_f64(run_time) as u64;
        let wanted = (WANTED_SAMPLES / work.observations.max(1) as u64).min(MOST_REPEATS);
        let repeats = if self.job.is_exact {
            0
        } else {
            wanted.min(affordable)
        };
        if repeats > 0 {
            let shell = ["sh", "-c", REPEAT_SCRIPT, &repeats.to_string()].map(OsString::from);
            recordings.push(self.record(&[&shell, self.workload.command].concat())?);
        }

        let costliest = inspect::open(&work.binaries[0])?;
        inspect::require_symbols(&costliest)?;
        let compiler = inspect::compiler_of(&costliest, self.job.compiler)?;
        let linker = Linker::of(&costliest);
        let worlds = self.analyze_each(&mut work, &recordings, SampleFormat::of(compiler))?;

        let profile =
            SampleProfile::sum(worlds[0].get(), worlds[1..].iter().map(|world| world.get()));
        let mut guide = Guide {
            compiler,
            gcc_version: profile.gcc_version,
            profile: self.scratch.join("profile"),
            order: None,
        };
        write_file(&guide.profile, |file| profile.contents()(file))?;
        let order = OrderFormat::of(linker).map(|format| (format, order_of(&worlds, format)));
        if let Some((format, order)) = &order {
            let path = self.scratch.join("order");
            write_file(&path, |file| order.contents()(file))?;
            guide.order = Some((*format, path));
        }

        let mut counted = Counted::of(&worlds);
        let runs = 1 + repeats as i64;
        counted.counters = counted.counters.map(|_, total| total / runs);
        let has_counts = counted.quality.kind != Some(ProfileKind::PlainSamples);
        Ok(Guidance {
            work,
            guide,
            linker,
            order: order.map(|(_, order)| order),
            counted: has_counts.then_some(counted),
        })
    }

    /// The dyno stats of one run.
    pub fn count(&mut self, work: &Work) -> Result<Counted> {
        let recording = [self.record(self.workload.command)?];
        let mut worlds: Vec<&Finished> = Vec::new();
        for binary in &work.binaries {
            worlds.push(
                self.invocation
                    .analyze(request(binary, &recording), |engine| {
                        engine.needs::<Totals>();
                    })?,
            );
        }
        Ok(Counted::of(&worlds))
    }

    /// A binary other than the costliest is left out of the work if it gives no profile.
    fn analyze_each(
        &self,
        work: &mut Work,
        recordings: &[PathBuf],
        format: SampleFormat,
    ) -> Result<Vec<&'static Finished>> {
        let mut worlds: Vec<&Finished> = Vec::new();
        for binary in work.binaries.clone() {
            let outcome = self
                .invocation
                .analyze(request(&binary, recordings), |engine| {
                    engine
                        .insert_resource(format)
                        .require(sample_profile::plugin)
                        .needs::<FunctionLayout>()
                        .needs::<Totals>();
                });
            match outcome {
                Ok(world) => worlds.push(world),
                Err(error) if worlds.is_empty() => return Err(error.context(NO_PROFILE)),
                Err(error) => {
                    self.invocation.console.warn(&format!("{error:#}"));
                    work.binaries.retain(|other| *other != binary);
                }
            }
        }
        Ok(worlds)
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
            method: if self.job.is_exact {
                Method::COUNTING
            } else {
                Method::Sampled
            },
            keeps_stacks: false,
            only: None,
            process: None,
            sysroot: None,
            has_clean_environment: false,
            sampling: sample::Options {
                prefers_instructions: true,
                ..sample::Options::default()
            },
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
        outcome.recording.store(&recording, &notes)?;
        Ok(recording)
    }
}

fn request(binary: &Path, recordings: &[PathBuf]) -> Request {
    Request {
        binary: Some(Input::from(binary)),
        profiles: recordings.iter().map(Input::from).collect(),
        ..Request::default()
    }
}

/// One file serves every link. A linker passes over the names that it lacks.
fn order_of(worlds: &[&Finished], format: OrderFormat) -> OrderFile {
    let of = |world: &Finished| OrderFile::new(world.get(), world.get::<FunctionLayout>(), format);
    let mut order = of(worlds[0]);
    for world in &worlds[1..] {
        order.append(of(world));
    }
    order
}

impl Counted {
    fn of(worlds: &[&Finished]) -> Self {
        let totals = worlds
            .iter()
            .map(|world| -> &Counters { world.get::<Totals>() });
        Self {
            counters: totals.sum(),
            quality: worlds[0].get::<Quality>().clone(),
        }
    }
}
