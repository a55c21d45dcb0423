//! Records with callgrind, through forks and execs.
//!
//! A forked child starts with a copy of its parent's counts, and an exec throws them away. So callgrind is told to
//! dump, which also zeroes them, just before either. After an exec the same process numbers its dumps from 1 again,
//! so each is moved away as soon as it is complete; valgrind takes far longer to start than that takes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use dynoscope_systems::diagnostics::plural;

use super::find_program;
use crate::cli::Console;

const DUMP_BEFORE: [&str; 7] = ["_Fork", "fork", "vfork", "posix_spawn*", "execve", "execveat", "fexecve"];
const POLL: Duration = Duration::from_millis(3);
/// How long to wait for children that outlive the program.
const LINGER: Duration = Duration::from_secs(5);

pub fn record(command: &[OsString], raw: &Path, scratch: &Path, console: &Console) -> Result<ExitStatus> {
    let Some(valgrind) = find_program("valgrind".as_ref()) else {
        bail!("valgrind is not installed; run `sudo apt install valgrind` (Fedora: `sudo dnf install valgrind`)");
    };
    let (dumps, folder) = (scratch.join("dumps"), scratch.to_string_lossy().replace('%', "%%"));
    fs::create_dir(&dumps)?;
    console.say("Recording exact counts with callgrind.\n");
    let mut child = Command::new(valgrind)
        .args(["--tool=callgrind", "--quiet", "--dump-instr=yes", "--dump-line=no", "--collect-jumps=yes", "--branch-sim=yes"])
        .args(["--trace-children=yes", "--skip-plt=yes", "--vgdb=no", &format!("--callgrind-out-file={folder}/dumps/%p")])
        .arg(format!("--log-file={folder}/log.%p"))
        .args(DUMP_BEFORE.map(|function| format!("--dump-before={function}")))
        .arg("--")
        .args(command)
        .spawn()
        .context("cannot run valgrind")?;
    let mut collected = 0;
    let status = loop {
        let status = child.try_wait()?;
        collect(&dumps, raw, &mut collected)?;
        match status {
            Some(status) => break status,
            None => std::thread::sleep(POLL),
        }
    };
    // valgrind opens a process's file when it starts, and fills it when the process ends.
    let pending = || dumps.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let ended = Instant::now();
    while pending().any(|pid| Path::new("/proc").join(pid).join("exe").exists()) && ended.elapsed() < LINGER {
        std::thread::sleep(POLL);
        collect(&dumps, raw, &mut collected)?;
    }
    collect(&dumps, raw, &mut collected)?;
    if collected == 0 {
        let log = fs::read_to_string(scratch.join(format!("log.{}", child.id()))).unwrap_or_default();
        bail!("callgrind wrote no profile ({status}); a program that is killed outright leaves none\n{}", log.trim());
    }
    if let lost @ 1.. = pending().count() {
        console.warn(&format!("{} left unfinished by processes that were killed or are still running; their work is missing", plural(lost, "dump")));
    }
    Ok(status)
}

fn collect(dumps: &Path, raw: &Path, collected: &mut usize) -> io::Result<()> {
    for path in dumps.read_dir()?.flatten().map(|entry| entry.path()).filter(|path| is_complete(path).unwrap_or(false)) {
        let (kept, held) = (raw.join(format!("callgrind.out.{collected}")), dumps.with_file_name("held"));
        fs::rename(&path, &held)?;
        // The kept folder may be on another file system.
        fs::rename(&held, &kept).or_else(|_| fs::copy(&held, &kept).map(drop))?;
        *collected += 1;
    }
    Ok(())
}

fn is_complete(path: &Path) -> io::Result<bool> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(200)))?;
    file.read_to_end(&mut tail)?;
    Ok(tail.ends_with(b"\n") && tail.windows(8).any(|window| window == b"\ntotals:"))
}
