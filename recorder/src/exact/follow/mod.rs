//! Answers the stops of every thread of the command.

mod calls;
mod children;
mod program;
mod signals;
mod space;
mod thread;
mod waiting;
mod watched;

use std::collections::VecDeque;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use fastrand::Rng;
use rustc_hash::FxHashMap;

use self::thread::CountedThread;
use self::waiting::Waiter;
use super::code::Objects;
use super::error::{Failure, Outcome};
use super::replay::Replayer;
use super::{Error, Host, Notice, Options, Recorded};
use crate::trace::{self, Resume, Stop, Task};

/// What all threads share.
struct Session<'a> {
    options: Options,
    objects: Objects<'a>,
    replayer: Replayer,
    /// Stops that came while one thread alone was waited for.
    postponed: VecDeque<(Task, Stop)>,
    lost_threads: usize,
}

struct Thread {
    /// The leader of its process.
    process: Task,
    /// `None` while it runs its own code.
    counted: Option<CountedThread>,
    /// What it gets in place of the kernel's random bytes. A child's follows from its parent's.
    randomness: Rng,
    /// Whether it was in the scope when it last ran counted.
    is_in_scope: bool,
}

struct Tracer<'a> {
    session: Session<'a>,
    root: Task,
    threads: FxHashMap<Task, Thread>,
    /// The first stops of children that their parents have not yet told of.
    unclaimed: FxHashMap<Task, Stop>,
    /// Known here only if the root died with no last stop.
    root_status: Option<ExitStatus>,
    /// Each thread is let go at its next stop.
    is_letting_go: bool,
    error: Option<Error>,
}

/// How a thread goes on, and the signal that it gets.
#[derive(Clone, Copy)]
struct Next(Resume, i32);

pub fn run(command: Command, options: Options, host: &mut dyn Host) -> Result<Recorded, Error> {
    let mut child = trace::spawn(command, &[Stop::Exiting])?;
    let _descriptors = crate::trace::RaisedFileLimit::new();
    let mut tracer = Tracer::new(Task::new(child.id()), options, host);
    let abandoned_threads = tracer.follow()?;

    let status = match tracer.root_status {
        Some(status) => status,
        None => child.wait()?,
    };
    if let Some(error) = tracer.error {
        return Err(error);
    }
    let mut counts = tracer.session.replayer.finish();
    counts.objects = tracer.session.objects.all;
    Ok(Recorded {
        status,
        counts,
        abandoned_threads,
        lost_threads: tracer.session.lost_threads,
    })
}

impl<'a> Tracer<'a> {
    fn new(root: Task, options: Options, host: &'a mut dyn Host) -> Self {
        let first_thread = Thread {
            process: root,
            counted: None,
            randomness: Rng::with_seed(0),
            is_in_scope: !options.is_scoped,
        };
        Self {
            session: Session {
                options,
                objects: Objects::new(host),
                replayer: Replayer::new(options),
                postponed: VecDeque::from([(root, Stop::Exec)]),
                lost_threads: 0,
            },
            root,
            threads: FxHashMap::from_iter([(root, first_thread)]),
            unclaimed: FxHashMap::default(),
            root_status: None,
            is_letting_go: false,
            error: None,
        }
    }

    /// Returns how many counted threads were let go before they ended.
    fn follow(&mut self) -> Result<usize, Error> {
        let mut waiter = Waiter::default();
        let mut abandoned = 0;
        while !self.threads.is_empty() {
            let event = match self.session.postponed.pop_front() {
                Some(event) => Some(event),
                None if self.is_letting_go || self.is_command_running() => Some(waiter.wait()?),
                None if self.should_stop_waiting(&mut waiter) => {
                    abandoned = self.counted_threads().count();
                    self.let_all_go();
                    None
                }
                None => waiter.poll()?,
            };
            if let Some((task, stop)) = event {
                self.answer(task, stop);
            }
        }
        Ok(abandoned)
    }

    fn is_command_running(&self) -> bool {
        self.threads.contains_key(&self.root)
            || self
                .threads
                .values()
                .any(|thread| thread.process == self.root)
    }

    fn counted_threads(&self) -> impl Iterator<Item = Task> {
        let counted = self
            .threads
            .iter()
            .filter(|(_, thread)| thread.counted.is_some());
        counted.map(|(task, _)| *task)
    }

    /// For processes that outlive the command.
    fn should_stop_waiting(&mut self, waiter: &mut Waiter) -> bool {
        if self.counted_threads().next().is_none() {
            return true;
        }
        if !waiter.has_lingered() {
            return false;
        }
        if self.session.objects.host.has_given_up() {
            return true;
        }
        if waiter.should_announce() {
            let programs = self
                .counted_threads()
                .filter_map(|task| fs::read_link(task.file("exe")).ok());
            let notice = Notice::Outlived(programs.collect());
            self.session.objects.host.notify(notice);
        }
        false
    }

