//! The steps of `optimize`, in their order.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::build::{Builder, Rebuilt, set_date};
use super::flags::{BuildFlags, Guide, Purpose, Symbols};
use super::inspect;
use super::job::Job;
use super::keep::{self, Keeping};
use super::outputs::{Outputs, Side};
use super::recording::{Guidance, Recorder};
use super::results::{self, ResultFolder};
use super::summary::{CounterChange, Summary};
use super::timing::Race;
use super::undo::Undo;
use super::variant::Variant;
use super::work::Work;
use super::work::shown;
use super::workload::{Footprint, Workload};
use crate::console::Console;

pub struct Optimizer<'a> {
    pub job: &'a Job<'a>,
    pub console: &'a Console,
    pub scratch: &'a Path,
    pub undo: &'a mut Undo,
    pub builder: Builder<'a>,
    pub recorder: Recorder<'a>,
    pub workload: &'a Workload<'a>,
}

impl Optimizer<'_> {
    /// Unless the summary says that it is rebuilt, the caller must undo the changes.
    pub fn optimize(mut self, results: ResultFolder) -> Result<Summary> {
        self.console.say("Building as usual.\n");
        self.builder.build(self.undo)?;
        let binary = inspect::find_binary(self.job.binary)?;
        let symbols = inspect::symbols_needed_by(&inspect::open(&binary)?);
        let first_run = self
            .workload
            .run()
            .context("the workload fails on the plain build; it must end with status 0")?;
        let footprint = self.workload.footprint()?;

        let profiled = self.build_profiled(symbols, &binary)?;
        let mut guidance = self
            .recorder
            .guidance(&binary, &profiled.linked, first_run.time)?;
        self.say_what_works(&guidance.work, &binary);

        let used = files_in_use(&profiled.linked, &binary, &guidance.work, &footprint);
        let plain = self.build_plain(&profiled, &used)?;
        let rebuilt = self.build_optimized(symbols, &mut guidance)?;
        let optimized = Variant::save(&used, &self.scratch.join("optimized"))?;

        self.console.say("Timing both programs in turn.\n");
        let mut race = Race {
            workload: self.workload,
            footprint: &footprint,
            variants: [&plain, &optimized],
            outputs: Outputs::default(),
        };
        let timing = race.run(self.job.runs)?;
        if let Some(change) = race.outputs.change() {
            bail!(
                "the rebuilt program gives other output than the plain one, so the build is left \
                 as it was. Look for undefined behaviour with -fsanitize=undefined,address; if the \
                 difference is harmless, have the workload leave it out. It is in {}",
                change.description
            );
        }
        let counters = self.count_both(race.variants, &guidance)?;

        let guide = results.guide_like(&guidance.guide);
        let summary = Summary {
            binary: self.job.binary.to_owned(),
            keeping: self.keeping(&rebuilt, symbols, &guide, &results)?,
            profiled: guidance.work.binaries,
            guide,
            timing,
            output_varies: race.outputs.vary(),
            reports_times: race.outputs.hold_measurements(),
            had_profile: rebuilt.seen.has_earlier_profile,
            counters,
            results,
        };
        self.workload.require_not_stopped()?;
        publish(&summary, &binary, race.variants, &guidance.guide)?;
        Ok(summary)
    }

    fn build_profiled(&mut self, symbols: Symbols, binary: &Path) -> Result<Rebuilt> {
        self.console.say("Building with debug information.\n");
        let rebuilt = self
            .builder
            .rebuild(&Purpose::Profiling(symbols), self.undo)?;
        let rebuilt = require_success(rebuilt, "with debug information added")?;

        let name = shown(binary);
        let has_compiler = rebuilt.seen.has_cargo || !rebuilt.seen.compilers.is_empty();
        if rebuilt.linked.is_empty() || (!has_compiler && rebuilt.seen.has_optimizing_step) {
            bail!(
                "{name}: the build did not compile it again with clang, gcc or rustc; give --build \
                 a command that cleans first, and that runs the compiler itself, not through a server"
            );
        }
        if !rebuilt.seen.has_optimizing_step {
            bail!(
                "{name}: it is built without optimisation, so the compiler would ignore a profile; \
                 build with -O2, CMAKE_BUILD_TYPE=Release or `cargo build --release`"
            );
        }
        Ok(rebuilt)
    }

    fn say_what_works(&self, work: &Work, binary: &Path) {
        if let Some(remark) = &work.remark {
            self.console.warn(remark);
        }
        if work.binaries != [binary] {
            let names: Vec<String> = work.binaries.iter().map(|path| shown(path)).collect();
            self.console
                .say(&format!("The work is done in {}.\n", names.join(", ")));
        }
    }

    /// What was up to date may hold objects of other flags, such as those of an earlier run.
    fn build_plain(&mut self, profiled: &Rebuilt, used: &BTreeSet<PathBuf>) -> Result<Variant> {
        if profiled.repeats_ordinary_build {
            self.undo.restore_all()?;
        } else {
            self.console.say("Building afresh, to compare with.\n");
            let rebuilt = self.builder.rebuild(&Purpose::Plain, self.undo)?;
            require_success(rebuilt, "when it compiles everything again")?;
        }
        Ok(Variant::save(used, &self.scratch.join("plain"))?)
    }

    /// Takes the order out of the guide unless the linker follows it.
    fn build_optimized(&mut self, symbols: Symbols, guidance: &mut Guidance) -> Result<Rebuilt> {
        let compiler = guidance.guide.compiler.name();
        let linker = guidance.linker.name();
        self.console
            .say(&format!("Building with the profile, for {compiler}.\n"));
        let mut rebuild = |guide: &Guide| {
            let purpose = Purpose::Optimizing(symbols, guide.clone());
            self.builder.rebuild(&purpose, self.undo)
        };

        let mut rebuilt = rebuild(&guidance.guide)?;
        if rebuilt.failure.is_some() && rebuilt.seen.is_order_refused {
            self.console
                .say("A link failed with the order of functions. Building without it.\n");
            guidance.guide.order = None;
            rebuilt = rebuild(&guidance.guide)?;
        }
        let rebuilt = require_success(rebuilt, "with the profile")?;

        let costliest = inspect::open(&guidance.work.binaries[0])?;
        if guidance
            .order
            .as_ref()
            .is_none_or(|order| !order.is_followed_by(&costliest))
        {
            self.console.say(&format!(
                "The functions keep the order that {linker} gives them; the profile applies all the same.\n"
            ));
            guidance.guide.order = None;
        }
        Ok(rebuilt)
    }

    /// The dyno stats of both builds, if the profiler counts.
    fn count_both(
        &mut self,
        variants: [&Variant; 2],
        guidance: &Guidance,
    ) -> Result<Option<CounterChange>> {
        let Some(profiled) = &guidance.counted else {
            return Ok(None);
        };
        self.console.say("Counting what both programs execute.\n");
        // Where callgrind counts, either may have debug information that it cannot read.
        let mut count = |side: Side, consequence: &str| {
            variants[side as usize].install()?;
            let counted = self.recorder.count(&guidance.work);
            self.workload.require_not_stopped()?;
            let warn =
                |error: &anyhow::Error| self.console.warn(&format!("{consequence}: {error:#}"));
            anyhow::Ok(counted.inspect_err(warn).ok())
        };
        let Some(after) = count(Side::Rebuilt, "the rebuilt program cannot be counted")? else {
            return Ok(None);
        };
        let stand_in = "the counts from before are those of the profiled build, since the plain one cannot be recorded";
        let before = count(Side::Plain, stand_in)?.unwrap_or_else(|| profiled.clone());
        Ok(Some(CounterChange { before, after }))
    }

    fn keeping(
        &self,
        rebuilt: &Rebuilt,
        symbols: Symbols,
        guide: &Guide,
        results: &ResultFolder,
    ) -> Result<Keeping> {
        let seen = &rebuilt.seen;
        let name = guide.compiler.name();
        let kind = seen.compilers.values().next().with_context(|| {
            format!("the build never runs {name}, which the profile is for; give --compiler")
        })?;
        let purpose = Purpose::Optimizing(symbols, guide.clone());
        let build = keep::Build {
            command: self.job.build,
            optimize_command: self.job.command_line(),
            seen,
            compiler: guide.compiler,
            flags: BuildFlags::new(kind, &purpose, seen.has_own_debug_flags),
        };
        Ok(Keeping::new(&build, &|extension| results.file(extension)))
    }
}

