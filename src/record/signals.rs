//! Lets Ctrl-C, SIGTERM, a hang-up or a timer end the recording, while dynoscope lives on to
//! analyse it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use dynoscope_recorder::sample::{is_running, process_tree};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::inherited;

/// Signals that come within this time of the first are part of the same request.
const ONE_REQUEST: Duration = Duration::from_millis(200);
/// A program whose time is up gets this long to end by itself, and callgrind to write its counts.
const GRACE: Duration = Duration::from_secs(5);

/// The signal of the latest request to stop; 0 until one comes.
static REQUEST: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn requested_stop() -> Option<i32> {
    Some(REQUEST.load(Ordering::SeqCst) as i32).filter(|signal| *signal != 0)
}

/// A second request kills the program, removes `scratch`, and ends dynoscope too.
pub fn listen_for_stop(scratch: Option<PathBuf>) -> io::Result<()> {
    let mut requests = vec![SIGINT, SIGTERM];
    // Under `nohup`, a hang-up is no request.
    requests.extend((!inherited::was_ignored(SIGHUP)).then_some(SIGHUP));
    for signal in &requests {
        flag::register_usize(*signal, REQUEST.clone(), *signal as usize)?;
    }
    // A terminal sends it to the program too, which may want only to print its threads.
    flag::register(SIGQUIT, Arc::default())?;

    let mut signals = Signals::new(requests)?;
    thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            match first {
                // A terminal sends Ctrl-C to the program itself.
                None if signal == SIGTERM => signal_descendants(Signal::TERM),
                None if signal == SIGHUP => signal_descendants(Signal::HUP),
                // `timeout` signals both its child and the child's group, and a terminal and its
                // shell each send a hang-up.
                Some(first) if Instant::now() > first + ONE_REQUEST && signal != SIGHUP => {
                    signal_descendants(Signal::KILL);
                    scratch
                        .iter()
                        .for_each(|folder| _ = fs::remove_dir_all(folder));
                    low_level::emulate_default_handler(signal).ok();
                }
                _ => {}
            }
            first.get_or_insert_with(Instant::now);
        }
    })?;
    Ok(())
}

/// Ends the programs that we have started, once a duration has passed.
pub struct Timer {
    /// Set by the timer or by its cancellation, whichever comes first.
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Timer {
    pub fn start(duration: Option<Duration>) -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = is_over.clone();
        let wait = move |duration| {
            thread::sleep(duration);
            if !flag.swap(true, Ordering::SeqCst) {
                end_processes(&descendants());
            }
        };
        let thread = duration.map(|duration| thread::Builder::new().spawn(move || wait(duration)));
        Ok(Self {
            is_over,
            thread: thread.transpose()?,
        })
    }

    #[cfg(target_arch = "x86_64")]
    pub fn has_run_out(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    /// Returns whether the time had run out.
    pub fn cancel(self) -> bool {
        let has_run_out = self.is_over.swap(true, Ordering::SeqCst);
        if let Some(thread) = self.thread.filter(|_| has_run_out) {
            thread.join().ok();
        }
        has_run_out
    }
}

/// Asks them to end, and kills those that do not, with whatever they have started meanwhile.
pub fn end_processes(pids: &[u32]) {
    send(pids, Signal::TERM);
    if !have_ended_within(GRACE, pids) {
        let left = process_tree(pids.iter().copied().filter(|pid| is_running(*pid)));
        send(&Vec::from_iter(left.into_keys()), Signal::KILL);
    }
}

pub fn have_ended_within(time: Duration, pids: &[u32]) -> bool {
    let start = Instant::now();
    while pids.iter().any(|pid| is_running(*pid)) {
        if start.elapsed() > time {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

pub fn signal_descendants(signal: Signal) {
    send(&descendants(), signal);
}

pub fn send(pids: &[u32], signal: Signal) {
    for pid in pids.iter().filter_map(|pid| Pid::from_raw(*pid as i32)) {
        // It may have ended already.
        kill_process(pid, signal).ok();
    }
}

pub fn descendants() -> Vec<u32> {
    let tree = process_tree([process::id()]);
    tree.into_keys()
        .filter(|pid| *pid != process::id())
        .collect()
}
