//! Starts a command that is traced before its first instruction.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command};
use std::thread;

use nix::sys::ptrace::Options;

use super::{Resume, Stop, Task};

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("ptrace is refused here ({0})")]
    NotAllowed(io::Error),
    #[error(transparent)]
    NotStarted(#[from] io::Error),
}

/// The calling thread becomes the tracer. The child is left at its [`Stop::Exec`], which has been
/// waited for. Besides the usual stops, there will be those of `more_stops`.
#[expect(unsafe_code, reason = "the child must wait between fork and exec")]
pub fn spawn(mut command: Command, more_stops: &[Stop]) -> Result<Child, SpawnError> {
    let (mut id_reader, mut id_writer) = io::pipe()?;
    let (mut go_reader, mut go_writer) = io::pipe()?;
    let parents_end = go_writer.as_raw_fd();
    let wait_for_tracer = move || {
        // SAFETY: this is the child's own copy. Without it, the read fails if the parent dies.
        unsafe { libc::close(parents_end) };
        id_writer.write_all(&process::id().to_ne_bytes())?;
        go_reader.read_exact(&mut [0])
    };
    // SAFETY: the closure only makes system calls that are safe after a fork.
    unsafe { command.pre_exec(wait_for_tracer) };

    // `spawn` returns only after the exec.
    let starter = thread::Builder::new().spawn(move || command.spawn())?;
    let mut id = [0; 4];
    let mut seized = Ok(());
    if id_reader.read_exact(&mut id).is_ok() {
        let task = Task::new(u32::from_ne_bytes(id));
        seized = task.seize();
        if seized.is_ok() {
            go_writer.write_all(&[0])?;
            run_to_exec(task, more_stops)?;
        }
    }
    drop(go_writer);

    let child = starter.join().expect("spawning does not panic");
    seized.map_err(SpawnError::NotAllowed)?;
    Ok(child?)
}

fn options_for(stops: &[Stop]) -> Options {
    let mut options = Options::empty();
    options.set(Options::PTRACE_O_TRACEEXIT, stops.contains(&Stop::Exiting));
    options.set(
        Options::PTRACE_O_TRACESECCOMP,
        stops.contains(&Stop::Filtered),
    );
    options
}

/// If the exec fails, `Command::spawn` waits for the child, and would take any stop for its end. So
/// there is none at the exit yet, and the end is left for it.
fn run_to_exec(task: Task, more_stops: &[Stop]) -> io::Result<()> {
    while task.stops_before_it_ends() {
        match task.wait()? {
            Stop::Exec => return task.set_options(options_for(more_stops)),
            Stop::Signal(signal) => task.resume(Resume::Freely, signal)?,
            _ => task.resume(Resume::Freely, 0)?,
        }
    }
    Ok(())
}
