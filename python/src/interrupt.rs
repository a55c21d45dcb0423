//! Runs the engine on another thread, so that Python's own can see Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{panic, process, thread};

use dynoscope::Error;
use dynoscope_systems::run::Progress;
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;

use crate::error::exception;

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// That of a main thread, on which the command does the same work.
const STACK_BYTES: usize = 8 << 20;

/// Returns what `work` does, or at once the exception of a signal handler. The work is then left
/// to stop by itself, at the start of its next phase.
pub fn run_interruptibly<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(Progress) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let stop_if_abandoned = {
        let is_abandoned = is_abandoned.clone();
        move |_phase| {
            if is_abandoned.load(Ordering::Relaxed) {
                // Unlike a panic, this prints nothing.
                panic::resume_unwind(Box::new(()));
            }
        }
    };

    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || sender.send(on_live_threads(|| work(&stop_if_abandoned))))?;

    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(outcome) => return outcome.map_err(exception),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(exception("dynoscope panicked; please report this bug"));
                }
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                    .inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?,
            }
        }
    })
}

/// A fork, as `multiprocessing` makes, inherits the global pool without its threads. Work there
/// gets one thread of its own.
pub fn on_live_threads<T: Send>(
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    static OWNER_OF_GLOBAL_POOL: OnceLock<u32> = OnceLock::new();
    if *OWNER_OF_GLOBAL_POOL.get_or_init(process::id) == process::id() {
        return work();
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(1)
        .stack_size(STACK_BYTES)
        .build();
    pool.map_err(Error::new)?.install(work)
}
