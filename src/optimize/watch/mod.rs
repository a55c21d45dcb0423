//! Runs a command under ptrace, to see the programs that it starts and the files that it changes.
//!
//! A [`Watcher`] hears of each before it happens. It may change a program's arguments, and what a
//! process learns of a file's date. Unlike a wrapper on `$PATH`, this also reaches a compiler that
//! is called by its full path.

mod calls;
mod filter;
mod process;
mod program;

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::SystemTime;

use anyhow::{Context, Result};
use dynoscope_recorder::trace::{Resume, Stop, Task, spawn};

use self::calls::{FileCall, StatusBuffer};
use self::process::skip_program;
pub use self::program::Program;

const NOT_ALLOWED: &str = "cannot follow the build's processes with ptrace; run outside a \
    debugger, with kernel.yama.ptrace_scope at most 1 (in a container, --cap-add SYS_PTRACE)";

pub trait Watcher: Send {
    /// What is known of a process. Its children start with the same.
    type Role: Clone + Default;

    fn on_start(&mut self, role: &mut Self::Role, program: &mut Program) -> Result<Start>;

    fn on_change(&mut self, role: &Self::Role, change: &Change) -> Result<()>;

    /// The process asks for the status of the file that `path` leads to.
    fn on_status(&mut self, _role: &Self::Role, _path: &Path) -> Option<Disguise> {
        None
    }

    fn on_failure(&mut self, _role: &Self::Role) {}
}

pub enum Start {
    Unchanged,
    /// With the arguments and the environment as the watcher left them.
    Edited,
    /// The program prints this and succeeds, without running.
    Skipped(Vec<u8>),
}

/// Paths are absolute, and only their last part can be a link.
pub enum Change {
    /// It is made, written, removed, or gets other permissions or dates.
    Entry(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
}

pub enum Disguise {
    Missing,
    ModifiedAt(SystemTime),
}

/// Whatever the command leaves running is killed, since it could not go on without its watcher.
pub fn run(mut command: Command, watcher: &mut impl Watcher) -> Result<ExitStatus> {
    filter::apply_to(&mut command);
    // On a thread of its own, it waits for no other child of this process.
    thread::scope(|scope| {
        let follow = scope.spawn(|| {
            let child = spawn(command, &[Stop::Filtered]).context(NOT_ALLOWED)?;
            Tracer::new(Task::new(child.id()), watcher).follow()
        });
        follow
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Tracer<'a, W: Watcher> {
    root: Task,
    watcher: &'a mut W,
    /// Each process and thread. `None` for one whose parent has not yet told of it.
    roles: HashMap<Task, Option<W::Role>>,
    /// Those that are in a system call whose result is to be changed.
    disguises: HashMap<Task, (StatusBuffer, Disguise)>,
}

impl<'a, W: Watcher> Tracer<'a, W> {
    fn new(root: Task, watcher: &'a mut W) -> Self {
        Self {
            root,
            watcher,
            roles: HashMap::from([(root, Some(W::Role::default()))]),
            disguises: HashMap::new(),
        }
    }

    fn follow(mut self) -> Result<ExitStatus> {
        let outcome = self.follow_until_root_ends();
        for process in self.roles.keys() {
            process.kill();
        }
        while let Ok((process, stop)) = Task::wait_for_any() {
            if !matches!(stop, Stop::Ended(_)) {
                process.kill();
            }
        }
        outcome
    }

    fn follow_until_root_ends(&mut self) -> Result<ExitStatus> {
        self.handle(self.root, Stop::Exec)?;

        loop {
            let (process, stop) = Task::wait_for_any()?;
            let Stop::Ended(status) = stop else {
                self.handle(process, stop)?;
                continue;
            };
            if let Some(Some(role)) = self.roles.remove(&process)
                && status != 0
            {
                self.watcher.on_failure(&role);
            }
            if process == self.root {
                return Ok(ExitStatus::from_raw(status));
            }
        }
    }

    /// A process can be killed at any time, so one that cannot be read is passed over.
    fn handle(&mut self, process: Task, stop: Stop) -> Result<()> {
        let Some(role) = self.roles.entry(process).or_default() else {
            return Ok(());
        };
        match stop {
            Stop::Spawned => {
                let role = role.clone();
                if let Ok(child) = process.event_subject()
                    && let Some(None) = self.roles.insert(child, Some(role))
                {
                    resume(child, Resume::Freely, 0);
                }
            }
            Stop::Exec => {
                start_program(process, role, self.watcher)?;
                // A thread that calls exec takes over its process's number.
                if let Ok(former) = process.event_subject()
                    && former != process
                {
                    self.roles.remove(&former);
                }
            }
            Stop::Filtered => match FileCall::read(process) {
                Some(FileCall::Change(change)) => self.watcher.on_change(role, &change)?,
                Some(FileCall::Status(path, buffer)) => {
                    if let Some(disguise) = self.watcher.on_status(role, &path) {
                        self.disguises.insert(process, (buffer, disguise));
                        resume(process, Resume::UntilSystemCall, 0);
                        return Ok(());
                    }
                }
                None => {}
            },
            Stop::SystemCall => {
                if let Some((buffer, disguise)) = self.disguises.remove(&process) {
                    buffer.disguise(process, &disguise).ok();
                }
            }
            Stop::Signal(signal) => {
                resume(process, Resume::Freely, signal);
                return Ok(());
            }
            // Ctrl-Z stops the watcher too, which holds the build up.
            Stop::JobStopped | Stop::Interrupted | Stop::Exiting | Stop::Ended(_) => {}
        }
        resume(process, Resume::Freely, 0);
        Ok(())
    }
}

/// One that was killed meanwhile says so at its next stop.
fn resume(process: Task, how: Resume, signal: i32) {
    process.resume(how, signal).ok();
}

fn start_program<W: Watcher>(process: Task, role: &mut W::Role, watcher: &mut W) -> Result<()> {
    let Ok(mut program) = Program::read(process) else {
        return Ok(());
    };
    let outcome: io::Result<()> = match watcher.on_start(role, &mut program)? {
        Start::Unchanged => Ok(()),
        Start::Edited => program.write(process),
        Start::Skipped(output) => skip_program(process, output),
    };
    outcome.with_context(|| format!("cannot change how {} starts", program.path.display()))
}