    fn answer(&mut self, task: Task, stop: Stop) {
        if stop == Stop::Exec {
            self.take_over_process(task);
        }
        if !self.threads.contains_key(&task) {
            return self.keep_for_parent(task, stop);
        }

        let outcome = self
            .next_after(task, stop)
            .and_then(|next| self.resume(task, stop, next));
        let error = match outcome {
            Ok(()) | Err(Failure::Gone) => return,
            Err(Failure::Io(error)) => Error::Io(error),
            Err(Failure::Refused(cause)) => Error::Refused {
                program: fs::read_link(task.file("exe"))
                    .unwrap_or_else(|_| format!("process {}", task.id()).into()),
                cause,
            },
        };
        if self.error.is_none() {
            self.session.objects.host.notify(Notice::LettingGo(&error));
            self.error = Some(error);
        }
        self.let_all_go();
        if self
            .let_go(task, 0)
            .and_then(|next| self.resume(task, stop, next))
            .is_err()
        {
            task.kill();
        }
    }

    fn next_after(&mut self, task: Task, stop: Stop) -> Outcome<Next> {
        match stop {
            Stop::Ended(status) => {
                if task == self.root {
                    self.root_status = Some(ExitStatus::from_raw(status));
                }
                self.stop_counting(task, false)?;
                return Ok(Next(Resume::Untraced, 0));
            }
            Stop::Exiting => {
                self.adopt_unreported_child(task);
                self.stop_counting(task, true)?;
                return Ok(Next(Resume::Untraced, 0));
            }
            Stop::Exec => return self.start_program(task),
            Stop::Spawned => self.adopt_child(task, task.event_subject()?)?,
            Stop::Signal(signal) if signals::survives_only_if_traced(task, signal)? => {
                return self.let_go(task, 0);
            }
            _ => {}
        }
        if self.is_letting_go {
            return self.let_go_at(task, stop);
        }

        let thread = self.threads.get_mut(&task).ok_or(Failure::Gone)?;
        match (&mut thread.counted, stop) {
            (Some(counted), Stop::Signal(signal)) => counted.on_signal(signal, &mut self.session),
            (Some(counted), Stop::SystemCall) => {
                counted.on_system_call(&mut thread.randomness, &mut self.session)
            }
            (Some(counted), Stop::Interrupted | Stop::JobStopped) => {
                counted.on_pause(&mut self.session)
            }
            (Some(counted), _) => Ok(counted.as_before(0)),
            (None, _) => signals::pass_on(task, stop),
        }
    }

    fn resume(&mut self, task: Task, stop: Stop, Next(how, signal): Next) -> Outcome {
        if how == Resume::Untraced {
            let outcome = task.resume(how, signal);
            // A thread that was killed meanwhile stops once more, and is then let go.
            self.threads.remove(&task);
            return Ok(outcome?);
        }
        if stop == Stop::JobStopped {
            if task.resume(Resume::Listening, 0).is_ok() {
                return Ok(());
            }
            // It has left that stop to make a system call for us, and must report it again.
            task.interrupt()?;
        }
        Ok(task.resume(how, signal)?)
    }

    /// A thread that calls exec takes over its process's number.
    fn take_over_process(&mut self, task: Task) {
        if let Ok(former) = task.event_subject()
            && former != task
            && let Some(thread) = self.threads.remove(&former)
        {
            self.stop_counting(task, false).ok();
            self.threads.insert(task, thread);
        }
    }

    /// The registers are those of its last instruction, if it `has_registers`.
    fn stop_counting(&mut self, task: Task, has_registers: bool) -> Outcome {
        if let Some(thread) = self.threads.get_mut(&task)
            && let Some(counted) = thread.counted.take()
        {
            let registers = has_registers.then(|| task.registers().ok()).flatten();
            thread.is_in_scope = counted.finish(registers, &mut self.session)?;
        }
        Ok(())
    }

    fn let_all_go(&mut self) {
        if !std::mem::replace(&mut self.is_letting_go, true) {
            for task in self.threads.keys() {
                task.interrupt().ok();
            }
        }
    }

    fn let_go_at(&mut self, task: Task, stop: Stop) -> Outcome<Next> {
        let Next(_, mut signal) = signals::pass_on(task, stop)?;
        if let Some(counted) = self
            .threads
            .get(&task)
            .and_then(|thread| thread.counted.as_ref())
            && counted.is_about_to_stop()?
        {
            if signal != super::translate::STOP_SIGNAL {
                return Ok(Next(Resume::Freely, signal));
            }
            signal = 0;
        }
        self.let_go(task, signal)
    }

    /// It runs its own code from here on.
    fn let_go(&mut self, task: Task, signal: i32) -> Outcome<Next> {
        let counted = self
            .threads
            .get_mut(&task)
            .and_then(|thread| thread.counted.take());
        if let Some(counted) = counted {
            counted.release(signal, &mut self.session)?;
        }
        Ok(Next(Resume::Untraced, signal))
    }
}
