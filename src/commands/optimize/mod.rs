//! `dynoscope optimize`: rebuilds a program with a profile of it, and measures the gain.
//!
//! There are three builds. The *plain* one is the user's own, and tells which compiler is in use.
//! The *profiled* one adds the debug information that a profile needs, and is recorded. The
//! *optimized* one adds the profile.

mod build;
mod cargo;
mod cmake;
mod flags;
mod inspect;
mod log;
mod recording;
mod results;
mod summary;
mod target;
mod timing;
mod workload;

use std::path;

use anyhow::{Context, Result, bail};
use dynoscope_systems::binary::{Compiler, Linker};

use self::build::Builder;
use self::flags::BuildFlags;
use self::inspect::{OptimizationLevel, Toolchain};
use self::recording::{Counted, Guidance, Recorder};
use self::results::ResultFolder;
use self::summary::{CounterChange, Summary};
use self::target::{SavedBuild, Target};
use self::workload::Workload;
use super::invocation::Invocation;
use super::record::signals::StopRequest;
use crate::args::OptimizeArgs;
use crate::console::Console;

const ADDED_LEVEL: &str = "with $CFLAGS set, the build names no optimisation level, so -O2 is \
    added. If its own defaults gave way, as with `CFLAGS ?=` or configure, put them in $CFLAGS";

pub fn run(args: &OptimizeArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set $TMPDIR")?;
    let scratch = &path::absolute(scratch.path())?;
    let stop = StopRequest::listen()?;
    let workload = Workload::new(&args.workload, scratch, &stop);
    let mut optimizer = Optimizer {
        args,
        console,
        results: ResultFolder::new(&args.output, &args.binary, scratch)?,
        target: Target::new(&args.binary, scratch)?,
        builder: Builder::new(&args.build, scratch, &stop),
        recorder: Recorder::new(args, &workload, scratch, invocation),
        workload: &workload,
    };

    let outcome = optimizer.optimize();
    // Both are put right, whatever happened.
    let installed = optimizer.target.install_best();
    let restored = optimizer.builder.restore_settings();
    installed?;
    restored?;
    stop.require_none()?;
    let summary = outcome?;

    if console.json {
        console.print_json(&summary.to_json())
    } else {
        console.print(&summary.to_text())
    }
}

struct Optimizer<'a> {
    args: &'a OptimizeArgs,
    console: &'a Console,
    results: ResultFolder,
    target: Target<'a>,
    builder: Builder<'a>,
    recorder: Recorder<'a>,
    workload: &'a Workload<'a>,
}

