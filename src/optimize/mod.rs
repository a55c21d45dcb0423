//! Rebuilds a program with a profile of it, and measures the gain.
//!
//! The user's *ordinary* build runs first, as it is. Then come up to three rebuilds, whose every
//! change can be undone. The *profiled* one adds the debug information that a profile needs, and is
//! recorded. The *plain* one adds nothing, and is needed if the ordinary build reused objects. The
//! *optimized* one adds the profile.

mod build;
mod compiler_kind;
mod flags;
mod inspect;
mod job;
mod keep;
mod log;
mod optimizer;
mod outputs;
mod product;
mod recording;
mod results;
mod stop;
mod summary;
mod timing;
mod undo;
mod variant;
mod watch;
mod work;
mod workload;

use std::panic::{self, AssertUnwindSafe};
use std::{env, fs, io};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use self::build::Builder;
pub use self::job::Job;
use self::optimizer::Optimizer;
use self::recording::Recorder;
use self::results::ResultFolder;
use self::stop::Stop;
use self::summary::Summary;
use self::undo::Undo;
use self::workload::Workload;
use crate::invocation::Invocation;

const NOT_RESTORED: &str = "the build is not yet as it was; mend the cause, and run `dynoscope \
    optimize` here again to finish";

pub fn optimize(job: &Job, invocation: &Invocation) -> Result<Summary> {
    let console = invocation.console;
    let results = ResultFolder::new(job.output, job.binary)?;
    let stop = Stop::listen()?;
    let (mut undo, has_repaired) = Undo::begin()?;
    if has_repaired {
        console.say("An earlier run was killed. What it left is put back.\n");
    }
    let scratch = make_scratch_folder().context("cannot make a temporary folder; set $TMPDIR")?;
    let scratch = scratch.path();

    let workload = Workload::new(job.workload, scratch, &stop);
    let optimizer = Optimizer {
        job,
        console,
        scratch,
        undo: &mut undo,
        builder: Builder::new(job.build, job.binary, scratch, &stop),
        recorder: Recorder::new(job, &workload, scratch, invocation),
        workload: &workload,
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| optimizer.optimize(results)));
    if !matches!(&outcome, Ok(Ok(summary)) if summary.is_rebuilt()) {
        undo.restore_all().context(NOT_RESTORED)?;
    }
    undo.finish()?;

    outcome
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
        // Whatever else went wrong then was caused by the request.
        .or_else(|error| stop.require_none().and(Err(error)))
}

/// It is named after the working folder, where only one run can be. So a namesake is a killed run's.
fn make_scratch_folder() -> io::Result<TempDir> {
    let place = xxh3_64(env::current_dir()?.as_os_str().as_encoded_bytes());
    let prefix = format!("dynoscope-optimize-{place:016x}-");
    let parent = env::temp_dir().canonicalize()?;
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            // It may be another user's.
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    TempDir::with_prefix_in(prefix, parent)
}
