//! Lets Ctrl-C, SIGTERM or a timer end the recording, while dynoscope lives on to analyse it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;
use std::{fs, io, process, thread};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

/// Signals that come within this time of the first are part of the same request.
const ONE_REQUEST: Duration = Duration::from_millis(200);

/// The signal of the first request to stop; 0 until one comes.
static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Remembers the first request to stop. A second one ends dynoscope too.
pub struct StopRequest;

#[cfg(target_arch = "x86_64")]
pub fn is_stop_requested() -> bool {
    StopRequest.signal().is_some()
}

impl StopRequest {
    pub fn listen() -> io::Result<Self> {
        let is_requested = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&is_requested))?;
        }

        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                FIRST_SIGNAL.store(signal, Ordering::SeqCst);
                // A terminal sends Ctrl-C to the program itself.
                if signal == SIGTERM {
                    signal_descendants(Signal::TERM);
                }
                // `timeout` signals both its child and the child's group, which is one request.
                thread::sleep(ONE_REQUEST);
                is_requested.store(true, Ordering::SeqCst);
            }
        })?;
        Ok(Self)
    }

    pub fn signal(&self) -> Option<i32> {
        Some(FIRST_SIGNAL.load(Ordering::SeqCst)).filter(|signal| *signal != 0)
    }
}

/// Ends the profiler, and any program that it started, once a duration has passed.
pub struct Timer {
    duration: Option<Duration>,
    /// Set by the timer or by its cancellation, whichever comes first.
    is_over: Arc<AtomicBool>,
}

impl Timer {
    pub fn new(duration: Option<Duration>) -> Self {
        Self {
            duration,
            is_over: Arc::default(),
        }
    }

    pub fn start(&self) -> io::Result<()> {
        let Some(duration) = self.duration else {
            return Ok(());
        };
        let is_over = Arc::clone(&self.is_over);
        let wait = move || {
            thread::sleep(duration);
            if !is_over.swap(true, Ordering::SeqCst) {
                signal_descendants(Signal::TERM);
            }
        };
        thread::Builder::new().spawn(wait).map(drop)
    }

    #[cfg(target_arch = "x86_64")]
    pub fn has_run_out(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    /// Returns whether the time had run out.
    pub fn cancel(self) -> bool {
        self.is_over.swap(true, Ordering::SeqCst)
    }
}

pub fn signal_descendants(signal: Signal) {
    let processes = running_processes();
    let mut parents = vec![process::id() as i32];
    while let Some(parent) = parents.pop() {
        for child in processes.iter().filter(|process| process.parent == parent) {
            parents.push(child.pid);
            if let Some(pid) = Pid::from_raw(child.pid) {
                // It may have ended already.
                kill_process(pid, signal).ok();
            }
        }
    }
}

struct RunningProcess {
    pid: i32,
    parent: i32,
}

fn running_processes() -> Vec<RunningProcess> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let status = fs::read(entry.path().join("status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            let parent = parent.trim().parse().ok()?;
            Some(RunningProcess { pid, parent })
        })
        .collect()
}
