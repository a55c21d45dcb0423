//! The part of a walk that nearly all words take: calls, returns and jumps like earlier ones.
//!
//! It decides the recorder's speed, so it keeps its state in locals and calls nothing.

use std::sync::atomic::AtomicU32;

use super::event::{Ending, Event};
use super::frames::Frame;
use super::indirect::Reach;
use super::tree::OUTSIDE;
use super::walk::{Walk, step_key, tail_call_variant};

impl Walk<'_> {
    /// Counts and charges runs up to the first whose ending is unusual, and returns that one. At
    /// the end of the words it returns a plain one. `WEIGHT` is 0 outside the scope.
    #[inline(never)]
    pub(super) fn follow_usual<const WEIGHT: u64>(
        &mut self,
        words: &mut &[AtomicU32],
        executions: &mut [u64],
    ) -> Option<Event> {
        let costs = &mut self.costs[..];
        let steps = self.transfers.steps.lookup();
        let indirect = &mut self.transfers.indirect;
        let (frames, mut depth) = self.position.frames.with_room();
        let mut node = self.position.node;
        let mut rest = words.iter();
        let mut cost = 0;

        let unusual = loop {
            let Some(event) = rest.next().map(Event::read) else {
                break Event::default();
            };
            *executions.get_mut(event.run())? += WEIGHT;
            cost += event.instructions();
            if event.is_plain() {
                continue;
            }
            let [stack_pointer, after @ ..] = rest.as_slice() else {
                break event;
            };
            let stack_pointer = Event::read(stack_pointer).word();
            let Some(next) = after.first().map(Event::read) else {
                break event;
            };

            let reached = if event.ends_in(Ending::Return) {
                let last = frames.get(depth.wrapping_sub(1));
                let Some(frame) = last.filter(|frame| {
                    frame.is_left_by(stack_pointer.wrapping_add(8), next)
                        && (frame.node != OUTSIDE || WEIGHT == 0)
                }) else {
                    break event;
                };
                depth -= 1;
                rest = after.iter();
                frame.node
            } else if event.ends_in(Ending::Call) {
                let (Some(callee), Some(frame)) =
                    (steps.get(node, step_key(event, 0)), frames.get_mut(depth))
                else {
                    break event;
                };
                *frame = Frame {
                    stack_pointer,
                    node,
                    call: event,
                };
                depth += 1;
                rest = after.iter();
                callee
            } else if event.ends_in(Ending::IndirectJump)
                && indirect.add_if_known(event, next, WEIGHT as u32, Reach::OwnFunction)
            {
                rest = after.iter();
                continue;
            } else if event.ends_in(Ending::Jump)
                && let Some(target) = steps.get(node, step_key(event, 0))
            {
                target
            } else if event.ends_in(Ending::IndirectCall)
                && let Some(callee) = steps.get(node, step_key(event, next.run() as u32))
                && let Some(frame) = frames.get_mut(depth)
                && indirect.add_if_known(event, next, WEIGHT as u32, Reach::Anywhere)
            {
                *frame = Frame {
                    stack_pointer,
                    node,
                    call: event,
                };
                depth += 1;
                rest = after.iter();
                callee
            } else if event.ends_in(Ending::IndirectJump)
                && let Some(last) = frames.get(depth.wrapping_sub(1))
                && last.stack_pointer == stack_pointer.wrapping_add(8)
                && let Some(target) = steps.get(node, step_key(event, tail_call_variant(next)))
                && indirect.add_if_known(event, next, WEIGHT as u32, Reach::Anywhere)
            {
                rest = after.iter();
                target
            } else {
                break event;
            };
            *costs.get_mut(node as usize)? += cost;
            cost = 0;
            node = reached;
        };

        *costs.get_mut(node as usize)? += cost;
        self.position.frames.set_depth(depth);
        self.position.node = node;
        *words = rest.as_slice();
        Some(unusual)
    }
}
