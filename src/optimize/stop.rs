//! Turns Ctrl-C, SIGTERM and a closed terminal into a request to stop, which leaves time to put
//! the user's files back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use crate::record::signals::signal_descendants;

/// A build that got the same signal from the terminal has this long to clean up by itself.
const GRACE: Duration = Duration::from_millis(200);
const TIME_TO_END: Duration = Duration::from_secs(2);

pub struct Stop {
    is_requested: Arc<AtomicBool>,
}

impl Stop {
    pub fn listen() -> io::Result<Self> {
        let mut wanted = vec![SIGINT, SIGTERM, SIGQUIT];
        if !is_ignored(SIGHUP) {
            wanted.push(SIGHUP);
        }
        let is_requested = Arc::new(AtomicBool::new(false));
        for signal in &wanted {
            flag::register(*signal, Arc::clone(&is_requested))?;
        }

        let mut signals = Signals::new(wanted)?;
        thread::Builder::new().spawn(move || {
            signals.forever().next();
            thread::sleep(GRACE);
            signal_descendants(Signal::TERM);
            loop {
                thread::sleep(TIME_TO_END);
                signal_descendants(Signal::KILL);
            }
        })?;
        Ok(Self { is_requested })
    }

    pub fn require_none(&self) -> anyhow::Result<()> {
        let is_requested = self.is_requested.load(Ordering::SeqCst);
        anyhow::ensure!(!is_requested, "stopped on request; the build is as it was");
        Ok(())
    }
}

/// As it is under `nohup`.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
