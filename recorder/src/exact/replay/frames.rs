//! Where a thread is on its call path, and the stacks that coroutines have left for now.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::event::Event;
use super::lock;
use super::tree::{OUTSIDE, ROOT};

/// Stack pointers that lie further apart than this are taken to be of different stacks.
const LARGEST_FRAME: u32 = 1 << 20;
/// No coroutine has less.
pub const SMALLEST_STACK: u32 = 1 << 10;
const RUNS_PER_LABEL: usize = 32;
const MOST_SUSPENDED_STACKS: usize = 100_000;
/// A scheduler that runs on a stack of its own makes no more calls than this, before it switches.
pub const DEEPEST_SCHEDULER: usize = 64;

/// A call that has not returned. Stack pointers are their low halves.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// As it was before the call, and will be after.
    pub stack_pointer: u32,
    /// The caller's.
    pub node: u32,
    /// The run that made the call, or [`Frame::SIGNAL`].
    pub call: Event,
}

/// A stack that can lend out its spare room.
#[derive(Clone, Default)]
pub struct Frames {
    room: Vec<Frame>,
    depth: usize,
}

/// A transfer whose target the next word of the log tells.
#[derive(Clone, Copy)]
pub enum Pending {
    /// With the stack pointer.
    Transfer(Event, u32),
    /// A program or a signal handler starts.
    Entry,
    Thread,
    /// A signal handler has returned, and left this stack pointer.
    Resumption(u32),
}

#[derive(Clone)]
pub struct Position {
    pub(super) node: u32,
    pub(super) frames: Frames,
    pub(super) pending: Option<Pending>,
    /// Any thread of a process may resume them.
    pub(super) suspended: Arc<Mutex<SuspendedStacks>>,
}

/// By the stack pointer of each frame that they may go on from.
#[derive(Clone, Default)]
pub struct SuspendedStacks(BTreeMap<u32, Arc<[Frame]>>);

impl Frame {
    pub const SIGNAL: Event = Event(u32::MAX);

    /// Whether control is back just after its call. The runs from there are numbered next.
    #[inline(always)]
    pub fn is_left_by(&self, stack_pointer: u32, run: Event) -> bool {
        self.stack_pointer == stack_pointer
            && run.run().wrapping_sub(self.call.run()) <= RUNS_PER_LABEL
    }
}

impl Frames {
    pub fn with_room(&mut self) -> (&mut [Frame], usize) {
        (&mut self.room, self.depth)
    }

    pub fn set_depth(&mut self, depth: usize) {
        self.depth = depth;
    }

    pub fn push(&mut self, frame: Frame) {
        if self.depth == self.room.len() {
            self.room.push(frame);
        }
        self.room[self.depth] = frame;
        self.depth += 1;
    }

    pub fn pop_if(&mut self, condition: impl Fn(&Frame) -> bool) -> Option<Frame> {
        let frame = self.last().copied().filter(condition)?;
        self.depth -= 1;
        Some(frame)
    }
}

impl Deref for Frames {
    type Target = [Frame];

    fn deref(&self) -> &[Frame] {
        &self.room[..self.depth]
    }
}

impl DerefMut for Frames {
    fn deref_mut(&mut self) -> &mut [Frame] {
        &mut self.room[..self.depth]
    }
}

impl Position {
    pub fn at_start(is_in_scope: bool) -> Self {
        Self {
            node: if is_in_scope { ROOT } else { OUTSIDE },
            frames: Frames::default(),
            pending: Some(Pending::Entry),
            suspended: Arc::default(),
        }
    }

    pub fn is_in_scope(&self) -> bool {
        self.node != OUTSIDE
    }

    /// That of a child with a stack of its own.
    pub fn of_thread(&self) -> Self {
        Self {
            pending: Some(Pending::Thread),
            suspended: self.suspended.clone(),
            ..Self::at_start(self.is_in_scope())
        }
    }

    /// That of a child that goes on from the same calls.
    pub fn of_fork(&self) -> Self {
        Self {
            suspended: Arc::new(Mutex::new(lock(&self.suspended).clone())),
            ..self.clone()
        }
    }

    /// A handler's paths start with it, since it has nothing to do with what it interrupted.
    pub fn enter_handler(&mut self, interrupted_stack: u64, handler_stack: u64) {
        let root = self.node.min(ROOT);
        self.frames.push(Frame {
            stack_pointer: interrupted_stack as u32,
            node: self.node,
            call: Frame::SIGNAL,
        });
        self.frames.push(Frame {
            stack_pointer: (handler_stack as u32).wrapping_add(8),
            node: root,
            call: Frame::SIGNAL,
        });
        self.node = root;
        self.pending = Some(Pending::Entry);
    }

    pub fn leave_handler(&mut self, stack_pointer: u64) {
        self.pending = Some(Pending::Resumption(stack_pointer as u32));
    }
}

/// The last frame whose caller the stack pointer lies in.
pub fn frame_holding(
    frames: &[Frame],
    stack_pointer: u32,
    fits: impl Fn(&Frame) -> bool,
) -> Option<usize> {
    (0..frames.len()).rev().find(|position| {
        let start = frames[*position].stack_pointer;
        let above = position
            .checked_sub(1)
            .map(|caller| frames[caller].stack_pointer.wrapping_sub(start));
        let size = above
            .filter(|size| *size <= LARGEST_FRAME)
            .unwrap_or(SMALLEST_STACK);
        stack_pointer.wrapping_sub(start) < size.max(1) && fits(&frames[*position])
    })
}

impl SuspendedStacks {
    /// A stack goes on from its last frame, or from one that called a scheduler on another stack.
    pub fn add(&mut self, frames: &[Frame]) {
        let shared: Arc<[Frame]> = frames.into();
        let pairs = frames.windows(2).rev().take(DEEPEST_SCHEDULER);
        let before_switches = pairs.filter(|pair| {
            pair[0].stack_pointer.wrapping_sub(pair[1].stack_pointer) >= SMALLEST_STACK
        });
        for frame in before_switches.map(|pair| &pair[0]).chain(frames.last()) {
            if self.0.len() == MOST_SUSPENDED_STACKS {
                self.0.pop_first();
            }
            self.0.insert(frame.stack_pointer, shared.clone());
        }
    }

    /// The frames of the stack that the pointer lies in, as far as the one that it lies in.
    pub fn take(&mut self, stack_pointer: u32, fits: impl Fn(&Frame) -> bool) -> Option<Frames> {
        let (&key, frames) = self.0.range(..=stack_pointer).next_back()?;
        let depth = frame_holding(frames, stack_pointer, fits)? + 1;
        let room = frames[..depth].to_vec();
        self.0.remove(&key);
        Some(Frames { room, depth })
    }
}