fn require_success(mut rebuilt: Rebuilt, when: &str) -> Result<Rebuilt> {
    match rebuilt.failure.take() {
        Some(failure) => {
            Err(failure.context(format!("the build fails {when}, and is left as it was")))
        }
        None => Ok(rebuilt),
    }
}

/// The programs that the workload runs and every shared library, under all of their names.
fn files_in_use(
    linked: &BTreeSet<PathBuf>,
    binary: &Path,
    work: &Work,
    footprint: &Footprint,
) -> BTreeSet<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_library = |path: &&PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().contains(".so"))
    };
    let ran = footprint
        .programs
        .iter()
        .chain(&work.binaries)
        .chain(linked.iter().filter(is_library));
    let used: BTreeSet<_> = ran
        .map(PathBuf::as_path)
        .chain([binary])
        .map(identity)
        .collect();
    let files = linked.iter().filter(|path| used.contains(&identity(path)));
    files.cloned().collect()
}

/// Writes the results, and puts the rebuilt files in place unless they are slower.
fn publish(summary: &Summary, binary: &Path, variants: [&Variant; 2], guide: &Guide) -> Result<()> {
    let results = &summary.results;
    for (variant, extension) in variants.into_iter().zip(["before", "after"]) {
        results::copy(
            variant.copy_of(binary).unwrap_or(binary),
            &results.file(extension),
        )?;
        for other in summary.profiled.iter().filter(|other| *other != binary) {
            let copy = variant.copy_of(other).unwrap_or(other);
            results::copy(copy, &results.file_for(other, extension))?;
        }
    }
    // The user's build may be using an earlier profile, which a worse one must not replace.
    if summary.is_rebuilt() || !summary.guide.profile.exists() {
        results.write_guide(guide, &summary.keeping)?;
    }
    if summary.is_rebuilt() {
        variants[Side::Rebuilt as usize].install()?;
        // What is made from them, such as a package, is now out of date.
        let now = SystemTime::now();
        for changed in summary
            .profiled
            .iter()
            .map(PathBuf::as_path)
            .chain([binary])
        {
            set_date(changed, now)?;
        }
    }
    Ok(())
}
