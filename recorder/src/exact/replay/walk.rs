//! Follows a thread's calls through its log, and charges each run to its path.
//!
//! A return that matches the last call is the usual case. After any other, and after a jump that
//! changes the stack, the stack pointer tells which frame control has come back to.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use super::event::{Ending, Event};
use super::frames::{DEEPEST_SCHEDULER, Frame, Pending, Position, SMALLEST_STACK, frame_holding};
use super::lock;
use super::runs::Run;
use super::tally::Transfers;
use super::tree::{CUT, OUTSIDE, ROOT, Step, Tree};
use crate::exact::code::LONGEST_INSTRUCTION;
use crate::exact::{Place, Role};

/// A jump with less than this on the stack stays on that stack, unless it leads to a suspended call
/// or starts a function.
const LARGEST_HANDED_FRAME: u32 = 4 << 10;

/// Every `Option` here is `None` if the log names a run that there is not.
pub struct Walk<'a> {
    pub position: &'a mut Position,
    pub transfers: &'a mut Transfers,
    pub tree: &'a Mutex<Tree>,
    /// By node.
    pub costs: &'a mut Vec<u64>,
}

impl Walk<'_> {
    pub fn follow(&mut self, words: &[AtomicU32], executions: &mut [u64]) -> Option<()> {
        self.make_room_for_nodes();
        self.arrive(words)?;
        let mut rest = words;
        loop {
            let weight = u64::from(self.position.is_in_scope());
            let event = if weight == 0 {
                self.follow_usual::<0>(&mut rest, executions)?
            } else {
                self.follow_usual::<1>(&mut rest, executions)?
            };
            let stack_pointer = match event.ending() {
                Ending::Plain => return Some(()),
                Ending::Repeat => {
                    let further = self.transfers.count_repetitions(event, &mut rest, weight)?;
                    self.costs[self.position.node as usize] += further;
                    continue;
                }
                Ending::Jump => 0,
                _ => Event::read(rest.split_off_first()?).word(),
            };
            match rest.first() {
                Some(next) => self.transfer(event, stack_pointer, Event::read(next))?,
                None => self.position.pending = Some(Pending::Transfer(event, stack_pointer)),
            }
        }
    }

    /// Completes what was pending when the last words ended.
    fn arrive(&mut self, words: &[AtomicU32]) -> Option<()> {
        let Some(next) = words.first().map(Event::read) else {
            return Some(());
        };
        match self.position.pending.take() {
            Some(Pending::Transfer(event, stack_pointer)) => {
                self.transfer(event, stack_pointer, next)?
            }
            Some(Pending::Entry) => {
                self.start_path(next, ROOT)?;
                self.count_entry(next);
            }
            Some(Pending::Thread) => self.start_path(next, ROOT)?,
            Some(Pending::Resumption(stack_pointer)) => self.leave_handler(stack_pointer, next)?,
            None => {}
        }
        Some(())
    }

    #[inline(always)]
    fn transfer(&mut self, event: Event, stack_pointer: u32, next: Event) -> Option<()> {
        let weight = u64::from(self.position.is_in_scope());
        match event.ending() {
            Ending::Call => self.call(event, stack_pointer, next, 0),
            Ending::Return => self.return_to(stack_pointer.wrapping_add(8), next),
            Ending::IndirectCall => {
                self.transfers.count_indirect(event, next, weight)?;
                self.call(event, stack_pointer, next, next.run() as u32)
            }
            Ending::IndirectJump if self.transfers.count_indirect(event, next, weight)? => Some(()),
            Ending::IndirectJump => self.jump_indirectly(event, stack_pointer, next),
            _ => self.step(event, next, Step::Jump, 0),
        }
    }

    #[inline(always)]
    fn call(&mut self, call: Event, stack_pointer: u32, next: Event, target: u32) -> Option<()> {
        let node = self.position.node;
        self.position.frames.push(Frame {
            stack_pointer,
            node,
            call,
        });
        self.step(call, next, Step::Call, target)
    }

    #[inline(always)]
    fn return_to(&mut self, stack_pointer: u32, next: Event) -> Option<()> {
        let last = self.position.frames.last().copied();
        match last.filter(|last| {
            last.stack_pointer == stack_pointer && self.follows_call(last.call, next)
        }) {
            Some(frame) => {
                self.position
                    .frames
                    .set_depth(self.position.frames.len() - 1);
                self.position.node = frame.node;
            }
            None if self.resume(stack_pointer, next)? => {}
            None => self.switch_to_unknown_stack(stack_pointer, next)?,
        }
        Some(())
    }

    fn jump_indirectly(&mut self, jump: Event, stack_pointer: u32, next: Event) -> Option<()> {
        // A retpoline has made a call of its own, and taken the return address off.
        let frames = &mut self.position.frames;
        if let Some(frame) = frames.pop_if(|frame| frame.is_left_by(stack_pointer, jump)) {
            self.position.node = frame.node;
        }

        let last = self.position.frames.last();
        let depth = last.map_or(u32::MAX, |last| {
            last.stack_pointer.wrapping_sub(stack_pointer)
        });
        let target = tail_call_variant(next);
        if depth == 8 {
            return self.step(jump, next, Step::IndirectJump, target);
        }
        if !(8..SMALLEST_STACK).contains(&depth) {
            if self.resume(stack_pointer, next)? {
                return Some(());
            }
            if depth > LARGEST_HANDED_FRAME || self.is_start_of_function(next)? {
                return self.switch_to_unknown_stack(stack_pointer, next);
            }
        }
        self.step(jump, next, Step::HandOver, target + 1)
    }

    #[inline(always)]
    fn step(&mut self, event: Event, next: Event, step: Step, variant: u32) -> Option<()> {
        let from = self.position.node;
        let key = step_key(event, variant);
        self.position.node = match self.transfers.steps.lookup().get(from, key) {
            Some(node) => node,
            None => self.step_in_tree(key, event, next, step)?,
        };
        Some(())
    }

    #[cold]
    fn step_in_tree(&mut self, key: u64, event: Event, next: Event, step: Step) -> Option<u32> {
        let site = self.run(event)?.last_place();
        let from = self.position.node;
        self.move_in_tree(from, site, next, step)?;
        if from == OUTSIDE && self.position.is_in_scope() {
            self.count_entry(next);
        } else {
            self.transfers.steps.insert(from, key, self.position.node);
        }
        Some(self.position.node)
    }

    fn move_in_tree(&mut self, from: u32, site: Place, next: Event, step: Step) -> Option<()> {
        let function = self.transfers.table.function_of(&self.run(next)?);
        self.position.node = lock(self.tree).step(from, site, function, step);
        self.make_room_for_nodes();
        Some(())
    }

    fn start_path(&mut self, next: Event, root: u32) -> Option<()> {
        let from = if self.position.is_in_scope() {
            root
        } else {
            OUTSIDE
        };
        self.move_in_tree(from, Place::NOWHERE, next, Step::Call)
    }

    fn count_entry(&mut self, run: Event) {
        if self.position.is_in_scope() {
            self.transfers.count_entry(run);
        }
    }

    /// Goes back to a call of this stack or of a suspended one. Returns whether there is one.
    #[cold]
    fn resume(&mut self, stack_pointer: u32, next: Event) -> Option<bool> {
        let function = self.transfers.table.function_of(&self.run(next)?);
        let shared_tree = self.tree;
        let tree = lock(shared_tree);
        let fits = |frame: &Frame| tree.can_resume(frame.node, function);

        let mut found = frame_holding(&self.position.frames, stack_pointer, fits);
        if found.is_none() {
            let taken = lock(&self.position.suspended).take(stack_pointer, fits);
            if let Some(frames) = taken {
                self.suspend();
                found = Some(frames.len() - 1);
                self.position.frames = frames;
            }
        }
        drop(tree);
        let Some(position) = found else {
            return Some(false);
        };
        self.go_back_to(position, next)?;
        Some(true)
    }

    fn go_back_to(&mut self, frame: usize, next: Event) -> Option<()> {
        let node = self.position.frames[frame].node;
        self.position.frames.set_depth(frame);
        self.move_in_tree(node, Place::NOWHERE, next, Step::Jump)
    }

    #[cold]
    fn switch_to_unknown_stack(&mut self, stack_pointer: u32, next: Event) -> Option<()> {
        if let Some(position) = self.call_that_moved_stack(next) {
            let frames = &mut self.position.frames[..=position];
            let distance = stack_pointer.wrapping_sub(frames[position].stack_pointer);
            for frame in frames {
                frame.stack_pointer = frame.stack_pointer.wrapping_add(distance);
            }
            return self.go_back_to(position, next);
        }
        self.suspend();
        let root = if self.is_start_of_function(next)? {
            ROOT
        } else {
            CUT
        };
        self.start_path(next, root)
    }

    fn call_that_moved_stack(&self, next: Event) -> Option<usize> {
        let frames = &self.position.frames;
        let mut recent = (1..frames.len()).rev().take(DEEPEST_SCHEDULER);
        let callee = recent.find(|callee| self.follows_call(frames[callee - 1].call, next))?;
        (lock(self.tree).role_of(frames[callee].node) == Role::MovesStack).then_some(callee - 1)
    }

    fn suspend(&mut self) {
        lock(&self.position.suspended).add(&self.position.frames);
        self.position.frames.set_depth(0);
    }

    /// The handler may have changed the context. Go's makes it look like a call.
    fn leave_handler(&mut self, stack_pointer: u32, next: Event) -> Option<()> {
        let frames = &self.position.frames;
        let interrupted = frames.iter().rposition(|frame| frame.call == Frame::SIGNAL);
        match interrupted.map(|position| (position, frames[position])) {
            Some((position, frame)) if frame.stack_pointer == stack_pointer => {
                self.go_back_to(position, next)?
            }
            Some((position, frame))
                if frame.stack_pointer == stack_pointer.wrapping_add(8)
                    && self.is_start_of_function(next)? =>
            {
                self.position.frames.set_depth(position + 1);
                self.position.frames[position].call = Event::default();
                self.position.node = frame.node;
                self.start_path(next, ROOT)?;
                self.count_entry(next);
            }
            _ if self.resume(stack_pointer, next)? => {}
            _ => self.switch_to_unknown_stack(stack_pointer, next)?,
        }
        Some(())
    }

    fn follows_call(&self, call: Event, next: Event) -> bool {
        let (Some(call), Some(next)) = (self.run(call), self.run(next)) else {
            return false;
        };
        let site = call.last_place();
        (site.after(1)..=site.after(LONGEST_INSTRUCTION)).contains(&next.start)
    }

    fn is_start_of_function(&self, event: Event) -> Option<bool> {
        let run = self.run(event)?;
        Some(self.transfers.table.function_of(&run).entry == run.start)
    }

    fn run(&self, event: Event) -> Option<Run> {
        self.transfers.table.runs.get(event.run()).copied()
    }

    /// Other lanes add nodes too, and a resumed stack may hold those.
    fn make_room_for_nodes(&mut self) {
        self.costs.resize(lock(self.tree).len(), 0);
    }
}

/// That of an indirect jump to a run, with nothing on the stack. One more is that of any other.
#[inline(always)]
pub(super) fn tail_call_variant(target: Event) -> u32 {
    target.run() as u32 * 2
}

/// `variant` tells apart the steps that one run can make from one node.
#[inline(always)]
pub(super) fn step_key(event: Event, variant: u32) -> u64 {
    u64::from(variant) << 32 | u64::from(event.word())
}
