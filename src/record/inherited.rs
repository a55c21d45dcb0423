//! Passes on to a program what dynoscope was started with, though Rust and we change it.
//!
//! Rust's runtime ignores SIGPIPE, and opens `/dev/null` for a closed standard stream.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::{mem, ptr};

static AT_START: OnceLock<Inherited> = OnceLock::new();

struct Inherited {
    ignored_signals: Vec<i32>,
    closed_streams: Vec<i32>,
}

/// It must run before `main`.
#[expect(unsafe_code, reason = "only libc can tell")]
pub extern "C" fn note_inheritance() {
    let is_ignored = |signal: &i32| {
        // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
        let action = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(*signal, ptr::null(), &mut action);
            action
        };
        action.sa_sigaction == libc::SIG_IGN
    };
    // SAFETY: it only asks.
    let is_closed = |stream: &i32| unsafe { libc::fcntl(*stream, libc::F_GETFD) } < 0;
    AT_START.get_or_init(|| Inherited {
        ignored_signals: (1..32).filter(is_ignored).collect(),
        closed_streams: (0..3).filter(is_closed).collect(),
    });
    // SAFETY: no handler is installed. While it is ignored, no child's status can be had.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

pub fn was_ignored(signal: i32) -> bool {
    let inherited = AT_START.get();
    inherited.is_some_and(|inherited| inherited.ignored_signals.contains(&signal))
}

#[expect(unsafe_code, reason = "it must happen between fork and exec")]
pub fn pass_on(command: &mut Command) {
    let Some(inherited) = AT_START.get() else {
        return;
    };
    let restore = || {
        for signal in &inherited.ignored_signals {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(*signal, libc::SIG_IGN) };
        }
        for stream in &inherited.closed_streams {
            // SAFETY: the child is about to exec, and uses the stream no more.
            unsafe { libc::close(*stream) };
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls that are safe after a fork.
    unsafe { command.pre_exec(restore) };
}
