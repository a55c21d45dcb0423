//! Turns SIGBUS into an error message. The kernel raises it when a mapped input is truncated.

use std::{io, process, thread};

use dynoscope_systems::core::Error;
use dynoscope_systems::core::stamp::require_mapped_files_unchanged;
use signal_hook::consts::SIGBUS;
use signal_hook::iterator::Signals;

use crate::console::Console;

/// The thread that faulted retries its read, and faults again, until the watcher ends the process.
pub fn exit_with_message() -> io::Result<()> {
    remove_standard_handler();
    let mut signals = Signals::new([SIGBUS])?;

    thread::Builder::new().spawn(move || {
        signals.forever().next();
        let error = require_mapped_files_unchanged().err().unwrap_or_else(|| {
            Error::new("an input can no longer be read; check its disk, and try again")
        });
        Console::new(false, false).error(&error.to_string());
        process::exit(1);
    })?;
    Ok(())
}

#[expect(
    unsafe_code,
    reason = "signal-hook would call Rust's own handler too, which lets the second fault kill"
)]
fn remove_standard_handler() {
    // SAFETY: no handler is installed, and Linux reports a stack overflow with SIGSEGV.
    unsafe { libc::signal(SIGBUS, libc::SIG_DFL) };
}
