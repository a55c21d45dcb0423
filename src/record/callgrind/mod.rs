//! Records with callgrind, through forks and execs.
//!
//! A forked child starts with a copy of its parent's counts, and an exec throws them away. So callgrind is told to
//! dump, which also zeroes them, just before either. After an exec the same process numbers its dumps from 1 again,
//! so each is moved away as soon as it is complete; valgrind takes far longer to start than that takes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::find_program;
use crate::cli::Console;

const DUMP_BEFORE: [&str; 7] = [
    "_Fork",
    "fork",
    "vfork",
    "posix_spawn*",
    "execve",
    "execveat",
    "fexecve",
];
const POLL: Duration = Duration::from_millis(3);
/// How long to wait for children that outlive the program.
const LINGER: Duration = Duration::from_secs(5);

pub fn record(
    command: &[OsString],
    raw: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<ExitStatus> {
    let Some(valgrind) = find_program("valgrind".as_ref()) else {
        bail!(
            "valgrind is not installed; run `sudo apt install valgrind` (Fedora: `sudo dnf install valgrind`)"
        );
    };
    let (dumps, folder) = (
        scratch.join("dumps"),
        scratch.to_string_lossy().replace('%', "%%"),
    );
    fs::create_dir(&dumps)?;
    console.say("Recording exact counts with callgrind.\n");
    let mut child = Command::new(valgrind)
        .args([
            "--tool=callgrind",
            "--quiet",
            "--dump-instr=yes",
            "--dump-line=no",
            "--collect-jumps=yes",
            "--branch-sim=yes",
        ])
        .args([
            "--trace-children=yes",
            "--skip-plt=yes",
            "--vgdb=no",
            &format!("--callgrind-out-file={folder}/dumps/%p"),
        ])
        .arg(format!("--log-file={folder}/log.%p"))
        .args(DUMP_BEFORE.map(|function| format!("--dump-before={function}")))
        .arg("--")
        .args(command)
        .spawn()
        .context("cannot run valgrind")?;
    let mut collected = Collected::default();
    let status = loop {
        let status = child.try_wait()?;
        collected.add(&dumps, raw)?;
        match status {
            Some(status) => break status,
            None => std::thread::sleep(POLL),
        }
    };
    // Every process opens a log when it starts, and writes its last dump when it ends.
    let processes = || {
        let names = scratch
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_prefix("log.")?.to_owned()))
    };
    let is_running = |pid: &String| Path::new("/proc").join(pid).join("exe").exists();
    let ended = Instant::now();
    while processes().any(|pid| !collected.finished.contains(&pid) && is_running(&pid))
        && ended.elapsed() < LINGER
    {
        std::thread::sleep(POLL);
        collected.add(&dumps, raw)?;
    }
    collected.add(&dumps, raw)?;
    if !collected.finished.contains(&child.id().to_string()) {
        let log =
            fs::read_to_string(scratch.join(format!("log.{}", child.id()))).unwrap_or_default();
        let cause = match log
            .lines()
            .find(|line| line.contains("Assertion") || line.contains("valgrind:"))
        {
            Some(line) => format!(
                "valgrind itself failed ({line}); for Go, set GODEBUG=asyncpreemptoff=1, else record without --exact"
            ),
            None => format!(
                "the program ended with {status}; one that is killed outright leaves no counts"
            ),
        };
        if collected.dumps == 0 || log.contains("Assertion") {
            bail!("callgrind wrote no whole profile: {cause}");
        }
    }
    if let lost @ 1.. = processes()
        .filter(|pid| !collected.finished.contains(pid))
        .count()
    {
        console.warn(&format!(
            "the work of {lost} of the processes is missing, because they were killed or are still running"
        ));
    }
    if processes().count() > collected.forks + 1 {
        console.warn("a process forked without going through a named `fork`, as in a stripped static program, so its work until then may be counted twice");
    }
    Ok(status)
}

#[derive(Default)]
struct Collected {
    dumps: usize,
    /// Dumps made just before a fork or a spawn.
    forks: usize,
    /// The processes whose last dump is in.
    finished: HashSet<String>,
}

impl Collected {
    fn add(&mut self, dumps: &Path, raw: &Path) -> io::Result<()> {
        for path in dumps
            .read_dir()?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| is_complete(path).unwrap_or(false))
        {
            let (kept, held) = (
                raw.join(format!("callgrind.out.{}", self.dumps)),
                dumps.with_file_name("held"),
            );
            fs::rename(&path, &held)?;
            let mut lines = BufReader::new(File::open(&held)?)
                .split(b'\n')
                .take(40)
                .map_while(Result::ok);
            let trigger = lines.find_map(|line| {
                Some(
                    line.strip_prefix(b"desc: Trigger: --dump-before=")?
                        .to_vec(),
                )
            });
            self.forks += usize::from(
                trigger.is_some_and(|function| !function.windows(4).any(|it| it == b"exec")),
            );
            self.finished.extend(
                path.file_name()
                    .filter(|_| path.extension().is_none())
                    .map(|pid| pid.to_string_lossy().into_owned()),
            );
            // The kept folder may be on another file system.
            fs::rename(&held, &kept).or_else(|_| fs::copy(&held, &kept).map(drop))?;
            self.dumps += 1;
        }
        Ok(())
    }
}

fn is_complete(path: &Path) -> io::Result<bool> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(200)))?;
    file.read_to_end(&mut tail)?;
    Ok(tail.ends_with(b"\n") && tail.windows(8).any(|window| window == b"\ntotals:"))
}