impl Optimizer<'_> {
    fn optimize(&mut self) -> Result<Summary> {
        let (plain, toolchain) = self.build_plain()?;
        let first_run = self
            .workload
            .run()
            .context("the workload fails on the plain build; it must end with status 0")?;
        let (profiled, flags) = self.build_profiled(&plain, toolchain.compiler)?;
        let guidance = self.recorder.guidance(toolchain, first_run.time)?;

        let files = self.results.files(&guidance);
        let users_flags = flags.with_guidance(&files.guidance);
        self.results.start(&plain, &guidance, &users_flags)?;
        let flags = flags.with_guidance(&self.results.paths_for_build(&guidance, self.console)?);
        let optimized = self.build_optimized(&profiled, &flags)?;
        optimized.copy_to(&files.after)?;
        let is_ordered = self.check_order(&guidance, &optimized, toolchain.linker)?;

        self.console.say("Timing both programs in turn.\n");
        let builds = [&plain, &optimized];
        let timing = timing::compare(self.workload, &self.target, builds, self.args.runs)?;
        if timing.output_differs {
            self.console.warn(
                "the rebuilt program prints something else than the plain one; \
                 compare the two before you use it",
            );
        }
        let counters = self.count_both(builds, guidance.counted)?;

        if !timing.is_slower() {
            self.target.prefer(optimized);
        }
        Ok(Summary {
            binary: self.args.binary.clone(),
            compiler: toolchain.compiler,
            is_ordered,
            timing,
            counters,
            files,
            flags: users_flags,
        })
    }

    fn build_plain(&mut self) -> Result<(SavedBuild, Toolchain)> {
        self.console.say("Building as usual.\n");
        self.builder
            .run(None)
            .context("the build fails as it is; make it work by itself first")?;
        let plain = self.target.save("plain")?;
        let toolchain = inspect::toolchain(self.target.path, self.args.compiler())?;
        self.target.prefer(plain.clone());
        self.builder.find_settings(self.target.path)?;

        Ok((plain, toolchain))
    }

    fn build_profiled(
        &mut self,
        plain: &SavedBuild,
        compiler: Compiler,
    ) -> Result<(SavedBuild, BuildFlags)> {
        let name = compiler.name();
        self.console
            .say(&format!("Building with {name}'s debug information.\n"));
        if compiler == Compiler::Rustc
            && let Some(warning) = cargo::overridden_configuration()
        {
            self.console.warn(&warning);
        }

        let mut flags = BuildFlags::for_profiling(compiler);
        let mut profiled = self.rebuild("profiled", plain, &flags)?;
        let mut level = inspect::optimization_level(self.target.path, &flags)?;
        if level == OptimizationLevel::Unstated {
            self.console.warn(ADDED_LEVEL);
            flags.add_optimization_level();
            profiled = self.rebuild("profiled-O2", &profiled, &flags)?;
            level = inspect::optimization_level(self.target.path, &flags)?;
        }
        if level != OptimizationLevel::Optimized {
            bail!(
                "{}: it is built without optimisation, so the compiler would ignore a profile; \
                 build with -O2, or with `cargo build --release`",
                self.target.path.display()
            );
        }
        Ok((profiled, flags))
    }

    fn build_optimized(&mut self, profiled: &SavedBuild, flags: &BuildFlags) -> Result<SavedBuild> {
        self.console.say("Building with the profile.\n");
        let optimized = self.rebuild("optimized", profiled, flags)?;
        self.workload.run().with_context(|| {
            format!(
                "the workload ends differently after the rebuild, so the plain build stays at {}; \
                 check that it can be repeated, and look for undefined behaviour with \
                 -fsanitize=undefined,address",
                self.target.path.display()
            )
        })?;
        Ok(optimized)
    }

    /// Builds with more flags than `previous` had, and checks that they arrived.
    fn rebuild(
        &mut self,
        name: &str,
        previous: &SavedBuild,
        flags: &BuildFlags,
    ) -> Result<SavedBuild> {
        self.builder.run(Some(flags)).with_context(|| {
            format!(
                "the build fails with {}; if the compiler is not {}, give --compiler, and if \
                 these replace flags that the build needs, set those in the environment",
                flags.assignments().join(" "),
                flags.compiler.name()
            )
        })?;
        let saved = self.target.save(name)?;
        inspect::require_flags_taken(self.target.path, previous.path(), flags)?;
        Ok(saved)
    }

    /// Whether the optimized build has its functions in the proposed order.
    fn check_order(&self, guidance: &Guidance, build: &SavedBuild, linker: Linker) -> Result<bool> {
        let Some((_, order)) = &guidance.order else {
            let linker = linker.name();
            self.console.warn(&format!(
                "no order of functions is given to {linker}; lld takes one"
            ));
            return Ok(false);
        };
        let is_followed = order.is_followed_by(&inspect::open(build.path())?);
        if !is_followed {
            self.console
                .warn("the functions are not in the proposed order; link with $LDFLAGS");
        }
        Ok(is_followed)
    }

    /// The dyno stats of both builds, if the profiler counts.
    fn count_both(
        &mut self,
        [plain, optimized]: [&SavedBuild; 2],
        profiled: Option<Counted>,
    ) -> Result<Option<CounterChange>> {
        let Some(profiled) = profiled else {
            return Ok(None);
        };
        self.console.say("Counting what both programs execute.\n");
        self.target.install(optimized)?;
        let after = self.recorder.count()?;

        // The plain build may have debug information that valgrind cannot read.
        self.target.install(plain)?;
        let before = self.recorder.count().or_else(|error| {
            self.workload.require_not_stopped()?;
            self.console.warn(&format!(
                "the counts from before are those of the profiled build, \
                 since the plain one cannot be recorded: {error:#}"
            ));
            anyhow::Ok(profiled)
        })?;
        Ok(Some(CounterChange { before, after }))
    }
}
