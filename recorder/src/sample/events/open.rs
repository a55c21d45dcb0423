//! Opens the events of a request on every CPU, with the largest buffers that we may lock.
//!
//! The buffers belong to events of our own thread, whose samples are dropped. A program that the thread starts
//! inherits those, and its exec turns them on. The threads of a running process get events that
//! write to the same buffers.

use std::io;
use std::os::fd::AsRawFd;

use perf_event::{Builder, Counter, Sampler};

use super::cpus::Cpu;
use super::request::{self, Request};
use crate::sample::watch::process_tree;

const LARGEST_BUFFER: usize = 4 << 20;
const SMALLEST_BUFFER: usize = 64 << 10;
/// Beyond this for each CPU, all buffers together are kept within [`ALL_BUFFERS`].
const USUAL_BUFFER: usize = 1 << 20;
const ALL_BUFFERS: usize = 64 << 20;
/// A buffer holds at least this many copies of a stack, and changes get one such part.
const PARTS_OF_BUFFER: usize = 16;
/// A record's size has 16 bits.
const LARGEST_STACK_COPY: usize = 65_528;
/// A thread that starts while events are being opened may be missed, so they are opened again.
const ATTEMPTS_TO_ATTACH: usize = 4;

pub struct Buffer {
    builder: Builder<'static>,
    pub ring: Sampler,
    /// The events of a running process's threads.
    attached: Vec<Counter>,
}

pub struct OpenEvents {
    pub samples: Vec<Buffer>,
    pub changes: Vec<Buffer>,
    /// How many samples a buffer holds, if they have stacks.
    pub capacity: usize,
}

impl OpenEvents {
    pub fn new(request: &Request, cpus: &[Cpu], pid: Option<u32>) -> io::Result<Self> {
        let share = 1 << (ALL_BUFFERS / cpus.len()).ilog2();
        let mut size = share.clamp(USUAL_BUFFER, LARGEST_BUFFER);
        if !request.keeps_stacks {
            size = USUAL_BUFFER;
        }
        let mut events = loop {
            match Self::with_size(request, cpus, size)? {
                Ok(events) => break events,
                Err(error) if size == SMALLEST_BUFFER => return Err(error),
                Err(_) => size /= 2,
            }
        };
        if let Some(pid) = pid {
            events.attach(pid)?;
        }
        Ok(events)
    }

    /// The inner error is that the buffers are too large.
    fn with_size(request: &Request, cpus: &[Cpu], size: usize) -> io::Result<io::Result<Self>> {
        let part = size / PARTS_OF_BUFFER;
        let stack_size = part.min(LARGEST_STACK_COPY);
        let has_build_ids = request::changes(true).build().is_ok();
        let mut events = Self {
            samples: Vec::new(),
            changes: Vec::new(),
            capacity: size / stack_size,
        };
        for cpu in cpus {
            let core_type = if request.event.is_generic() {
                cpu.core_type
            } else {
                0
            };
            let samples = request.samples(stack_size as u32, core_type);
            let changes = request::changes(has_build_ids);
            for (mut builder, size, buffers) in [
                (samples, size, &mut events.samples),
                (changes, part.max(SMALLEST_BUFFER), &mut events.changes),
            ] {
                builder.one_cpu(cpu.number).enable_on_exec(true);
                match builder.build()?.sampled(size) {
                    Ok(ring) => buffers.push(Buffer {
                        builder,
                        ring,
                        attached: Vec::new(),
                    }),
                    Err(error) => return Ok(Err(error)),
                }
            }
        }
        Ok(Ok(events))
    }

    fn attach(&mut self, pid: u32) -> io::Result<()> {
        for _ in 0..ATTEMPTS_TO_ATTACH {
            self.buffers().for_each(|buffer| buffer.attached.clear());
            let tree = process_tree([pid]);
            for (process, threads) in &tree {
                for thread in threads {
                    match self.attach_thread(*thread) {
                        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                        // A child may belong to another user.
                        Err(error) if *process == pid => return Err(error),
                        _ => {}
                    }
                }
            }
            if process_tree([pid]) == tree {
                break;
            }
        }
        self.buffers()
            .flat_map(|buffer| &mut buffer.attached)
            .try_for_each(Counter::enable)
    }

    /// An event passes this on to those that were inherited from it.
    pub fn switch_samples(&mut self, is_on: bool) {
        let switch = if is_on {
            Counter::enable
        } else {
            Counter::disable
        };
        for buffer in &mut self.samples {
            let own = buffer
                .attached
                .is_empty()
                .then(|| buffer.ring.as_counter_mut());
            // One whose thread has ended may refuse.
            own.into_iter()
                .chain(&mut buffer.attached)
                .for_each(|counter| _ = switch(counter));
        }
    }

    fn buffers(&mut self) -> impl Iterator<Item = &mut Buffer> {
        self.changes.iter_mut().chain(&mut self.samples)
    }

    fn attach_thread(&mut self, thread: u32) -> io::Result<()> {
        for buffer in self.buffers() {
            let builder = buffer.builder.enable_on_exec(false);
            let counter = builder.observe_pid(thread as i32).build()?;
            redirect(&counter, &buffer.ring)?;
            buffer.attached.push(counter);
        }
        Ok(())
    }
}

#[expect(unsafe_code, reason = "the crate lacks this request")]
fn redirect(counter: &Counter, ring: &Sampler) -> io::Result<()> {
    const SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);

    // SAFETY: the request takes a descriptor, and no pointer.
    let result = unsafe { libc::ioctl(counter.as_raw_fd(), SET_OUTPUT, ring.as_raw_fd()) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
