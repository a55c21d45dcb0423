//! Moves callgrind's dumps into the recording while the program runs.
//!
//! After an exec, a process numbers its dumps from 1 again and would overwrite the earlier ones. So
//! each dump is moved away as soon as it is complete. valgrind takes far longer to start the new
//! program than that takes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

/// A dump names its trigger within this many lines of its start.
const HEADER_LINES: usize = 40;
/// A complete dump has its `totals:` line within this many bytes of its end.
const TAIL_BYTES: u64 = 200;

pub struct DumpCollector<'a> {
    /// Where callgrind writes. A process's final dump is named `PID`, and its others `PID.N`.
    dump_folder: &'a Path,
    recording: &'a Path,
    /// How many dumps have been collected.
    pub dump_count: usize,
    /// How many of them were made just before a fork or a spawn.
    pub fork_count: usize,
    finished_pids: HashSet<String>,
}

impl<'a> DumpCollector<'a> {
    pub fn new(dump_folder: &'a Path, recording: &'a Path) -> Self {
        Self {
            dump_folder,
            recording,
            dump_count: 0,
            fork_count: 0,
            finished_pids: HashSet::new(),
        }
    }

    /// Whether the dump that a process writes when it ends has been collected.
    pub fn has_final_dump(&self, pid: &str) -> bool {
        self.finished_pids.contains(pid)
    }

    /// Moves every complete dump into the recording.
    pub fn collect(&mut self) -> io::Result<()> {
        for entry in self.dump_folder.read_dir()?.flatten() {
            let dump = entry.path();
            if is_complete(&dump).unwrap_or(false) {
                self.collect_dump(&dump)?;
            }
        }
        Ok(())
    }

    fn collect_dump(&mut self, dump: &Path) -> io::Result<()> {
        // A rename within the scratch folder puts the dump out of callgrind's reach at once.
        let held = self.dump_folder.with_file_name("held");
        fs::rename(dump, &held)?;

        if precedes_fork(&held)? {
            self.fork_count += 1;
        }
        if dump.extension().is_none()
            && let Some(pid) = dump.file_name()
        {
            self.finished_pids
                .insert(pid.to_string_lossy().into_owned());
        }

        // The recording may be on another file system, which a rename cannot reach.
        let destination = self
            .recording
            .join(format!("callgrind.out.{}", self.dump_count));
        if fs::rename(&held, &destination).is_err() {
            fs::copy(&held, &destination)?;
        }
        self.dump_count += 1;
        Ok(())
    }
}

fn is_complete(dump: &Path) -> io::Result<bool> {
    let mut file = File::open(dump)?;
    let tail_start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(tail_start))?;

    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    Ok(tail.ends_with(b"\n") && contains_bytes(&tail, b"\ntotals:"))
}

/// Whether a fork or a spawn triggered the dump, rather than an exec or the end of the process.
fn precedes_fork(dump: &Path) -> io::Result<bool> {
    let lines = BufReader::new(File::open(dump)?).split(b'\n');
    for line in lines.take(HEADER_LINES).map_while(Result::ok) {
        if let Some(function) = line.strip_prefix(b"desc: Trigger: --dump-before=") {
            return Ok(!contains_bytes(function, b"exec"));
        }
    }
    Ok(false)
}

fn contains_bytes(haystack: &[u8], needle: &[u8]) -> bool {
    haystack
        .windows(needle.len())
        .any(|window| window == needle)
}
