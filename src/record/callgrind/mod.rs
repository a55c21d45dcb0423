//! Records with callgrind, through forks and execs.
//!
//! A forked child starts with a copy of its parent's counts, and an exec throws them away. So
//! callgrind is told to dump the counts, which also zeroes them, just before either.

mod dumps;
mod log;
mod only;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};

use self::dumps::DumpCollector;
use super::environment;
use super::profiler::Profiler;
use super::program::find_program;

/// The C library's functions that fork or exec.
const DUMP_BEFORE: [&str; 7] = [
    "_Fork",
    "fork",
    "vfork",
    "posix_spawn*",
    "execve",
    "execveat",
    "fexecve",
];
/// Keeps a library function's costs apart by its last callers, so that what it calls back is not
/// charged to another line that uses it.
const KEEP_CALLERS: &str = "--separate-callers=3";
/// The folder, inside the scratch folder, where callgrind writes its dumps.
const DUMP_FOLDER: &str = "dumps";
/// Each process opens a log in the scratch folder when it starts, named by this and its id.
const LOG_PREFIX: &str = "log.";
const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// How long to wait for children that outlive the program.
const CHILDREN_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs the command, and leaves the dumps of all its processes in the folder `recording`. Adds to
/// `gaps` each reason why they may not hold the whole run.
pub fn record(
    profiler: &Profiler,
    recording: &Path,
    scratch: &Path,
    gaps: &mut Vec<String>,
) -> Result<ExitStatus> {
    let Some(valgrind) = find_program("valgrind".as_ref()) else {
        bail!(
            "valgrind is not installed; run `sudo apt install valgrind` \
             (Fedora: `sudo dnf install valgrind`)"
        );
    };
    // Debian's `valgrind` is a script that adds variables of its own.
    let unwrapped = valgrind.with_extension("bin");
    let valgrind = if profiler.has_clean_environment && unwrapped.is_file() {
        unwrapped
    } else {
        valgrind
    };
    let dump_folder = scratch.join(DUMP_FOLDER);
    fs::create_dir(&dump_folder)?;
    let mut collector = DumpCollector::new(&dump_folder, recording);

    (profiler.announce)("Recording with callgrind.\n");
    let mut program = start_callgrind(&valgrind, profiler, scratch)?;
    let status = wait_for_program(&mut program, &mut collector)?;
    wait_for_children(scratch, &mut collector)?;

    check_main_process(&program.id().to_string(), status, scratch, &collector)?;
    gaps.extend(miscounted_work(scratch, &collector));
    Ok(status)
}

fn start_callgrind(valgrind: &Path, profiler: &Profiler, scratch: &Path) -> Result<Child> {
    // In a file name, valgrind reads `%p` as the process id and `%%` as a percent sign.
    let scratch = scratch.to_string_lossy().replace('%', "%%");
    let mut command = Command::new(valgrind);
    command
        .args([
            "--tool=callgrind",
            // No setting in `.valgrindrc` or `$VALGRIND_OPTS` may change the counts.
            "--command-line-only=yes",
            "--quiet",
            "--dump-instr=yes",
            "--dump-line=no",
            "--collect-jumps=yes",
            "--branch-sim=yes",
            // The same cache on every machine, so that runs compare.
            "--cache-sim=yes",
            "--I1=32768,8,64",
            "--D1=32768,8,64",
            "--LL=8388608,16,64",
            "--trace-children=yes",
            "--skip-plt=yes",
            "--vgdb=no",
            "--sigill-diagnostics=yes",
            // A signal handler that returns from a fault needs every register as it was.
            "--px-default=allregs-at-mem-access",
            "--px-file-backed=allregs-at-mem-access",
        ])
        .arg(format!("--callgrind-out-file={scratch}/{DUMP_FOLDER}/%p"))
        .arg(format!("--log-file={scratch}/{LOG_PREFIX}%p"))
        .args(DUMP_BEFORE.map(|function| format!("--dump-before={function}")))
        .args(profiler.keeps_stacks.then_some(KEEP_CALLERS))
        .args(only::options(profiler)?);
    environment::add_program(&mut command, profiler)?;
    command.spawn().context("cannot run valgrind")
}

/// Collects dumps until the program ends.
fn wait_for_program(program: &mut Child, collector: &mut DumpCollector) -> io::Result<ExitStatus> {
    loop {
        let status = program.try_wait()?;
        collector.collect()?;
        if let Some(status) = status {
            return Ok(status);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Collects dumps until the children that outlive the program end too, or time runs out.
fn wait_for_children(scratch: &Path, collector: &mut DumpCollector) -> io::Result<()> {
    let deadline = Instant::now() + CHILDREN_TIMEOUT;
    while awaits_final_dump(scratch, collector) && Instant::now() < deadline {
        thread::sleep(POLL_INTERVAL);
        collector.collect()?;
    }
    collector.collect()
}

fn awaits_final_dump(scratch: &Path, collector: &DumpCollector) -> bool {
    started_pids(scratch)
        .iter()
        .any(|pid| !collector.has_final_dump(pid) && is_running(pid))
}

/// The ids of all processes that have opened a log.
fn started_pids(scratch: &Path) -> Vec<String> {
    let Ok(entries) = scratch.read_dir() else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| {
            Some(
                entry
                    .file_name()
                    .to_str()?
                    .strip_prefix(LOG_PREFIX)?
                    .to_owned(),
            )
        })
        .collect()
}

/// A zombie still has its folder in `/proc`, but no executable.
fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid).join("exe").exists()
}

/// Fails if the main process wrote no final dump, and either valgrind gave up or there are no other
/// dumps to analyse.
fn check_main_process(
    pid: &str,
    status: ExitStatus,
    scratch: &Path,
    collector: &DumpCollector,
) -> Result<()> {
    if collector.has_final_dump(pid) {
        return Ok(());
    }
    let cause = match obstacle_of(pid, scratch) {
        Some(obstacle) => obstacle,
        None if collector.dump_count > 0 => return Ok(()),
        None => {
            format!("the program ended with {status}; one that is killed outright leaves no counts")
        }
    };
    bail!("callgrind wrote no whole profile: {cause}")
}

fn obstacle_of(pid: &str, scratch: &Path) -> Option<String> {
    let log = fs::read(scratch.join(format!("{LOG_PREFIX}{pid}"))).ok()?;
    log::find_obstacle(&String::from_utf8_lossy(&log))
}

/// A sentence for each way in which the dumps differ from what the processes would have done.
fn miscounted_work(scratch: &Path, collector: &DumpCollector) -> BTreeSet<String> {
    let pids = started_pids(scratch);
    let mut sentences = BTreeSet::new();
    sentences.extend(pids.iter().filter_map(|pid| obstacle_of(pid, scratch)));

    let unfinished = pids
        .iter()
        .filter(|pid| !collector.has_final_dump(pid))
        .count();
    if unfinished > 0 {
        sentences.insert(format!(
            "the work of {unfinished} of the processes is missing, \
             because they were killed or are still running"
        ));
    }
    if pids.len() > collector.fork_count + 1 {
        let sentence = "a process forked without going through a named `fork`, as in a stripped \
             static program, so its work until then may be counted twice";
        sentences.insert(sentence.to_owned());
    }
    sentences
}
